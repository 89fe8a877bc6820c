"""`plainnet evaluate`."""

from typing import Annotated

from typer import Option

from plainnet.cli.options import AsJson, Data, Model, reading_flags, stream_flags, with_flags
from plainnet.cli.output import show, show_json, show_scores
from plainnet.cli.reporting import Report, report_flag
from plainnet.io.options import ReadOptions, Streaming


@with_flags(report=report_flag, reading=reading_flags, streaming=stream_flags)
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
    report: Report | None,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Score a saved model on labelled data."""
    from plainnet import load
    from plainnet.api.fitting import score_estimator
    from plainnet.api.labelled import load_for_model
    from plainnet.api.streamed_rows import open_stream, score_stream, should_stream
    from plainnet.support.wording import counted

    if report:
        report.check(model, data)
    estimator = load(model)
    if should_stream(streaming, data):
        stream = open_stream(reading, streaming, data)
        found = score_stream(estimator, stream, stream.chunks(), target or ())
        labelled, rows, task, metrics = found.sample, found.rows, estimator.model_.target.task, found.metrics
    else:
        labelled = load_for_model(data, target or (), reading, estimator)
        rows, (task, metrics) = len(labelled.y), score_estimator(estimator, labelled)
    if report:
        report.on_model(estimator, labelled, rows)
    if as_json:
        show_json({"task": task, "rows": rows, "metrics": metrics})
        return
    show(f"Predicting {labelled.target!r} ({task}) on {counted(rows, 'row')}:\n")
    show_scores({type(estimator).__name__: metrics})
