"""Columns of images: paths, files' bytes or PIL images. Pillow is imported only when there are some."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainnet.columns.categories import read_texts
from plainnet.io.cells import PADDING
from plainnet.io.frames import Frame, Given, is_image
from plainnet.io.images import SUFFIXES
from plainnet.io.images.tones import Tones
from plainnet.support.errors import InputError, require
from plainnet.support.wording import either, listed

if TYPE_CHECKING:
    from plainnet.io.images.files import Photo

FILE = "file"  # the column of `read_images`, and of a list of images

_FILE_NAME = rf"(?i)({'|'.join(SUFFIXES).replace('.', '[.]')})\s*$"
_NOT_TEXT = re.compile(r"[\x00-\x08\ufffd]")  # in bytes that were taken for text, as they are no known image
_STACKING_MODES = ("1", "L", "RGB", "RGBA", "I;16", "I", "F")  # whose arrays mean what the images do
_CELL_TYPES = ("obj", "str", "<u", "binary", "large_binary")  # how the names of such dtypes start
_LOOKED_FOR, _FEWEST_FILES = 20, 6  # fewer distinct names, such as of icons, are a category


def seem_photos(sample: pl.Series, folder: Path | None) -> bool:
    """Whether these strings, with no gaps, are the paths of image files that exist."""
    return any(map(os.path.isfile, _image_paths(sample, folder)))


def require_no_lost_photos(name: str, sample: pl.Series) -> None:
    """Refuse a column of words, with no gaps, that names image files of which none exists."""
    paths = _image_paths(sample, None)
    if paths and not any(map(os.path.isfile, paths)):
        raise InputError(
            f"Column {name!r} names image files, but {paths[0]!r} and others do not exist. Correct the "
            "paths, or drop the column. To learn from the names alone, type it as text with "
            f"{either('column_types', '--text')}; a class's folder among them then gives the answer away."
        )


def _image_paths(sample: pl.Series, folder: Path | None) -> list[str]:
    """A few of the paths, if these strings name image files. An address is never opened."""
    if 2 * sample.str.contains(_FILE_NAME).sum() <= len(sample) or sample.str.contains("://").any():
        return []
    if (distinct := sample.n_unique()) < _FEWEST_FILES and 2 * distinct < len(sample):
        return []
    return read_photos(sample.unique(maintain_order=True).head(_LOOKED_FOR), folder).drop_nulls().to_list()


def read_photos(cells: pl.Series, folder: Path | None) -> pl.Series:
    """As `locate_photos`, for a series."""
    if cells.dtype == pl.Object:
        return pl.Series(locate_photos(cells.to_list(), folder), dtype=pl.Object)
    return pl.Series(locate_photos(read_texts(cells).to_list(), folder), dtype=pl.String)


def locate_photos(cells: list[Any], folder: Path | None) -> list[Any]:
    """Paths, taken from `folder` if they are relative; and any images among them as they are."""
    trimmed = (cell.strip(PADDING) or None if isinstance(cell, str) else cell for cell in cells)
    return [_located(cell, folder) if isinstance(cell, str) else cell for cell in trimmed]


def _located(cell: str, folder: Path | None) -> str:
    if _NOT_TEXT.search(cell):
        return cell
    path = (folder or Path()) / os.path.expanduser(cell)  # noqa: PTH111 (Path's own raises for a name like ~a)
    if "\\" in cell and not os.path.lexists(path):  # as Windows writes it
        return _located(cell.replace("\\", "/"), folder)
    return str(path)


def as_photo(name: str, cell: Any, row: int | None = None) -> Photo | None:
    """One cell of the column `name`. Messages name an image that is no file by its `row`."""
    from plainnet.io.images.files import Photo

    if cell is None or isinstance(cell, Photo):
        return cell
    place = repr(name) if row is None else f"row {row} of {name!r}"
    if isinstance(cell, str):
        require(not _NOT_TEXT.search(cell), f"The bytes in {place} are no image ({', '.join(SUFFIXES)}).")
        return Photo(Path(cell))
    require(is_image(cell), f"The cell in {place} must be an image or its path, not {listed([cell])}.")
    return Photo(cell, f"The image in {place}")


def as_photos(name: str, cells: Given) -> list[Photo | None]:
    """Each distinct file is one `Photo`, so that it is read once."""
    files: dict[str, Photo | None] = {}
    photos = []
    for row, cell in enumerate(cells if isinstance(cells, list) else cells.to_list()):
        if isinstance(cell, str) and cell not in files:
            files[cell] = as_photo(name, cell, row)
        photos.append(files[cell] if isinstance(cell, str) else as_photo(name, cell, row))
    return photos


def decode_column(cells: Sequence[Photo | None], shape: tuple[int, int, int], tones: Tones) -> np.ndarray:
    """As `decode_files`, with black for a gap."""
    from plainnet.io.images.files import decode_files

    return _with_gaps(decode_files(list(filter(None, cells)), shape, tones), cells)


def decode_training_column(cells: Sequence[Photo | None]) -> tuple[np.ndarray, Tones]:
    """As `decode_training_files`, with black for a gap."""
    from plainnet.io.images.files import decode_training_files

    found, tones = decode_training_files(list(filter(None, cells)))
    return _with_gaps(found, cells), tones


def _with_gaps(found: np.ndarray, cells: Sequence[Photo | None]) -> np.ndarray:
    images = np.zeros((len(cells), *found.shape[1:]), np.uint8)
    images[[cell is not None for cell in cells]] = found
    return images


def photo_frame(X: Any, name: str = FILE, expected: bool = False) -> Frame | None:
    """A frame of one column, if X is a sequence of images or of what look like their paths.

    If images are `expected`, any sequence of single values or of arrays of pixels is taken for them.
    """
    if isinstance(X, list | tuple):
        cells = X
    elif len(getattr(X, "shape", ())) == 1 and str(X.dtype).lower().startswith(_CELL_TYPES):
        cells = X.tolist() if isinstance(X, np.ndarray) else X.to_list()
    else:
        return None
    first: Any = next((cell for cell in cells if cell is not None and cell is not np.nan), None)
    if expected:
        found = not _is_array(first) or np.ndim(first) > 1
    elif isinstance(first, str | os.PathLike):
        found = str(first).rstrip().lower().endswith(SUFFIXES)
    else:
        found = is_image(_image_cell(first, 0) if isinstance(first, bytearray | memoryview) else first)
    if not found:
        return None
    return Frame([name], len(cells), lambda _: [_image_cell(cell, row) for row, cell in enumerate(cells)])


def _is_array(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or (hasattr(cell, "__array__") and np.ndim(cell) > 0)


def _image_cell(cell: Any, row: int) -> Any:
    """A buffer as bytes, an array of pixels as a `Photo`, and anything else as it is."""
    if isinstance(cell, bytearray | memoryview):
        return bytes(cell)
    if not _is_array(cell):
        return cell
    from plainnet.io.images.arrays import as_stack, name_of_row
    from plainnet.io.images.files import Photo

    try:
        return Photo(as_stack([cell])[0], name_of_row(row))
    except ValueError as error:
        raise InputError(f"{name_of_row(row)} cannot be read. {error}") from error


def are_one_array(X: Any) -> bool:
    """Whether X lists arrays of one shape and type, so that stacking them changes none."""
    if not (isinstance(X, list | tuple) and all(map(_is_array, X))):
        return False
    return len({(array.shape, array.dtype) for array in map(np.asarray, X)}) == 1


def are_alike(X: Any) -> bool:
    """Whether X lists PIL images that stack into one array of pixels with no change to any of them."""
    if not (isinstance(X, list | tuple) and X):
        return False
    if not all(is_image(each) and hasattr(each, "mode") for each in X):
        return False
    from PIL import ExifTags

    return len({(each.size, each.mode) for each in X}) == 1 and all(
        each.mode in _STACKING_MODES
        and "transparency" not in each.info
        and each.getexif().get(ExifTags.Base.Orientation, 1) == 1
        for each in X
    )
