"""The scores of `metrics.score`, over rows that come a chunk at a time."""

import numpy as np
from scipy.special import logit

from plainnet.evaluation.metrics import SMALLEST_PROBABILITY, Scores, mean_over_labels
from plainnet.support.errors import require

# The AUC needs every row's rank. Rows are counted in bins of their log-odds, and tie within a bin.
_MOST_BINS, _FEWEST_BINS, _MOST_COUNTS = 2**16, 2**8, 2**21
_WIDEST_LOG_ODDS = 36


class RunningScores:
    """Exact but for the AUC. Classes come as numbers, and those from `outputs` on count as misses."""

    def __init__(self, task: str, outputs: int) -> None:
        self.rows, self._task, self._all_right = 0, task, 0
        self._amounts = _Amounts(outputs)
        if task == "multilabel":
            self._classes = [_Classes(2, 2 * outputs) for _ in range(outputs)]
        else:
            self._classes = [] if task == "regression" else [_Classes(outputs, outputs)]

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        """`predicted` is (rows, outputs)."""
        if self._task == "regression":
            self._amounts.add(truth.reshape(predicted.shape), predicted, self.rows)
        elif self._task == "multilabel":
            self._all_right += int(((predicted > 0.5) == truth).all(axis=1).sum())
            for label, answers, chances in zip(self._classes, truth.T, predicted.T, strict=True):
                label.add(answers.astype(np.int64), np.column_stack([1 - chances, chances]))
        else:
            self._classes[0].add(truth, predicted)
        self.rows += len(truth)

    def scores(self) -> Scores:
        require(self.rows, "There are no rows to score.")
        if self._task == "regression":
            return self._amounts.scores(self.rows)
        each = [label.scores() for label in self._classes]
        return mean_over_labels(self._all_right / self.rows, each) if self._task == "multilabel" else each[0]


class _Amounts:
    def __init__(self, targets: int) -> None:
        self._squares, self._errors, self._means, self._spreads = np.zeros((4, targets))
        self._lowest, self._highest = np.full(targets, np.inf), np.full(targets, -np.inf)

    def add(self, truth: np.ndarray, values: np.ndarray, earlier: int) -> None:
        self._squares += np.square(truth - values).sum(axis=0)
        self._errors += np.abs(truth - values).sum(axis=0)
        shift, share = truth.mean(axis=0) - self._means, len(truth) / (earlier + len(truth))
        self._spreads += len(truth) * truth.var(axis=0) + earlier * share * np.square(shift)
        self._means += share * shift
        self._lowest = np.minimum(self._lowest, truth.min(axis=0))
        self._highest = np.maximum(self._highest, truth.max(axis=0))

    def scores(self, rows: int) -> Scores:
        varies = (self._highest > self._lowest).all()
        return {
            "rmse": float(np.sqrt(self._squares / rows).mean()),
            "mae": float(self._errors.mean() / rows),
            "r2": float(np.mean(1 - self._squares / self._spreads)) if varies else None,
        }


class _Classes:
    def __init__(self, known: int, sharing: int) -> None:
        bins = int(np.clip(_MOST_COUNTS // sharing, _FEWEST_BINS, _MOST_BINS))
        self._binned = np.zeros((known, 2, bins), np.int64)  # for each class: others' rows, then its own
        self._counts, self._right, self._loss = np.zeros(known, np.int64), np.zeros(known), 0.0

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        known, _, bins = self._binned.shape
        counts = np.bincount(truth, minlength=len(self._counts))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        self._right += np.bincount(truth[probabilities.argmax(axis=1) == truth], minlength=known)
        given = np.where(truth < known, probabilities[np.arange(len(truth)), truth.clip(max=known - 1)], 0)
        self._loss -= float(np.log(given.clip(min=SMALLEST_PROBABILITY)).sum())
        for label, chances in enumerate(probabilities.T):
            odds = logit(chances.clip(0, 1)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
            places = ((odds / (2 * _WIDEST_LOG_ODDS) + 0.5) * (bins - 1)).astype(np.int64)
            self._binned[label] += np.bincount(places + bins * (truth == label), minlength=2 * bins).reshape(
                2, -1
            )

    def scores(self) -> Scores:
        rows, present = self._counts.sum(), np.flatnonzero(self._counts)
        ranked = present[present < len(self._right)]
        areas = []
        for others, own in (self._binned[label].astype(float) for label in ranked if len(present) > 1):
            areas.append(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum()))
        return {
            "accuracy": float(self._right.sum() / rows),
            "balanced_accuracy": float((self._right[ranked] / self._counts[ranked]).sum() / len(present)),
            "log_loss": float(self._loss / rows),
            "auc": float(np.mean(areas)) if areas else None,
        }
