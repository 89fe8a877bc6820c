"""The report on one fitted model: the verdict in words, then pictures, then the record of the run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.baselines import constant_model, linear_model
from plainnet.evaluation.confidence import measure_confidence
from plainnet.evaluation.diagnoses import checks_made, diagnose
from plainnet.evaluation.importance import Importance, permutation_importance
from plainnet.evaluation.metrics import Scores
from plainnet.evaluation.periods import Periods, error_by_period
from plainnet.evaluation.scorecard import is_additive
from plainnet.evaluation.scored import ClassNames, Scored, class_scores, score_rows
from plainnet.model.ensemble import Ensemble
from plainnet.report.accuracy import accuracy_panels, period_panels
from plainnet.report.coefficients import coefficient_panels
from plainnet.report.curves import curve_panels
from plainnet.report.mistakes import mistake_panels, typical_panels
from plainnet.report.page import Page, Report, provenance, write_page
from plainnet.report.panels import (
    MEANINGS,
    METRICS,
    Grid,
    Panel,
    Section,
    clipped,
    percent,
    quoted,
    spelt_metric,
)
from plainnet.report.reasons import effect_panels, importance_panel, pixel_panel, word_panels
from plainnet.report.thresholds import threshold_panels, threshold_sentence
from plainnet.report.training import (
    candidate_panels,
    columns_panel,
    network_panels,
    settings_panel,
    training_panels,
)
from plainnet.support.devices import thread_count
from plainnet.support.files import PathLike
from plainnet.support.wording import counted, number


@dataclass(frozen=True)
class Run:
    """What the fitted model does not itself know."""

    parameters: Mapping[str, Any]
    command: str
    training: Dataset | None = None  # given only if the scored rows were held out from it
    remark: str = ""
    scored_rows: int = 0  # where the report is given only a sample of them
    class_names: ClassNames | None = None


def write_report(model: Ensemble, data: Dataset, run: Run, path: PathLike | None) -> Report:
    scored = score_rows(
        model, data, fused_forward(thread_count(run.parameters.get("n_jobs"))), run.class_names
    )
    schema = model.schema
    constant = constant_model(scored, run.training)
    linear = linear_model(scored, run.training) if not model.record.linear else None
    linear_scores = linear.scores if linear else None
    importance = permutation_importance(scored)
    columns = importance.names if importance else [column.name for column in schema.used]
    periods = error_by_period(scored, data, run.training, run.parameters.get("time_by"))
    assert constant.scores is not None

    contenders = {
        "this model": scored.scores,
        "linear model": linear_scores,
        "constant guess": constant.scores,
    }
    methods = [baseline.method for baseline in (linear, constant) if baseline]
    reasons: list[Panel] = [importance_panel(scored, importance)] if importance else []
    reasons += effect_panels(scored, columns if importance or len(columns) == 1 else [])
    reads_pixels = schema.only_images and model.leader.plan.inputs.pixels
    reasons += [pixel_panel(scored)] if reads_pixels else word_panels(scored, columns)
    unseeded = not model.record.linear and not isinstance(run.parameters.get("random_state"), int)
    page = Page(
        title=f"Predicting {_subject(scored)}",
        summary=[
            _introduction(scored, run),
            _verdict(scored, constant.scores, linear_scores) + _leading_columns(importance),
            *filter(None, [" ".join(_particulars(scored, periods))]),
        ],
        headline=[
            _score_table(scored, {name: each for name, each in contenders.items() if each}, " ".join(methods))
        ],
        diagnoses=diagnose(scored, constant.scores, linear_scores, periods),
        checks=checks_made(scored),
        sections=[
            Section("What it says", coefficient_panels(scored)),
            Section("The points of each column", curve_panels(model, scored.outputs)),
            Section("Choosing a threshold", threshold_panels(scored)),
            Section(
                "How good it is",
                [*period_panels(scored, periods), *typical_panels(scored), *accuracy_panels(scored)],
            ),
            Section("What it relies on", reasons),
            Section("Where it fails", mistake_panels(scored, data, columns)),
            Section(
                "How it was trained",
                [*candidate_panels(model), *training_panels(model), *network_panels(model)],
            ),
            Section(
                "The record",
                [
                    columns_panel(model),
                    settings_panel(model, run.parameters),
                    *provenance(
                        run.command,
                        "No random_state was set, so another fit will differ a little." * unseeded,
                    ),
                ],
            ),
        ],
    )
    return write_page(page, path)


def _subject(scored: Scored) -> str:
    target = scored.target
    if target.width > 1:
        return counted(target.width, "number" if target.is_regression else "label")
    if target.names:
        return quoted(target.names[0])
    return "a number" if target.is_regression else "a class"


def _introduction(scored: Scored, run: Run) -> str:
    schema, target = scored.model.schema, scored.target
    inputs = "an image" if schema.only_images else counted(len(schema.used) or schema.width, "column")
    if [column.type for column in schema.used] == ["text"]:
        inputs = "a text"
    what = _subject(scored)
    if scored.target.one_class_a_row:
        pair = " or ".join(map(quoted, scored.outputs[:2]))
        what += f" ({pair})" if target.is_binary else f" (one of {len(target.labels):,})"
    rows = counted(scored.table.length, "row")
    if run.training is None:
        scoring = f"It is scored here on {rows}; if it was trained on those, the scores flatter it."
    else:
        trained_on = run.training.rows
        scoring = f"It was trained on {trained_on:,} rows, and is scored on {rows} that it never saw."
    if run.scored_rows > scored.table.length:
        scoring += f" Those are a sample of the {run.scored_rows:,} that were scored."
    return f"{_kind(scored.model)} predicts {what} from {inputs}. {scoring} {run.remark}".strip()


def _kind(model: Ensemble) -> str:
    if model.record.linear:
        return "A linear model"
    if is_additive(model):
        return "An additive model"
    kinds = dict.fromkeys(
        "boosted trees"
        if group.network.trees
        else "neural networks"
        if group.network.hidden
        else "a linear model"
        for group in model.groups
    )
    if len(kinds) > 1 or "boosted trees" in kinds:
        *others, last = kinds
        return f"A blend of {', '.join(others)} and {last}" if others else f"A blend of {last}"
    return (
        "A neural network"
        if len(model.members) == 1
        else f"An average of {len(model.members)} neural networks"
    )


def _verdict(scored: Scored, constant: Scores, linear: Scores | None) -> str:
    regression = scored.target.is_regression
    key, spell = ("mae", number) if regression else ("accuracy", percent)
    if scored.target.error == "deviance":  # the mean absolute error would favour a guess of 0 for rare counts
        own = (
            f"Its mean {scored.target.objective.kind} deviance is {number(scored.scores[key := 'deviance'])}"
        )
    elif regression:
        own = f"Its predictions are off by {number(scored.scores[key])} on average"
    else:
        right = "every label right" if scored.target.is_multilabel else "the class right"
        own = f"It gets {right} in {percent(scored.scores[key])} of rows"
    simple = f"{spell(linear[key])} for a linear model and " if linear else ""
    return f"{own}, against {simple}{spell(constant[key])} for a constant guess."


def _particulars(scored: Scored, periods: Periods | None) -> Iterator[str]:
    """What the reader of this kind of model must know, beyond its score."""
    target = scored.target
    if target.is_binary:
        yield threshold_sentence(scored)
    elif target.is_multiclass:
        for pair, count in scored.confusions.most_common(1):
            actual, taken_for = (quoted(scored.outputs[each]) for each in pair)
            yield f"Its commonest mistake is to take {actual} for {taken_for}, in {counted(count, 'row')}."
    elif target.is_multilabel:
        scores = class_scores(scored)
        if scores.rows.any():
            weakest = int(np.where(scores.rows > 0, scores.f1, np.inf).argmin())
            name, found = quoted(scored.outputs[weakest]), scores.recall[weakest]
            yield f"It does worst on {name}, of which it finds {found:.0%}."
    elif target.error == "deviance" and target.width == 1:
        predicted, true = number(scored.predicted.sum()), number(scored.truth.sum())
        yield f"It predicts a total of {predicted}, where the true total is {true}."
    elif target.error == "mae":
        loss = target.objective.kind.replace("_", " ")
        yield f"It was trained on the {loss} loss, so it aims at a typical value and not at the mean."
    if target.exposure:
        yield f"Each prediction is in proportion to {quoted(target.exposure)}."
    if not target.is_regression and (confidence := measure_confidence(scored)).excess:
        yield confidence.sentence
    for name, sign in scored.model.record.settings.get("monotonic", ())[:5]:
        rising = (sign > 0) == bool(scored.sought if target.is_binary else 1)
        subject = (
            f"The probability of {quoted(scored.outputs[scored.sought])}"
            if target.is_binary
            else "The prediction"
        )
        yield f"{subject} never {'falls' if rising else 'rises'} as {quoted(name)} grows."
    if periods and len(periods.overall) > 1:
        label, error = list(periods.overall.items())[1]
        yield f"Guessing {label} would be off by {number(error)}."


def _leading_columns(importance: Importance | None) -> str:
    if importance is None:
        return ""
    pairs = zip(importance.names[:3], importance.rises, strict=False)
    floor = 0.05 * importance.rises[0].mean()
    *others, last = [quoted(name) for name, rises in pairs if rises.min() > 0 and rises.mean() > floor] or [
        ""
    ]
    return f" It relies most on {', '.join(others)}{' and ' * bool(others)}{last}." if last else ""


def _score_table(scored: Scored, contenders: Mapping[str, Scores], note: str) -> Panel:
    rows = [
        [METRICS[key], *(spelt_metric(key, scores[key]) for scores in contenders.values())]
        for key in contenders["this model"]
    ]
    positive = (
        quoted(clipped(scored.outputs[scored.target.positive_class], 40)) if scored.target.is_binary else ""
    )
    hints = [MEANINGS[key].format(positive=positive) for key in contenders["this model"]]
    note = (
        "↑ is better higher, and ↓ lower. "
        + "Scores are weighted; counts and plots are not. " * (scored.weights is not None)
        + note
    )
    return Grid(
        title="Scores", note=note, headings=["", *contenders], rows=rows, right=[1, 2, 3], hints=hints
    )
