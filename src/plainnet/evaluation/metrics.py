"""Scores for predictions. One scorer serves rows in memory and rows that come a shard at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from plainnet.model.objectives import column_means
from plainnet.model.target import RegressionTarget, Target, class_target, with_threshold
from plainnet.support.errors import require

# None stands for a score that the rows do not define, such as the AUC of a single class.
Scores = dict[str, float | None]
# For each `Target.error`. Every other score is better the higher it is.
ERROR_NAMES = {"rmse": "RMSE", "mae": "mean absolute error", "deviance": "deviance", "log_loss": "log loss"}

# The AUC needs every row's rank. After the first shard, rows are counted in bins of their log-odds instead.
_MOST_BINS, _FEWEST_BINS, _MOST_COUNTS = 2**16, 2**8, 2**21
_WIDEST_LOG_ODDS = 36


class Scorer:
    """Takes `Target.truth` and `Target.decode`'s predictions. Several targets or labels are averaged."""

    names: tuple[str, ...] = ("accuracy", "balanced_accuracy", "log_loss", "auc")

    def __init__(self, target: Target) -> None:
        self.target, self.rows, self.weight = target, 0, 0.0

    @staticmethod
    def of(target: Target) -> "Scorer":
        if isinstance(target, RegressionTarget):
            return _Amounts(target)
        return (_Labels if target.is_multilabel else _TwoClasses if target.is_binary else _Classes)(target)

    def add(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> None:
        weights = np.ones(len(truth)) if weights is None else weights
        self._add(truth, predicted, weights)
        self.rows, self.weight = self.rows + len(truth), self.weight + weights.sum()

    def scores(self) -> Scores:
        require(
            self.weight, "There are no rows to score." if not self.rows else "No scored row has any weight."
        )
        pairs = zip(self.names, self._scores(), strict=True)
        return {name: None if value is None else float(value) for name, value in pairs}

    def _add(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self) -> Sequence[Any]:
        raise NotImplementedError


def score(
    target: Target, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> Scores:
    """The scores of these rows. `predicted` may be a single row, which is then a constant guess."""
    scorer = Scorer.of(target)
    scorer.add(truth, np.broadcast_to(predicted, (len(truth), predicted.shape[-1])), weights)
    return scorer.scores()


class _Amounts(Scorer):
    """Each target is scored on the rows that have it."""

    target: RegressionTarget

    def __init__(self, target: RegressionTarget) -> None:
        super().__init__(target)
        self.names = ("deviance",) * (target.error == "deviance") + ("rmse", "mae", "r2")
        self._losses, self._squares, self._errors, self._means, self._spreads, self._weights = np.zeros(
            (6, target.width)
        )
        self._lowest, self._highest = np.full(target.width, np.inf), np.full(target.width, -np.inf)

    def _add(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> None:
        if not weights.any():
            return
        known, means = ~np.isnan(truth), column_means(truth, weights)
        errors, weight = np.where(known, truth - predicted, 0), weights @ known
        self._losses += weights @ self.target.each_loss(truth, predicted)
        self._squares += weights @ np.square(errors)
        self._errors += weights @ np.abs(errors)
        shift, share = means - self._means, weight / (self._weights + weight).clip(min=1e-300)
        self._spreads += weights @ np.where(known, truth - means, 0) ** 2 + np.square(
            shift * np.sqrt(self._weights * share)
        )
        self._means += share * shift
        self._weights += weight
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(truth))
        self._highest = np.fmax(self._highest, np.fmax.reduce(truth))

    def _scores(self) -> Sequence[Any]:
        seen = self._weights > 0
        losses, squares, errors, spreads = (
            each[seen] / self._weights[seen]
            for each in (self._losses, self._squares, self._errors, self._spreads)
        )
        varies = (self._highest > self._lowest)[seen].all() and spreads.all()
        r2 = np.mean(1 - squares / spreads) if varies else None
        return (losses.mean(), np.sqrt(squares).mean(), errors.mean(), r2)[-len(self.names) :]


class _Classes(Scorer):
    """A class that the model does not have counts as a miss."""

    def __init__(self, target: Target, sharing: int = 1) -> None:
        super().__init__(target)
        known = len(target.labels)
        self._bins = int(np.clip(_MOST_COUNTS // (known * sharing), _FEWEST_BINS, _MOST_BINS))
        self._counts, self._right, self._said = np.zeros((3, known))
        self._loss = 0.0
        self._binned: np.ndarray | None = None  # (classes, 2, bins): others' rows, then its own

    def _add(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> None:
        known, counts = len(self._right), np.bincount(truth, weights, len(self._counts)).astype(float)
        counts[: len(self._counts)] += self._counts
        self._counts, said = counts, self.target.decisions(predicted)
        self._right += np.bincount(said, weights * (said == truth), known)
        self._said += np.bincount(said, weights, known)
        self._loss += weights @ self.target.row_losses(truth, predicted)
        if not self.rows:
            self._first = truth, predicted, weights
            return
        if self._binned is None:
            self._binned = self._in_bins(*self._first)
        self._binned += self._in_bins(truth, predicted, weights)

    def _in_bins(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        odds = logit(predicted.clip(0, 1)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
        places = ((odds / (2 * _WIDEST_LOG_ODDS) + 0.5) * (self._bins - 1)).astype(np.int64)
        classes = np.arange(predicted.shape[1])
        cells = (2 * classes + (truth[:, None] == classes)) * self._bins + places
        sums = np.bincount(cells.ravel(), weights.repeat(len(classes)), 2 * len(classes) * self._bins)
        return sums.reshape(-1, 2, self._bins)

    def _ranked(self, label: int) -> np.ndarray:
        """(2, levels): the weight of the others' rows and of its own, at each level of its probability."""
        if self._binned is not None:
            return self._binned[label]
        truth, predicted, weights = self._first
        places = np.unique(predicted[:, label], return_inverse=True)[1]
        return np.array([np.bincount(places, weights * side) for side in (truth != label, truth == label)])

    def _auc(self, label: int) -> float:
        others, own = self._ranked(label)
        return float(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum()))

    def _scores(self) -> Sequence[Any]:
        present = np.flatnonzero(self._counts)
        known = present[present < len(self._right)]
        recalls = self._right[known] / self._counts[known]
        auc = np.mean([self._auc(label) for label in known]) if len(present) > 1 and len(known) else None
        return self._right.sum() / self.weight, recalls.sum() / len(present), self._loss / self.weight, auc


class _TwoClasses(_Classes):
    names = (*Scorer.names, "precision", "recall", "f1", "average_precision")

    def _scores(self) -> Sequence[Any]:
        positive = self.target.positive_class
        hits, said, actual = self._right[positive], self._said[positive], self._counts[positive]
        others, own = self._ranked(positive)[:, ::-1]
        precisions = own.cumsum() / (own + others).cumsum().clip(min=1e-300)
        shares = ((hits, said), (hits, actual), (2 * hits, said + actual), (own @ precisions, actual))
        return *super()._scores(), *(part / whole if whole else None for part, whole in shares)


class _Labels(Scorer):
    """A row is accurate only if all its known labels are right."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        thresholds, pair = target.thresholds or (None,) * target.width, class_target((0, 1))
        self._labels = [_Classes(with_threshold(pair, each, None), target.width) for each in thresholds]
        self._all_right = 0.0

    def _add(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> None:
        gaps = np.isnan(truth)
        self._all_right += weights @ ((self.target.decisions(predicted) == truth) | gaps).all(axis=1)
        for label, answers, chances, known in zip(self._labels, truth.T, predicted.T, ~gaps.T, strict=True):
            if known.any():
                label.add(
                    answers[known].astype(np.int64),
                    np.column_stack([1 - chances, chances])[known],
                    weights[known],
                )

    def _scores(self) -> Sequence[Any]:
        _, *by_name = zip(*(label._scores() for label in self._labels if label.weight), strict=True)
        defined = ([value for value in values if value is not None] for values in by_name)
        return self._all_right / self.weight, *(np.mean(values) if values else None for values in defined)
