"""How each column was typed, in words."""

from typing import TYPE_CHECKING, Any

from plainnet.cli.output import show, show_table

if TYPE_CHECKING:
    from plainnet.columns.schema import Column, Schema
    from plainnet.columns.table import Table


def describe_columns(rows: "Table") -> list[dict[str, Any]]:
    """`name`, `type`, `missing` (None if the column is ignored) and `detail` for each column."""
    import numpy as np
    import polars as pl

    from plainnet.support.wording import counted, listed

    table = rows
    values: dict[str, Any] = {
        "number": iter(table.numbers),
        "date": iter(table.dates),
        "category": iter(table.categories),
        "text": iter(table.texts),
    }
    described = []
    for column in rows.schema.columns:
        missing, details = None, []
        if column.type in ("number", "date"):
            floats = next(values[column.type])
            missing = int(np.isnan(floats).sum())
            if missing < len(floats):
                ends = (np.nanmin(floats), np.nanmax(floats))
                day = column.type == "date"
                details = [
                    " to ".join(
                        str(np.datetime64(int(x // 86_400), "D")) if day else f"{x:,.7g}" for x in ends
                    )
                ]
        elif column.type != "ignored":
            cells = pl.Series(next(values[column.type]), dtype=pl.String)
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


def written_as(column: "Column") -> list[str]:
    notes = [
        f"in {column.unit}" if column.unit else "",
        "decimal comma" if column.decimal == "," else "",
        f"as {column.date_format}" if column.date_format else "",
    ]
    return [note for note in notes if note]


def show_columns(described: list[dict[str, Any]]) -> None:
    rows = [
        [c["name"], c["type"], f"{c['missing']:,}" if c["missing"] else "", c["detail"]] for c in described
    ]
    show_table(["column", "type", "missing", "values"], rows, right=[2])


def show_image_shape(schema: "Schema") -> None:
    height, width, channels = schema.image_shape or (0, 0, 0)
    show(f"Images: {width} x {height} pixels, {'grey' if channels == 1 else 'colour'}")
