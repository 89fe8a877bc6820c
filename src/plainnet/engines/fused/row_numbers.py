"""One row's numbers, encoded in one call. NumPy would take thirty calls over them, and ten times as long.

It gives the very floats of the encoders that it stands in for, and a property test holds it to that.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from plainnet.encoders.base import Encoder
from plainnet.encoders.formulas import LARGEST_RESULT
from plainnet.encoders.gaps import GapEncoder
from plainnet.encoders.generated import GeneratedEncoder, OperandEncoder
from plainnet.encoders.numbers import CLIP, LARGEST_SCALED, NumberEncoder, Scaler
from plainnet.encoders.plan import Plan
from plainnet.support.jit import helper, kernel

COMPILED_KINDS = (NumberEncoder.kind, GapEncoder.kind, OperandEncoder.kind, GeneratedEncoder.kind)

_COPY, _FLAG, _SUM, _PRODUCT, _RATIO = range(5)
_OPERATIONS = {"+": _SUM, "×": _PRODUCT, "/": _RATIO}

# How one of `Rows.numbers` is made: an operation on one or two cells, and then a column of a `Scaler`.
_FEATURE = np.dtype(
    [(name, np.int64) for name in ("position", "operation", "left", "right", "clips", "ranks_at", "ranks")]
    + [(name, np.float64) for name in ("left_fill", "right_fill", "constant", "center", "factor")]
)


@helper
def _within(value: float, bound: float) -> float:
    return bound if value > bound else -bound if value < -bound else value


@helper
def _interpolated(value: float, points: np.ndarray, first: int, end: int) -> float:
    """`np.interp` among the columns first..end of `points`, whose two rows are x and y."""
    at = first
    for other in range(first + 1, end):
        at += points[0, other] <= value
    if at == end - 1 or value <= points[0, at]:
        return points[1, at]
    slope = (points[1, at + 1] - points[1, at]) / (points[0, at + 1] - points[0, at])
    return slope * (value - points[0, at]) + points[1, at]


@kernel
def _encode(cells: np.ndarray, features: np.ndarray, points: np.ndarray, numbers: np.ndarray) -> None:
    for index in range(len(features)):
        feature = features[index]
        left, right = cells[feature.left], cells[feature.right]
        if feature.operation == _FLAG:
            numbers[feature.position] = feature.constant if left != left else 0.0
            continue
        value = feature.left_fill if left != left else left
        right = feature.right_fill if right != right else right
        if feature.operation == _SUM:
            value = _within(value + feature.constant * right, LARGEST_RESULT)
        elif feature.operation == _PRODUCT:
            value = _within(value * right, LARGEST_RESULT)
        elif feature.operation == _RATIO:
            value = _within(value / (right if right > feature.constant else feature.constant), LARGEST_RESULT)
        if feature.ranks:
            value = _interpolated(value, points, feature.ranks_at, feature.ranks_at + feature.ranks)
        value = _within((value - feature.center) * feature.factor, LARGEST_SCALED)
        numbers[feature.position] = (
            value / np.sqrt(1 + value * value / (CLIP * CLIP)) if feature.clips else value
        )


def bound_encoders(
    plan: Plan, names: Sequence[str], cells: np.ndarray, numbers: np.ndarray
) -> Callable[[], None]:
    """A call that writes the features of the plan's `COMPILED_KINDS`, for whatever `cells` then holds.

    `cells` is float64, with a value for each column in `names`. `numbers` is one row of `Rows.numbers`.
    """
    cell_of = {name: at for at, name in enumerate(names)}
    features, points, used = [], [np.empty((2, 0))], 0
    for encoder, positions in plan.positions("numbers"):
        if encoder.kind in COMPILED_KINDS:
            for position, fields in zip(positions, _features(encoder, plan, cell_of), strict=True):
                points.append(fields.pop("points", np.empty((2, 0))))
                fields |= {"position": position, "ranks_at": used, "ranks": points[-1].shape[1]}
                features.append(tuple(fields.get(name, 0) for name in _FEATURE.names or ()))
                used += fields["ranks"]
    return partial(_encode, cells, np.array(features, _FEATURE), np.hstack(points), numbers)


def _features(encoder: Encoder, plan: Plan, cell_of: dict[str, int]) -> Iterator[dict[str, Any]]:
    """For each of the encoder's features: its fields of `_FEATURE`, and any `points` of its ranks."""
    if isinstance(encoder, GapEncoder):
        for name in encoder.columns:
            yield {"operation": _FLAG, "left": cell_of[name], "constant": encoder.size}
    elif isinstance(encoder, NumberEncoder):
        for name, fill, scaling in zip(
            encoder.columns, encoder.scaler.fill, _scalings(encoder.scaler), strict=True
        ):
            yield {"operation": _COPY, "left": cell_of[name], "left_fill": fill} | scaling
    elif isinstance(encoder, GeneratedEncoder):
        (operands,) = plan.of_type(OperandEncoder)
        fills = dict(zip(operands.columns, operands.fill, strict=True))
        for formula, scaling in zip(encoder.formulas, _scalings(encoder.scaler), strict=True):
            yield scaling | {
                "operation": _OPERATIONS[formula.operation],
                "constant": formula.constant,
                "left": cell_of[formula.left],
                "left_fill": fills[formula.left],
                "right": cell_of[formula.right],
                "right_fill": fills[formula.right],
            }


def _scalings(scaler: Scaler) -> list[dict[str, Any]]:
    scalings = [
        {"center": center, "factor": factor, "clips": scaler.clips}
        for center, factor in zip(scaler.center, scaler.factor, strict=True)
    ]
    for column, points in zip(scaler.ranked, scaler.ranks, strict=True):
        scalings[column]["points"] = points
    return scalings
