"""`plainnet predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from plainnet.cli.options import Data, Model, reading_flags, stream_flags, with_flags
from plainnet.cli.output import inert, tell
from plainnet.io.options import ReadOptions, Streaming
from plainnet.support.errors import require
from plainnet.support.files import check_output
from plainnet.support.wording import counted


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
        float | None,
        Option(
            metavar="P", help="Predict the --positive class from this probability up, not the model's own."
        ),
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Add bounds that hold the true value for this share of rows, as in 0.9."
        ),
    ] = None,
    explain: Annotated[
        bool,
        Option(
            "--explain", help="Add each column's contribution, the baseline, and a text's strongest words."
        ),
    ] = False,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Write a prediction for each row, in order."""
    require(threshold is None or 0 <= threshold <= 1, "--threshold is a probability, from 0 to 1.")
    require(interval is None or 0 < interval < 1, "--interval must be above 0 and below 1, as 0.9 is.")

    from plainnet.api.predicting import predict_file
    from plainnet.io.writing import check_table_name, csv_text, write_table

    if out is not None:
        check_output(out, [model, data])
        check_table_name(out)
    predictions = predict_file(
        model,
        data,
        reading,
        streaming,
        keep=keep or (),
        positive=positive,
        threshold=threshold,
        interval=interval,
        explain=explain,
    )
    if out is not None:
        tell(f"Wrote {counted(write_table(predictions, out), 'prediction')} to {out}.")
        return
    for number, table in enumerate(predictions):
        text = csv_text(table, header=not number)
        if sys.stdout.isatty():
            sys.stdout.write(inert(text))
        else:
            sys.stdout.buffer.write(text.encode())
