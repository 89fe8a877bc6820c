"""One step of gradient descent on one row: every number that the engine computed, beside its formula."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.inspection import InspectedStep, inspect_step
from plainnet.engines.interface import StepRule
from plainnet.model.layers import Dense, Embedding, Layer, PiecewiseLinear, Weights
from plainnet.model.network import Network
from plainnet.support.errors import require
from plainnet.teaching.differences import Check, check_gradients
from plainnet.teaching.trace_cases import Case

_PLAIN_SGD = StepRule(batch_size=1, optimizer="sgd", momentum=0.0)
_HIGHEST_GENTLE_RATE = 0.01
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_FUNCTIONS = {"relu": "ReLU", "leaky_relu": "LeakyReLU", "silu": "SiLU"}
# For each of a layer's weight arrays, in order: its symbol, what it is, and a looked-up table's gradient.
_WEIGHTS: dict[type[Layer], list[tuple[str, str, str]]] = {
    PiecewiseLinear: [
        ("S", "each number's linear embedding", "the number × its part of W¹ᵀδ¹"),
        ("B", "the embeddings of the numbers' bins", "the filled share of the bin × its part of W¹ᵀδ¹"),
    ],
    Embedding: [("E", "the categories' embeddings", "the category's part of W¹ᵀδ¹")],
    Dense: [
        ("W", "weights, one row for each unit", ""),
        ("b", "biases", ""),
        ("V", "the sparse inputs' weights", "s δ¹ᵀ"),
    ],
}


@dataclass(frozen=True)
class Quantity:
    symbol: str
    formula: str
    values: np.ndarray  # a number, a vector or a matrix; W has one row for each unit, as in the textbook


@dataclass(frozen=True)
class Trace:
    stages: dict[str, list[Quantity]]  # by title, in order
    checks: dict[str, Check]  # by the weights' symbol
    loss: float
    loss_after: float


def gentle_rate(case: Case) -> float:
    """A power of ten at which one step takes at most a fifth off the loss, whatever the features' units."""
    step = inspect_step(case.network, case.weights, case.example, _PLAIN_SGD, 0.0)
    slope = sum(np.square(gradient, dtype=np.float64).sum() for gradient in step.gradients.values())
    if not (0 < slope < np.inf and 0 < step.loss < np.inf):
        return _HIGHEST_GENTLE_RATE
    return min(_HIGHEST_GENTLE_RATE, float(10 ** np.floor(np.log10(0.2 * step.loss / slope))))


def trace_step(case: Case, rate: float) -> Trace:
    network, weights, example = case.network, case.weights, case.example
    require(0 < rate < np.inf, f"The learning rate must be a positive number, not {rate}.")
    step = inspect_step(network, weights, example, _PLAIN_SGD, rate)
    require(
        all(np.isfinite(array).all() for array in [np.array(step.loss), *step.sums, *step.updated.values()]),
        "The numbers overflow float32. Use smaller values or a smaller learning rate.",
    )
    loss_after = inspect_step(network, step.updated, example, _PLAIN_SGD, rate).loss
    symbols, meanings, formulas = {}, {}, {}
    for layer in network.layers:
        for name, (symbol, meaning, formula) in zip(
            layer.shapes, _WEIGHTS.get(type(layer), ()), strict=False
        ):
            if weights[name].size:
                symbols[name] = symbol if formula else symbol + _up(cast(Dense, layer).depth)
                meanings[name] = f"({meaning}{': the rows that this step moves' * bool(formula)})"
                formulas[name] = formula

    def shown(source: Weights, name: str) -> np.ndarray:
        return source[name][step.gradients[name].any(axis=1)] if formulas[name] else source[name].T

    update = [Quantity(s, f"← {s} − η ∂L/∂{s}", shown(step.updated, name)) for name, s in symbols.items()]
    stages = {
        "The row": _row(network, example, step),
        "The weights": [Quantity(s, meanings[name], shown(weights, name)) for name, s in symbols.items()],
        "Forward": _forward(network, step),
        "Backward": _backward(network, step)
        + [
            Quantity(f"∂L/∂{symbols[name]}", f"= {formula}", shown(step.gradients, name))
            for name, formula in formulas.items()
            if formula
        ],
        f"Update, with η = {rate:g}": [
            *update,
            Quantity("L", "(with the new weights)", np.array(loss_after)),
        ],
    }
    checks = check_gradients(network, weights, example, step.gradients)
    return Trace(stages, {symbols[name]: checks[name] for name in symbols}, step.loss, loss_after)


def _row(network: Network, example: Examples, step: InspectedStep) -> list[Quantity]:
    embedded = (
        ", embeddings first" if network.layers[0].shapes and network.layers[0] is not network.dense[0] else ""
    )
    row = [Quantity("x", f"(the input{embedded})", step.input[0])] if step.input.size else []
    if network.dense[0].sparse and example.rows.sparse is not None:
        entries = example.rows.sparse.sorted_indices().data
        row.append(
            Quantity("s", f"(the non-zero ones of {network.dense[0].sparse:,} sparse inputs)", entries)
        )
    y = network.objective.ideal(example.targets).toarray()[0]
    return [
        *row,
        Quantity("y", "(the target)" if len(y) == example.targets.size else "(the true class, one-hot)", y),
    ]


def _forward(network: Network, step: InspectedStep) -> list[Quantity]:
    quantities, functions = [], [_FUNCTIONS.get(name, name) for name in network.activations]
    for layer, sums in enumerate(step.sums):
        up = _up(layer)
        terms = [f"W{up}{_incoming(layer)}"] if layer or step.input.size else []
        terms += ["Vᵀs"] if network.dense[0].sparse and not layer else []
        quantities.append(Quantity(f"z{up}", "= " + " + ".join([*terms, f"b{up}"]), sums[0]))
        if layer < len(network.hidden):
            quantities.append(Quantity(f"a{up}", f"= {functions[layer]}(z{up})", step.activations[layer][0]))
    link, loss = network.objective.link.replace("identity", ""), network.objective.formulas[0]
    outputs = network.objective.predict(step.sums[-1])
    last = f"z{_up(len(network.hidden))}"
    quantities.append(Quantity("ŷ", f"= {link}({last})" if link else f"= {last}", outputs[0]))
    return [*quantities, Quantity("L", f"= {loss}", np.array(step.loss))]


def _backward(network: Network, step: InspectedStep) -> list[Quantity]:
    quantities, functions = [], [_FUNCTIONS.get(name, name) for name in network.activations]
    for layer in range(len(network.hidden), -1, -1):
        up, above = _up(layer), _up(layer + 1)
        last = layer == len(network.hidden)
        formula = network.objective.formulas[1] if last else f"W{above}ᵀδ{above} ⊙ {functions[layer]}′(z{up})"
        quantities.append(Quantity(f"δ{up}", f"= ∂L/∂z{up} = {formula}", step.deltas[layer][0]))
        gradient, bias_gradient, *_ = network.dense[layer].own(step.gradients)
        if gradient.size:
            incoming = f"({_incoming(layer)})" if layer else "x"
            quantities.append(Quantity(f"∂L/∂W{up}", f"= δ{up}{incoming}ᵀ", gradient.T))
        quantities.append(Quantity(f"∂L/∂b{up}", f"= δ{up}", bias_gradient))
    return quantities


def _up(layer: int) -> str:
    """The textbook counts layers from 1."""
    return str(layer + 1).translate(_SUPERSCRIPTS)


def _incoming(layer: int) -> str:
    return f"a{_up(layer - 1)}" if layer else "x"
