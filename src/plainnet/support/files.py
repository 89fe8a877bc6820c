"""Writing files without ever losing one."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from plainnet.support.errors import InputError, require, warn

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block ends without an error."""
    target = Path(path).expanduser().resolve()  # through a link, so that the link survives
    draft = _reserve_draft(path)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of `inputs`, before any work is done."""
    target, inputs = Path(path).expanduser(), list(inputs)
    for source in (path for given in inputs if given is not None for path in matching_paths(given)):
        if source.exists() and target.exists():
            require(
                not target.samefile(source),
                f"Writing {path} would overwrite the input {source}. Choose another name.",
            )
            require(
                source.resolve() not in target.resolve().parents,
                f"Writing {path} would overwrite a file in the input folder {source}. Choose another name.",
            )
    for source in (Path(given).expanduser().resolve() for given in inputs if given is not None):
        inside = source in target.resolve().parents or (
            not source.exists() and target.resolve().match(str(source))
        )
        if inside and target.name.lower().removesuffix(".gz").endswith(
            (".csv", ".tsv", ".tab", ".parquet", ".pq")
        ):
            warn(
                f"{path} is among the input {source}, so next time it would be "
                "read as data. Write it elsewhere."
            )
    _reserve_draft(path).unlink()


def make_folder(path: Path) -> None:
    """A folder that can be written in, which may exist already."""
    try:
        path.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror or error}.") from error
    check_output(path / "file")


def matching_paths(pattern: PathLike) -> list[Path]:
    """The path itself if it exists, and otherwise what it matches as a glob, in order of name."""
    path = Path(pattern).expanduser()
    if os.path.lexists(path):
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def remove_drafts(path: Path) -> None:
    """Clear away what a killed process left of its writing of `path`, or of its like in that folder."""
    for draft in path.parent.glob(f".plainnet-*{path.suffix}"):
        draft.unlink(missing_ok=True)


def _reserve_draft(path: PathLike) -> Path:
    """An empty file beside `path`, since a rename is atomic only within one file system."""
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".plainnet-{secrets.token_hex(6)}{target.suffix}"
    try:
        require(not target.is_dir(), f"Cannot write {path}: it is a folder. Give a file name.")
        require(target.parent.is_dir(), f"Cannot write {path}: the folder {target.parent} does not exist.")
        if target.exists():
            require(target.is_file(), f"Cannot write {path}: it is not an ordinary file.")
            require(os.access(target, os.W_OK), f"Cannot write {path}: the file is read-only.")
        draft.touch(exist_ok=False)
    except OSError as error:
        raise _unwritable(path, error) from error
    return draft


def _unwritable(path: PathLike, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror or error}.")


def cache_root() -> Path:
    import platformdirs

    return Path(os.environ.get("PLAINNET_CACHE_DIR") or platformdirs.user_cache_dir("plainnet"))
