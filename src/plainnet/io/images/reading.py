"""Images from arrays, folders and IDX files, as uint8 (rows, height, width, channels)."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plainnet.io.images import idx
from plainnet.io.images.arrays import ImageShape, as_images
from plainnet.io.images.files import SUFFIXES, decode_files
from plainnet.io.images.folders import folder_labels, list_images
from plainnet.support.errors import InputError, require


@dataclass(frozen=True)
class ImageSet:
    images: np.ndarray  # (rows, height, width, channels), uint8
    labels: np.ndarray | None  # (rows,): folder names, or an IDX file's numbers
    file_names: list[str] | None  # relative to the folder that was read; None for an IDX file
    why_unlabelled: str = ""
    white: int = 0  # the value that 16-bit files were scaled by; 0 if there were none

    def require_labels(self) -> np.ndarray:
        """The labels, or an error that says why there are none."""
        if self.labels is None:
            raise InputError(self.why_unlabelled)
        return self.labels


def read_images(path: str | os.PathLike[str], shape: ImageShape | None = None, white: int = 0) -> ImageSet:
    """Read a folder per class, a flat folder, one image, or an IDX file with the labels file beside it.

    Every image is brought to `shape`, (height, width, channels), which by default is chosen from the images.
    A model's `image_white` must come with its shape.
    """
    path = Path(path)
    require(path.exists(), f"{path} does not exist.")
    if path.is_dir():
        files = list_images(path)
        labels, why_unlabelled = folder_labels(path, files)
        images, white = decode_files([path / file for file in files], shape, white)
        return ImageSet(images, labels, [_printable(file) for file in files], why_unlabelled, white)
    if path.suffix.lower() in SUFFIXES:
        why_unlabelled = f"{path} is one image, with no label. Give a folder that has a folder per class."
        images, white = decode_files([path], shape, white)
        return ImageSet(images, None, [_printable(Path(path.name))], why_unlabelled, white)
    images = as_images(idx.read_idx_images(path), shape)
    labels = idx.read_labels_beside(path, len(images))
    why_unlabelled = (
        f"{path} has no labels file beside it. Its name should be the same, with "
        '"labels" for "images" and "idx1" for "idx3".'
    )
    return ImageSet(images, labels, None, why_unlabelled if labels is None else "")


def _printable(file: Path) -> str:
    return file.as_posix().encode("utf-8", "backslashreplace").decode("utf-8")
