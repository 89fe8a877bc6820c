"""From models' answers for the same rows to an `Evaluation`. Each of its figures is computed from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainnet.datasets.dataset import Dataset
from plainnet.evaluation.estimates import Estimate, Units, estimate_scores
from plainnet.evaluation.importance import importance_frame
from plainnet.evaluation.metrics import COVERAGE, Answers, Scores, direction
from plainnet.evaluation.printing import positive_class_note
from plainnet.evaluation.result import DIFFERENCES, IMPORTANCE, SCORES, SEGMENTS, Evaluation, PageWriter
from plainnet.evaluation.rows import prediction_frame, suspect_frame
from plainnet.evaluation.scored import Scored, guesses, score_dataset, score_rows
from plainnet.evaluation.segments import Segment
from plainnet.evaluation.slices import worst_slices
from plainnet.evaluation.user_metrics import UserMetric
from plainnet.evaluation.verdicts import SEED_MARGIN, Difference, Rule, beyond_seeds
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.target import Target
from plainnet.support.wording import counted, either, on_command_line

CONSTANT_GUESS = "constant guess"

Estimates = dict[str, dict[str, Estimate]]  # by model, and then by metric


@dataclass(frozen=True)
class Entry:
    """One model's part in a trial."""

    answers: Answers
    fits: Sequence[Scored] = ()  # plainnet's model or that of each fold, with the rows that it answered
    stream_scores: Scores | None = None  # of all a stream's rows. The answers are for its sample
    stream_rows: int = 0


def enter(
    model: Ensemble, data: Dataset, forward: Forward, guess: np.ndarray | None = None
) -> tuple[Entry, Scores]:
    """A fitted model's entry for `data.sample`, and the scores of any `guess` from `constant_guess`."""
    whole = score_dataset(model, data, forward, guess) if data.stream else None
    scored = score_rows(model, data.sample, forward)
    if whole:
        return Entry(scored.answers, [scored], whole.metrics, whole.rows), whole.baseline
    baseline = {} if guess is None else scored.scores_of(guesses(model.target, guess, scored.table))
    return Entry(scored.answers, [scored]), baseline


@dataclass(frozen=True)
class Trial:
    """Models' answers for the same rows. The first entry is the one that the evaluation is about."""

    entries: Mapping[str, Entry]
    data: Dataset  # those rows, in memory
    groups: np.ndarray | None = None  # (rows,)
    by: Sequence[Segment] | None = None  # None: look for the worst slices
    user_metrics: Sequence[UserMetric] = ()
    folds: np.ndarray | None = None  # (rows,): the fold that held out each, from 0

    @property
    def first(self) -> Entry:
        return next(iter(self.entries.values()))

    @property
    def target(self) -> Target:
        return self.first.answers.target

    @property
    def rows(self) -> int:
        """How many were scored."""
        return self.first.stream_rows or len(self.first.answers)

    def evaluation(
        self,
        page: PageWriter,
        heading: str = "",
        baseline: Scores | None = None,
        facts: Mapping[str, Any] | None = None,
    ) -> Evaluation:
        """In which the first model is set against each of the others. `baseline` is a constant guess's."""
        estimates, (first, *others) = self.estimates(), self.entries
        differences = self.differences(estimates, [(first, other) for other in others], beyond_seeds)
        if baseline:
            estimates[CONSTANT_GUESS] = {name: Estimate(value) for name, value in baseline.items()}
        return Evaluation(
            score_frame(estimates),
            page=page,
            differences=differences,
            heading=heading or self._heading(),
            notes=self._notes(),
            facts={"task": self.target.kind, "rows": self.rows, **(facts or {})},
            **self.parts(),
        )

    def parts(self) -> dict[str, Any]:
        """More of `Evaluation`'s arguments. What the user has not asked for is made only if it is read."""
        return {
            "segments": self._segments if self.by is None else self._segments(),
            "predictions": self._predictions,
            "importance": self._importance,
            "suspects": self._suspects,
            "leading": [*self._leading(), *(metric.name for metric in self.user_metrics)],
            "found_segments": self.by is None,
        }

    def estimates(self, rows: np.ndarray | None = None) -> Estimates:
        """For these rows, or for all."""
        chosen = slice(None) if rows is None else rows
        weights = self.first.answers.weights[chosen]
        units = Units(weights, None if self.groups is None else self.groups[chosen])
        estimates = {}
        for model, entry in self.entries.items():
            answers = entry.answers if rows is None else entry.answers.take(rows)
            exact = entry.stream_scores if rows is None else None
            estimates[model] = estimate_scores(answers, units, exact) | {
                metric.name: metric.estimate(answers, self.data.y[chosen], units, strict=rows is None)
                for metric in self.user_metrics
            }
        return estimates

    def differences(self, estimates: Estimates, pairs: Sequence[tuple[str, str]], rule: Rule) -> pl.DataFrame:
        """Each pair's first model less its second, with the `rule`'s verdict on the first."""
        rows = []
        for model, against in pairs:
            differences = self._paired(estimates, model, against)
            for metric, difference in differences.items():
                gap = difference.gap
                rows.append((model, against, metric, gap.value, gap.low, gap.high, rule(metric, differences)))
        return pl.DataFrame(rows, DIFFERENCES, orient="row")

    def _paired(self, estimates: Estimates, model: str, against: str) -> dict[str, Difference]:
        """By metric, for those that mean the same for both models."""
        differences, users_signs = {}, {metric.name: metric.direction for metric in self.user_metrics}
        losses = {self.entries[name].answers.target.objective for name in (model, against)}
        for metric, estimate in estimates[model].items():
            other = estimates[against].get(metric)
            if other is None or (metric == "deviance" and len(losses) > 1):
                continue
            sign = users_signs.get(metric, direction(metric))
            # Our scores are perfect at 0 or at 1. Nothing says where a user's is.
            error = 0.0 if metric in users_signs else abs(max(sign, 0) - (other.value or 0.0))
            differences[metric] = Difference(estimate.minus(other), sign, error)
        return differences

    def _segments(self) -> pl.DataFrame:
        answers, rows = self.first.answers, []
        segments = worst_slices(self.data.table, answers, self.groups) if self.by is None else self.by
        for segment in segments:
            if not answers.weights[segment.rows].any():
                continue
            labels = segment.column, segment.name, len(segment.rows)
            for model, estimates in self.estimates(segment.rows).items():
                rows += [(model, *labels, *figures) for figures in _figures(estimates)]
        return pl.DataFrame(rows, SEGMENTS, orient="row")

    @property
    def _row_numbers(self) -> np.ndarray:
        """Positions in X, from 0. The command line counts a file's rows from 1."""
        return self.data.row_ids.astype(np.int64) + on_command_line()

    def _predictions(self) -> pl.DataFrame:
        places = pl.DataFrame({"row": self._row_numbers})
        if self.folds is not None:
            places = places.with_columns(fold=pl.Series(self.folds + on_command_line()))
        frames = [
            places.select(pl.lit(model).alias("model"), pl.all())
            .hstack(prediction_frame(entry.answers, self.data.y))
            .sort("row")
            for model, entry in self.entries.items()
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    def _importance(self) -> pl.DataFrame:
        frames = [importance_frame(model, entry.fits) for model, entry in self.entries.items()]
        return pl.concat([pl.DataFrame(schema=IMPORTANCE), *frames])

    def _suspects(self) -> pl.DataFrame:
        return suspect_frame(self.first.answers, self.data.y, self._row_numbers)

    def _leading(self) -> list[str]:
        if self.target.is_binary:
            return ["log_loss", "flagged", "false_positive_rate", "false_negative_rate"]
        if not self.target.is_regression:
            return ["log_loss", "accuracy", "balanced_accuracy"]
        coverage = [] if self.first.answers.bounds is None else ["coverage"]
        return list(dict.fromkeys([self.target.error, "mae", "bias", *coverage]))

    def _heading(self) -> str:
        method = "" if self.folds is None else f", by {self.folds.max() + 1}-fold cross-validation"
        return f"Predicting {self.data.name!r} ({self.target.kind}) on {counted(self.rows, 'row')}{method}:"

    def _notes(self) -> list[str]:
        target, notes = self.target, []
        if target.is_binary:
            notes.append(positive_class_note(target, [scored.target for scored in self.first.fits]))
        if self.rows > len(self.first.answers):
            notes.append(
                f"The built-in scores are of all {self.rows:,} rows. The rest is from an even sample of "
                f"{len(self.first.answers):,}, so the intervals are wider than they need be. "
                f"To use every row, {either('load them with read_table', 'pass --no-stream')}."
            )
        if self.first.answers.bounds is not None:
            notes.append(f"The coverage is that of the model's {COVERAGE:.0%} prediction intervals.")
        if len(self.entries) > 1:
            notes.append(f'"tied": these rows show no gap, or none of over {SEED_MARGIN:.0%} of the error.')
        return notes


def score_frame(estimates: Estimates) -> pl.DataFrame:
    rows = [(model, *figures) for model, by_metric in estimates.items() for figures in _figures(by_metric)]
    return pl.DataFrame(rows, SCORES, orient="row")


def _figures(estimates: Mapping[str, Estimate]) -> list[tuple[Any, ...]]:
    return [(metric, estimate.value, estimate.low, estimate.high) for metric, estimate in estimates.items()]
