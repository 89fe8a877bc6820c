"""A model's outputs for rows that it did not train on, beside their targets."""

from dataclasses import dataclass

import numpy as np

from plainnet.model.target import Target


@dataclass(frozen=True)
class HeldOut:
    places: np.ndarray  # (rows,): equal for the same row
    outputs: np.ndarray  # (rows, outputs): a last layer
    targets: np.ndarray  # as in `Examples`
    weights: np.ndarray
    exposure: np.ndarray | None = None  # (rows, 1)

    def take(self, rows: np.ndarray | slice) -> "HeldOut":
        return HeldOut(*(None if values is None else values[rows] for values in vars(self).values()))  # type: ignore[arg-type]

    def predicted(self, target: Target) -> np.ndarray:
        """As a model's own predictions, with any quantiles."""
        return target.decode(self.outputs) * (1 if self.exposure is None else self.exposure)

    def answers(
        self, target: Target, class_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The truth and the weights as the user gave them, which undoes `Target.training_form`."""
        truth, weights = target.truth_of(self.targets), self.weights.astype(np.float64)
        if self.exposure is not None:
            return truth * self.exposure, (weights / self.exposure[:, 0] ** target.objective.degree).round(6)
        return truth, weights if class_weights is None else weights / class_weights[truth]
