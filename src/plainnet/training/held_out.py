"""A model's outputs for rows that it did not train on, beside their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainnet.model.baselines import Baseline
from plainnet.model.objectives import Objective
from plainnet.model.target import Target


@dataclass(frozen=True)
class HeldOut:
    row_ids: np.ndarray  # (rows,): equal for the same row, whichever member held it out
    outputs: np.ndarray  # (rows, outputs): a last layer
    targets: np.ndarray  # as in `Examples`
    weights: np.ndarray
    exposure: np.ndarray | None = None  # (rows, 1)
    offset: np.ndarray | None = None  # as in `Rows`. The outputs have taken these two in already
    spread: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "HeldOut":
        return HeldOut(*(None if values is None else values[rows] for values in vars(self).values()))  # type: ignore[arg-type]

    def predicted(self, target: Target) -> np.ndarray:
        """As a model's own predictions, with any quantiles."""
        return target.decode(self.outputs) * (1 if self.exposure is None else self.exposure)

    def baseline(self, target: Target) -> Baseline | None:
        return Baseline.of(target, self.offset, self.spread, self.exposure)

    def answers(
        self, target: Target, class_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The truth and the weights as the user gave them, which undoes `Target.training_form`."""
        truth, weights = target.truth_of(self.targets), self.weights.astype(np.float64)
        if self.exposure is not None:
            return truth * self.exposure, (weights / self.exposure[:, 0] ** target.objective.degree).round(6)
        return truth, weights if class_weights is None else weights / class_weights[truth]


def is_beyond_chance(gains: np.ndarray, standard_errors: float) -> bool:
    """Whether the mean of these (rows,) gains of one model over another is so many standard errors over 0."""
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def averaged(parts: Sequence[HeldOut], objective: Objective) -> HeldOut:
    """Each row once, in order, with the mean of the outputs of the members that held it out."""
    if not parts:
        targets = np.empty((0, objective.target_width), np.float32)
        return HeldOut(np.arange(0), np.empty((0, objective.outputs)), targets, np.empty(0))
    names = [name for name, values in vars(parts[0]).items() if values is not None]
    joined = HeldOut(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
    row_ids, first_entries = np.unique(joined.row_ids, return_index=True)
    sums, counts = np.zeros((len(row_ids), objective.outputs)), np.zeros((len(row_ids), 1))
    for part in parts:
        rows = np.searchsorted(row_ids, part.row_ids)
        sums[rows] += part.outputs
        counts[rows] += 1
    once = replace(joined.take(first_entries), outputs=sums / counts)
    return once.take((once.weights > 0) & np.isfinite(sums).all(axis=1))
