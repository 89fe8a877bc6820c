"""Prediction intervals: calibrated on held-out errors or, for least squares, from normal theory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from plainnet.encoders.numbers import in_proportion
from plainnet.model.baselines import Baseline
from plainnet.support.errors import ensure

FEWEST_ROWS = 20
_ROWS_A_BAND, _MOST_BANDS = 100, 12
_STEPS_BEYOND = 2.0 ** np.arange(7)  # in distances between the two outermost bands
_SCORES = 2001
_SCORE_STEP = 1 / 32  # of the usual error


@dataclass(frozen=True)
class Intervals:
    """Normalised conformal intervals: a held-out error is scored in units of the spread expected for its row.

    The spread is read off the gap between the outer quantiles if the model has them, and otherwise off the
    prediction itself, since errors so often grow with it. Where the rows have a `Baseline`, all of this is
    relative to it, so each series gets intervals of its own size.
    """

    guides: np.ndarray  # (bands,) increasing
    spreads: np.ndarray  # (bands,) the mean absolute error at each guide
    scores: np.ndarray  # increasing: evenly spaced quantiles of (target - prediction) / spread
    lowest: float | None = None  # that the loss or the target's floor allows
    whole: bool = False  # the targets are counts, so the bounds are widened to whole numbers

    def __post_init__(self) -> None:
        ensure(
            self.guides.ndim == self.scores.ndim == 1
            and self.guides.shape == self.spreads.shape
            and self.guides.size
            and self.scores.size,
            "The intervals' calibration is inconsistent.",
        )

    @classmethod
    def of_normal_errors(cls) -> "Intervals":
        """For errors that are normal, and whose mean size is the spread of the row's `Baseline`."""
        scores = scipy.special.ndtri(np.arange(1, _SCORES + 1) / (_SCORES + 1)) * np.sqrt(np.pi / 2)
        return cls(np.zeros(1), np.ones(1), scores)

    @cached_property
    def bands(self) -> tuple[np.ndarray, np.ndarray]:
        """The guides and their spreads, with each guide once."""
        last = np.diff(self.guides, append=np.inf) > 0
        return self.guides[last], self.spreads[last]

    def multiples(self, coverage: float) -> np.ndarray:
        """(2,): the bounds, in spreads from the prediction. Each side misses equally often."""
        # A new error falls below the k-th smallest of n with the chance k / (n + 1).
        chances = np.arange(1, len(self.scores) + 1) / (len(self.scores) + 1)
        return np.interp([(1 - coverage) / 2, (1 + coverage) / 2], chances, self.scores)

    def around(
        self, predictions: np.ndarray, coverage: float, baseline: Baseline | None = None
    ) -> np.ndarray:
        """(rows, 2), from (rows, 1 + quantiles) predictions."""
        guide = _guide(baseline.relative(predictions) if baseline else predictions)
        spreads = np.interp(guide, *self.bands)[:, None]
        if baseline:  # held-out rows had a past, and say nothing of how wrong a new series may be
            spreads = np.where(baseline.is_new, 1, spreads) * baseline.spreads
        bounds = predictions[:, :1] + spreads * self.multiples(coverage)
        if self.whole:
            bounds = np.column_stack([np.floor(bounds[:, 0]), np.ceil(bounds[:, 1])])
        return bounds if self.lowest is None else np.maximum(bounds, self.lowest)


@dataclass(frozen=True)
class NormalIntervals:
    """ŷ ± t·√(variance + ‖x·root‖²), which is exact if the noise is normal and of one size."""

    root: np.ndarray  # (1 + features, rank) float64: root·rootᵀ is the coefficients' covariance
    variance: float  # of the noise in a row of average weight
    freedom: int

    def __post_init__(self) -> None:
        ensure(
            self.root.ndim == 2 and self.variance >= 0 and self.freedom > 0, "The intervals are inconsistent."
        )

    def multiples(self, coverage: float) -> np.ndarray:
        return scipy.special.stdtrit(self.freedom, (1 + coverage) / 2) * np.array([-1.0, 1.0])

    def around(self, predictions: np.ndarray, rooted: np.ndarray, coverage: float) -> np.ndarray:
        """(rows, 2), from (rows, 1) predictions and x·root."""
        spreads = np.sqrt(self.variance + np.square(rooted).sum(axis=1, keepdims=True))
        return predictions + spreads * self.multiples(coverage)


def _guide(predictions: np.ndarray) -> np.ndarray:
    return np.ptp(predictions[:, 1:], axis=1) if predictions.shape[1] > 2 else predictions[:, 0]


def _with_ends_continued(guides: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With more points beyond each end, where the spread goes on rising if it rose to that end.

    Half of an outer band's rows lie beyond its middle, and the largest errors are usually among them.
    """
    if len(guides) < 2:
        return guides, spreads

    def beyond(outer: int, inner: int) -> np.ndarray:
        """(2, steps): guides and spreads, going outwards."""
        places = guides[outer] + _STEPS_BEYOND * (guides[outer] - guides[inner])
        rise = spreads[outer] - spreads[inner] if guides[outer] != guides[inner] else 0
        return np.array([places, spreads[outer] + _STEPS_BEYOND * max(rise, 0)])

    guides, spreads = np.hstack([beyond(0, 1)[:, ::-1], [guides, spreads], beyond(-1, -2)])
    return guides, spreads


def _rounded_outwards(scores: np.ndarray) -> np.ndarray:
    """An exact error, added to a prediction, would be a row's target. Widening never costs coverage."""
    sizes = np.abs(scores)
    step = _SCORE_STEP * (min(1.0, float(np.median(sizes))) or 1.0)
    step = 2 ** np.floor(np.log2(max(step, 1e-12)))  # or the step itself would be one row's error
    return np.sign(scores) * np.ceil(sizes / step) * step


def fit_intervals(
    predictions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    lowest: float | None = None,
    baseline: Baseline | None = None,
) -> Intervals | None:
    """From held-out (rows, 1 + quantiles) predictions, and (rows,) targets and positive weights."""
    if len(targets) < FEWEST_ROWS:
        return None
    whole = lowest is not None and np.allclose(targets, targets.round(), rtol=1e-6, atol=0)
    if baseline:
        predictions, targets = baseline.relative(predictions), baseline.relative(targets[:, None])[:, 0]
    if np.ptp(weights):
        order = np.argsort(targets - predictions[:, 0])
        rows = order[in_proportion(weights[order], len(weights))]
        predictions, targets = predictions[rows], targets[rows]
    errors, guide = targets - predictions[:, 0], _guide(predictions)
    bands = np.array_split(np.argsort(guide), min(_MOST_BANDS, max(1, len(guide) // _ROWS_A_BAND)))
    guides = np.array([np.median(guide[band]) for band in bands])
    spreads = np.maximum([np.abs(errors[band]).mean() for band in bands], 1e-300)
    guides, spreads = _with_ends_continued(guides, spreads)
    scores = np.sort(errors / np.interp(guide, guides, spreads))
    if len(scores) > _SCORES:
        # Their quantiles, which np.quantile would search for although they are sorted.
        places = np.arange(1, _SCORES + 1) / (_SCORES + 1) * (len(scores) - 1)
        scores = np.interp(places, np.arange(len(scores)), scores)
    scores = _rounded_outwards(scores)
    return Intervals(guides, spreads, scores, lowest, bool(whole))
