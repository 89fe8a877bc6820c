"""`plainnet predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from plainnet.cli.options import Data, Model, reading_flags, stream_flags, with_flags
from plainnet.cli.output import inert, tell
from plainnet.io.options import ReadOptions, Streaming
from plainnet.support.errors import require
from plainnet.support.files import check_output

if TYPE_CHECKING:
    from polars import DataFrame


@with_flags(reading=reading_flags, streaming=stream_flags)
def predict(
    model: Model,
    data: Data,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .tsv or .parquet file. Without it, CSV is printed.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Copy a column, such as an id, to the output. Repeatable."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that --threshold is for.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the --positive class from this probability up.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Add bounds that hold the true value for this share of rows, as in 0.9."
        ),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's contribution to the prediction, and the baseline.")
    ] = False,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Write a prediction for each row, in order."""
    require(threshold is None or positive is not None, "--threshold needs --positive to name its class.")
    require(threshold is None or 0 <= threshold <= 1, "--threshold is a probability, from 0 to 1.")
    require(interval is None or 0 < interval < 1, "--interval must be above 0 and below 1, as 0.9 is.")

    from plainnet import load
    from plainnet.api.predicting import (
        explanation_columns,
        interval_columns,
        positive_position,
        prediction_columns,
        side_by_side,
        unlabelled_chunks,
    )
    from plainnet.io.writing import check_table_name, csv_text, write_table
    from plainnet.support.wording import counted

    if out is not None:
        check_output(out, [model, data])
        check_table_name(out)
    estimator = load(model)
    position = None if positive is None else positive_position(estimator, positive)

    def predictions() -> Iterator["DataFrame"]:
        for rows, kept in unlabelled_chunks(
            data, reading, streaming, estimator.model_.plan.schema, keep or ()
        ):
            predicted = prediction_columns(estimator, rows, position, 0.5 if threshold is None else threshold)
            if interval is not None:
                predicted += interval_columns(estimator, rows, interval)
            if explain:
                predicted += explanation_columns(estimator, rows)
            yield side_by_side(kept, predicted)

    if out is not None:
        tell(f"Wrote {counted(write_table(predictions(), out), 'prediction')} to {out}.")
        return
    for number, table in enumerate(predictions()):
        text = csv_text(table, header=not number)
        if sys.stdout.isatty():
            sys.stdout.write(inert(text))
        else:
            sys.stdout.buffer.write(text.encode())
