"""How each column was typed, in words."""

from typing import TYPE_CHECKING, Any

from plainnet.cli.output import show, show_table
from plainnet.support.wording import counted, listed

if TYPE_CHECKING:
    from plainnet.columns.schema import Schema
    from plainnet.columns.table import Table


def describe_columns(table: "Table") -> list[dict[str, Any]]:
    """`name`, `type`, `missing` (None if the column is ignored) and `detail` for each column."""
    import numpy as np
    import polars as pl

    from plainnet.columns.table import written_as

    described = []
    for column in table.schema.columns:
        missing, details = None, []
        if column.type in ("number", "date"):
            floats = table.column(column.name)
            missing = int(np.isnan(floats).sum())
            if missing < len(floats):
                ends = (np.nanmin(floats), np.nanmax(floats))
                day = column.type == "date"
                details = [
                    " to ".join(
                        str(np.datetime64(int(x // 86_400), "D")) if day else f"{x:,.7g}" for x in ends
                    )
                ]
        elif column.type == "image":
            missing = sum(photo is None for photo in table.column(column.name))
        elif column.type != "ignored":
            cells = pl.Series(table.column(column.name), dtype=pl.String)
            missing = cells.null_count()
            if column.type == "category":
                levels = cells.drop_nulls().unique(maintain_order=True)
                examples = [level if len(level) <= 20 else level[:17] + "..." for level in levels.head(2)]
                details = [
                    f"{counted(len(levels), 'value')}: {listed(examples)}{', ...' * (len(levels) > 2)}"
                ]
        detail = "; ".join(details + written_as(column))
        described.append({"name": column.name, "type": column.type, "missing": missing, "detail": detail})
    return described


def show_columns(described: list[dict[str, Any]]) -> None:
    rows = [
        [c["name"], c["type"], f"{c['missing']:,}" if c["missing"] else "", c["detail"]] for c in described
    ]
    show_table(["column", "type", "missing", "values"], rows, right=[2])


def show_image_shape(schema: "Schema") -> None:
    height, width, channels = schema.image_shape or (0, 0, 0)
    show(f"Images: {width} x {height} pixels, {'grey' if channels == 1 else 'colour'}")
