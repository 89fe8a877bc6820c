"""`plainnet evaluate`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from plainnet.cli.options import AsJson, Data, Model, reading_flags, role_flags, stream_flags, with_flags
from plainnet.cli.output import decision, show, show_decision, show_json, show_scores
from plainnet.cli.reporting import Report, model_report_flags
from plainnet.io.options import ReadOptions, Roles, Streaming
from plainnet.support.wording import counted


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
    as_json: AsJson = False,
    roles: Roles,
    report: Report | None,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Score a saved model on labelled data."""
    from plainnet.api.fitting import score_file
    from plainnet.estimators.loading import load_estimator

    if report:
        report.check(model, data)
        roles = replace(roles, id_column=report.id_column)
    estimator = load_estimator(model)
    scoring, task = (
        score_file(estimator, data, target or (), reading, streaming, roles),
        estimator.model_.target.kind,
    )
    if report:
        report.on_model(estimator.model_, estimator.get_params(deep=False), scoring)
    if as_json:
        show_json(
            {"task": task, "rows": scoring.rows, "metrics": scoring.metrics}
            | decision(estimator.model_.target)
        )
        return
    show(f"Predicting {scoring.data.name!r} ({task}) on {counted(scoring.rows, 'row')}:\n")
    show_scores({type(estimator).__name__: scoring.metrics})
    show_decision(estimator.model_.target)
