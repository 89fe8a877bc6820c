"""The lowest and highest values of a numeric target, among which any code for "missing" would be."""

from dataclasses import dataclass

import numpy as np

_KEPT = 16  # distinct values at each end


@dataclass(frozen=True)
class Ends:
    """Those of one target. The ends of several chunks add up to those of all their rows."""

    values: np.ndarray  # increasing and distinct, float64
    counts: np.ndarray  # the rows that have each
    rows: int  # that have any value

    @classmethod
    def of(cls, values: np.ndarray) -> "Ends":
        """From (rows,) values, in which NaN is a gap."""
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        return cls(_outer(distinct), _outer(counts), int(counts.sum()))

    def __add__(self, other: "Ends") -> "Ends":
        distinct, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts)).astype(np.int64)
        return Ends(_outer(distinct), _outer(counts), self.rows + other.rows)


TargetEnds = tuple[Ends, ...]  # one for each numeric target, and none for classes


def ends_of(amounts: np.ndarray) -> TargetEnds:
    """From (rows,) or (rows, targets) numbers."""
    columns = amounts.T if amounts.ndim == 2 else [amounts]
    return tuple(Ends.of(column.astype(np.float64)) for column in columns)


def added_ends(first: TargetEnds, second: TargetEnds) -> TargetEnds:
    """Either may be empty."""
    return tuple(map(Ends.__add__, first, second)) or first or second


def _outer(ordered: np.ndarray) -> np.ndarray:
    return ordered if len(ordered) <= 2 * _KEPT else np.append(ordered[:_KEPT], ordered[-_KEPT:])
