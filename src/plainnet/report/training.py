"""Panels on how the model was made: its training, its shape, its columns and its settings."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from plainnet.columns.schema import Column
from plainnet.encoders.plan import FeaturePlan
from plainnet.evaluation.mixing import Model
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Grid, Panel, Picture, clipped, quoted
from plainnet.support.wording import counted, number
from plainnet.training.model import NetworkModel

_MOST_COLUMNS = 500
_MOST_LAYERS_DRAWN = 4
_NUMBERS = {
    "piecewise": "scaled and clipped",
    "robust": "scaled and clipped",
    "zscore": "z-score",
    "raw": "as it is",
}
_CATEGORIES = {"embedding": "embedded", "onehot": "one-hot", "dummy": "one-hot less the first"}
_TEXTS = {
    "subword": "words, pairs and pieces of words",
    "tfidf": "words, by TF-IDF",
    "counts": "words, counted",
}


def training_panels(model: Model) -> list[Panel]:
    """None for a model that was solved in one step."""
    history, panels = model.history, list[Panel]()
    length = len(history["train_loss"])
    if length < 2:
        return []
    step, kept, note = "epoch" if model.target.task == "regression" else "Newton step", None, ""
    if isinstance(model, NetworkModel):
        step = "epoch"
        kept = float(np.mean(model.kept_epochs)) if min(model.kept_epochs) < length else None
        note = "Training figures are taken with dropout on, so they can look the worse of the two. " * (
            "val_loss" in history and any(model.settings.dropout)
        )
        note += f"Each line is the mean of {len(model.members)} networks. " * (len(model.members) > 1)
    note += "No rows were held out during training." * ("val_loss" not in history)
    for key, quantity in (("loss", "loss"), ("mae", "mean absolute error"), ("accuracy", "accuracy")):
        names = {"training": f"train_{key}", "validation": f"val_{key}"}
        if curves := {label: history[name] for label, name in names.items() if name in history}:
            svg = inline_svg(charts.epochs(curves, quantity, step, kept))
            panels.append(
                Picture(title=f"{quantity.capitalize()} by {step}", note="" if panels else note, svg=svg)
            )
    return panels


def network_panel(model: Model) -> Panel:
    ending = {"regression": "", "multiclass": "softmax"}.get(model.target.task, "sigmoid")
    if isinstance(model, NetworkModel):
        network = model.network
        width, outputs = network.inputs.dense_width + network.inputs.sparse, network.outputs
        hidden = [(size, network.activation.replace("_", " ")) for size in network.hidden]
        note = f"{network.weight_count:,} weights"
        note += f" in each of {len(model.members)} networks, whose answers are averaged" * (
            len(model.members) > 1
        )
    else:
        (width, outputs), hidden = model.theta[1:].shape, []
        note = f"No hidden layer: {counted(model.theta[int(not model.fit_intercept) :].size, 'coefficient')}"
    if len(hidden) > _MOST_LAYERS_DRAWN:
        hidden = [*hidden[:2], (0, f"{len(hidden) - 3} more\nlayers"), hidden[-1]]
    layers = [
        (width, "input" + "s" * (width != 1)),
        *hidden,
        (outputs, ending or "output" + "s" * (outputs != 1)),
    ]
    return Picture(title="The network", note=note + ".", svg=inline_svg(charts.network(layers)))


def columns_panel(plan: FeaturePlan) -> Panel:
    schema = plan.schema
    rows = [
        [clipped(column.name), column.type, _reading(plan, column)]
        for column in schema.columns[:_MOST_COLUMNS]
    ]
    if schema.image_shape is not None:
        height, width, channels = schema.image_shape
        scaling = "divided by 255" if plan.encodings.pixels == "unit" else "square-rooted and standardised"
        rows = [["image", "grey" if channels == 1 else "colour", f"{width} × {height} pixels, {scaling}"]]
    elif schema.width:
        rows = [["X", "sparse matrix", counted(schema.width, "column")]]
    return Grid(
        title="How each column was read",
        note=f"The first {_MOST_COLUMNS} of {len(schema.columns):,}." * (len(schema.columns) > _MOST_COLUMNS),
        headings=["column", "type", "treatment"],
        rows=rows,
        shown=20,
        width="whole",
    )


def _reading(plan: FeaturePlan, column: Column) -> str:
    if column.type == "ignored":
        return "not used"
    position = plan.schema.names(column.type).index(column.name)
    if column.type == "category":
        encoder = plan.categories[position]
        examples = ", ".join(quoted(level[:40]) for level in encoder.levels[:3]) + ", …" * (
            len(encoder.levels) > 3
        )
        parts = [
            f"{counted(len(encoder.levels), 'level')}, {_CATEGORIES[plan.encodings.categorical]}: {examples}",
            "with each level's count and mean target"
            * bool(plan.statistics and position in plan.statistics.crossings),
            "a gap is a level of its own" * encoder.has_gaps,
        ]
    elif column.type == "text":
        parts = [f"{counted(plan.texts[position].width, 'term')}: {_TEXTS[plan.texts[position].encoding]}"]
    elif column.type == "date":
        parts = [
            f"written as {column.date_format}" * bool(column.date_format),
            ", ".join(plan.date_parts[position]),
        ]
    else:
        numbers = plan.numbers
        assert numbers is not None
        place = int(np.flatnonzero(numbers.order == position)[0])
        parts = [
            f"in {column.unit}" * bool(column.unit),
            "decimal comma" * (column.decimal == ","),
            _NUMBERS[numbers.encoding],
            f"embedded in {len(numbers.knots[place]) - 1} bins" if place < len(numbers.knots) else "",
            f"gaps are flagged and read as {number(numbers.fill[position])}" * (position in numbers.flagged),
        ]
    return "; ".join(filter(None, parts))


def settings_panel(model: Model, parameters: Mapping[str, Any]) -> Panel:
    """The estimator's parameters, with the recipe's choices in place of those left unset."""
    settings = {name: value for name, value in parameters.items() if name != "verbose"}
    if isinstance(model, NetworkModel):
        chosen = asdict(model.settings)
        encodings = chosen.pop("encodings")
        named = {f"{kind}_encoding": encodings.pop(kind) for kind in ("numeric", "categorical", "text")}
        settings = chosen | named | encodings | {k: v for k, v in settings.items() if k not in chosen | named}
    rows = [
        [name, number(value) if isinstance(value, float) else clipped(str(value))]
        for name, value in settings.items()
    ]
    return Grid(title="Settings", headings=["setting", "value"], rows=rows, shown=14)
