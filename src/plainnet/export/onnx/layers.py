"""A network's forward pass as a graph. A linear model is the case with no hidden layer, in float64."""

import numpy as np

from plainnet.export.onnx.graph import Graph, Value
from plainnet.export.onnx.inputs import Bag, Encoded
from plainnet.model.network import LEAKY_SLOPE, Activation, Inputs, Weights


def last_layers(
    graph: Graph, encoded: Encoded, inputs: Inputs, members: list[Weights], activation: Activation
) -> list[Value]:
    """(n, outputs) float64 for each member."""
    op, embedded = graph.op, len(inputs.knots)
    plain = [] if encoded.pixels is None else [encoded.pixels]
    if inputs.plain_numbers:
        plain.insert(0, op("Slice", encoded.numbers, [embedded], [inputs.numbers], [1]))
    if embedded:
        ramps = _ramps(graph, op("Slice", encoded.numbers, [0], [embedded], [1]), inputs)
    if inputs.levels:
        levels = op("Add", encoded.codes, np.cumsum([0, *inputs.levels[:-1]], dtype=np.int64))

    outputs = []
    for weights in members:
        dense = []
        if embedded:
            vectors = op("MatMul", ramps, _ramp_weights(weights, inputs))
            dense.append(op("Flatten", op("Transpose", vectors, perm=[1, 0, 2])))
        if inputs.levels:
            dense.append(op("Flatten", op("Gather", weights["levels"], levels)))
        sums = _first_layer(graph, dense + plain, encoded.bags, weights)
        for layer in range(1, sum(name.startswith("bias") for name in weights)):
            activations = _activate(graph, sums, activation)
            sums = op("Gemm", activations, weights[f"weight{layer}"], weights[f"bias{layer}"])
        outputs.append(graph.cast(sums, np.float64))
    return outputs


def _ramps(graph: Graph, numbers: Value, inputs: Inputs) -> Value:
    """(numbers, n, 1 + most bins): each number, then how much of each of its bins lies below it."""
    shape = (len(inputs.knots), 1, max(inputs.bins))
    starts, widths = np.zeros(shape, np.float32), np.ones(shape, np.float32)
    for index, knots in enumerate(inputs.knots):
        starts[index, 0, : len(knots) - 1], widths[index, 0, : len(knots) - 1] = knots[:-1], np.diff(knots)
    op = graph.op
    x = op("Unsqueeze", op("Transpose", numbers), [2])
    fractions = op("Clip", op("Div", op("Sub", x, starts), widths), np.float32(0), np.float32(1))
    return op("Concat", x, fractions, axis=2)


def _ramp_weights(weights: Weights, inputs: Inputs) -> np.ndarray:
    """(numbers, 1 + most bins, embedding width), with zeros for the bins that a number lacks."""
    stacked = np.zeros((len(inputs.knots), 1 + max(inputs.bins), inputs.embedding_width), np.float32)
    stacked[:, 0] = weights["slopes"]
    stacked[:, 1:][np.arange(max(inputs.bins)) < np.array(inputs.bins)[:, None]] = weights["bins"]
    return stacked


def _first_layer(graph: Graph, dense: list[Value], bags: list[Bag], weights: Weights) -> Value:
    op, start = graph.op, 0
    sums: Value | np.ndarray = weights["bias0"]
    sparse = weights.get("sparse", weights["weight0"][:0])
    if dense:
        sums = op("Gemm", graph.join(dense), weights["weight0"], sums)
    for bag in bags:
        table = np.pad(sparse[start : start + bag.width], ((bag.first_code, 0), (0, 0)))
        vectors = op("Gather", table, bag.codes)  # (n, k, units)
        if bag.values is not None:
            vectors = op("MatMul", op("Unsqueeze", bag.values, [1]), vectors)
        sums = op("Add", sums, op("Squeeze", vectors, [1]))
        start += bag.width
    assert isinstance(sums, str)
    return sums


def _activate(graph: Graph, sums: Value, activation: Activation) -> Value:
    if activation == "silu":
        return graph.op("Mul", sums, graph.op("Sigmoid", sums))
    if activation == "leaky_relu":
        return graph.op("LeakyRelu", sums, alpha=LEAKY_SLOPE)
    return graph.op(activation.capitalize(), sums)
