"""`plainnet drift`."""

from typing import Annotated

from typer import Exit, Option

from plainnet.cli.options import AsJson, Data, Model, reading_flags, stream_flags, with_flags
from plainnet.cli.output import show, show_json, show_table
from plainnet.cli.reporting import Report, report_flag
from plainnet.io.options import ReadOptions, Streaming
from plainnet.support.wording import counted


@with_flags(report=report_flag, reading=reading_flags, streaming=stream_flags)
def drift(
    model: Model,
    data: Data,
    *,
    fail_on_drift: Annotated[
        bool,
        Option("--fail-on-drift", help="Exit with 1 if a column has drifted or the predictions have moved."),
    ] = False,
    as_json: AsJson = False,
    report: Report | None,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Tell whether new rows still look like the training rows."""
    from plainnet.api.predicting import drift_in_file

    if report:
        report.check(model, data)
    fitted, found = drift_in_file(model, data, reading, streaming)
    drifted = found.columns.filter(drifted=True)
    if as_json:
        predictions = {"predictions": found.predictions, "movement": found.movement}
        show_json({"rows": found.rows, "columns": found.table.to_dicts(), **predictions})
    else:
        show(
            f"In {counted(found.rows, 'row')}, drift was found in {len(drifted):,} of "
            f"{counted(len(found.columns), 'column')}."
        )
        if len(drifted):
            show()
            rows = [(name, f"{score:.3f}", reason) for name, score, _, reason in drifted.rows()]
            show_table(["column", "score", "reason"], rows, right=[1])
        show(f"\n{found.movement}")
    if report:
        from plainnet.report.drift_report import write_drift

        write_drift(fitted, found, report.command, report.path)
        report.announce()
    if fail_on_drift and found.table["drifted"].any():
        raise Exit(1)
