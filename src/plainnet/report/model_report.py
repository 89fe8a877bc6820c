"""The report on one fitted model: the verdict in words, then pictures, then the record of the run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plainnet.datasets.dataset import Dataset
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.baselines import constant_model, linear_model
from plainnet.evaluation.diagnoses import diagnose
from plainnet.evaluation.importance import Importance, permutation_importance
from plainnet.evaluation.metrics import Scores
from plainnet.evaluation.scored import Scored, score_rows
from plainnet.model.ensemble import Ensemble
from plainnet.report.accuracy import accuracy_panels
from plainnet.report.mistakes import mistake_panels
from plainnet.report.page import Page, provenance, write_page
from plainnet.report.panels import METRICS, Grid, Panel, Section, percent, quoted, spelt_metric
from plainnet.report.reasons import effect_panels, importance_panel, pixel_panel, word_panels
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


def write_report(model: Ensemble, data: Dataset, run: Run, path: PathLike) -> None:
    scored = score_rows(model, data, fused_forward(thread_count(run.parameters.get("n_jobs"))))
    schema = model.schema
    constant = constant_model(scored, run.training)
    linear = linear_model(scored, run.training) if not model.record.linear else None
    linear_scores = linear.scores if linear else None
    importance = permutation_importance(scored)
    columns = importance.names if importance else [column.name for column in schema.used]
    assert constant.scores is not None

    contenders = {
        "this model": scored.scores,
        "linear model": linear_scores,
        "constant guess": constant.scores,
    }
    methods = [baseline.method for baseline in (linear, constant) if baseline]
    reasons: list[Panel] = [importance_panel(scored, importance)] if importance else []
    reasons += effect_panels(scored, columns if importance or len(columns) == 1 else [])
    reasons += [pixel_panel(scored)] if schema.image_shape else word_panels(scored, columns)
    unseeded = not model.record.linear and not isinstance(run.parameters.get("random_state"), int)
    page = Page(
        title=f"Predicting {_subject(scored)}",
        summary=[
            _introduction(scored, run),
            _verdict(scored, constant.scores, linear_scores) + _leading_columns(importance),
        ],
        headline=[_score_table({name: each for name, each in contenders.items() if each}, " ".join(methods))],
        diagnoses=diagnose(scored, constant.scores, linear_scores),
        sections=[
            Section("How good it is", accuracy_panels(scored)),
            Section("What it relies on", reasons),
            Section("Where it fails", mistake_panels(scored, columns)),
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
    write_page(page, path)


def _subject(scored: Scored) -> str:
    target = scored.target
    if target.width > 1:
        return counted(target.width, "number" if target.is_regression else "label")
    if target.names:
        return quoted(target.names[0])
    return "a number" if target.is_regression else "a class"


def _introduction(scored: Scored, run: Run) -> str:
    schema, target = scored.model.schema, scored.target
    inputs = "an image" if schema.image_shape else counted(len(schema.used) or schema.width, "column")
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
    if any(each.settings.get("companion") for each in model.record.candidates):
        kept = [each.settings for each in model.record.candidates if each.weight]
        kinds = (
            "boosted trees" if own["trees"] else "a linear model" if own["companion"] else "neural networks"
            for own in kept
        )
        *others, last = dict.fromkeys(kinds)
        return f"A blend of {', '.join(others)}{' and ' * bool(others)}{last}"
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


def _leading_columns(importance: Importance | None) -> str:
    if importance is None:
        return ""
    pairs = zip(importance.names[:3], importance.rises, strict=False)
    floor = 0.05 * importance.rises[0].mean()
    *others, last = [quoted(name) for name, rises in pairs if rises.min() > 0 and rises.mean() > floor] or [
        ""
    ]
    return f" It relies most on {', '.join(others)}{' and ' * bool(others)}{last}." if last else ""


def _score_table(contenders: Mapping[str, Scores], note: str) -> Panel:
    rows = [
        [METRICS[key], *(spelt_metric(key, scores[key]) for scores in contenders.values())]
        for key in contenders["this model"]
    ]
    return Grid(title="Scores", note=note, headings=["", *contenders], rows=rows, right=[1, 2, 3])
