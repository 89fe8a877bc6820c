"""Decoding image files of any size and mode to one shape."""

import hashlib
import io
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.Image import Resampling

from plainnet.io.images.arrays import ImageShape, check_size, name_of_row
from plainnet.io.images.resizing import as_pil, to_shape
from plainnet.io.images.tones import WHITE, Tones, as_bytes, fit_tones, is_uint16, sampled_rows
from plainnet.support.devices import usable_cores
from plainnet.support.errors import InputError, notice, require
from plainnet.support.threads import side_by_side

MAX_FILE_PIXELS = 80_000_000
MAX_FILE_SIDE = 65_535  # as in JPEG. Resizing takes memory for each row and column, however few its pixels
MAX_STORED_PIXELS = 64 * 64  # an MLP has a weight per pixel and unit, and gains little from finer detail

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")  # grey, with more than 8 bits a pixel
_GREY_MODES = ("1", "L", "LA", *_DEEP_MODES)
_SAMPLED_SIDE = 128  # enough of an image to learn its tones from
_PHOTOS_A_TASK = 32
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


@dataclass(frozen=True, eq=False)
class Photo:
    """An image that is decoded only when it is needed. Two are equal if they hold the same."""

    # A file, a file's contents, a PIL image, or an array of (height, width, channels).
    source: Path | bytes | Image.Image | np.ndarray
    name: str = "The image"  # in messages, if it is no file

    @cached_property
    def digest(self) -> bytes:
        form, source = repr(self.header), self.source  # the header refuses what is no image
        if isinstance(source, np.ndarray):
            return hashlib.sha256(f"{source.shape}{source.dtype}".encode() + source.tobytes()).digest()
        with _opened(self):
            if isinstance(source, Image.Image):
                turn = source.getexif().get(ExifTags.Base.Orientation)
                form += repr((source.mode, source.getpalette(None), turn, source.info.get("transparency")))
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
        """Its upright shape, and whether it has more than 8 bits a pixel. No file is decoded."""
        if isinstance(self.source, np.ndarray):
            height, width, channels = self.source.shape
            return (height, width, min(channels, 3)), self.source.itemsize > 1
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            _opened(self) as image,
        ):
            if image is self.source:
                image.load()  # now, since several threads may be given this one image
            width, height = image.size
            if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
                width, height = height, width
            return (height, width, 1 if image.mode in _GREY_MODES else 3), image.mode in _DEEP_MODES

    def pixels(
        self, shape: ImageShape, tones: Tones, least_side: int, resample: Resampling = Resampling.BILINEAR
    ) -> np.ndarray:
        """uint8, stretched to `shape`. A JPEG is decoded at no less than `least_side`."""
        if isinstance(self.source, np.ndarray):
            opaque = to_shape(self._in_8_bits(self.source, tones), self.header[0], tones)
            return to_shape(as_pil(opaque), shape, tones, resample)
        with self._upright(least_side) as image:
            if image.mode in _DEEP_MODES:
                values = np.asarray(image)[..., None]
                if not tones.deep_white and _holds_16_bits(values):
                    values = (values >> 8).astype(np.uint8)  # with no bits from training, a file's are all 16
                image = self._in_8_bits(values, tones)
            return to_shape(image, shape, tones, resample)

    def values(self) -> np.ndarray:
        """(height, width, channels), unscaled. An image of 8 bits a channel may be shrunk."""
        if isinstance(self.source, np.ndarray):
            return self.source
        with self._upright(_SAMPLED_SIDE) as image:
            if image.mode in _DEEP_MODES:
                return np.asarray(image)[..., None]
            return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))

    def _in_8_bits(self, values: np.ndarray, tones: Tones) -> Image.Image:
        return as_pil(as_bytes(values[None], tones, lambda _: str(self))[0])

    @contextmanager
    def _upright(self, least_side: int) -> Iterator[Image.Image]:
        """A JPEG decodes several times faster at 1/2, 1/4 or 1/8 scale, so it may be as small as this."""
        with _opened(self) as image:
            if image is self.source:
                image = image.copy()  # the caller's own is not to be changed
            image.draft(None, (least_side, least_side))
            ImageOps.exif_transpose(image, in_place=True)
            yield image


def _holds_16_bits(values: np.ndarray) -> bool:
    """Pillow may also hold such an image in 32-bit integers."""
    return is_uint16(values) or (
        values.dtype.kind == "i" and values.min() >= 0 and WHITE < values.max() < 2**16
    )


def photos_of(images: np.ndarray) -> list[Photo]:
    """From (images, height, width, channels)."""
    return [Photo(image, name_of_row(row)) for row, image in enumerate(images)]


def count_pixels(photo: Photo) -> int:
    return math.prod(photo.header[0][:2])


def tones_of_photos(photos: Sequence[Photo]) -> Tones:
    """The tones of training photos: from a sample, and from the brightest pixel of any with over 8 bits."""

    def thinned(row: int) -> np.ndarray:
        values = photos[row].values()
        row_step, column_step = (max(1, side // _SAMPLED_SIDE) for side in values.shape[:2])
        return values[::row_step, ::column_step].copy()

    def brightest_in(photo: Photo) -> tuple[float, bool]:
        values = photo.values()
        return float(values.max()), is_uint16(values)

    deep = [photo for photo in photos if photo.header[1]]
    sample = side_by_side(thinned, list(sampled_rows(len(photos))), usable_cores())
    peaks, are_uint16 = zip((0, False), *side_by_side(brightest_in, deep, usable_cores()), strict=True)
    return fit_tones(sample, max(peaks), any(are_uint16))


def decode_files(photos: Sequence[Photo], shape: ImageShape, tones: Tones) -> np.ndarray:
    """(photos, height, width, channels), uint8, in a model's shape and tones."""
    for photo in photos:
        count_pixels(photo)  # so that an oversized or foreign file is refused before any slow decoding
    check_size(len(photos), shape)
    images = np.empty((len(photos), *shape), np.uint8)

    def decode(rows: np.ndarray) -> None:
        for row in rows.tolist():
            images[row] = photos[row].pixels(shape, tones, 4 * max(shape[:2]))  # four pixels a side for each

    tasks = np.array_split(np.arange(len(photos)), 1 + len(photos) // _PHOTOS_A_TASK)
    side_by_side(decode, tasks, usable_cores())
    return images


def decode_training_files(photos: Sequence[Photo]) -> tuple[np.ndarray, Tones]:
    """As `decode_files`, in a shape and tones that are chosen from the photos."""
    shape, tones = common_shape(photos), tones_of_photos(photos)
    images = decode_files(photos, shape, tones)
    if shape[2] == 3 and all((image == image[..., :1]).all() for image in images):
        images = images[..., :1].copy()
    if any(photo.header[0][:2] != shape[:2] for photo in photos):
        notice(f"Images are resized to {shape[1]} × {shape[0]} pixels.")
    return images, tones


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
    assert not isinstance(source, np.ndarray)
    too_large = f"{photo} has more than {MAX_FILE_PIXELS:,} pixels, which is the limit. Shrink or remove it."
    if isinstance(source, Path) and not source.is_file():
        fault = (
            "is not a regular file; it may be a broken link" if os.path.lexists(source) else "does not exist"
        )
        raise InputError(f"{photo} {fault}. Replace or remove it.")
    try:
        with ExitStack() as stack:
            if isinstance(source, Image.Image):
                image = source
            else:
                # Given a path and not a file, Pillow scrambles an uncompressed TIFF that is turned.
                file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
                stack.callback(file.close)
                image = stack.enter_context(Image.open(file, formats=_FORMATS))
            require(image.width * image.height <= MAX_FILE_PIXELS, too_large)
            require(
                max(image.size) <= MAX_FILE_SIDE,
                f"{photo} has a side of more than {MAX_FILE_SIDE:,} pixels, which is the limit. "
                "Shrink or remove it.",
            )
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{photo} is not a {', '.join(_FORMATS)} image. Replace or remove it.") from error
    except Exception as error:  # Pillow's decoders report damage under many types
        raise InputError(f"{photo} cannot be read as an image ({error}). Replace or remove it.") from error
