"""Building the graph, checking it against `predict`, and writing it."""

import json
from typing import cast

import numpy as np
import onnx

from plainnet.encoders.pretrained import PretrainedEncoder
from plainnet.encoders.series.past import HAS_PAST
from plainnet.encoders.text import TextEncoder
from plainnet.export.onnx.check import check_against_predict
from plainnet.export.onnx.encoders import OUTPUTS, GraphRows, input_names
from plainnet.export.onnx.layers import apply_function, last_layer
from plainnet.io.names import distinct_names
from plainnet.model.baselines import counts_in_spreads
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.intervals import Intervals
from plainnet.model.target import Target
from plainnet.support.errors import require, warn
from plainnet.support.files import PathLike, atomic_output, check_output
from plainnet.support.graph import Graph, Value
from plainnet.support.wording import listed


def write_onnx(model: Ensemble, path: PathLike, interval: float | None = None) -> None:
    check_output(path)
    graph = build_graph(model, interval)
    onnx.checker.check_model(graph)
    serialised = graph.SerializeToString()
    check_against_predict(serialised, model, interval)
    with atomic_output(path) as draft:
        draft.write_bytes(serialised)
    schema = model.schema
    for column, name in input_names(schema).items():
        if name != column:
            warn(f"An ONNX input cannot be called {column!r}, so that column's input is {name!r}.")
    if texts := schema.names("text"):
        warn(
            f"ONNX has no standard tokeniser, so the graph takes each row's terms for {listed(texts)}, "
            f'not raw text. Make them by the "{_text_encoding(model)}" recipe in docs/onnx.md.'
        )


def build_graph(model: Ensemble, interval: float | None = None) -> onnx.ModelProto:
    require(
        not model.schema.names("image") and not any(plan.of_type(PretrainedEncoder) for plan in model.plans),
        "An ONNX graph cannot decode image files or hold a pretrained encoder. Deploy this model with "
        "plainnet serve, or with Predictor.",
    )
    target, names = model.target, list(input_names(model.schema).values())
    bounds_name = distinct_names([*names, "interval"])[-1]  # an input keeps its column's name
    graph = Graph(reserved=[*names, *OUTPUTS, bounds_name])
    rows = {plan: GraphRows(graph, plan) for plan in model.plans}
    shares = [
        graph.op("Mul", _decode(graph, _outputs(member, rows[member.plan]), target), float(member.share))
        for member in model.members
    ]
    mean = graph.op("Div", graph.op("Sum", *shares), float(model.total_share))
    if target.exposure:
        mean = graph.op("Mul", mean, rows[model.plans[0]].parts["exposure"])
    metadata = {"task": target.kind, "targets": json.dumps(target.names)}
    if quantiles := model.quantiles:
        _finish(graph, graph.op("Gather", mean, [0], axis=1), target)
        _add_quantiles(graph, mean, quantiles)
        metadata["quantiles"] = json.dumps(quantiles)
    else:
        _finish(graph, mean, target)
    if interval is not None:
        model.check_coverage(interval)
        graph.output(
            bounds_name, _bounds(model, mean, interval, rows[model.leader.plan]), np.float64, ["n", 2]
        )
        metadata["interval"] = json.dumps(interval)
    if target.one_class_a_row or target.tags:
        metadata["classes"] = json.dumps(target.labels)
    if target.thresholds:
        metadata["thresholds"] = json.dumps(target.thresholds)
    if encoding := _text_encoding(model):
        metadata["text_encoding"] = encoding
    return graph.model(names, metadata)


def _text_encoding(model: Ensemble) -> str:
    encodings = {encoder.encoding for plan in model.plans for encoder in plan.of_type(TextEncoder)}
    require(
        len(encodings) < 2, "The members cut text into terms in different ways, and a graph takes only one."
    )
    # A text that held-out rows have rejected is still an input, so that a new fit breaks no caller.
    return "".join(encodings) or ("subword" if model.schema.names("text") else "")


def _outputs(member: Member, rows: GraphRows) -> Value:
    """As `from_baseline`."""
    graph, outputs = rows.graph, last_layer(member, rows)
    offset, spread = rows.parts.get("offset"), rows.parts.get("spread")
    if spread and counts_in_spreads(member.network.objective):
        outputs = graph.op("Mul", outputs, graph.cast(spread, np.float64))
    return graph.op("Add", outputs, graph.cast(offset, np.float64)) if offset else outputs


def _decode(graph: Graph, outputs: Value, target: Target) -> Value:
    """As `Target.decode`."""
    op, link = graph.op, target.objective.link
    outputs = op("Mul", outputs, [-1.0, 1.0]) if target.is_binary else outputs
    if link == "sigmoid":  # the operator would lose the digits of a small chance
        return op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", outputs))))
    values = apply_function(graph, link, outputs)
    if target.center is not None:
        values = op("Add", op("Mul", values, target.scale), target.center)
    return values if target.floor is None else op("Max", values, target.floor)


def _finish(graph: Graph, decoded: Value, target: Target) -> None:
    """As `Target.point_predictions`."""
    op, matrix = graph.op, ("n", target.width)
    if target.is_regression:
        values = op("Squeeze", decoded, [1]) if target.is_vector else decoded
        graph.output("prediction", values, np.float64, ["n"] if target.is_vector else matrix)
        return
    if target.is_multilabel:
        marks = (
            op("GreaterOrEqual", decoded, target.thresholds)
            if target.thresholds
            else op("Greater", decoded, 0.5)
        )
        graph.output("prediction", graph.cast(marks, np.int64), np.int64, matrix)
    else:
        classes = _output_classes(target)
        if target.thresholds:
            side = target.positive_class
            enough = op("GreaterOrEqual", op("Gather", decoded, side, axis=1), target.thresholds[0])
            chosen = op("Gather", classes, op("Where", enough, side, 1 - side))
        else:
            chosen = op("Gather", classes, op("ArgMax", decoded, axis=1, keepdims=0))
        graph.output("prediction", chosen, classes.dtype, ["n"])
    graph.output("probabilities", decoded, np.float64, ["n", len(target.labels)])


def _bounds(model: Ensemble, decoded: Value, coverage: float, rows: GraphRows) -> Value:
    """As `Ensemble.predict_interval`."""
    graph, op = rows.graph, rows.graph.op
    point = guide = op("Gather", decoded, [0], axis=1)
    if normal := model.normal_intervals:
        squares = op("ReduceSumSquare", last_layer(model.mean_error_member, rows), axes=[1])
        return op(
            "Add",
            point,
            op("Mul", op("Sqrt", op("Add", squares, normal.variance)), normal.multiples(coverage)),
        )
    intervals = cast(Intervals, model.intervals)
    if baseline := _baseline(model.target, rows):
        decoded = op("Div", op("Sub", decoded, baseline[0]), baseline[1])
        guide = op("Gather", decoded, [0], axis=1)
    if len(model.quantiles) > 1:
        quantiles = op("Slice", decoded, [1], [1 + len(model.quantiles)], [1])
        guide = op("Sub", op("ReduceMax", quantiles, axes=[1]), op("ReduceMin", quantiles, axes=[1]))
    spreads = graph.interpolate(guide, *intervals.bands)
    if baseline:
        has_past = graph.cast(op("Gather", rows.parts["numbers"], [HAS_PAST], axis=1), np.float64)
        spreads = op("Mul", op("Where", op("Greater", has_past, 0.0), spreads, 1.0), baseline[1])
    bounds = op("Add", point, op("Mul", spreads, intervals.multiples(coverage)))
    if intervals.whole:
        bounds = op("Mul", op("Floor", op("Mul", bounds, [1.0, -1.0])), [1.0, -1.0])
    return bounds if intervals.lowest is None else op("Max", bounds, float(intervals.lowest))


def _baseline(target: Target, rows: GraphRows) -> tuple[Value, Value] | None:
    """As `Baseline.of`: its values, and its spreads."""
    if "spread" not in rows.parts:
        return None
    graph, op = rows.graph, rows.graph.op
    values = _decode(graph, graph.cast(rows.parts["offset"], np.float64), target)
    spreads = graph.cast(rows.parts["spread"], np.float64)
    if target.scale is not None:
        spreads = op("Mul", spreads, target.scale)
    if exposure := rows.parts.get("exposure"):
        values, spreads = op("Mul", values, exposure), op("Mul", spreads, exposure)
    return values, op("Max", spreads, 1e-300)


def _add_quantiles(graph: Graph, decoded: Value, quantiles: tuple[float, ...]) -> None:
    """As `Ensemble.predict_quantiles`."""
    count = len(quantiles)
    values = graph.op("Slice", decoded, [1], [1 + count], [1])
    rising, _ = graph.several(2, "TopK", values, [count], largest=0)
    ordered = graph.op("Gather", rising, np.argsort(np.argsort(quantiles)), axis=1)
    graph.output("quantiles", ordered, np.float64, ["n", count])


def _output_classes(target: Target) -> np.ndarray:
    """Booleans, int64 or float64 where they fit, and otherwise strings."""
    classes = np.array(target.labels)
    return (
        classes if classes.dtype.kind in "biuf" else np.array([str(each) for each in target.labels], object)
    )
