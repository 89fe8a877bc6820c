"""Each layer as a part of the graph. x is None until an input layer has added columns to it."""

from functools import singledispatch
from typing import Any, cast

import numpy as np

from plainnet.export.onnx.encoders import GraphRows
from plainnet.model.activations import LEAKY_SLOPE
from plainnet.model.ensemble import Member
from plainnet.model.layers import Activation, Dense, Embedding, Layer, Numbers, PiecewiseLinear, Pixels
from plainnet.model.trees import Trees
from plainnet.support.errors import InputError
from plainnet.support.graph import Graph, Value


def last_layer(member: Member, rows: GraphRows) -> Value:
    """(n, outputs) float64."""
    x = None
    for layer in member.network.layers:
        x = _forward(layer, x, rows, *layer.own(member.weights))
    return rows.graph.cast(cast(Value, x), np.float64)


def apply_function(graph: Graph, name: str, x: Value) -> Value:
    """As `FUNCTIONS`. Softmax's own default axis is the last."""
    if name == "silu":
        return graph.op("Mul", x, graph.op("Sigmoid", x))
    return (
        graph.op("LeakyRelu", x, alpha=LEAKY_SLOPE)
        if name == "leaky_relu"
        else graph.op(name.capitalize(), x)
    )


@singledispatch
def _forward(layer: Layer, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    raise InputError(f"The {layer.kind} layer has no ONNX form.")


def _added(x: Value | None, rows: GraphRows, columns: Value) -> Value:
    return columns if x is None else rows.graph.join([x, columns])


@_forward.register
def _(layer: PiecewiseLinear, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    op, (slopes, bins), (starts, inverse_widths, places) = rows.graph.op, weights, layer.ramps
    if layer not in rows.shared:  # (numbers, n, 1 + most bins): each number, then how full each bin is
        numbers = op(
            "Unsqueeze", op("Transpose", op("Slice", rows.parts["numbers"], [0], [len(starts)], [1])), [2]
        )
        filled = op("Mul", op("Sub", numbers, starts[:, None]), inverse_widths[:, None])
        rows.shared[layer] = op("Concat", numbers, op("Clip", filled, np.float32(0), np.float32(1)), axis=2)
    vectors = op("MatMul", rows.shared[layer], np.concatenate([slopes[:, None], bins[places]], axis=1))
    return _added(x, rows, op("Flatten", op("Transpose", vectors, perm=[1, 0, 2])))


@_forward.register
def _(layer: Embedding, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    op = rows.graph.op
    return _added(
        x, rows, op("Flatten", op("Gather", weights[0], op("Add", rows.parts["codes"], layer.first_rows)))
    )


@_forward.register
def _(layer: Numbers, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    return _added(
        x,
        rows,
        rows.graph.op("Slice", rows.parts["numbers"], [layer.first], [layer.first + layer.count], [1]),
    )


@_forward.register
def _(layer: Pixels, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    tones = rows.graph.cast(rows.parts["pixels"], np.int32)
    return _added(x, rows, rows.graph.op("Gather", layer.values.astype(rows.precision), tones))


@_forward.register
def _(layer: Dense, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    op, start = rows.graph.op, 0
    sums: Any = weights[1] if x is None else op("Gemm", x, *weights[:2])
    for bag in rows.bags if layer.sparse else ():
        table = np.pad(weights[2][start : start + bag.width], ((bag.first_code, 0), (0, 0)))
        if bag.coding is not None:
            table = (bag.coding @ table).astype(table.dtype)
        vectors = op("Gather", table, bag.codes)  # (n, k, units)
        if bag.values is not None:
            vectors = op("MatMul", op("Unsqueeze", bag.values, [1]), vectors)
        sums, start = op("Add", sums, op("Squeeze", vectors, [1])), start + bag.width
    if isinstance(sums, np.ndarray):  # no column had a feature, so any one of them gives the number of rows
        sums = op(
            "Expand",
            sums,
            op("Concat", op("Shape", rows.column(rows.schema.used[0].name), end=1), [1], axis=0),
        )
    return sums


@_forward.register
def _(layer: Activation, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    return apply_function(rows.graph, layer.function, x)


@_forward.register
def _(layer: Trees, x: Any, rows: GraphRows, *weights: np.ndarray) -> Value:
    graph, parts = rows.graph, [rows.parts["numbers"]] if layer.numbers else []
    if layer.levels:
        places = graph.op("Add", rows.parts["codes"], np.cumsum([0, *layer.levels[:-1]], dtype=np.int64))
        parts.append(graph.op("Gather", layer.level_values, places))
    return graph.op(
        "TreeEnsembleRegressor", graph.join(parts), domain="ai.onnx.ml", **_tree_attributes(layer)
    )


def _tree_attributes(layer: Trees) -> dict[str, Any]:
    """ONNX lists each tree's nodes together, the root first, and numbers them within the tree."""
    splits = len(layer.features)
    children, level = (np.where(nodes < 0, splits + ~nodes, nodes) for nodes in (layer.children, layer.roots))
    trees = np.zeros(splits + len(layer.leaves), np.int64)  # of each split, then of each leaf
    trees[level] = np.arange(len(level))
    while len(level := level[level < splits]):
        trees[children[level]] = trees[level, None]
        level = children[level].ravel()
    order, numbers = np.argsort(trees, kind="stable"), np.empty_like(trees)
    numbers[order] = np.arange(len(order)) - np.searchsorted(trees[order], trees[order])

    def listed(of_splits: np.ndarray) -> list[Any]:
        return np.pad(of_splits, (0, len(layer.leaves)))[order].tolist()

    return {
        "n_targets": layer.outputs,
        "nodes_treeids": trees[order].tolist(),
        "nodes_nodeids": numbers[order].tolist(),
        "nodes_modes": np.where(order < splits, "BRANCH_LEQ", "LEAF").tolist(),
        "nodes_featureids": listed(layer.features),
        "nodes_values": listed(layer.thresholds),
        "nodes_truenodeids": listed(numbers[children[:, 0]]),
        "nodes_falsenodeids": listed(numbers[children[:, 1]]),
        "target_treeids": trees[splits:].tolist(),
        "target_nodeids": numbers[splits:].tolist(),
        "target_ids": layer.targets[trees[splits:]].tolist(),
        "target_weights": layer.leaves.tolist(),
    }
