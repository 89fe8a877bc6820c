"""Columns of images: the paths of their files, or PIL images. Pillow is imported only when there are some."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainnet.columns.categories import read_texts
from plainnet.io.frames import Frame, from_values, is_image
from plainnet.io.images import SUFFIXES
from plainnet.support.errors import require, warn
from plainnet.support.wording import either

if TYPE_CHECKING:
    from plainnet.io.images.files import Photo

FILE = "file"  # the column of `read_images`, and of a list of images

_FILE_NAME = rf"(?i)({'|'.join(SUFFIXES).replace('.', '[.]')})\s*$"
_LOOKED_FOR, _FEWEST_FILES = 20, 6  # fewer distinct names, such as of icons, are a category


def seem_photos(name: str, sample: pl.Series, folder: Path | None) -> bool:
    """Whether these strings, with no gaps, are the paths of image files. An address is never opened."""
    if 2 * sample.str.contains(_FILE_NAME).sum() <= len(sample) or sample.str.contains("://").any():
        return False
    if (distinct := sample.n_unique()) < _FEWEST_FILES and 2 * distinct < len(sample):
        return False
    paths = read_photos(sample.unique(maintain_order=True).head(_LOOKED_FOR), folder).drop_nulls()
    if not (found := any(map(os.path.isfile, paths))):
        warn(
            f"Column {name!r} names image files, but {paths[0]!r} and others do not exist, so only the names "
            "are learnt, and a class's folder among them would give the answer away. Correct the paths, or "
            f"drop the column. If the names are meant, say so with {either('column_types', '--categorical')}."
        )
    return found


def read_photos(cells: pl.Series, folder: Path | None) -> pl.Series:
    """Paths, taken from `folder` if they are relative; or else the objects as they are."""
    if cells.dtype == pl.Object:
        return cells
    paths = [cell and _located(cell, folder) for cell in read_texts(cells).to_list()]
    return pl.Series(paths, dtype=pl.String)


def _located(cell: str, folder: Path | None) -> str:
    path = (folder or Path()) / os.path.expanduser(cell)  # noqa: PTH111 (Path's own raises for a name like ~a)
    if "\\" in cell and not os.path.lexists(path):  # as Windows writes it
        return _located(cell.replace("\\", "/"), folder)
    return str(path)


def as_photo(name: str, cell: Any) -> Photo | None:
    from plainnet.io.images.files import Photo

    if cell is None or isinstance(cell, Photo):
        return cell
    require(
        isinstance(cell, str) or is_image(cell),
        f"Column {name!r} holds images, so a cell cannot be {cell!r}.",
    )
    return Photo(Path(cell) if isinstance(cell, str) else cell)


def as_photos(name: str, cells: pl.Series) -> list[Photo | None]:
    """Each distinct file is one `Photo`, so that it is read once."""
    files = {} if cells.dtype == pl.Object else {cell: as_photo(name, cell) for cell in cells.unique()}
    return [files[cell] if files else as_photo(name, cell) for cell in cells.to_list()]


def decode_column(
    cells: Sequence[Photo | None], shape: tuple[int, int, int] | None, white: int = 0
) -> tuple[np.ndarray, int]:
    """As `decode_files`, with black for a gap."""
    from plainnet.io.images.files import decode_files

    rows = [row for row, cell in enumerate(cells) if cell is not None]
    found, white = decode_files(list(filter(None, cells)), shape, white)
    images = np.zeros((len(cells), *found.shape[1:]), np.uint8)
    images[rows] = found
    return images, white


def photo_frame(X: Any, name: str = FILE) -> Frame | None:
    """A frame of one column, if X is a sequence of images or of what look like their paths."""
    if isinstance(X, list | tuple):
        cells = X
    elif len(getattr(X, "shape", ())) == 1 and str(X.dtype).lower().startswith(("obj", "str", "<u")):
        cells = X.tolist() if isinstance(X, np.ndarray) else X.to_list()
    else:
        return None
    first = next((cell for cell in cells if cell is not None and cell is not np.nan), None)
    named = isinstance(first, str | os.PathLike) and str(first).rstrip().lower().endswith(SUFFIXES)
    return Frame([name], len(cells), lambda _: from_values(list(cells))) if named or is_image(first) else None


def are_alike(X: Any) -> bool:
    """Whether X lists PIL images that stack into one array of pixels."""
    if not (isinstance(X, list | tuple) and all(map(is_image, X))):
        return False
    return len({(each.size, each.mode) for each in X}) == 1 and X[0].mode not in ("P", "CMYK", "LA")
