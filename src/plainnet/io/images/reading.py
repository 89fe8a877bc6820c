"""Images from arrays, folders and IDX files, as uint8 (rows, height, width, channels)."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plainnet.io.images import SUFFIXES, idx
from plainnet.io.images.arrays import ImageShape, as_images, as_stack, tones_of_stack
from plainnet.io.images.files import Photo, decode_files, decode_training_files
from plainnet.io.images.folders import folder_labels, list_images
from plainnet.io.images.tones import NO_TONES, Tones
from plainnet.support.errors import InputError, require


@dataclass(frozen=True)
class ImageSet:
    images: np.ndarray  # (rows, height, width, channels), uint8
    labels: np.ndarray | None  # (rows,): folder names, or an IDX file's numbers
    file_names: list[str] | None  # relative to the folder that was read; None for an IDX file
    why_unlabelled: str = ""
    tones: Tones = NO_TONES  # that the images were read in

    def require_labels(self) -> np.ndarray:
        """The labels, or an error that says why there are none."""
        if self.labels is None:
            raise InputError(self.why_unlabelled)
        return self.labels


def read_pixels(
    path: str | os.PathLike[str], shape: ImageShape | None = None, tones: Tones = NO_TONES
) -> ImageSet:
    """Read a folder per class, a flat folder, one image, or an IDX file with the labels file beside it.

    `shape`, (height, width, channels), and `tones` are a model's. Without a shape, the images choose both.
    """
    path = Path(path)
    require(path.exists(), f"{path} does not exist.")
    if holds_photos(path):
        files, labels, why_unlabelled = list_photos(path)
        photos = list(map(Photo, files))
        images, tones = (
            (decode_files(photos, shape, tones), tones) if shape else decode_training_files(photos)
        )
        return ImageSet(images, labels, file_names(path, files), why_unlabelled, tones)
    stack = idx.read_idx_images(path)
    tones = tones if shape else tones_of_stack(as_stack(stack))
    images = as_images(stack, shape, tones)
    labels = idx.read_labels_beside(path, len(images))
    why_unlabelled = (
        f"{path} has no labels file beside it. Its name should be the same, with "
        '"labels" for "images" and "idx1" for "idx3".'
    )
    return ImageSet(images, labels, None, why_unlabelled if labels is None else "", tones)


def holds_photos(path: Path) -> bool:
    """Whether a source of images is their own files, and not an IDX file."""
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def list_photos(path: Path) -> tuple[list[Path], np.ndarray | None, str]:
    """The image files in a folder, or the one that `path` is; their labels, or why there are none."""
    require(path.exists(), f"{path} does not exist.")
    if path.is_dir():
        files = list_images(path)
        return [path / file for file in files], *folder_labels(path, files)
    require(holds_photos(path), f"{path} is neither a folder nor an image ({', '.join(SUFFIXES)}).")
    return [path], None, f"{path} is one image, with no label. Give a folder that has a folder per class."


def file_names(path: Path, files: list[Path]) -> list[str]:
    """Printable, and relative to the folder that was read."""
    return [_printable(file.relative_to(path if path.is_dir() else path.parent)) for file in files]


def _printable(file: Path) -> str:
    return file.as_posix().encode("utf-8", "backslashreplace").decode("utf-8")
