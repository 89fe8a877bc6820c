"""`plainnet predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from plainnet.cli.options import Data, Model, reading_flags, stream_flags, with_flags
from plainnet.cli.output import show_csv, tell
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
    decide: Annotated[
        bool, Option("--decide", help="Add the confidence, and how unfamiliar the row is.")
    ] = False,
    precision: Annotated[
        float | None,
        Option(metavar="SHARE", help="Abstain where unsure, so that this share of answers is right."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        Option(
            metavar="TRUE:PREDICTED=COST",
            help="Answer with the class of least expected cost. Other mistakes cost 1. Repeatable.",
        ),
    ] = None,
    reasons: Annotated[
        int,
        Option(
            metavar="N", help="Name the N cells or words that did most for each answer.", show_default=False
        ),
    ] = 0,
    coverage: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add a set of classes that holds the true one for this share of rows."),
    ] = None,
    top: Annotated[
        int | None, Option(metavar="K", help="Give the K likeliest classes, not every class's probability.")
    ] = None,
    embed: Annotated[bool, Option("--embed", help="Add the model's vector for the row.")] = False,
    reading: ReadOptions,
    streaming: Streaming,
) -> None:
    """Write a prediction for each row, in order."""
    require(threshold is None or 0 <= threshold <= 1, "--threshold is a probability, from 0 to 1.")
    require(interval is None or 0 < interval < 1, "--interval must be above 0 and below 1, as 0.9 is.")

    from plainnet.api.predicting import predict_file
    from plainnet.io.writing import check_table_name, write_table
    from plainnet.prediction.outputs import Outputs

    if out is not None:
        check_output(out, [model, data])
        check_table_name(out)
    outputs = Outputs(
        interval=interval,
        explain=explain,
        decide=decide,
        precision=precision,
        reasons=reasons,
        coverage=coverage,
        top=top,
        embed=embed,
    )
    predictions = predict_file(
        model,
        data,
        reading,
        streaming,
        keep=keep or (),
        positive=positive,
        threshold=threshold,
        outputs=outputs,
        costs=cost or (),
    )
    if out is not None:
        tell(f"Wrote {counted(write_table(predictions, out), 'prediction')} to {out}.")
        return
    show_csv(predictions)
