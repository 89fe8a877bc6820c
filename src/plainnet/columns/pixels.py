"""Images as the whole of X: their table for training, and later images in the model's shape and scale."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plainnet.columns.photos import FILE, as_photos, photo_frame, read_photos
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.io.frames import as_frame
from plainnet.support.errors import require


def image_table(images: np.ndarray, white: int) -> Table:
    """Training images that are bytes already. `white` is what any 16-bit pixels were scaled by."""
    return Table(
        Schema("images", image_shape=images.shape[1:], image_white=white), len(images), images=images
    )


def infer_pixels(array: np.ndarray) -> Table:
    """The table of a stack of training images, of any usual type and range."""
    from plainnet.io.images.arrays import as_images, white_for

    white = white_for(int(array.max(initial=0))) if array.dtype == np.uint16 else 0
    return image_table(as_images(array, white=white), white)


def conform_pixels(X: Any, schema: Schema, folder: Path | None) -> Table:
    """Later images, for a model of pixels. Relative paths start from `folder`."""
    from plainnet.io.images.arrays import as_images
    from plainnet.io.images.files import decode_files

    frame = None if isinstance(X, np.ndarray) and X.ndim > 1 else as_frame(X) or photo_frame(X)
    if frame is None or FILE not in frame.names:
        images = as_images(X, schema.image_shape, schema.image_white)
    else:
        photos = as_photos(FILE, read_photos(frame.column(frame.names.index(FILE)), folder))
        require(all(photos), "Every row needs an image.")
        images = decode_files(list(filter(None, photos)), schema.image_shape, schema.image_white)[0]
    return Table(schema, len(images), images=images)


def with_photo_column(X: Any, name: str) -> Any:
    """For a model of one column of images: a list of them, an array of pixels and `read_images` all serve."""
    if (frame := as_frame(X)) is not None:
        renamed = [name if own == FILE else own for own in frame.names]
        return frame if name in frame.names else replace(frame, names=renamed)
    if isinstance(X, np.ndarray) and X.ndim > 2:
        from plainnet.io.images.arrays import as_images
        from plainnet.io.images.files import photos_of

        X = photos_of(as_images(X))
    return photo_frame(X, name) or X
