"""What a pixel's number means: the value of white, and the ground behind anything transparent.

Training fixes these as `Tones`. After that, each image is read by them and by its own pixels alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainnet.support.errors import InputError, ensure, warn

BLACK, GREY, WHITE = 0, 128, 255
DEEPEST_WHITE = 2**16 - 1

_VALUES_PER_BLOCK = 1 << 20
_IMAGES_SAMPLED = 100
_OVERSHOOT = 0.25  # cubic resizing rings past both ends of the range; so much of the range is clipped
_LEAST_CONTRAST = 48  # ink that is nearer than this to the ground's grey level is hidden by it
_LITTLE_INK, _NEARLY_ALL_INK = 0.1, 0.9
_LUMA = np.array([0.299, 0.587, 0.114])

Namer = Callable[[int], str]  # from an image's position in a stack to its name in messages


@dataclass(frozen=True)
class Tones:
    """How training's images were read. The defaults are for a model from before these were stored."""

    white: int = 1  # 1, 255, or the top of 9 to 16 bits
    whole: bool = False  # pixels were whole numbers, so later fractions up to 1 are on a scale of their own
    deep_white: int = 0  # in 16-bit images; 0 if there were none
    ground: int | None = None  # the grey level behind transparent pixels; None for white whatever the ink

    def __post_init__(self) -> None:
        ensure(
            0 < self.white <= DEEPEST_WHITE
            and 0 <= self.deep_white <= DEEPEST_WHITE
            and self.ground in (None, BLACK, GREY, WHITE),
            "Impossible value of white, or ground.",
        )


NO_TONES = Tones()


def sampled_rows(count: int) -> list[int]:
    """The few images that tones are learnt from: always the same, in no rhythm that labels could share."""
    return np.random.default_rng(0).choice(count, min(count, _IMAGES_SAMPLED), replace=False).tolist()


def fit_tones(sample: Sequence[np.ndarray], brightest: float, has_uint16: bool) -> Tones:
    """The tones of training images, from a sample of them, each (height, width, channels).

    `brightest` is the largest pixel in all the images. What most of the sample shows decides, so that a stray
    pixel or image changes no other.
    """
    lit = [image for image in sample if image.any()]  # a black image is black on every scale
    beyond_one = [image for image in lit if image.dtype.kind in "iu" or _overflows(image, 1)]
    whole = all(_is_whole(image) for image in beyond_one)
    beyond_a_byte = [image for image in beyond_one if image.max() > (1 + _OVERSHOOT) * WHITE]
    # Images of pure black and white are masks, and so is a later one of 0 and 1.
    are_masks = all(((image == BLACK) | (image == np.uint8(WHITE))).all() for image in beyond_one)
    if has_uint16 or 2 * len(beyond_a_byte) > len(lit):
        tones = Tones(_top_of(brightest), whole, deep_white=_top_of(brightest))
    elif are_masks or 2 * len(beyond_one) < len(lit):
        tones = Tones(1)
    else:
        tones = Tones(WHITE, whole)
    with_alpha = [image for image in sample if image.shape[2] == 4]
    inks = [(image * (WHITE / _white_in(image, image.max(), tones))) for image in with_alpha]
    return replace(tones, ground=_clearest_ground(inks))


def _top_of(brightest: float) -> int:
    """Scanners and microscopes store 8, 10 or 12 bits in 16, so white is the top of the bits in use."""
    return 2 ** int(np.clip(np.nan_to_num(brightest), WHITE, DEEPEST_WHITE)).bit_length() - 1


def as_bytes(images: np.ndarray, tones: Tones, name_of: Namer) -> np.ndarray:
    """A stack of images of any numeric type, as uint8 of the same shape. One on no known scale is refused."""
    if images.dtype == np.uint8 or images.size == 0:
        return images.astype(np.uint8, copy=False)
    values = images.reshape(len(images), -1)  # (images, values)
    whites = _whites(values, tones, name_of)
    scales = (WHITE / whites).astype(np.float32)[:, None]
    result = np.empty(values.shape, np.uint8)
    step = max(1, _VALUES_PER_BLOCK // values.shape[1])
    for start in range(0, len(values), step):
        block = slice(start, start + step)
        result[block] = np.rint(values[block] * scales[block]).clip(BLACK, WHITE)
    return result.reshape(images.shape)


def _whites(values: np.ndarray, tones: Tones, name_of: Namer) -> np.ndarray:
    """(images,): the value of white in each of (images, values)."""
    lows, peaks = values.min(axis=1), values.max(axis=1)
    usual = _white_in(np.zeros(1, values.dtype), 0, tones)
    whites = np.full(len(values), float(usual))
    # An image within the usual range needs no closer look, unless it is also within 0 to 1.
    is_plain = (lows >= 0) & (peaks <= np.float64(usual)) & ((peaks >= 2) | (usual == 1))
    if is_plain.all():
        return whites
    for row in np.flatnonzero(~is_plain).tolist():
        low, peak = float(lows[row]), float(peaks[row])
        whites[row] = white = _white_in(values[row], peak, tones)
        if not _fits(values[row], low, peak, white):
            raise InputError(_why_unreadable(name_of(row), low, peak, tones))
    _warn_of_doubts(peaks, whites, tones, name_of)
    return whites


def is_uint16(array: np.ndarray) -> bool:
    """In either order of bytes."""
    return array.dtype.kind == "u" and array.dtype.itemsize == 2


def _white_in(image: np.ndarray, peak: float, tones: Tones) -> int:
    """The value of white in one image: the only one that it can have, or else that of training."""
    if image.dtype.kind == "b":
        return 1
    if is_uint16(image):
        return tones.deep_white or (WHITE if peak <= WHITE else DEEPEST_WHITE)
    if image.dtype.kind != "f":
        return max(tones.white, WHITE)
    if tones.white == 1:
        return WHITE if peak >= 2 and _overflows(image, 1) else 1
    return 1 if tones.whole and peak < 2 and not _is_whole(image) else tones.white


def _overflows(image: np.ndarray, white: int) -> bool:
    """Whether an image is on a larger scale than `white`, and does not just have a few stray pixels."""
    far_above = image >= 2 * white
    shades = (image > white / 10) & ~far_above
    if white == 1:
        shades &= image != 1  # which is also the darkest of whole numbers
    return bool(10 * np.count_nonzero(far_above) > np.count_nonzero(shades))


def _is_whole(image: np.ndarray) -> bool:
    return image.dtype.kind != "f" or bool((image == np.rint(image)).all())


def _fits(image: np.ndarray, low: float, peak: float, white: int) -> bool:
    """Whether an image lies between black and `white`, but for overshoot and stray pixels."""
    overshoot = _OVERSHOOT if image.dtype.kind == "f" else 0
    highest = DEEPEST_WHITE if white > WHITE or is_uint16(image) else WHITE
    if not -overshoot * min(white, max(peak, 1)) <= low <= peak <= (1 + overshoot) * highest:
        return False
    is_centred = low < -_OVERSHOOT and np.median(image) < -_OVERSHOOT  # as standardised pixels are
    return not is_centred and not (peak >= 2 * white and _overflows(image, white))


def _why_unreadable(name: str, low: float, peak: float, tones: Tones) -> str:
    if not (np.isfinite(low) and np.isfinite(peak)):
        return f"{name} contains NaN or infinity. Replace those pixels, or remove it."
    deep = f"0 to {tones.deep_white:,} as in training" if tones.deep_white else "uint16"
    return (
        f"{name} has pixels from {low:g} to {peak:g}. Give them unscaled: 0 to 255, floats from 0 to 1, or "
        f"{deep}. If these are not images, pass X.reshape(len(X), -1)."
    )


def _warn_of_doubts(peaks: np.ndarray, whites: np.ndarray, tones: Tones, name_of: Namer) -> None:
    """Name the first image that has stray pixels, and the first whose scale only training settles."""
    for row in np.flatnonzero(peaks > (1 + _OVERSHOOT) * whites)[:1].tolist():
        warn(f"{name_of(row)} has pixels above {whites[row]:,.0f}, which is white. They are read as white.")
    if tones.white > 1:
        for row in np.flatnonzero((peaks > 0) & (peaks <= 1) & (whites > 1))[:1].tolist():
            warn(
                f"{name_of(row)} has no pixel above 1, and white was {tones.white:,} in training, so it is "
                f"read as nearly black. If 1 is white, multiply it by {tones.white:,}."
            )


def ground_for(rgba: np.ndarray, tones: Tones) -> int:
    """The grey level behind one image, (height, width, 4): training's, unless that would hide it."""
    if tones.ground is None:
        return WHITE
    if _hidden_share(rgba, tones.ground) < _NEARLY_ALL_INK:
        return tones.ground
    return BLACK if tones.ground == WHITE else WHITE


def _clearest_ground(images: Sequence[np.ndarray]) -> int:
    """White, unless it hides more than a little of these RGBA images' ink. Then whichever hides the least."""
    see_through = [image for image in images if image[..., 3].min() < GREY]
    hidden = {
        ground: sum(_hidden_share(image, ground) for image in see_through) for ground in (WHITE, BLACK, GREY)
    }
    return WHITE if hidden[WHITE] <= _LITTLE_INK * len(see_through) else min(hidden, key=hidden.__getitem__)


def _hidden_share(rgba: np.ndarray, ground: int) -> float:
    """How much of an image's ink cannot be told from this ground."""
    opacity = rgba[..., 3]
    is_hidden = np.abs(rgba[..., :3] @ _LUMA - ground) < _LEAST_CONTRAST
    return float(opacity[is_hidden].sum() / max(1, opacity.sum()))
