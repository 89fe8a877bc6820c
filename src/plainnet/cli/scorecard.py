"""`plainnet scorecard`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from plainnet.cli.options import AsJson, Model
from plainnet.cli.output import show, show_json, show_table, tell
from plainnet.support.errors import require
from plainnet.support.files import check_output


def scorecard(
    model: Model,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the card here, as .csv, .tsv or .parquet.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the points of an additive model, which add up to its answer."""
    require(out is None or not as_json, "Give --out or --json, not both.")
    if out is not None:
        check_output(out, [model])

    from plainnet.evaluation.scorecard import meaning_of_total, written_points
    from plainnet.evaluation.scorecard import scorecard as card_of
    from plainnet.io.writing import write_table
    from plainnet.model.file import read_model

    _, _, fitted = read_model(model)
    card = card_of(fitted)
    meaning = meaning_of_total(fitted.target, list(map(repr, fitted.target.output_names)))
    if out is not None:
        write_table([card], out)
        tell(f"Wrote {out}. {meaning}")
    elif as_json:
        show_json({"scorecard": card.to_dicts()})
    else:
        columns = card.to_dict(as_series=False) | {"points": written_points(card["points"].to_numpy())}
        show_table(card.columns, zip(*columns.values(), strict=True), right=[2])
        show(f"\nAdd up the points of a row's one band in each column. {meaning}")
