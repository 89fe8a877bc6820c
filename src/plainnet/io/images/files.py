"""Decoding image files of any size and mode to one shape."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from plainnet.io.images.arrays import ImageShape, check_size, to_shape, white_for
from plainnet.support.errors import InputError, notice, require

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")
MAX_FILE_PIXELS = 80_000_000
MAX_STORED_PIXELS = 64 * 64  # an MLP has a weight per pixel and unit, and gains little from finer detail

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")
_GREY_MODES = ("1", "L", "LA", "I", "I;16")
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


class Upload(io.BytesIO):
    """An image file that is in memory."""

    def __str__(self) -> str:
        return "The upload"

    def is_file(self) -> bool:
        return True


ImageFile = Path | Upload


def count_pixels(file: ImageFile) -> int:
    """From the header alone."""
    return math.prod(_upright_shape_and_depth(file)[0][:2])


def decode_files(files: Sequence[ImageFile], shape: ImageShape | None, white: int) -> tuple[np.ndarray, int]:
    """(files, height, width, channels), uint8, and the value of white in 16-bit files.

    Without a `shape`, both it and `white` are chosen from the files.
    """
    # Headers first, so that an oversized or foreign file is refused before any slow decoding.
    headers = [_upright_shape_and_depth(file) for file in files]
    shapes = np.array([own for own, _ in headers])
    target = shape or _common_shape(shapes)
    check_size(len(files), target)
    if shape is None and (
        deep := [file for file, (_, is_deep) in zip(files, headers, strict=True) if is_deep]
    ):
        white = white_for(max(map(_brightest, deep)))
    images = np.empty((len(files), *target), np.uint8)
    for row, file in enumerate(files):
        with _opened(file) as image:
            # A JPEG decodes several times faster at 1/2, 1/4 or 1/8 scale. Keep four pixels a side for each.
            image.draft(None, (4 * max(target[:2]),) * 2)
            ImageOps.exif_transpose(image, in_place=True)
            images[row] = to_shape(image, target, white)
    if shape is None:
        if target[2] == 3 and all((image == image[..., :1]).all() for image in images):
            images = images[..., :1].copy()
        if (shapes[:, :2] != target[:2]).any():
            notice(f"Images are resized to {target[1]} × {target[0]} pixels.")
    return images, white


def _brightest(file: ImageFile) -> int:
    with _opened(file) as image:
        return min(int(np.asarray(image).max()), 2**16 - 1)


def _upright_shape_and_depth(file: ImageFile) -> tuple[ImageShape, bool]:
    with _opened(file) as image:
        width, height = image.size
        if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
            width, height = height, width
        return (height, width, 1 if image.mode in _GREY_MODES else 3), image.mode.startswith("I")


def _common_shape(shapes: np.ndarray) -> ImageShape:
    """The median height and width, shrunk in proportion to at most MAX_STORED_PIXELS."""
    height, width = np.median(shapes[:, :2], axis=0)
    scale = min(1, math.sqrt(MAX_STORED_PIXELS / (height * width)))
    height, width = (min(MAX_STORED_PIXELS, max(1, int(side * scale + 1e-9))) for side in (height, width))
    return height, width, int(shapes[:, 2].max())


@contextmanager
def _opened(file: ImageFile) -> Iterator[Image.Image]:
    """Names the file in whatever goes wrong while it is open."""
    too_large = f"{file} has more than {MAX_FILE_PIXELS:,} pixels, which is the limit. Shrink or remove it."
    require(file.is_file(), f"{file} is not a regular file; it may be a broken link. Replace or remove it.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(file, formats=_FORMATS)
        with image:
            require(image.width * image.height <= MAX_FILE_PIXELS, too_large)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{file} is not a {', '.join(_FORMATS)} image. Replace or remove it.") from error
    except Exception as error:  # Pillow's decoders report damage under many types
        raise InputError(f"{file} cannot be read as an image ({error}). Replace or remove it.") from error
