"""`plainnet evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from plainnet.cli.options import AsJson, By, Data, Model, reading_flags, role_flags, stream_flags, with_flags
from plainnet.cli.output import decision, show_evaluation, show_label_thresholds, tell
from plainnet.cli.reporting import Report, model_page, model_report_flags
from plainnet.io.options import ReadOptions, Roles, SplitBy, Streaming
from plainnet.support.errors import require
from plainnet.support.wording import listed

if TYPE_CHECKING:
    from plainnet.evaluation.result import Evaluation


@with_flags(roles=role_flags, report=model_report_flags, reading=reading_flags, streaming=stream_flags)
def evaluate(
    model: Model,
    data: Data,
    *,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="COL", help="The column of true values, if not the one named in training. Repeatable."
        ),
    ] = None,
    by: By = None,
    against: Annotated[
        list[Path] | None,
        Option(metavar="MODEL", help="Set MODEL against this one, on the same rows. Repeatable."),
    ] = None,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if MODEL is reliably worse than one of those.")
    ] = False,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME", help="What --fail-if-worse goes by, such as auc.  [default: the model's error]"
        ),
    ] = None,
    group_by: Annotated[
        str | None,
        Option(
            metavar="COL", help="Rows of one group, such as a patient, are alike. It widens the intervals."
        ),
    ] = None,
    as_json: AsJson = False,
    roles: Roles,
    report: Report | None,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Score a saved model on labelled data."""
    require(against or not fail_if_worse, "--fail-if-worse needs a model to be worse than: pass --against.")
    require(fail_if_worse or metric is None, "--metric is for --fail-if-worse. Every metric is shown.")
    paths = [model, *(against or ())]
    if report:
        report.check(*paths, data)
        roles = replace(roles, id_column=report.id_column)
    if group_by is not None:
        roles = replace(roles, by=SplitBy("group", group_by))

    from plainnet.api.trials import trial_on_file
    from plainnet.estimators.saved import SavedModel
    from plainnet.model.file import OpenedFile

    models = {name: SavedModel.of(OpenedFile(path)) for name, path in zip(_names(paths), paths, strict=True)}
    trial = trial_on_file(models, data, target or (), reading, streaming, roles, by or ())
    page = model_page(report, trial, next(iter(models.values())).parameters._values())
    evaluation = trial.evaluation(page, facts=decision(trial.target))
    complaints = _complaints(evaluation, metric or trial.target.error, bool(metric)) if fail_if_worse else []
    if report:
        report.write(evaluation)
    show_evaluation(evaluation, as_json)
    if not as_json:
        show_label_thresholds(trial.target)
    if complaints:
        tell("\n".join(complaints))
        raise Exit(1)


def _names(paths: list[Path]) -> list[str]:
    """A distinct name for each model: its path, and its place too if that is given twice."""
    names = list(map(str, paths))
    return [f"{name} ({at + 1})" if name in names[:at] else name for at, name in enumerate(names)]


def _complaints(evaluation: "Evaluation", metric: str, is_chosen: bool) -> list[str]:
    """A sentence for each model than which the first is reliably worse."""
    complaints = []
    for (against,), pair in evaluation.differences.group_by("against", maintain_order=True):
        judged = {row["metric"]: row for row in pair.drop_nulls(["verdict", "low"]).iter_rows(named=True)}
        shared = metric if is_chosen or metric in judged else "rmse"  # a deviance is of one model's loss
        require(
            shared in judged,
            f"These rows cannot set the model against {against} by {metric!r}. "
            + (f"--metric may be {listed(list(judged), 20)}." if judged else "It takes two rows or groups."),
        )
        if (row := judged[shared])["verdict"] == "worse":
            complaints.append(f"{row['model']} is reliably worse than {against}, by {shared}.")
    return complaints
