"""One training step by the real kernel, with everything that it computed on the way."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.layout import Layout, aligned_zeros
from plainnet.engines.fused.records import LOSS_TOTAL
from plainnet.engines.fused.workspace import Chunk, Workspace
from plainnet.engines.interface import StepRule
from plainnet.model.layers import Weights
from plainnet.model.network import Network


@dataclass(frozen=True)
class InspectedStep:
    input: np.ndarray  # (rows, dense inputs): what the first layer read, embeddings included
    sums: list[np.ndarray]  # z of each layer: (rows, units)
    activations: list[np.ndarray]  # a of each hidden layer
    loss: float
    deltas: list[np.ndarray]  # ∂loss/∂z of each layer
    gradients: Weights
    updated: Weights


def inspect_step(
    network: Network, weights: Weights, examples: Examples, rule: StepRule, rate: float
) -> InspectedStep:
    """The optimiser's first step, on all of `examples` as one batch."""
    network.check_examples(examples)
    rows, layout, chunk = examples.rows.length, Layout(network), Chunk(examples.rows, examples)
    order = np.arange(rows, dtype=np.int64)

    def step(rule: StepRule) -> tuple[Workspace, np.ndarray, float]:
        buffer = aligned_zeros(3 * layout.size).reshape(3, -1)
        layout.write_weights(buffer[0], weights)
        space = Workspace(layout, replace(rule, batch_size=rows), keep_sums=True)
        space.prepare(chunk, order)
        space.run(
            chunk,
            np.array([buffer.ctypes.data], np.int64),
            order,
            np.zeros(1, np.int64),
            rates=np.array([float(rate)]),
        )
        return space, buffer, space.totals()[LOSS_TOTAL] / rows

    space, stepped, loss = step(rule)
    # Gradients are applied as they are made, never stored; but SGD's momentum after one step is the gradient.
    _, plain, _ = step(replace(rule, optimizer="sgd", weight_decay=0.0))

    def by_layer(name: str, widths: tuple[int, ...]) -> list[np.ndarray]:
        return [space.batch_values((name, index), rows, units) for index, units in enumerate(widths)]

    return InspectedStep(
        input=space.batch_values("input", rows, network.dense[0].inputs),
        sums=by_layer("sums", (*network.hidden, network.outputs)),
        activations=by_layer("activations", network.hidden),
        loss=loss,
        deltas=by_layer("deltas", (*network.hidden, network.outputs)),
        gradients=layout.read(plain[1]),
        updated=layout.read(stepped[0]),
    )
