"""Model files of earlier format versions, as today's `Ensemble`."""

from typing import Any, get_args

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.encoders.base import Encoder
from plainnet.encoders.dates import DateEncoder, DatePart
from plainnet.encoders.gaps import GapEncoder
from plainnet.encoders.numbers import NumberEncoder, Scaler
from plainnet.encoders.plan import Plan
from plainnet.model.container import StoredDocument
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.intervals import Intervals
from plainnet.model.layers import Weights
from plainnet.model.network import perceptron
from plainnet.model.network_shares import without_shares
from plainnet.model.record import History, LinearStatistics, TrainingRecord
from plainnet.model.target import Target
from plainnet.parameters.words import Nonlinearity
from plainnet.support.errors import require


def from_version_1(stored: StoredDocument, model: dict[str, Any]) -> Ensemble:
    """Version 1 had one plan with a field for each kind of column, and built its layers from the settings."""
    settings, history = model.get("settings"), stored.convert(model["history"], History)
    plan, target = _plan(stored, model["plan"]), _target(stored, model["target"], settings)
    if settings is None:
        network = perceptron(plan.inputs, (), target.objective)
        weights = network.dense[0].from_matrix(stored.convert(model["theta"], np.ndarray))
        record = TrainingRecord(history, linear=stored.convert(model | model["statistics"], LinearStatistics))
        return Ensemble(target, (Member(plan, network, weights),), record)
    hidden = stored.convert(settings["hidden_layer_sizes"], list[int])
    require(settings["activation"] in get_args(Nonlinearity), "its activation is unknown")
    width = model["plan"]["encodings"]["embedding_width"]
    network = perceptron(plan.inputs, hidden, target.objective, settings["activation"], width)
    members = tuple(Member(plan, network, each) for each in stored.convert(model["members"], list[Weights]))
    record = TrainingRecord(history, without_shares(_flat_settings(settings)), tuple(model["kept_epochs"]))
    return Ensemble(
        target, members, record, model["intervals"] and stored.convert(model["intervals"], Intervals)
    )


def _target(stored: StoredDocument, old: dict[str, Any], settings: dict[str, Any] | None) -> Target:
    levels = settings and settings["quantiles"]
    objective = (
        {"kind": "quantiles", "levels": levels}
        if levels
        else {"kind": "squared_error", "outputs": old["width"]}
    )
    return stored.convert(
        old | {"kind": old["task"], "dtype": old["label_dtype"], "objective": objective}, Target
    )


def _plan(stored: StoredDocument, old: dict[str, Any]) -> Plan:
    schema, encodings = stored.convert(old["schema"], Schema), old["encodings"]
    encoders = _number_encoders(stored, schema, old) if old["numbers"] else []
    new = []
    if categories := schema.names("category"):
        kind = "categories" if encodings["categorical"] == "embedding" else "one_hot"
        first_code = 2 if encodings["categorical"] == "dummy" else 1
        new.append(
            {"kind": kind, "columns": categories, "levels": old["categories"], "first_code": first_code}
        )
    if schema.image_shape:
        new.append(
            {
                "kind": "pixels",
                "shape": schema.image_shape,
                "encoding": encodings["pixels"],
                "values": old["pixel_values"],
            }
        )
    new += [
        text | {"kind": "text", "columns": [name]}
        for name, text in zip(schema.names("text"), old["texts"], strict=True)
    ]
    if schema.width:
        new.append({"kind": "sparse", "count": schema.width, "factors": old["sparse_factors"]})
    if old["statistics"]:
        new.append(old["statistics"] | {"kind": "statistics", "columns": categories})
    encoders += stored.convert(new, list[Encoder])
    return Plan(schema, tuple(encoders), "float64" if encodings["numeric"] == "raw" else "float32")


def _number_encoders(stored: StoredDocument, schema: Schema, old: dict[str, Any]) -> list[Encoder]:
    """One encoder held the numbers, the dates' parts and the flags for gaps."""
    joint, numbers, dates = old["numbers"], schema.names("number"), schema.names("date")
    parts = stored.convert(old["date_parts"], tuple[tuple[DatePart, ...], ...])
    fill, center, factor, order, flagged = stored.convert(
        [joint[name] for name in ("fill", "center", "factor", "order", "flagged")], list[np.ndarray]
    )
    knots = dict(zip(order.tolist(), stored.convert(joint["knots"], list[np.ndarray]), strict=False))

    def scaler(own: range) -> Scaler:
        embedded = {at - own.start: edges for at, edges in knots.items() if at in own}
        with_gaps = tuple(at - own.start for at in flagged.tolist() if at in own)
        return Scaler(
            joint["encoding"],
            fill[own],
            center[own],
            factor[own],
            tuple(embedded),
            tuple(embedded.values()),
            with_gaps,
        )

    sources = numbers + [name for name, own in zip(dates, parts, strict=True) for _ in own]
    encoders: list[Encoder] = [NumberEncoder(tuple(numbers), scaler(range(len(numbers))))] if numbers else []
    encoders += [DateEncoder(tuple(dates), scaler(range(len(numbers), len(fill))), parts)] if dates else []
    return encoders + ([GapEncoder(tuple(sources[at] for at in flagged))] if len(flagged) else [])


def _flat_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Nested settings as the record holds them, with the encodings named as the estimators' parameters."""
    encodings = dict(settings["encodings"])
    named = {f"{kind}_encoding": encodings.pop(kind) for kind in ("numeric", "categorical", "text")}
    others = {name: value for name, value in settings.items() if name != "encodings"}
    return {"keep_margin": 0.0} | others | named | encodings  # the earliest files had no margin
