"""Building the graph, checking it against `predict`, and writing it."""

import json

import numpy as np
import onnx

from plainnet.export.onnx.check import check_against_predict
from plainnet.export.onnx.graph import Graph, Value
from plainnet.export.onnx.inputs import OUTPUTS, encode, input_names
from plainnet.export.onnx.layers import last_layers
from plainnet.model.network import Weights
from plainnet.model.target import Target
from plainnet.support.errors import warn
from plainnet.support.files import PathLike, atomic_output, check_output
from plainnet.support.wording import listed
from plainnet.training.linear.model import LinearModel
from plainnet.training.model import NetworkModel


def write_onnx(model: NetworkModel | LinearModel, path: PathLike) -> None:
    check_output(path)
    graph = build_graph(model)
    onnx.checker.check_model(graph)
    serialised = graph.SerializeToString()
    check_against_predict(serialised, model)
    with atomic_output(path) as draft:
        draft.write_bytes(serialised)
    schema = model.plan.schema
    for column, name in input_names(schema).items():
        if name != column:
            warn(f"An ONNX input cannot be called {column!r}, so that column's input is {name!r}.")
    if texts := schema.names("text"):
        warn(
            f"ONNX has no standard tokeniser, so the graph takes each row's terms for {listed(texts)}, "
            f'not raw text. Make them by the "{model.plan.encodings.text}" recipe in docs/onnx.md.'
        )


def build_graph(model: NetworkModel | LinearModel) -> onnx.ModelProto:
    plan, target = model.plan, model.target
    names = list(input_names(plan.schema).values())
    graph = Graph(reserved=[*names, *OUTPUTS])
    if isinstance(model, NetworkModel):
        encoded = encode(graph, plan, np.float32)
        outputs = last_layers(graph, encoded, plan.inputs, model.members, model.network.activation)
    else:
        outputs = last_layers(
            graph, encode(graph, plan, np.float64), plan.inputs, [_layer(model)], "identity"
        )
    decoded = [_decode(graph, each, target) for each in outputs]
    mean = graph.op("Div", graph.op("Sum", *decoded), float(len(decoded)))
    metadata = {"task": target.task, "targets": json.dumps(target.names)}
    if isinstance(model, NetworkModel) and (quantiles := model.settings.quantiles):
        _finish(graph, graph.op("Gather", mean, [0], axis=1), target)
        _add_quantiles(graph, mean, quantiles)
        metadata["quantiles"] = json.dumps(quantiles)
    else:
        _finish(graph, mean, target)
    if target.task in ("binary", "multiclass"):
        metadata["classes"] = json.dumps(target.labels)
    if plan.texts:
        metadata["text_encoding"] = plan.encodings.text
    return graph.model(names, metadata)


def _layer(model: LinearModel) -> Weights:
    split = 1 + model.plan.inputs.dense_width
    return {"bias0": model.theta[0], "weight0": model.theta[1:split], "sparse": model.theta[split:]}


def _decode(graph: Graph, outputs: Value, target: Target) -> Value:
    """As `Target.decode`."""
    op = graph.op
    if target.task == "regression":
        return (
            outputs if target.center is None else op("Add", op("Mul", outputs, target.scale), target.center)
        )
    if target.task == "multiclass":
        return op("Softmax", outputs, axis=1)
    if target.task == "binary":
        outputs = op("Mul", outputs, [-1.0, 1.0])
    return op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", outputs))))  # keeps the digits of a small chance


def _finish(graph: Graph, decoded: Value, target: Target) -> None:
    """As `Target.point_predictions`."""
    op, matrix = graph.op, ("n", target.width)
    if target.task == "regression":
        values = op("Squeeze", decoded, [1]) if target.is_vector else decoded
        graph.output("prediction", values, np.float64, ["n"] if target.is_vector else matrix)
        return
    if target.task == "multilabel":
        graph.output("prediction", graph.cast(op("Greater", decoded, 0.5), np.int64), np.int64, matrix)
    else:
        classes = _output_classes(target)
        chosen = op("Gather", classes, op("ArgMax", decoded, axis=1, keepdims=0))
        graph.output("prediction", chosen, classes.dtype, ["n"])
    graph.output("probabilities", decoded, np.float64, ["n", len(target.labels)])


def _add_quantiles(graph: Graph, decoded: Value, quantiles: tuple[float, ...]) -> None:
    """As `NetworkModel.predict_quantiles`."""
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
