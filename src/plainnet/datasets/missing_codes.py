"""A target that holds a code for "missing", such as -9999. Learnt or scored as a value, it would mislead."""

import re

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.target_ends import Ends, TargetEnds, added_ends, ends_of
from plainnet.support.errors import InputError
from plainnet.support.wording import typed_as

Range = tuple[float, float]

# As surveys and instruments write them, such as 99, 888, 9998 and 999.9, and the limits of integer types.
_CODE = re.compile(r"9+[6-9](\.9+)?|8{2,}(\.8+)?|7{2,}|6{3,}|3276[78]|65535|214748364[78]|4294967295")
_FILL = re.compile(r"1\.00e\+(20|30|36)|9\.97e\+36|3\.40e\+38")  # as netCDF and rasters fill gaps
_SMALL_CODES = (-1, -7, -8, -9)  # which are as often real
_FEWEST_SMALL_CODES = 3  # rows
_FEWEST_AMOUNTS, _FEWEST_CLASSES = 3, 2  # distinct, beside a code
_NEAREST = 10  # distinct values, whose spacing shows whether a code that repeats stands apart
# A code that occurs once lies this many times the other values' range away from them.
_FAR, _FAR_IF_SHORT, _LEAST_LONG_CODE = 2, 3, 100
_LONGEST_SCALE = 10  # from its lowest rating to its highest
_DEAREST_TIER = 10  # times the next price
_FEWEST_ROWS, _LEAST_PLAIN_CODE = 20, 999  # among fewer rows, a smaller one may well be real


def require_no_missing_codes(
    training: Dataset | None, scored: Dataset | None = None, usual: Range | None = None
) -> None:
    """Refuse such a target, unless the user has typed it, which says that its values are real.

    A value in the range that is `usual` for a fitted model is no code, however few rows are near it.
    A stream is read, unless it has been already.
    """
    parts = [data for data in (training, scored) if data is not None]
    if parts[0].target_is_typed:
        return
    if not parts[0].classification:
        first, last = parts[0].target_ends, parts[-1].target_ends  # the same for two parts of one stream
        require_no_code_among_amounts(
            parts[0].name, first if first is last else added_ends(first, last), usual
        )
    elif training is not None and training.y.ndim == 1:
        _require_no_code_among_classes(training)


def require_no_code_among_amounts(name: str, targets: TargetEnds, usual: Range | None = None) -> None:
    """As `require_no_missing_codes`, for the ends of the target `name`."""
    for ends in targets:
        for code in _codes_at(ends, _FEWEST_AMOUNTS):
            if not (usual and usual[0] <= code <= usual[1]):
                raise _refusal(name, code, "number")


def missing_codes_in(amounts: np.ndarray) -> list[float]:
    """The codes that `require_no_missing_codes` would refuse among these (rows,) amounts."""
    return [code for ends in ends_of(amounts) for code in _codes_at(ends, _FEWEST_AMOUNTS)]


def _require_no_code_among_classes(data: Dataset) -> None:
    labels = list(data.census.class_weights)
    if all(isinstance(label, int | float) for label in labels):
        values = np.sort(np.array(labels, np.float64))
        if codes := _codes_at(Ends(values, np.ones(len(values), np.int64), data.rows), _FEWEST_CLASSES):
            raise _refusal(data.name, codes[0], "category")


def _refusal(name: str, code: float, kind: str) -> InputError:
    typing = typed_as(name.split(", ")[0], kind)
    return InputError(
        f'The target {name!r} holds {code:.10g}, which looks like a code for "missing". Make those cells '
        f"gaps, and their rows are skipped. If the value is real, say so in training with {typing}."
    )


def _codes_at(ends: Ends, fewest_others: int) -> list[float]:
    """The outermost values that are written as codes, and stand apart from the others.

    A survey may have several at one end, such as 997, 998 and 999.
    """
    values = ends.values
    is_ordinary = np.array([not _is_written_as_a_code(value) for value in values], bool)
    if not is_ordinary.any():
        return []
    first, last = np.flatnonzero(is_ordinary)[[0, -1]]
    others = values[first : last + 1]
    if len(others) < fewest_others:
        return []
    return [
        float(values[place])
        for place in [*range(first), *range(len(values) - 1, last, -1)]
        if _stands_apart(place, ends, others)
    ]


def _stands_apart(place: int, ends: Ends, others: np.ndarray) -> bool:
    """Whether the value at this place lies too far beyond the increasing `others` to be one of them."""
    code, rows = ends.values[place], ends.counts[place]
    nearest = others[:_NEAREST] if code < others[0] else others[-_NEAREST:]
    distance, is_only_negative = np.abs(nearest - code).min(), code < 0 <= others[0]
    if code in _SMALL_CODES:
        is_scale = ends.rows >= _FEWEST_ROWS and np.ptp(others) <= _LONGEST_SCALE and not (others % 1).any()
        is_usual = (is_scale and code != -1) or (len(nearest) == _NEAREST and rows >= _FEWEST_SMALL_CODES)
        return bool(is_usual and is_only_negative and distance > _FAR_IF_SHORT * np.median(np.diff(nearest)))
    if 0 < code <= _LEAST_PLAIN_CODE and ends.rows < _FEWEST_ROWS:
        return False
    if _is_a_price_tier(code, nearest):
        return False
    ranges = _FAR if abs(code) >= _LEAST_LONG_CODE else _FAR_IF_SHORT
    if is_only_negative or distance > ranges * np.ptp(others):
        return True
    if abs(code) < _LEAST_LONG_CODE and 2 * distance < np.ptp(others):  # it may be a top mark
        is_heaped = rows > ends.counts[np.isin(ends.values, nearest)].max()
    else:
        is_heaped = rows > 1
    return bool(is_heaped and len(nearest) == _NEAREST and distance > np.ptp(nearest))


def _is_a_price_tier(code: float, nearest: np.ndarray) -> bool:
    """Whether it ends as most of the prices below it do, like 999 after 149, or 99.99 after 14.99."""
    cents = np.round(100 * nearest)
    are_alike = cents % 100 == round(100 * code) % 100 if code % 1 else np.isin(cents % 1000, (900, 999))
    return bool(2 * are_alike.sum() > len(nearest) and nearest[-1] < code <= _DEAREST_TIER * nearest[-1])


def _is_written_as_a_code(value: float) -> bool:
    size = abs(value)
    return value in _SMALL_CODES or bool(_CODE.fullmatch(f"{size:.12g}") or _FILL.fullmatch(f"{size:.2e}"))
