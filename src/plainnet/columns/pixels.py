"""Images as the whole of X: their table for training, and later images in the model's shape and scale."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plainnet.columns.photos import FILE, are_one_array, as_photos, decode_column, photo_frame, read_photos
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.io.frames import as_frame
from plainnet.io.images.tones import Tones
from plainnet.support.errors import InputError


def image_table(images: np.ndarray, tones: Tones) -> Table:
    """Training images that are bytes already, and the tones that they were read in."""
    schema = Schema("images", image_shape=images.shape[1:], image_white=tones.deep_white, image_tones=tones)
    return Table(schema, len(images), images=images)


def infer_pixels(array: np.ndarray) -> Table:
    """The table of a stack of training images, of any usual type and range."""
    from plainnet.io.images.arrays import as_images, as_stack, tones_of_stack

    stack = as_stack(array)
    tones = tones_of_stack(stack)
    return image_table(as_images(stack, tones=tones), tones)


def conform_pixels(X: Any, schema: Schema, folder: Path | None) -> Table:
    """Later images, for a model of pixels. Relative paths start from `folder`."""
    from plainnet.io.images.arrays import as_images

    assert schema.image_shape
    frame = None if are_one_array(X) else as_frame(X) or photo_frame(X, expected=True)
    if frame is None or FILE not in frame.names:
        images = as_images(X, schema.image_shape, schema.tones)
    else:
        photos = as_photos(FILE, read_photos(frame.column(frame.names.index(FILE)), folder))
        if not all(photos):
            row = next(row for row, photo in enumerate(photos) if photo is None)
            raise InputError(f"Every row needs an image, and row {row} has none.")
        images = decode_column(photos, schema.image_shape, schema.tones)
    return Table(schema, len(images), images=images)


def with_photo_column(X: Any, name: str) -> Any:
    """For a model of one column of images: a list of them, an array of pixels and `read_images` all serve."""
    if (frame := as_frame(X)) is not None:
        renamed = [name if own == FILE else own for own in frame.names]
        return frame if name in frame.names else replace(frame, names=renamed)
    if isinstance(X, np.ndarray) and X.ndim > 2:
        from plainnet.io.images.arrays import as_stack
        from plainnet.io.images.files import photos_of

        X = photos_of(as_stack(X))
    return photo_frame(X, name, expected=True) or X
