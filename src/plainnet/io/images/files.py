"""Decoding image files of any size and mode to one shape."""

import hashlib
import io
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from plainnet.io.images.arrays import ImageShape, check_size, to_shape, white_for
from plainnet.support.devices import usable_cores
from plainnet.support.errors import InputError, notice, require

MAX_FILE_PIXELS = 80_000_000
MAX_STORED_PIXELS = 64 * 64  # an MLP has a weight per pixel and unit, and gains little from finer detail

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")
_GREY_MODES = ("1", "L", "LA", "I", "I;16")
_PHOTOS_A_TASK = 32
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


@dataclass(frozen=True, eq=False)
class Photo:
    """An image that is decoded only when it is needed. Two are equal if they hold the same."""

    source: Path | bytes | Image.Image  # a file, a file's contents, or pixels
    name: str = "The image"  # in messages, if it is no file

    @cached_property
    def digest(self) -> bytes:
        form, source = repr(self.header), self.source  # the header refuses what is no image
        with _opened(self):
            if isinstance(source, Image.Image):
                turn = source.getexif().get(ExifTags.Base.Orientation)
                form += repr((source.mode, source.getpalette(), turn, source.info.get("transparency")))
                source = source.tobytes()
            contents = source.read_bytes() if isinstance(source, Path) else source
        return hashlib.sha256(form.encode() + contents).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Photo) and self.digest == other.digest

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.name

    @cached_property
    def header(self) -> tuple[ImageShape, bool]:
        """Its upright shape, and whether it has 16 bits a pixel. No pixel is decoded."""
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            _opened(self) as image,
        ):
            width, height = image.size
            if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
                width, height = height, width
            return (height, width, 1 if image.mode in _GREY_MODES else 3), image.mode.startswith("I")

    @contextmanager
    def upright(self, least_side: int) -> Iterator[Image.Image]:
        """A JPEG decodes several times faster at 1/2, 1/4 or 1/8 scale, so it may be as small as this."""
        with _opened(self) as image:
            if image is self.source:
                image = image.copy()  # the caller's own is not to be changed
            image.draft(None, (least_side, least_side))
            ImageOps.exif_transpose(image, in_place=True)
            yield image


def photos_of(images: np.ndarray) -> list[Photo]:
    """From (images, height, width, channels), uint8."""
    return [Photo(Image.fromarray(each[..., 0] if each.shape[2] == 1 else each)) for each in images]


def count_pixels(photo: Photo) -> int:
    return math.prod(photo.header[0][:2])


def white_of(photos: Sequence[Photo]) -> int:
    """The value of white in those that have 16 bits a pixel; 0 if none has."""
    deep = [photo for photo in photos if photo.header[1]]
    return white_for(max(map(_brightest, deep))) if deep else 0


def decode_files(photos: Sequence[Photo], shape: ImageShape | None, white: int) -> tuple[np.ndarray, int]:
    """(photos, height, width, channels), uint8, and the value of white in 16-bit files.

    Without a `shape`, both it and `white` are chosen from the photos.
    """
    # Headers first, so that an oversized or foreign file is refused before any slow decoding.
    shapes = np.array([photo.header[0] for photo in photos])
    target = shape or common_shape(photos)
    check_size(len(photos), target)
    white = white_of(photos) or white if shape is None else white
    images = np.empty((len(photos), *target), np.uint8)

    def decode(rows: np.ndarray) -> None:
        for row in rows.tolist():
            with photos[row].upright(4 * max(target[:2])) as image:  # four pixels a side for each
                images[row] = to_shape(image, target, white)

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(decode, np.array_split(np.arange(len(photos)), 1 + len(photos) // _PHOTOS_A_TASK)))
    if shape is None:
        if target[2] == 3 and all((image == image[..., :1]).all() for image in images):
            images = images[..., :1].copy()
        if len(photos) and (shapes[:, :2] != target[:2]).any():
            notice(f"Images are resized to {target[1]} × {target[0]} pixels.")
    return images, white


def _brightest(photo: Photo) -> int:
    with _opened(photo) as image:
        return min(int(np.asarray(image).max()), 2**16 - 1)


def common_shape(photos: Sequence[Photo]) -> ImageShape:
    """The median height and width, shrunk in proportion to at most MAX_STORED_PIXELS."""
    shapes = np.array([photo.header[0] for photo in photos] or [(1, 1, 1)])
    height, width = np.median(shapes[:, :2], axis=0)
    scale = min(1, math.sqrt(MAX_STORED_PIXELS / (height * width)))
    height, width = (min(MAX_STORED_PIXELS, max(1, int(side * scale + 1e-9))) for side in (height, width))
    return height, width, int(shapes[:, 2].max())


@contextmanager
def _opened(photo: Photo) -> Iterator[Image.Image]:
    """Names the file in whatever goes wrong while it is open."""
    source = photo.source
    too_large = f"{photo} has more than {MAX_FILE_PIXELS:,} pixels, which is the limit. Shrink or remove it."
    if isinstance(source, Path) and not source.is_file():
        fault = (
            "is not a regular file; it may be a broken link" if os.path.lexists(source) else "does not exist"
        )
        raise InputError(f"{photo} {fault}. Replace or remove it.")
    try:
        with (
            nullcontext(source)
            if isinstance(source, Image.Image)
            else Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS)
        ) as image:
            require(image.width * image.height <= MAX_FILE_PIXELS, too_large)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{photo} is not a {', '.join(_FORMATS)} image. Replace or remove it.") from error
    except Exception as error:  # Pillow's decoders report damage under many types
        raise InputError(f"{photo} cannot be read as an image ({error}). Replace or remove it.") from error
