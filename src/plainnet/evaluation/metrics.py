"""Scores for predictions. One scorer serves rows in memory and rows that come a shard at a time.

Beside each score are its slopes: how fast it changes with each row's weight. Intervals are made from those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from plainnet.evaluation.ordering import Ordering
from plainnet.model.objectives import column_means
from plainnet.model.target import RegressionTarget, Target, class_target
from plainnet.support.errors import ensure, require

# None stands for a score that the rows do not define, such as the AUC of a single class.
Scores = dict[str, float | None]
Slopes = dict[str, np.ndarray]  # (rows,) for each score that is defined

# For each `Target.error`.
ERROR_NAMES = {"rmse": "RMSE", "mae": "mean absolute error", "deviance": "deviance", "log_loss": "log loss"}
COVERAGE = 0.9  # of the prediction intervals that "coverage" scores

_LOWER_IS_BETTER = (*ERROR_NAMES, "false_positive_rate", "false_negative_rate")
_NEITHER_IS_BETTER = ("bias", "coverage", "flagged")

# The AUC needs every row's rank. After the first shard, rows are counted in bins of their log-odds instead.
_MOST_BINS, _FEWEST_BINS, _MOST_COUNTS = 2**16, 2**8, 2**21
_WIDEST_LOG_ODDS = 36


def direction(metric: str) -> int:
    """1 if a higher score is better, -1 if a lower one is, and 0 for one that ranks no model."""
    if metric in _NEITHER_IS_BETTER:
        return 0
    return -1 if metric in _LOWER_IS_BETTER else 1


@dataclass(frozen=True)
class Answers:
    """A model's answers for some rows, beside the truth."""

    target: Target
    truth: np.ndarray  # as from `Target.truth`
    predicted: np.ndarray  # as from `Target.decode`
    weights: np.ndarray  # (rows,)
    decided: np.ndarray | None = None  # a classifier's decisions, shaped like the truth
    bounds: np.ndarray | None = None  # (rows, 2): prediction intervals that should hold `COVERAGE`

    @classmethod
    def of(
        cls,
        target: Target,
        truth: np.ndarray,
        predicted: np.ndarray,
        weights: np.ndarray | None = None,
        bounds: np.ndarray | None = None,
    ) -> "Answers":
        """With the target's own decisions. `predicted` may be one row, which is then a constant guess."""
        predicted = np.broadcast_to(predicted, (len(truth), predicted.shape[-1]))
        decided = None if target.is_regression else target.decisions(predicted)
        weights = np.ones(len(truth)) if weights is None else weights
        return cls(target, truth, predicted, weights, decided, bounds)

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> "Answers":
        parts = (self.truth, self.predicted, self.weights, self.decided, self.bounds)
        taken: list[Any] = [None if part is None else part.take(rows, axis=0) for part in parts]
        return Answers(self.target, *taken)

    @property
    def decisions(self) -> np.ndarray:
        """What the model said: a classifier's decisions, or a regressor's predictions."""
        return self.predicted if self.decided is None else self.decided

    @cached_property
    def losses(self) -> np.ndarray:
        """(rows,): each one's part in the target's error."""
        return self.target.row_losses(self.truth, self.predicted)


class Scorer:
    """Adds up `Answers`. Several targets or labels are averaged."""

    names: tuple[str, ...] = ("accuracy", "balanced_accuracy", "log_loss", "auc")
    _first: Answers

    def __init__(self, target: Target) -> None:
        self.target, self.rows, self.weight = target, 0, 0.0

    @staticmethod
    def of(target: Target) -> "Scorer":
        if isinstance(target, RegressionTarget):
            return _Amounts(target)
        return (_Labels if target.is_multilabel else _TwoClasses if target.is_binary else _Classes)(target)

    def add(self, answers: Answers) -> None:
        if not self.rows:
            self._first = answers
        self._add(answers)
        self.rows, self.weight = self.rows + len(answers), self.weight + answers.weights.sum()

    def scores(self) -> Scores:
        """Those in `names`, and "coverage" if the answers had bounds."""
        require(
            self.weight, "There are no rows to score." if not self.rows else "No scored row has any weight."
        )
        return {name: None if value is None else float(value) for name, value in self._scores().items()}

    def slopes(self) -> Slopes:
        ensure(self.rows == len(self._first), "Slopes need all the rows in one shard.")
        return self._slopes(self._first, self._scores())

    def counted(self, metric: str) -> np.ndarray:
        """(rows,): the weights of the rows that a share is a share of, and 0 for the others."""
        return self._first.weights

    def _add(self, answers: Answers) -> None:
        raise NotImplementedError

    def _scores(self) -> dict[str, Any]:
        raise NotImplementedError

    def _slopes(self, answers: Answers, scores: dict[str, Any]) -> Slopes:
        raise NotImplementedError


def score(
    target: Target, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> Scores:
    """The scores of these rows. `predicted` may be a single row, which is then a constant guess."""
    scorer = Scorer.of(target)
    scorer.add(Answers.of(target, truth, predicted, weights))
    return scorer.scores()


def _bias(mean_error: float, usual_error: float) -> float:
    """Errors that cancel leave only rounding, which would print as a figure."""
    return 0.0 if abs(mean_error) < 1e-12 * usual_error else mean_error


class _Amounts(Scorer):
    """Each target is scored on the rows that have it."""

    target: RegressionTarget

    def __init__(self, target: RegressionTarget) -> None:
        super().__init__(target)
        self.names = ("rmse", "mae", "r2", "bias")
        if target.error == "deviance":
            self.names = ("deviance", *self.names)
        self._sums: dict[str, np.ndarray] = {}  # of `_terms`, (targets,) each
        self._means, self._spreads, self._weights = np.zeros((3, target.width))
        self._lowest, self._highest = np.full(target.width, np.inf), np.full(target.width, -np.inf)

    def _terms(self, answers: Answers) -> dict[str, np.ndarray]:
        """(rows, targets) for each score that rests on a mean over the rows, with 0 for a gap."""
        truth, bounds = answers.truth, answers.bounds
        errors = np.where(np.isnan(truth), 0, answers.predicted - truth)
        terms = {"rmse": np.square(errors), "mae": np.abs(errors), "bias": errors}
        if self.target.error == "deviance":
            terms["deviance"] = self.target.each_loss(truth, answers.predicted)
        if bounds is not None:
            terms["coverage"] = (bounds[:, :1] <= truth) & (truth <= bounds[:, 1:])
        return terms

    def _add(self, answers: Answers) -> None:
        truth, weights = answers.truth, answers.weights
        if not weights.any():
            return
        for name, terms in self._terms(answers).items():
            self._sums[name] = self._sums.get(name, 0) + weights @ terms
        known, means = ~np.isnan(truth), column_means(truth, weights)
        weight = weights @ known
        shift, share = means - self._means, weight / (self._weights + weight).clip(min=1e-300)
        self._spreads += weights @ np.where(known, truth - means, 0) ** 2 + np.square(
            shift * np.sqrt(self._weights * share)
        )
        self._means += share * shift
        self._weights += weight
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(truth))
        self._highest = np.fmax(self._highest, np.fmax.reduce(truth))

    def _scores(self) -> dict[str, Any]:
        seen = self._weights > 0
        means = {name: sums[seen] / self._weights[seen] for name, sums in self._sums.items()}
        scores = {name: values.mean() for name, values in means.items()}
        scores["rmse"] = np.sqrt(means["rmse"]).mean()
        scores["bias"] = _bias(scores["bias"], scores["mae"])
        varies = (self._highest > self._lowest)[seen].all() and self._spreads[seen].all()
        scores["r2"] = np.mean(1 - self._sums["rmse"][seen] / self._spreads[seen]) if varies else None
        return {name: scores[name] for name in (*self.names, "coverage") if name in scores}

    def _slopes(self, answers: Answers, scores: dict[str, Any]) -> Slopes:
        seen, terms = self._weights > 0, self._terms(answers)
        known, weights = ~np.isnan(answers.truth), self._weights.clip(min=1e-300)
        parts = seen / seen.sum()  # (targets,): each one's part in the mean over targets
        slopes = {}
        for name, sums in self._sums.items():
            means, scales = sums / weights, parts / weights
            if name == "rmse":  # through the square root
                scales = scales / np.where(means > 0, 2 * np.sqrt(means), np.inf)
            slopes[name] = np.dot(terms[name] - known * means, scales)
        if scores["r2"] is not None:
            spreads = np.where(seen, self._spreads, np.inf)
            deviations = np.where(known, answers.truth - self._means, 0) ** 2
            slopes["r2"] = np.dot(
                deviations * (self._sums["rmse"] / spreads) - terms["rmse"], parts / spreads
            )
        return slopes


class _Classes(Scorer):
    """A class that the model does not have counts as a miss."""

    def __init__(self, target: Target, sharing: int = 1) -> None:
        super().__init__(target)
        known = len(target.labels)
        self._bins = int(np.clip(_MOST_COUNTS // (known * sharing), _FEWEST_BINS, _MOST_BINS))
        self._counts, self._right, self._said = np.zeros((3, known))
        self._loss = 0.0
        self._binned: np.ndarray | None = None  # (classes, 2, bins): others' rows, then its own
        self._orderings: dict[int, Ordering] = {}

    def _add(self, answers: Answers) -> None:
        truth, said, weights = answers.truth, answers.decisions, answers.weights
        known, counts = len(self._right), np.bincount(truth, weights, len(self._counts)).astype(float)
        counts[: len(self._counts)] += self._counts
        self._counts, self._orderings = counts, {}
        self._right += np.bincount(said, weights * (said == truth), known)
        self._said += np.bincount(said, weights, known)
        self._loss += weights @ answers.losses
        if not self.rows:
            return
        if self._binned is None:
            self._binned = self._in_bins(self._first)
        self._binned += self._in_bins(answers)

    def _in_bins(self, answers: Answers) -> np.ndarray:
        odds = logit(answers.predicted.clip(0, 1)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
        places = ((odds / (2 * _WIDEST_LOG_ODDS) + 0.5) * (self._bins - 1)).astype(np.int64)
        classes = np.arange(odds.shape[1])
        cells = (2 * classes + (answers.truth[:, None] == classes)) * self._bins + places
        sums = np.bincount(cells.ravel(), answers.weights.repeat(len(classes)), 2 * len(classes) * self._bins)
        return sums.reshape(-1, 2, self._bins)

    def _ordering(self, label: int) -> Ordering:
        if label in self._orderings:
            return self._orderings[label]
        if self._binned is not None:
            ordering = Ordering(self._binned[label])
        else:
            first = self._first
            ordering = Ordering.of(first.predicted[:, label], first.truth == label, first.weights)
        if self.target.is_binary:  # several scores share it; many classes' would fill the memory
            self._orderings[label] = ordering
        return ordering

    def _ordered_labels(self) -> list[int]:
        """The classes whose AUCs are averaged. Two classes have the same one."""
        present = np.flatnonzero(self._counts).tolist()
        if self.target.is_binary and present == [0, 1]:
            return [self.target.positive_class]
        return [label for label in present if label < len(self._right)] if len(present) > 1 else []

    def _recalls(self) -> np.ndarray:
        """For every class of the truth, with 0 for one that has no weight."""
        right = np.pad(self._right, (0, len(self._counts) - len(self._right)))
        return right / self._counts.clip(min=1e-300)

    def _scores(self) -> dict[str, Any]:
        aucs = [self._ordering(label).auc for label in self._ordered_labels()]
        return {
            "accuracy": self._right.sum() / self.weight,
            "balanced_accuracy": self._recalls().sum() / np.count_nonzero(self._counts),
            "log_loss": self._loss / self.weight,
            "auc": np.mean(aucs) if aucs else None,
        }

    def _slopes(self, answers: Answers, scores: dict[str, Any]) -> Slopes:
        truth, is_right = answers.truth, answers.decisions == answers.truth
        sizes = np.count_nonzero(self._counts) * np.where(self._counts > 0, self._counts, np.inf)
        slopes = {
            "accuracy": (is_right - scores["accuracy"]) / self.weight,
            "balanced_accuracy": (is_right - self._recalls()[truth]) / sizes[truth],
            "log_loss": (answers.losses - scores["log_loss"]) / self.weight,
        }
        if labels := self._ordered_labels():
            slopes["auc"] = np.zeros(len(truth))
            for ordering in map(self._ordering, labels):
                slopes["auc"] += ordering.by_row(ordering.auc_slopes()) / len(labels)
        return slopes


class _TwoClasses(_Classes):
    # Each is one sum of the outcomes over another. The outcomes are, in order:
    # true negatives, false positives, false negatives and true positives.
    _RATES = (
        ("precision", (0, 0, 0, 1), (0, 1, 0, 1)),
        ("recall", (0, 0, 0, 1), (0, 0, 1, 1)),
        ("f1", (0, 0, 0, 2), (0, 1, 1, 2)),
        ("false_positive_rate", (0, 1, 0, 0), (1, 1, 0, 0)),
        ("false_negative_rate", (0, 0, 1, 0), (0, 0, 1, 1)),
        ("flagged", (0, 1, 0, 1), (1, 1, 1, 1)),
    )
    names = (
        *Scorer.names,
        *("precision", "recall", "f1", "average_precision", "gini", "ks"),
        *("false_positive_rate", "false_negative_rate", "flagged", "bias"),
    )

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._outcomes, self._excess = np.zeros(4), 0.0

    def _row_outcomes(self, answers: Answers) -> np.ndarray:
        positive = self.target.positive_class
        return 2 * (answers.truth == positive) + (answers.decisions == positive)

    def _row_excesses(self, answers: Answers) -> np.ndarray:
        """The positive class's probability, less 1 where it came true."""
        positive = self.target.positive_class
        return answers.predicted[:, positive] - (answers.truth == positive)

    def _add(self, answers: Answers) -> None:
        super()._add(answers)
        self._outcomes += np.bincount(self._row_outcomes(answers), answers.weights, 4)
        self._excess += answers.weights @ self._row_excesses(answers)

    def _scores(self) -> dict[str, Any]:
        scores = (
            dict.fromkeys(self.names) | super()._scores() | {"bias": _bias(self._excess / self.weight, 1)}
        )
        for name, above, below in self._RATES:
            if whole := self._outcomes @ below:
                scores[name] = self._outcomes @ above / whole
        ordering = self._ordering(self.target.positive_class)
        if scores["recall"] is not None:
            scores["average_precision"] = ordering.average_precision
        if ordering.totals.all():
            scores |= {"gini": 2 * ordering.auc - 1, "ks": ordering.ks}
        return scores

    def _slopes(self, answers: Answers, scores: dict[str, Any]) -> Slopes:
        slopes, outcomes = super()._slopes(answers, scores), self._row_outcomes(answers)
        slopes["bias"] = (self._row_excesses(answers) - scores["bias"]) / self.weight
        for name, above, below in self._RATES:
            if scores[name] is not None:
                by_outcome = (above - scores[name] * np.array(below)) / (self._outcomes @ below)
                slopes[name] = by_outcome[outcomes]
        ordering = self._ordering(self.target.positive_class)
        if scores["average_precision"] is not None:
            slopes["average_precision"] = ordering.by_row(ordering.average_precision_slopes())
        if scores["gini"] is not None:
            slopes["gini"] = 2 * ordering.by_row(ordering.auc_slopes())
            slopes["ks"] = ordering.by_row(ordering.ks_slopes())
        return slopes

    def counted(self, metric: str) -> np.ndarray:
        """A score that needs both classes is only as sure as the rarer makes it."""
        wholes = {name: below for name, _, below in self._RATES} | {"accuracy": (1, 1, 1, 1)}
        positives_are_rarer = self._outcomes[2:].sum() <= self._outcomes[:2].sum()
        whole = wholes.get(metric, (0, 0, 1, 1) if positives_are_rarer else (1, 1, 0, 0))
        return self._first.weights * np.array(whole, bool)[self._row_outcomes(self._first)]


class _Labels(Scorer):
    """A row is accurate only if all its known labels are right."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._labels = [_Classes(class_target((0, 1)), target.width) for _ in range(target.width)]
        self._all_right = 0.0

    @staticmethod
    def _are_right(answers: Answers) -> np.ndarray:
        return ((answers.decisions == answers.truth) | np.isnan(answers.truth)).all(axis=1)

    def _add(self, answers: Answers) -> None:
        self._all_right += answers.weights @ self._are_right(answers)
        for at, label in enumerate(self._labels):
            if (known := ~np.isnan(answers.truth[:, at])).any():
                truth, said = (
                    part[known, at].astype(np.int64) for part in (answers.truth, answers.decisions)
                )
                chances = answers.predicted[known, at]
                both = np.column_stack([1 - chances, chances])
                label.add(Answers(label.target, truth, both, answers.weights[known], said))

    def _scores(self) -> dict[str, Any]:
        by_label = [label._scores() for label in self._labels if label.weight]
        scores: dict[str, Any] = {"accuracy": self._all_right / self.weight}
        for name in self.names[1:]:
            values = [label[name] for label in by_label if label[name] is not None]
            scores[name] = np.mean(values) if values else None
        return scores

    def _slopes(self, answers: Answers, scores: dict[str, Any]) -> Slopes:
        sums = {name: np.zeros(len(answers)) for name in self.names}
        counts = dict.fromkeys(self.names, 0)
        for label, known in zip(self._labels, ~np.isnan(answers.truth.T), strict=True):
            for name, slopes in label.slopes().items() if label.weight else ():
                sums[name][known] += slopes
                counts[name] += 1
        means = {name: sums[name] / count for name, count in counts.items() if count}
        return means | {"accuracy": (self._are_right(answers) - scores["accuracy"]) / self.weight}


METRIC_NAMES = frozenset([*ERROR_NAMES, "r2", "coverage", *_TwoClasses.names])  # for any kind of target
