"""Panels of the scored rows themselves: those that the model gets most wrong, and typical images."""

from pathlib import Path

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.encoders.photos import thumbnails
from plainnet.evaluation.metrics import Answers
from plainnet.evaluation.rows import mistakes
from plainnet.evaluation.scored import Scored, class_scores
from plainnet.report.page import image_uri
from plainnet.report.panels import LONGEST_CELL, Gallery, Grid, Panel, clipped, percent, quoted, signed
from plainnet.support.wording import either, number, on_command_line

_ROWS, _IMAGES, _COLUMNS, _OUTPUTS = 10, 30, 6, 5
_PAIRS, _A_LINE, _MOST_CLASSES, _MOST_COMPARED = 3, 4, 40, 200
_SHOWN_SIDE, _COMPARED_SIDE = 64, 16


def mistake_panels(scored: Scored, answers: Answers, data: Dataset, columns: list[str]) -> list[Panel]:
    """`columns` are in order of importance, and the first few are shown."""
    losses, worst = answers.losses, mistakes(answers)
    if not len(worst):
        return []
    counting = f"Rows are counted from {either('0, as positions in X', '1, below the header')}." * (
        data.origins is not None
    )
    if scored.model.schema.only_images:
        images = []
        for row in worst[:_IMAGES]:
            actual, predicted = _answers(scored, row)
            name = [f"no. {each}" if title == "row" else each for title, each in _names(data, row).items()][
                -1:
            ]
            images.append((_picture(scored, row), [f"is {actual}", f"said {predicted}", *name]))
        note = (
            f"The largest errors come first. Images are counted from {either('0', '1')}."
            if data.ids is None
            else "The largest errors come first."
        )
        return [
            *_confused_pairs(scored),
            Gallery(title="Misclassified images", note=note, images=images, width="whole"),
        ]

    worst, columns = worst[:_ROWS], columns[:_COLUMNS]
    table, schema, target = scored.table.take(worst), scored.model.schema, scored.target
    cells, names = [_cells(schema, table, name) for name in columns], list(_names(data, worst[0]))
    if target.is_regression:
        errors = [
            "; ".join(signed(each, 4) for each in (scored.truth - scored.predicted)[row, :_OUTPUTS])
            for row in worst
        ]
    else:
        errors = [number(losses[row], 3) for row in worst]
    first = len(names) + 3
    return [
        Grid(
            title="Worst rows",
            note=f"The largest errors. Wrong labels and typing slips tend to show up here. {counting}",
            headings=[
                *map(clipped, names),
                "actual",
                "predicted",
                "error" if target.is_regression else "log loss",
                *map(clipped, columns),
            ],
            rows=[
                [
                    *_names(data, row).values(),
                    *_answers(scored, row),
                    errors[at],
                    *(each[at] for each in cells),
                ]
                for at, row in enumerate(worst)
            ],
            right=[*range(first - (3 if target.is_regression else 1), first)]
            + [at for at, name in enumerate(columns, first) if name in schema.names("number")],
            width="whole",
        )
    ]


def _pixels(scored: Scored, rows: np.ndarray, side: int) -> np.ndarray:
    table = scored.table.take(rows)
    if table.images is not None:
        return table.images
    return thumbnails(table.photos[0], (side, side, 3), scored.model.plans, table.schema.names("image")[0])


def _picture(scored: Scored, row: int) -> str:
    return image_uri(_pixels(scored, np.array([row]), _SHOWN_SIDE)[0], _SHOWN_SIDE)


def _names(data: Dataset, row: int) -> dict[str, str]:
    """What finds the row in the user's data, by heading."""
    names = {} if data.origins is None else {"row": str(data.origins[row] + on_command_line())}
    return names if data.ids is None else names | {data.ids.name: clipped(str(data.ids[int(row)]), 60)}


def _confused_pairs(scored: Scored) -> list[Panel]:
    if not scored.target.one_class_a_row or not scored.model.schema.only_images:
        return []
    said, panels = scored.target.decisions(scored.predicted), list[Panel]()
    for (actual, taken_for), count in scored.confusions.most_common(_PAIRS):
        rows = np.flatnonzero((scored.truth == actual) & (said == taken_for))[: 2 * _A_LINE - 2]
        shown = [(_picture(scored, row), [percent(scored.predicted[row, taken_for])]) for row in rows]
        for label in (actual, taken_for):
            if (typical := _typical(scored, label)) is not None:
                shown.append((_picture(scored, typical), [f"a typical {clipped(scored.outputs[label], 40)}"]))
        panels.append(
            Gallery(
                title=f"{quoted(scored.outputs[actual])} taken for {quoted(scored.outputs[taken_for])}",
                note=f"{count:,} of {(scored.truth == actual).sum():,}. Under each is how sure it was.",
                images=shown,
            )
        )
    return panels


def _typical(scored: Scored, label: int) -> int | None:
    """The class's image that is nearest to its mean."""
    if not len(rows := np.flatnonzero(scored.truth == label)[:_MOST_COMPARED]):
        return None
    pixels = _pixels(scored, rows, _COMPARED_SIDE).reshape(len(rows), -1).astype(np.float32)
    return int(rows[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()])


def typical_panels(scored: Scored) -> list[Panel]:
    if not scored.target.one_class_a_row or not scored.model.schema.only_images:
        return []
    recalls = class_scores(scored).recall
    shown = [
        (_picture(scored, row), [clipped(name, 60), f"{percent(recalls[label])} found"])
        for label, name in enumerate(scored.outputs[:_MOST_CLASSES])
        if (row := _typical(scored, label)) is not None
    ]
    note = "The image nearest to each class's mean, and the share of the class that the model gets right."
    note += f" These are the first {_MOST_CLASSES}." * (len(scored.outputs) > _MOST_CLASSES)
    return [Gallery(title="The classes", note=note, images=shown, width="whole")]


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
    if schema.places[name][0] == "image":
        files = [cell and cell.source for cell in values]
        return [
            clipped(each.name) if isinstance(each, Path) else "an image" if each else "–" for each in files
        ]
    if schema.places[name][0] in ("category", "text"):
        room = LONGEST_CELL // np.clip(len(table.texts), 1, 4)
        return ["–" if cell is None else clipped(cell, room) for cell in values]
    if name in schema.names("date"):
        stamps = np.datetime_as_string(values.astype("datetime64[s]"), unit="auto")
        return [stamp.replace("NaT", "–").replace("T", " ") for stamp in stamps.tolist()]
    return [number(value, 6) for value in values]
