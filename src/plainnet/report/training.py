"""Panels on how the model was made: its training, its shape, its columns and its settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plainnet.columns.schema import Column
from plainnet.columns.table import written_as
from plainnet.evaluation.metrics import ERROR_NAMES
from plainnet.model.ensemble import Ensemble
from plainnet.parameters.table import set_by_user
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Grid, Panel, Picture, clipped, percent
from plainnet.support.wording import number

_MOST_COLUMNS = 500
_MOST_LAYERS_DRAWN = 4
_CLEAR_RISE = 1.2  # the last validation loss, over that of the kept weights
_WIDE_GAP, _WIDE_RATIO = 0.1, 1.5  # between the curves of accuracy, and of the mean absolute error


def training_panels(model: Ensemble) -> list[Panel]:
    """None for a model that was solved in one step."""
    history, panels = model.record.history, list[Panel]()
    length = len(history["train_loss"])
    if length < 2:
        return []
    step, kept, note = "epoch" if model.target.error == "rmse" else "Newton step", None, ""
    if not model.record.linear:
        step = "epoch"
        kept = float(np.mean(model.record.kept_epochs)) if min(model.record.kept_epochs) < length else None
        note = "Training figures are taken with dropout on, so they can look the worse of the two. " * (
            "val_loss" in history and any(model.record.settings.get("dropout", ()))
        )
        count = len(model.record.kept_epochs)
        whose = ", those of the candidate with the most weight" * (count < len(model.members))
        if model.record.settings.get("final_members"):
            whose = ", which held rows out before the model's own trained on every row"
        note += f"Each line is the mean of {count} networks{whose}. " * (count > 1)
    note += "No rows were held out during training." * ("val_loss" not in history)
    for key, quantity in (("loss", "loss"), ("mae", "mean absolute error"), ("accuracy", "accuracy")):
        names = {"training": f"train_{key}", "validation": f"val_{key}"}
        if curves := {label: history[name] for label, name in names.items() if name in history}:
            svg = inline_svg(charts.epochs(curves, quantity, step, kept))
            panels.append(
                Picture(title=f"{quantity.capitalize()} by {step}", note="" if panels else note, svg=svg)
            )
    return panels


def gap_between_curves(model: Ensemble) -> str:
    """Why curves that end far apart are no fault, for a page that has no warning. Empty if they are close."""
    last = {name: values[-1] for name, values in model.record.history.items() if values}
    if "val_accuracy" in last and last["train_accuracy"] - last["val_accuracy"] > _WIDE_GAP:
        quantity, ends = "accuracy", [percent(last[f"{side}_accuracy"]) for side in ("train", "val")]
    elif "val_mae" in last and last["val_mae"] > _WIDE_RATIO * last["train_mae"]:
        quantity, ends = "mean absolute error", [number(last[f"{side}_mae"]) for side in ("train", "val")]
    else:
        return _late_rise(model)
    return (
        f"The curves of {quantity} end far apart, at {ends[0]} in training and {ends[1]} in validation. That "
        "alone is no fault, since a network can learn its own rows by heart and still do well on others. "
        "Judge it by rows that it never saw. More rows would narrow the gap."
    )


def _late_rise(model: Ensemble) -> str:
    """Why a validation loss that climbs again is no fault. Empty unless the kept weights precede that."""
    losses, kept = model.record.history.get("val_loss"), model.record.kept_epochs
    if not losses or not kept:
        return ""
    epoch = round(float(np.mean(kept)))
    if not 0 < epoch < len(losses) or losses[-1] < _CLEAR_RISE * losses[epoch - 1]:
        return ""
    return (
        "The validation loss rises in the late epochs, as training starts to learn its own rows by heart. "
        f"That is no fault, since the model keeps the weights from about epoch {epoch}."
    )


def network_panels(model: Ensemble) -> list[Panel]:
    """None for a linear model, or for a blend that kept only trees."""
    if model.record.linear or not (members := [each for each in model.members if not each.network.trees]):
        return []
    members = [member for member in members if member.network.hidden] or members  # an SVM is no network
    network = max(members, key=lambda member: member.share).network
    ending = network.objective.link.replace("identity", "")
    width, outputs = network.dense[0].inputs + network.dense[0].sparse, network.outputs
    hidden = [
        (size, name.replace("_", " ")) for size, name in zip(network.hidden, network.activations, strict=True)
    ]
    note = f"{network.weight_count:,} weights"
    if len(members) > 1:
        are_alike = all(member.network.weight_count == network.weight_count for member in members)
        note += f" in {'each' if are_alike else 'one'} of {len(members)} networks"
        note += ", whose answers are averaged"
    if len(hidden) > _MOST_LAYERS_DRAWN:
        hidden = [*hidden[:2], (0, f"{len(hidden) - 3} more\nlayers"), hidden[-1]]
    layers = [
        (width, "input" + "s" * (width != 1)),
        *hidden,
        (outputs, ending or "output" + "s" * (outputs != 1)),
    ]
    return [Picture(title="The network", note=note + ".", svg=inline_svg(charts.network(layers)))]


def generated_panels(model: Ensemble) -> list[Panel]:
    if not model.generated_features:
        return []
    return [
        Grid(
            title="Features that the fit made",
            note="Each explained errors that a first, short run made on rows that it had not seen, so the "
            "model reads it beside your columns. The most telling is first. In importances and reasons, "
            "its effect counts towards the two columns that it is made of.",
            headings=["formula"],
            rows=[[clipped(name)] for name in model.generated_features],
        )
    ]


def candidate_panels(model: Ensemble) -> list[Panel]:
    if len(candidates := model.record.candidates) < 2:
        return []
    error = ERROR_NAMES[model.target.error]
    return [
        Grid(
            title="The settings that were tried",
            note=f"Each {error} is of single members, on training rows that they did not see. The model "
            "averages the candidates by their weights, and usually does better than any of them.",
            headings=["candidate", error, "weight", "seconds"],
            right=[1, 2, 3],
            rows=[
                [
                    each.name,
                    "failed" if each.loss is None else number(each.loss),
                    f"{each.weight:.0%}",
                    f"{each.seconds:.1f}",
                ]
                for each in candidates
            ],
        )
    ]


def columns_panel(model: Ensemble) -> Panel:
    schema = model.schema
    rows = [
        [clipped(each.name), each.type, _treatment(model, each)] for each in schema.columns[:_MOST_COLUMNS]
    ]
    if schema.image_shape is not None:
        rows = [
            [
                "image",
                "grey" if schema.image_shape[2] == 1 else "colour",
                *model.leader.plan.describe("image"),
            ]
        ]
    elif schema.width:
        rows = [["X", "sparse matrix", *model.leader.plan.describe("X")]]
    return Grid(
        title="How each column was read",
        note=f"The first {_MOST_COLUMNS} of {len(schema.columns):,}." * (len(schema.columns) > _MOST_COLUMNS),
        headings=["column", "type", "treatment"],
        rows=rows,
        shown=20,
        width="whole",
    )


def _treatment(model: Ensemble, column: Column) -> str:
    if column.type == "ignored":
        return "not used"
    phrases = [phrase for plan in model.plans for phrase in plan.describe(column.name)]
    if column.name in model.rejected_columns:
        return "not used: the held-out rows were predicted better without it"
    return "; ".join([*written_as(column), *dict.fromkeys(phrases)])


def settings_panel(model: Ensemble, parameters: Mapping[str, Any]) -> Panel:
    """What the user set and, folded away, the other parameters, with the recipe's choices for those unset."""
    parameters = {name: value for name, value in parameters.items() if name != "verbose"}
    given, chosen = set_by_user(parameters), model.record.settings
    others = {name: value for name, value in (parameters | chosen).items() if name not in given}
    rows = [
        [name, number(value) if isinstance(value, float) else clipped(str(value))]
        for name, value in (given | others).items()
    ]
    return Grid(
        title="Settings",
        note=f"{'These were' if given else 'None was'} set for this fit. The rest are defaults, or were "
        "chosen by plainnet.",
        headings=["setting", "value"],
        rows=rows,
        shown=len(given),
    )
