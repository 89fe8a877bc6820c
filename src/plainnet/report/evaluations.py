"""Panels that draw an evaluation's frames, and the page for a model that cannot be looked into."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plainnet.evaluation.metrics import Scores
from plainnet.evaluation.printing import segment_tables
from plainnet.evaluation.result import Evaluation
from plainnet.evaluation.trial import Trial
from plainnet.report.page import Page, Report, provenance, write_page
from plainnet.report.panels import (
    MEANINGS,
    METRICS,
    Grid,
    Panel,
    Section,
    clipped,
    quoted,
    signed,
    spelt_metric,
)
from plainnet.report.run import Run
from plainnet.support.files import PathLike
from plainnet.support.wording import counted, number

_MOST_SEGMENTS = 200  # of one column
_SHOWN_SCORES = 8
_RARE = 1 / 3  # a class's rows over the commonest's, or a label's over those that lack it
# Where a class is rare, accuracy says little, since a constant guess has most of it.
_FOR_A_RARE_CLASS = ("auc", "recall", "precision", "average_precision", "f1", "balanced_accuracy")


def write_plain_report(evaluation: Evaluation, trial: Trial, run: Run, path: PathLike | None) -> Report:
    """For another library's model, of which only the answers are known."""
    model = next(iter(trial.entries))
    page = Page(
        title=f"Predicting {quoted(trial.data.name)}",
        summary=[f"{quoted(model)} is scored on {counted(trial.rows, 'row')}.", *findings(evaluation)],
        headline=[score_panel(evaluation, trial, {})],
        sections=[*evaluation_sections(evaluation), Section("The record", provenance(run.command))],
    )
    return write_page(page, path)


def evaluation_sections(evaluation: Evaluation) -> list[Section]:
    return [
        Section("Against other models", difference_panels(evaluation)),
        Section(
            "The worst slices" if evaluation.found_segments else "By segment", segment_panels(evaluation)
        ),
    ]


def findings(evaluation: Evaluation) -> list[str]:
    """In a paragraph, or none: how the model stands against others, and where it is worst."""
    error, sentences = evaluation.leading[0], []
    for row in evaluation.differences.filter(metric=error).iter_rows(named=True):
        verdict = {"better": "better than", "worse": "worse than"}.get(row["verdict"], "tied with")
        sentences.append(f"By {metric_name(error)}, it is {verdict} {quoted(row['against'])}.")
    if evaluation.found_segments:
        slices = evaluation.segments.select("column", "segment").unique(maintain_order=True).rows()
        places = [f"{quoted(column)} is {quoted(segment)}" for column, segment in slices]
        sentences += [f"Its error is reliably worst where {', and where '.join(places)}."] if places else []
    return [" ".join(sentences)] if sentences else []


def metric_name(metric: str) -> str:
    return METRICS.get(metric, metric).rstrip(" ↑↓")


def has_rare_class(trial: Trial) -> bool:
    target, truth = trial.target, trial.first.answers.truth
    if target.is_regression:
        return False
    if target.is_multilabel:
        return bool((truth == 1).sum() < _RARE * (truth == 0).sum())
    counts = np.unique(truth, return_counts=True)[1]
    return bool(counts.min() < _RARE * counts.max())


def score_panel(
    evaluation: Evaluation, trial: Trial, baselines: Mapping[str, Scores], note: str = "", positive: str = ""
) -> Panel:
    """The first model's scores with their intervals, beside `baselines`. `positive` is the class's name."""
    scores, target = evaluation.scores, trial.target
    entries = {row["metric"]: row for row in scores.filter(model=scores["model"][0]).to_dicts()}
    if has_rare_class(trial):
        entries = {metric: entries[metric] for metric in _FOR_A_RARE_CLASS if metric in entries} | entries
    rows = [
        [
            METRICS.get(metric, metric),
            spelt_metric(metric, entry["value"]),
            _interval(entry),
            *(spelt_metric(metric, baseline.get(metric)) for baseline in baselines.values()),
        ]
        for metric, entry in entries.items()
    ]
    if target.is_binary:
        positive = quoted(clipped(positive or target.output_names[target.positive_class], 40))
    notes = ["↑ is better higher, and ↓ lower."]
    if trial.data.weights is not None:
        notes.append("Scores are weighted; counts and plots are not.")
    if trial.groups is not None:
        notes.append("The intervals take only the groups as independent.")
    return Grid(
        title="Scores",
        note=" ".join([*notes, note]).strip(),
        headings=["", "this model", "95% interval", *baselines],
        rows=rows,
        right=[1, *range(3, 3 + len(baselines))],
        shown=_SHOWN_SCORES if len(rows) > _SHOWN_SCORES + 2 and not trial.user_metrics else len(rows),
        hints=[MEANINGS.get(metric, "").format(positive=positive) for metric in entries],
        width="half",
    )


def difference_panels(evaluation: Evaluation) -> list[Panel]:
    panels: list[Panel] = []
    for (model, against), pair in evaluation.differences.group_by("model", "against", maintain_order=True):
        scores = [evaluation.metrics(str(name)) for name in (model, against)]
        rows = [
            [
                METRICS.get(row["metric"], row["metric"]),
                *(spelt_metric(row["metric"], side[row["metric"]]) for side in scores),
                _gap(row),
                row["verdict"] or "",
            ]
            for row in pair.iter_rows(named=True)
        ]
        panels.append(
            Grid(
                title=f"Against {quoted(str(against))}",
                note="Both are scored on the same rows, so what is hard for both cancels in the difference.",
                headings=[
                    "",
                    clipped(str(model)),
                    clipped(str(against)),
                    "difference (95% interval)",
                    "verdict",
                ],
                rows=rows,
                right=[1, 2, 3],
                shown=len(rows),
                width="whole",
            )
        )
    return panels


def segment_panels(evaluation: Evaluation) -> list[Panel]:
    """A table for each column, or one for all the worst slices."""
    metrics, are_found, panels = evaluation.leading, evaluation.found_segments, list[Panel]()
    for table, count in segment_tables(
        evaluation.segments, metrics, are_found, _with_interval, _MOST_SEGMENTS
    ):
        notes = ["In brackets are 95% intervals, which are wide where rows are few."]
        if are_found:
            notes.append(
                "Of all the levels and bands of the model's columns, these stand out by more than chance "
                "explains. They were picked for their errors, so on new rows they may do a little better."
            )
        if count > _MOST_SEGMENTS:
            notes.append(f"These are the first {_MOST_SEGMENTS} of {count:,} segments.")
        labels = table.headings[: -len(metrics)]
        panels.append(
            Grid(
                title="Where the error is worst" if are_found else f"By {quoted(labels[0])}",
                note=" ".join(notes),
                headings=[*labels, *(METRICS.get(metric, metric) for metric in metrics)],
                rows=table.rows,
                right=table.right,
                width="whole",
            )
        )
    return panels


def _interval(entry: Mapping[str, Any]) -> str:
    if entry["low"] is None or entry["high"] is None:
        return ""
    return " to ".join(spelt_metric(entry["metric"], entry[end]) for end in ("low", "high"))


def _with_interval(entry: Mapping[str, Any]) -> str:
    value, interval = spelt_metric(entry["metric"], entry["value"]), _interval(entry)
    return f"{value} ({interval})" if interval else value


def _gap(entry: Mapping[str, Any]) -> str:
    if entry["value"] is None:
        return "–"
    return f"{signed(entry['value'])} ({number(entry['low'], 3)} to {number(entry['high'], 3)})"
