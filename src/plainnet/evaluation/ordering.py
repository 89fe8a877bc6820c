"""How well a probability puts the rows of one class above the others: AUC, KS and average precision.

Beside each score are its slopes: how fast it changes with the weight of a row. A row's slope depends only on
its side and its level, so they are (2, levels), like the weights.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Ordering:
    """The weight of the rows at each level of the class's probability, from the lowest level up."""

    weights: np.ndarray  # (2, levels): of the other rows, then of the class's own
    cells: np.ndarray | None = None  # (rows,): each row's place in the flattened `weights`, if it is known

    @classmethod
    def of(cls, chances: np.ndarray, is_member: np.ndarray, weights: np.ndarray) -> "Ordering":
        levels, places = np.unique(chances, return_inverse=True)
        cells = places + len(levels) * is_member
        return cls(np.bincount(cells, weights, 2 * len(levels)).reshape(2, -1), cells)

    @cached_property
    def totals(self) -> np.ndarray:
        """(2, 1): each side's weight."""
        return self.weights.sum(axis=1, keepdims=True)

    @cached_property
    def shares(self) -> np.ndarray:
        """(2, levels): the share of each side that is at a level. Both sides must have weight."""
        return self.weights / self.totals

    @cached_property
    def shares_up_to(self) -> np.ndarray:
        """(2, levels): the share of each side that is at a level or below it."""
        return self.shares.cumsum(axis=1)

    def by_row(self, slopes: np.ndarray) -> np.ndarray:
        return slopes.ravel()[self.cells]

    @cached_property
    def _wins(self) -> np.ndarray:
        """(2, levels): the share of the other side with which a row is rightly ordered. A tie is half."""
        others_below, members_below = self.shares_up_to - self.shares / 2
        return np.array([1 - members_below, others_below])

    @cached_property
    def auc(self) -> float:
        others, members = self.weights  # whole weights add up exactly, in whatever order the threads take
        wins = members @ (others.cumsum() - others / 2)
        return float(np.clip(wins / (members.sum() * others.sum()), 0, 1))

    def auc_slopes(self) -> np.ndarray:
        return (self._wins - self.auc) / self.totals

    @cached_property
    def _widest_gap(self) -> tuple[int, float]:
        """The level at which the sides' distributions are furthest apart, and the others' lead there."""
        gaps = self.shares_up_to[0] - self.shares_up_to[1]
        level = int(np.abs(gaps).argmax())
        return level, float(gaps[level])

    @property
    def ks(self) -> float:
        return min(abs(self._widest_gap[1]), 1.0)

    def ks_slopes(self) -> np.ndarray:
        level, gap = self._widest_gap
        is_up_to = np.arange(self.weights.shape[1]) <= level
        signs = np.sign(gap) * np.array([[1], [-1]])
        return (is_up_to - self.shares_up_to[:, [level]]) * (signs / self.totals)

    @cached_property
    def _thresholds(self) -> tuple[np.ndarray, np.ndarray]:
        """With each level as the threshold: the weight that is flagged, and the precision."""
        others, members = self.weights[:, ::-1].cumsum(axis=1)[:, ::-1]
        flagged = (others + members).clip(min=1e-300)
        return flagged, members / flagged

    @cached_property
    def average_precision(self) -> float:
        return min(float(self.weights[1] @ self._thresholds[1] / self.totals[1, 0]), 1.0)

    def average_precision_slopes(self) -> np.ndarray:
        """A row moves the precision at each threshold that flags it. A member also adds its own term."""
        flagged, precisions = self._thresholds
        pulls = self.weights[1] / flagged
        of_others = -(pulls * precisions).cumsum()
        of_members = of_others + pulls.cumsum() + precisions - self.average_precision
        return np.array([of_others, of_members]) / self.totals[1]
