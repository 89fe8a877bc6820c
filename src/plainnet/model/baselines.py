"""Predictions relative to a baseline for each row, such as a forecast from its series' past.

`Rows.offset` has the baseline as a last layer would give it. `Rows.spread` has its usual error, in the units
of the encoded targets. Under the identity link a network's output counts spreads from the baseline. Under
the log link it is the log of a ratio to the baseline, which needs no unit.
"""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.encoders.rows import Rows
from plainnet.encoders.series.past import HAS_PAST
from plainnet.model.objectives import Objective
from plainnet.model.target import Target


def counts_in_spreads(objective: Objective) -> bool:
    return objective.link == "identity"


def from_baseline(outputs: np.ndarray, rows: Rows, objective: Objective) -> np.ndarray:
    """A network's (..., rows, outputs) as the last layer that `Target.decode` takes."""
    if rows.spread is not None and counts_in_spreads(objective):
        outputs = outputs * rows.spread.astype(np.float64)
    return outputs if rows.offset is None else outputs + rows.offset


@dataclass(frozen=True)
class Baseline:
    """Each row's baseline and its usual error, (rows, 1), in the user's units."""

    values: np.ndarray
    spreads: np.ndarray
    is_new: np.ndarray | bool = False  # its series has no past, so its spread is that of all the targets

    @classmethod
    def of(
        cls, target: Target, offset: np.ndarray | None, spread: np.ndarray | None, exposure: np.ndarray | None
    ) -> "Baseline | None":
        """From those parts of `Rows`. None if the rows have no spread."""
        if offset is None or spread is None:
            return None
        factor, scale = 1.0 if exposure is None else exposure, 1.0 if target.scale is None else target.scale
        return cls(target.decode(offset) * factor, np.maximum(spread * scale * factor, 1e-300))

    @classmethod
    def of_rows(cls, target: Target, rows: Rows) -> "Baseline | None":
        baseline = cls.of(target, rows.offset, rows.spread, rows.exposure)
        return baseline and replace(baseline, is_new=rows.parts["numbers"][:, [HAS_PAST]] == 0)

    def relative(self, values: np.ndarray) -> np.ndarray:
        return (values - self.values) / self.spreads
