"""The training rows as the encoders that learn from targets read them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy


@dataclass(frozen=True)
class Outcomes:
    """Some training rows, with what came of them."""

    codes: np.ndarray  # (rows, code columns) int32, as in `Rows`
    targets: scipy.sparse.csr_array  # (rows, outputs): the perfect predictions
    weights: np.ndarray  # (rows,)
    # (rows,) float64. A row may learn only from rows of an earlier turn. A turn is the row's time if the rows
    # are in time order, and otherwise its unit's place in a random order.
    turns: np.ndarray
    held_out: np.ndarray  # (members, rows) bool: whether that member does not train on the row


class OutcomeSource(Protocol):
    @property
    def rows(self) -> int:
        """How many training rows there are."""

    @property
    def sample(self) -> Outcomes:
        """Those of the rows in memory."""

    @property
    def chunks(self) -> Iterable[Outcomes]:
        """Those of all the rows, as often as it is iterated."""


# From some training rows to their own features: (versions, rows, width) float32. The first version is for
# any member. If there are more, each member has one that knows none of the targets that it holds out.
TrainingFeatures = Callable[[Outcomes], np.ndarray]
