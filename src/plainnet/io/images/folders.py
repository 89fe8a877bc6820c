"""Which files in a folder are images, and which class each belongs to."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from plainnet.io.images import SUFFIXES
from plainnet.io.images.idx import has_idx_name
from plainnet.support.errors import InputError, notice, require

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def list_images(folder: Path) -> list[Path]:
    """The image files at any depth, relative to `folder`, in sorted order."""
    try:
        files = [file.relative_to(folder) for file in files_within(folder)]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    others = [file for file in files if file.suffix.lower() not in SUFFIXES]
    idx_files = [folder / file for file in others if has_idx_name(file) and "images" in file.name]
    require(
        images or not idx_files,
        f"{folder} holds IDX files. Give the path of one of them: {_first_few(idx_files)}.",
    )
    require(
        images,
        f"{folder} holds no images ({', '.join(SUFFIXES)})"
        + (
            f", only {_first_few(others)}. A folder of tables holds CSV, TSV or Parquet files."
            if others
            else "."
        ),
    )
    if others:
        notice(
            f"Passed over {len(others):,} file(s) that are not {', '.join(SUFFIXES)}: {_first_few(others)}."
        )
    return images


def folder_labels(folder: Path, files: list[Path]) -> tuple[np.ndarray | None, str]:
    """The name of each file's top folder; or None, with the reason why those are not classes."""
    loose = [file for file in files if len(file.parts) == 1]
    if loose:
        return None, (
            f"{folder} has images that are in no class's folder: {_first_few(loose)}. "
            "Put each image in a folder named after its class."
        )
    # macOS stores accented names decomposed, and other systems as typed.
    labels = [unicodedata.normalize("NFC", file.parts[0]) for file in files]
    tops = sorted(set(labels))
    if {top.lower() for top in tops} <= _SPLIT_NAMES and all(len(file.parts) > 2 for file in files):
        return None, (
            f"The folders in {folder} ({', '.join(tops)}) are splits, not classes. "
            f"Give one of them, such as {folder / tops[-1]}."
        )
    return np.array([label.encode("utf-8", "backslashreplace").decode("utf-8") for label in labels]), ""


def files_within(folder: Path, ancestors: tuple[Path, ...] = ()) -> list[Path]:
    """Follows links, as data sets are often assembled from them, but never back into an ancestor."""
    real = folder.resolve()
    if real in ancestors:
        return []
    files = []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                continue
            path = folder / entry.name
            files += files_within(path, (*ancestors, real)) if entry.is_dir() else [path]
    return files


def _first_few(files: list[Path]) -> str:
    return ", ".join(map(str, files[:3])) + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")
