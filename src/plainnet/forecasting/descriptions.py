"""A forecaster and its history in words and plain values, for the command line, the server and the report."""

from typing import Any

import polars as pl

from plainnet.columns.table import written_as
from plainnet.forecasting.history import History
from plainnet.forecasting.layout import Layout
from plainnet.forecasting.model import ForecastModel
from plainnet.support.wording import counted


def standings_frame(model: ForecastModel) -> pl.DataFrame:
    rows = [
        (standing.spec.name, standing.loss, standing.median_weight, standing.mean_weight)
        for standing in model.mixture.standings
    ]
    schema = {"name": pl.String, "loss": pl.Float64, "median_weight": pl.Float64, "mean_weight": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def describe(history: History) -> str:
    layout, skipped = history.layout, history.skipped_steps
    meaning = "0" if layout.skipped == "zero" else "not recorded"
    sentence = (
        f"{len(history.own_ends):,} series of {layout.target.name!r}, with a step {layout.frequency}, and a "
        f"horizon of {counted(layout.horizon, 'step')}."
    )
    return (
        f"{sentence} A step with no row is read as {meaning}, and there are {skipped:,}."
        if skipped
        else sentence
    )


def describe_layout(layout: Layout) -> dict[str, Any]:
    """What a forecaster expects, as plain values for JSON."""
    roles = {layout.time: "time", layout.target: "target"}
    for role in ("series", "known", "past", "static"):
        for column in getattr(layout, role):
            roles.setdefault(column, role)
    return {
        "task": "forecast",
        "targets": [layout.target.name],
        "horizon": layout.horizon,
        "frequency": str(layout.frequency),
        "skipped": layout.skipped or "missing",
        "columns": [
            {"name": column.name, "type": column.type, "role": role, "format": "; ".join(written_as(column))}
            for column, role in roles.items()
        ],
    }
