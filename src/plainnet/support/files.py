"""Writing files without ever losing one."""

import glob
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from plainnet.support.errors import InputError, require, warn

PathLike = str | os.PathLike[str]

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds, between tries at replacing a file


@contextmanager
def atomic_output(path: PathLike, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block ends without an error.

    Only the user can read the draft. Unless it is to stay `private`, the finished file has the permissions of
    the one that it replaces, or else those of any new file.
    """
    target = Path(path).expanduser().resolve()  # through a link, so that the link survives
    draft = _reserve_draft(path)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if not private:
            with suppress(OSError):  # some file systems have no permissions
                draft.chmod(_usual_mode(target))
        _replace(draft, target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while any program has either file open, as a virus scanner briefly has each new one."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)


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
    try:  # only so does Windows tell of a name that it forbids, or of a file that is open in Excel
        with suppress(FileNotFoundError):
            os.close(os.open(target, os.O_WRONLY))
    except OSError as error:
        raise _unwritable(path, error) from error


def require_distinct_outputs(outputs: Mapping[str, PathLike | None]) -> None:
    """Refuse two of these outputs, by the names of their options, that are one file."""
    first_names: dict[Path, str] = {}
    for name, path in outputs.items():
        if path is not None:
            first = first_names.setdefault(Path(path).expanduser().resolve(), name)
            require(first == name, f"{first} and {name} name the same file. Give each its own.")


def make_private_folder(path: Path) -> None:
    """A folder that can be written in. One that exists already keeps its permissions."""
    try:
        path.expanduser().mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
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


def _usual_mode(target: Path) -> int:
    """The permissions that `target` has, or that it would get as a new file."""
    if target.exists():
        return stat.S_IMODE(target.stat().st_mode)
    # The umask cannot be read without changing it for every thread, and a folder may have rules of its own.
    probe = _reserve_draft(target, mode=0o666)
    try:
        return stat.S_IMODE(probe.stat().st_mode)
    finally:
        probe.unlink()


def _reserve_draft(path: PathLike, mode: int = PRIVATE_FILE) -> Path:
    """An empty file beside `path`, since a rename is atomic only within one file system."""
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".plainnet-{secrets.token_hex(6)}{target.suffix}"
    try:
        require(not target.is_dir(), f"Cannot write {path}: it is a folder. Give a file name.")
        require(target.parent.is_dir(), f"Cannot write {path}: the folder {target.parent} does not exist.")
        if target.exists():
            require(target.is_file(), f"Cannot write {path}: it is not an ordinary file.")
            require(os.access(target, os.W_OK), f"Cannot write {path}: the file is read-only.")
        draft.touch(mode, exist_ok=False)
    except OSError as error:
        raise _unwritable(path, error) from error
    return draft


def _unwritable(path: PathLike, error: OSError) -> InputError:
    may_be_open = isinstance(error, PermissionError) and os.access(Path(path).expanduser(), os.W_OK)
    hint = " If another program has it open, close it there." if may_be_open else ""
    return InputError(f"Cannot write {path}: {error.strerror or error}.{hint}")


def cache_root() -> Path:
    import platformdirs

    return Path(os.environ.get("PLAINNET_CACHE_DIR") or platformdirs.user_cache_dir("plainnet"))
