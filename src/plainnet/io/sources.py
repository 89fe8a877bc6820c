"""Which files a path names as one table: a file, a folder or a glob."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from plainnet.io.images import SUFFIXES as IMAGE_SUFFIXES
from plainnet.io.images.folders import files_within
from plainnet.io.images.idx import has_idx_name
from plainnet.support.errors import InputError
from plainnet.support.files import PathLike, matching_paths

PARQUET_SUFFIXES = (".parquet", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")

_PART_SUFFIXES = (".csv", *TAB_SUFFIXES, *PARQUET_SUFFIXES)
_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"

# The columns that Spark and its kin write as folders' names, as in year=2024.
Partition = dict[str, str | None]


@dataclass(frozen=True)
class TableFiles:
    partitions: dict[Path, Partition]  # for each file, in order
    several: bool = False  # not a lone file
    passed_over: tuple[Path, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return list(self.partitions)

    def followed_by(self, other: "TableFiles") -> "TableFiles":
        return TableFiles(self.partitions | other.partitions, True, self.passed_over + other.passed_over)


def table_suffix(path: PathLike) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def table_files(given: Path) -> TableFiles:
    """A folder with an image in it, or with no table, is left for the image reader as a lone path."""
    path = given.expanduser()
    if not os.path.lexists(path):
        matches = [
            match for match in matching_paths(path) if match.is_file() and not _is_bookkeeping(match.name)
        ]
        root = next((parent for parent in path.parents if parent.is_dir()), Path())
        return _several(matches, root) if matches else TableFiles({path: {}})
    if not path.is_dir():
        return TableFiles({path: {}})
    try:
        files = [
            file for file in files_within(path) if not any(map(_is_bookkeeping, file.relative_to(path).parts))
        ]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
    tables = [file for file in files if table_suffix(file) in _PART_SUFFIXES]
    if not tables or any(file.suffix.lower() in IMAGE_SUFFIXES or has_idx_name(file) for file in files):
        return TableFiles({path: {}})
    return _several(tables, path, tuple(file for file in files if table_suffix(file) not in _PART_SUFFIXES))


def _several(files: list[Path], root: Path, passed_over: tuple[Path, ...] = ()) -> TableFiles:
    def partition(file: Path) -> Partition:
        pairs = (folder.split("=", 1) for folder in file.relative_to(root).parts[:-1] if "=" in folder[1:])
        return {unquote(key): None if cell == _HIVE_GAP else unquote(cell) for key, cell in pairs}

    return TableFiles({file: partition(file) for file in files}, True, passed_over)


def _is_bookkeeping(name: str) -> bool:
    """Such as Spark's _SUCCESS and _temporary."""
    return name.startswith("_") and "=" not in name


def is_image_source(path: PathLike) -> bool:
    """Whether `read_pixels` is the reader for this path, rather than `read_table`."""
    path = Path(path)
    if path.is_dir():
        return not table_files(path).several
    return path.suffix.lower() in IMAGE_SUFFIXES or has_idx_name(path)
