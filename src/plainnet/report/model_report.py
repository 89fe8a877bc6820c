"""The report on one fitted model: the verdict in words, then pictures, then the record of the run."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from plainnet.evaluation.baselines import constant_model, linear_model
from plainnet.evaluation.confidence import measure_confidence
from plainnet.evaluation.diagnoses import checks_made, diagnose
from plainnet.evaluation.metrics import Scores
from plainnet.evaluation.periods import Periods, error_by_period
from plainnet.evaluation.result import Evaluation
from plainnet.evaluation.scorecard import is_additive
from plainnet.evaluation.scored import Scored, class_scores, require_a_known_label, score_rows
from plainnet.evaluation.trial import CONSTANT_GUESS, Trial
from plainnet.model.ensemble import Ensemble
from plainnet.report.accuracy import accuracy_panels, period_panels
from plainnet.report.coefficients import coefficient_panels
from plainnet.report.curves import curve_panels
from plainnet.report.evaluations import evaluation_sections, findings, has_rare_class, score_panel
from plainnet.report.mistakes import mistake_panels, typical_panels
from plainnet.report.page import Page, Report, provenance, write_page
from plainnet.report.panels import Panel, Section, percent, quoted
from plainnet.report.reasons import effect_panels, importance_panel, pixel_panel, word_panels
from plainnet.report.run import Run
from plainnet.report.thresholds import goal_sentence, threshold_panels, threshold_sentence
from plainnet.report.training import (
    candidate_panels,
    columns_panel,
    gap_between_curves,
    generated_panels,
    network_panels,
    settings_panel,
    training_panels,
)
from plainnet.support.files import PathLike
from plainnet.support.wording import counted, number


def write_report(evaluation: Evaluation, trial: Trial, run: Run, path: PathLike | None) -> Report:
    """The page on the trial's first model. Under cross-validation, one fold's model stands for all."""
    data, answers = trial.data, trial.first.answers
    require_a_known_label(trial.target, answers.truth, data.y)
    fit = next(fit for fit in trial.first.fits if fit.target.labels == trial.target.labels)
    model, schema = fit.model, fit.model.schema
    scored = score_rows(model, data, fit.forward, run.class_names, answers.predicted)
    constant = constant_model(scored, run.training)
    linear = linear_model(scored, run.training) if not model.record.linear else None
    linear_scores = linear.scores if linear else None
    importance = evaluation.importance.filter(model=next(iter(trial.entries)))
    columns = importance["column"].to_list() or [column.name for column in schema.used]
    columns = [name for name in columns if name not in model.rejected_columns]  # their cells stay private
    periods = error_by_period(scored, data, run.training, run.parameters.get("time_by"))
    assert constant.scores is not None

    baselines = {}
    if periods and periods.guess:  # the rival that matters most, so it stands next to the model
        baselines[periods.guess.name] = scored.scores_of(periods.guess.predicted)
    if linear_scores:
        baselines["linear model"] = linear_scores
    baselines[CONSTANT_GUESS] = constant.scores
    methods = " ".join(baseline.method for baseline in (linear, constant) if baseline)
    positive = scored.outputs[scored.target.positive_class] if scored.target.is_binary else ""
    reasons: list[Panel] = [importance_panel(scored, importance)] if len(importance) else []
    reasons += effect_panels(scored, columns if len(importance) or len(columns) == 1 else [])
    reads_pixels = schema.only_images and model.leader.plan.inputs.pixels
    reasons += [pixel_panel(scored)] if reads_pixels else word_panels(scored, columns)
    unseeded = not model.record.linear and not isinstance(run.parameters.get("random_state"), int)
    page = Page(
        title=f"Predicting {_subject(scored)}",
        summary=[
            _introduction(scored, trial, run, periods),
            _verdict(scored, evaluation.metrics(), baselines, has_rare_class(trial))
            + _leading_columns(importance),
            *filter(None, [" ".join(_particulars(scored, run, periods))]),
            *findings(evaluation),
        ],
        headline=[score_panel(evaluation, trial, baselines, methods, positive)],
        diagnoses=diagnose(scored, constant.scores, linear_scores, periods),
        checks=checks_made(scored),
        reassurance=gap_between_curves(model),
        sections=[
            Section("What it says", coefficient_panels(scored)),
            Section("The points of each column", curve_panels(model, scored.outputs)),
            Section("Choosing a threshold", threshold_panels(scored)),
            Section(
                "How good it is",
                [*period_panels(scored, periods), *typical_panels(scored), *accuracy_panels(scored)],
            ),
            *evaluation_sections(evaluation),
            Section("What it relies on", reasons),
            Section("Where it fails", mistake_panels(scored, answers, data, columns)),
            Section(
                "How it was trained",
                [*candidate_panels(model), *training_panels(model), *network_panels(model)],
            ),
            Section(
                "The record",
                [
                    columns_panel(model),
                    *generated_panels(model),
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


def _introduction(scored: Scored, trial: Trial, run: Run, periods: Periods | None) -> str:
    schema, target = scored.model.schema, scored.target
    columns = len(schema.used) - len(scored.model.rejected_columns)
    inputs = "an image" if schema.only_images else counted(columns or schema.width, "column")
    if [column.type for column in schema.used] == ["text"]:
        inputs = "a text"
    what = _subject(scored)
    if scored.target.one_class_a_row:
        pair = " or ".join(map(quoted, scored.outputs[:2]))
        what += f" ({pair})" if target.is_binary else f" (one of {len(target.labels):,})"
    rows = counted(trial.rows, "row")
    if trial.folds is not None:
        scoring = (
            f"It is cross-validated in {trial.folds.max() + 1} folds, and so scored on {rows} that it never "
            "saw. Where this page looks inside the model, it shows that of one fold."
        )
    elif run.training is None:
        scoring = f"It is scored here on {rows}; if it was trained on those, the scores flatter it."
    else:
        trained_on = run.training.rows
        scoring = f"It was trained on {trained_on:,} rows, and is scored on {rows} that it never saw."
    if periods:
        scoring += f" Their {quoted(periods.column)} runs from {periods.between(0, -1)}."
    if trial.rows > scored.table.length:
        scoring += f" All but its own scores are from a sample of {scored.table.length:,} of those."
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


def _verdict(scored: Scored, scores: Scores, baselines: Mapping[str, Scores], has_rare: bool) -> str:
    """The one score that says most, beside each baseline's."""
    target = scored.target
    if target.error == "deviance":  # the mean absolute error would favour a guess of 0 for rare counts
        key, own = "deviance", f"Its mean {target.objective.kind} deviance is {{}}"
    elif target.is_regression:
        key, own = "mae", "Its predictions are off by {} on average"
    elif has_rare and target.is_multiclass:
        key, own = "balanced_accuracy", "Some classes are rare. It finds {} of a class's rows on average"
    elif has_rare and scores["auc"] is not None:
        what = "one class is" if target.is_binary else "the labels are"
        key, own = "auc", f"Since {what} rare, judge it by how well it ranks rows: its AUC is {{}}"
    else:
        right = "every label right" if target.is_multilabel else "the class right"
        key, own = "accuracy", f"It gets {right} in {{}} of rows"
    spell = number if target.is_regression else "{:.3f}".format if key == "auc" else percent
    *others, last = (
        f"{spell(rival[key])} for {name if name.startswith('the ') else f'a {name}'}"
        for name, rival in baselines.items()
    )
    return f"{own.format(spell(scores[key]))}, against {', '.join(others)}{' and ' if others else ''}{last}."


def _particulars(scored: Scored, run: Run, periods: Periods | None) -> Iterator[str]:
    """What the reader of this kind of model must know, beyond its score."""
    target = scored.target
    if target.is_binary:
        yield threshold_sentence(scored)
        if sentence := goal_sentence(scored, run.parameters.get("threshold")):
            yield sentence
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
    if periods:
        (worst,) = periods.worst(1)
        yield f"Its error is largest where {quoted(periods.column)} is {periods.between(worst, worst)}."


def _leading_columns(importance: pl.DataFrame) -> str:
    """The first three, while each matters in every shuffle and a twentieth as much as the first."""
    if importance.is_empty():
        return ""
    rise = pl.col("importance")
    stands_out = (pl.col("low") > 0) & (rise > 0.05 * rise.first())
    names = importance.head(3).filter(stands_out.cum_min())["column"]
    if names.is_empty():
        return " These rows cannot tell which column it relies on most."
    *others, last = map(quoted, names)
    return f" It relies most on {', '.join(others)} and {last}." if others else f" It relies most on {last}."
