"""The panel of the rows that the model gets most wrong."""

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.evaluation.scored import Scored
from plainnet.report.page import image_uri
from plainnet.report.panels import LONGEST_CELL, Gallery, Grid, Panel, clipped, percent
from plainnet.support.wording import number

_ROWS, _IMAGES, _COLUMNS, _OUTPUTS = 10, 30, 6, 5


def mistake_panels(scored: Scored, columns: list[str]) -> list[Panel]:
    """`columns` are in order of importance, and the first few are shown."""
    worst = np.argsort(-scored.target.row_losses(scored.truth, scored.predicted), kind="stable")
    if scored.target.one_class_a_row:
        worst = worst[scored.target.decisions(scored.predicted)[worst] != scored.truth[worst]]
    if not len(worst):
        return []
    if scored.table.images is not None:
        images = []
        for row in worst[:_IMAGES]:
            actual, predicted = _answers(scored, row)
            images.append((image_uri(scored.table.images[row]), [f"is {actual}", f"said {predicted}"]))
        return [
            Gallery(
                title="Misclassified images",
                note="Those whose true class was given the least chance come first.",
                images=images,
                width="whole",
            )
        ]
    worst, columns = worst[:_ROWS], columns[:_COLUMNS]
    table, schema = scored.table.take(worst), scored.model.schema
    cells = [_cells(schema, table, name) for name in columns]
    return [
        Grid(
            title="Worst rows",
            note="The largest errors. Wrong labels and typing slips tend to show up here.",
            headings=["actual", "predicted", *map(clipped, columns)],
            rows=[[*_answers(scored, row), *(each[at] for each in cells)] for at, row in enumerate(worst)],
            right=[0, 1] * (scored.target.is_regression)
            + [at for at, name in enumerate(columns, 2) if name in schema.names("number")],
            stacked=True,
            width="whole",
        )
    ]


def _answers(scored: Scored, row: int) -> tuple[str, str]:
    truth, predicted, names = scored.truth[row], scored.predicted[row], scored.outputs
    said = predicted if scored.target.is_regression else scored.target.decisions(predicted[None])[0]
    if scored.target.one_class_a_row:
        return clipped(names[truth]), f"{clipped(names[int(said)])} ({percent(predicted[said])})"

    def spelt(values: np.ndarray) -> str:
        if scored.target.is_regression:
            return "; ".join(map(number, values[:_OUTPUTS])) + "; …" * (len(values) > _OUTPUTS)
        return clipped(", ".join(names[index] for index in np.flatnonzero(values > 0.5))) or "(none)"

    return spelt(truth), spelt(said)


def _cells(schema: Schema, table: Table, name: str) -> list[str]:
    values = table.column(name)
    if schema.places[name][0] in ("category", "text"):
        room = LONGEST_CELL // np.clip(len(table.texts), 1, 4)
        return ["–" if cell is None else clipped(cell, room) for cell in values]
    if name in schema.names("date"):
        stamps = np.datetime_as_string(values.astype("datetime64[s]"), unit="auto")
        return [stamp.replace("NaT", "–").replace("T", " ") for stamp in stamps.tolist()]
    return [number(value, 6) for value in values]
