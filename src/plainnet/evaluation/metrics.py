"""Scores for predictions. One scorer serves rows in memory and rows that come a shard at a time."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from plainnet.model.target import Target, class_target
from plainnet.support.errors import require

# None stands for a score that the rows do not define, such as the AUC of a single class.
Scores = dict[str, float | None]

ERROR_NAMES = {"rmse": "RMSE", "log_loss": "log loss"}  # for each `Target.error`

# The AUC needs every row's rank. After the first shard, rows are counted in bins of their log-odds instead.
_MOST_BINS, _FEWEST_BINS, _MOST_COUNTS = 2**16, 2**8, 2**21
_WIDEST_LOG_ODDS = 36


class Scorer:
    """Takes `Target.truth` and `Target.decode`'s predictions. Several targets or labels are averaged."""

    names: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "log_loss", "auc")

    def __init__(self, target: Target) -> None:
        self.target, self.rows = target, 0

    @staticmethod
    def of(target: Target) -> "Scorer":
        return (_Amounts if target.is_regression else _Labels if target.is_multilabel else _Classes)(target)

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        self._add(truth, predicted)
        self.rows += len(truth)

    def scores(self) -> Scores:
        require(self.rows, "There are no rows to score.")
        return {
            name: None if value is None else float(value)
            for name, value in zip(self.names, self._scores(), strict=True)
        }

    def _add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self) -> Sequence[Any]:
        raise NotImplementedError


def score(target: Target, truth: np.ndarray, predicted: np.ndarray) -> Scores:
    """The scores of these rows. `predicted` may be a single row, which is then a constant guess."""
    scorer = Scorer.of(target)
    scorer.add(truth, np.broadcast_to(predicted, (len(truth), predicted.shape[-1])))
    return scorer.scores()


class _Amounts(Scorer):
    names = ("rmse", "mae", "r2")

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._squares, self._errors, self._means, self._spreads = np.zeros((4, target.width))
        self._lowest, self._highest = np.full(target.width, np.inf), np.full(target.width, -np.inf)

    def _add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        self._squares += np.square(truth - predicted).sum(axis=0)
        self._errors += np.abs(truth - predicted).sum(axis=0)
        shift, share = truth.mean(axis=0) - self._means, len(truth) / (self.rows + len(truth))
        self._spreads += len(truth) * truth.var(axis=0) + np.square(shift * np.sqrt(self.rows * share))
        self._means += share * shift
        self._lowest = np.minimum(self._lowest, truth.min(axis=0))
        self._highest = np.maximum(self._highest, truth.max(axis=0))

    def _scores(self) -> Sequence[Any]:
        varies = (self._highest > self._lowest).all() and self._spreads.all()
        r2 = np.mean(1 - self._squares / self._spreads) if varies else None
        return np.sqrt(self._squares / self.rows).mean(), self._errors.mean() / self.rows, r2


class _Classes(Scorer):
    """A class that the model does not have counts as a miss."""

    def __init__(self, target: Target, sharing: int = 1) -> None:
        super().__init__(target)
        known = len(target.labels)
        self._bins = int(np.clip(_MOST_COUNTS // (known * sharing), _FEWEST_BINS, _MOST_BINS))
        self._counts, self._right, self._loss = np.zeros(known, np.int64), np.zeros(known), 0.0
        self._binned: np.ndarray | None = None  # (classes, 2, bins): others' rows, then its own

    def _add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        known, counts = len(self._right), np.bincount(truth, minlength=len(self._counts))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        self._right += np.bincount(truth[predicted.argmax(axis=1) == truth], minlength=known)
        self._loss += self.target.row_losses(truth, predicted).sum()
        if not self.rows:
            self._first = truth, predicted
            return
        if self._binned is None:
            self._binned = self._in_bins(*self._first)
        self._binned += self._in_bins(truth, predicted)

    def _in_bins(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        odds = logit(predicted.clip(0, 1)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
        places = ((odds / (2 * _WIDEST_LOG_ODDS) + 0.5) * (self._bins - 1)).astype(np.int64)
        classes = np.arange(predicted.shape[1])
        cells = (2 * classes + (truth[:, None] == classes)) * self._bins + places
        return np.bincount(cells.ravel(), minlength=2 * len(classes) * self._bins).reshape(-1, 2, self._bins)

    def _auc(self, label: int) -> float:
        if self._binned is None:
            return float(roc_auc_score(self._first[0] == label, self._first[1][:, label]))
        others, own = self._binned[label].astype(float)
        return float(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum()))

    def _scores(self) -> Sequence[Any]:
        present = np.flatnonzero(self._counts)
        known = present[present < len(self._right)]
        recalls = self._right[known] / self._counts[known]
        auc = np.mean([self._auc(label) for label in known]) if len(present) > 1 and len(known) else None
        return self._right.sum() / self.rows, recalls.sum() / len(present), self._loss / self.rows, auc


class _Labels(Scorer):
    """A row is accurate only if all its labels are right."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._labels, self._all_right = (
            [_Classes(class_target((0, 1)), target.width) for _ in target.labels],
            0,
        )

    def _add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        self._all_right += int(((predicted > 0.5) == truth).all(axis=1).sum())
        for label, answers, chances in zip(self._labels, truth.T, predicted.T, strict=True):
            label.add(answers.astype(np.int64), np.column_stack([1 - chances, chances]))

    def _scores(self) -> Sequence[Any]:
        _, *by_name = zip(*(label._scores() for label in self._labels), strict=True)
        defined = ([value for value in values if value is not None] for values in by_name)
        return self._all_right / self.rows, *(np.mean(values) if values else None for values in defined)
