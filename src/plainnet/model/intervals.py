"""Prediction intervals, calibrated on held-out errors."""

from dataclasses import dataclass

import numpy as np

from plainnet.encoders.numbers import in_proportion
from plainnet.support.errors import require

_FEWEST_ROWS = 20
_ROWS_A_BAND, _MOST_BANDS = 300, 12
_SCORES = 2001


@dataclass(frozen=True)
class Intervals:
    """Normalised conformal intervals: a held-out error is scored in units of the spread expected for its row.

    The spread is read off the gap between the outer quantiles if the model has them, and otherwise off the
    prediction itself, since errors so often grow with it.
    """

    guides: np.ndarray  # (bands,) increasing
    spreads: np.ndarray  # (bands,) the mean absolute error at each guide
    scores: np.ndarray  # increasing: evenly spaced quantiles of (target - prediction) / spread

    def __post_init__(self) -> None:
        require(
            self.guides.ndim == self.scores.ndim == 1
            and self.guides.shape == self.spreads.shape
            and self.guides.size
            and self.scores.size,
            "The intervals' calibration is inconsistent.",
        )

    def around(self, predictions: np.ndarray, coverage: float) -> np.ndarray:
        """(rows, 2), from (rows, 1 + quantiles) predictions. Each side misses equally often."""
        # A new error falls below the k-th smallest of n with the chance k / (n + 1).
        chances = np.arange(1, len(self.scores) + 1) / (len(self.scores) + 1)
        bounds = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], chances, self.scores)
        return (
            predictions[:, :1] + np.interp(_guide(predictions), self.guides, self.spreads)[:, None] * bounds
        )


def _guide(predictions: np.ndarray) -> np.ndarray:
    return np.ptp(predictions[:, 1:], axis=1) if predictions.shape[1] > 2 else predictions[:, 0]


def fit_intervals(predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Intervals | None:
    """From held-out (rows, 1 + quantiles) predictions, and (rows,) targets and positive weights."""
    if len(targets) < _FEWEST_ROWS:
        return None
    if np.ptp(weights):
        order = np.argsort(targets - predictions[:, 0])
        rows = order[in_proportion(weights[order], len(weights))]
        predictions, targets = predictions[rows], targets[rows]
    errors, guide = targets - predictions[:, 0], _guide(predictions)
    bands = np.array_split(np.argsort(guide), min(_MOST_BANDS, max(1, len(guide) // _ROWS_A_BAND)))
    guides = np.array([np.median(guide[band]) for band in bands])
    spreads = np.maximum([np.abs(errors[band]).mean() for band in bands], 1e-300)
    scores = np.sort(errors / np.interp(guide, guides, spreads))
    if len(scores) > _SCORES:
        scores = np.quantile(scores, np.arange(1, _SCORES + 1) / (_SCORES + 1))
    return Intervals(guides, spreads, scores)
