"""Encoded rows: the arrays that a network reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from plainnet.support.errors import ensure

PARTS = ("numbers", "codes", "pixels", "sparse")  # those that a network may read
ALL_PARTS = (*PARTS, "exposure", "offset", "spread", "season", "operands")


@dataclass(frozen=True)
class Inputs:
    """What some `Rows` hold, which is all that a network must know to read them."""

    numbers: int = 0
    knots: tuple[np.ndarray, ...] = ()  # the bins' edges for the leading numbers, which are to be embedded
    levels: tuple[int, ...] = ()  # for each column of codes: how many it has, counting 0, "unknown"
    pixels: int = 0
    pixel_values: np.ndarray | None = None  # (256,) float32: what each byte stands for
    sparse: int = 0


@dataclass(frozen=True)
class Rows:
    """A part that the network does not read is None."""

    length: int
    numbers: np.ndarray | None = None  # (length, numbers) float32; float64 for linear models
    codes: np.ndarray | None = None  # (length, category columns) int32; 0 is "unknown"
    pixels: np.ndarray | None = None  # (length, pixels) uint8
    sparse: scipy.sparse.csr_array | None = (
        None  # (length, sparse columns) float32; float64 for linear models
    )
    exposure: np.ndarray | None = None  # (length, 1) float64: what the prediction is multiplied by
    offset: np.ndarray | None = None  # (length, targets) float32: what is added to a network's outputs
    spread: np.ndarray | None = None  # (length, targets) float32: the usual error of that offset alone
    season: np.ndarray | None = None  # (length, 1) int32: the season in which those two are looked up
    operands: np.ndarray | None = None  # (length, columns) float64: unscaled, for generated features

    @property
    def parts(self) -> dict[str, Any]:
        """The parts that are there, by name."""
        return {name: part for name in ALL_PARTS if (part := getattr(self, name)) is not None}

    def take(self, rows: np.ndarray | slice) -> Rows:
        length = len(range(self.length)[rows] if isinstance(rows, slice) else rows)
        return Rows(length, **{name: part[rows] for name, part in self.parts.items()})

    def followed_by(self, other: Rows) -> Rows:
        def joined(name: str, pair: list[Any]) -> Any:
            return scipy.sparse.vstack(pair, format="csr") if name == "sparse" else np.concatenate(pair)

        parts = {name: joined(name, [part, other.parts[name]]) for name, part in self.parts.items()}
        return Rows(self.length + other.length, **parts)

    @property
    def values_per_row(self) -> int:
        """About how many values an average row stores."""
        return 1 + sum(part.size for part in self.parts.values()) // max(1, self.length)


@dataclass(frozen=True)
class Examples:
    """Encoded rows with their targets."""

    rows: Rows
    targets: np.ndarray  # (length, the objective's target_width)
    weights: np.ndarray | None = None  # (length,)
    target_units: np.ndarray | None = None  # (target_width,): the user's units in one unit of a scaled target


def check_knots(all_knots: Iterable[np.ndarray]) -> None:
    for knots in all_knots:
        ensure(
            knots.dtype == np.float32
            and knots.ndim == 1
            and len(knots) >= 2
            and np.isfinite(knots).all()
            and (np.diff(knots) > 0).all(),
            "A number's knots must be two or more increasing float32 values.",
        )
