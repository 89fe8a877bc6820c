"""One step of gradient descent on one row: every number that the engine computed, beside its formula."""

from dataclasses import dataclass

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.inspection import InspectedStep, inspect_step
from plainnet.engines.interface import StepRule
from plainnet.model.network import Network, Weights
from plainnet.support.errors import require
from plainnet.teaching.differences import Check, check_gradients
from plainnet.teaching.trace_cases import Case
from plainnet.training.linear.logistic import probabilities

_PLAIN_SGD = StepRule(batch_size=1, optimizer="sgd", momentum=0.0)
_HIGHEST_GENTLE_RATE = 0.01
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_FUNCTIONS = {"relu": "ReLU", "leaky_relu": "LeakyReLU", "silu": "SiLU"}
# The weights that rows look up: each one's symbol, what it is, and its gradient.
_TABLES = {
    "slopes": ("S", "each number's linear embedding", "the number × its part of W¹ᵀδ¹"),
    "bins": ("B", "the embeddings of the numbers' bins", "the filled share of the bin × its part of W¹ᵀδ¹"),
    "levels": ("E", "the categories' embeddings", "the category's part of W¹ᵀδ¹"),
    "sparse": ("V", "the sparse inputs' weights", "s δ¹ᵀ"),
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
    symbols = {name: _symbol(name) for name, array in weights.items() if array.size}

    def shown(source: Weights, name: str) -> np.ndarray:
        if name in _TABLES:
            return source[name][step.gradients[name].any(axis=1)]
        return source[name].T

    def meaning(name: str) -> str:
        if name in _TABLES:
            return f"({_TABLES[name][1]}: the rows that this step moves)"
        return "(weights, one row for each unit)" if name.startswith("weight") else "(biases)"

    update = [Quantity(s, f"← {s} − η ∂L/∂{s}", shown(step.updated, name)) for name, s in symbols.items()]
    stages = {
        "The row": _row(network, example, step),
        "The weights": [Quantity(s, meaning(name), shown(weights, name)) for name, s in symbols.items()],
        "Forward": _forward(network, step),
        "Backward": _backward(network, step)
        + [
            Quantity(f"∂L/∂{symbols[name]}", f"= {formula}", shown(step.gradients, name))
            for name, (_, _, formula) in _TABLES.items()
            if name in symbols
        ],
        f"Update, with η = {rate:g}": [
            *update,
            Quantity("L", "(with the new weights)", np.array(loss_after)),
        ],
    }
    checks = check_gradients(network, weights, example, step.gradients)
    return Trace(stages, {symbols[name]: checks[name] for name in symbols}, step.loss, loss_after)


def _row(network: Network, example: Examples, step: InspectedStep) -> list[Quantity]:
    embedded = ", embeddings first" if network.inputs.embedded_width else ""
    row = [Quantity("x", f"(the input{embedded})", step.input[0])] if step.input.size else []
    if network.inputs.sparse and example.rows.sparse is not None:
        entries = example.rows.sparse.sorted_indices().data
        row.append(Quantity("s", f"(the non-zero ones of {network.inputs.sparse:,} sparse inputs)", entries))
    if network.loss == "softmax_cross_entropy":
        one_hot = np.eye(1, network.outputs, int(example.targets[0, 0]))[0]
        return [*row, Quantity("y", "(the true class, one-hot)", one_hot)]
    return [*row, Quantity("y", "(the target)", example.targets[0])]


def _forward(network: Network, step: InspectedStep) -> list[Quantity]:
    quantities, function = [], _FUNCTIONS.get(network.activation, network.activation)
    for layer, sums in enumerate(step.sums):
        up = _up(layer)
        terms = [f"W{up}{_incoming(layer)}"] if layer or step.input.size else []
        terms += ["Vᵀs"] if network.inputs.sparse and not layer else []
        quantities.append(Quantity(f"z{up}", "= " + " + ".join([*terms, f"b{up}"]), sums[0]))
        if layer < len(network.hidden):
            quantities.append(Quantity(f"a{up}", f"= {function}(z{up})", step.activations[layer][0]))
    link, loss, _ = _loss_formulas(network)
    outputs = step.sums[-1]
    if link:
        outputs = probabilities(outputs, exclusive=network.loss == "softmax_cross_entropy")
    last = f"z{_up(len(network.hidden))}"
    quantities.append(Quantity("ŷ", f"= {link}({last})" if link else f"= {last}", outputs[0]))
    return [*quantities, Quantity("L", f"= {loss}", np.array(step.loss))]


def _backward(network: Network, step: InspectedStep) -> list[Quantity]:
    quantities, function = [], _FUNCTIONS.get(network.activation, network.activation)
    for layer in range(len(network.hidden), -1, -1):
        up, above = _up(layer), _up(layer + 1)
        last = layer == len(network.hidden)
        formula = _loss_formulas(network)[2] if last else f"W{above}ᵀδ{above} ⊙ {function}′(z{up})"
        quantities.append(Quantity(f"δ{up}", f"= ∂L/∂z{up} = {formula}", step.deltas[layer][0]))
        if (gradient := step.gradients[f"weight{layer}"]).size:
            incoming = f"({_incoming(layer)})" if layer else "x"
            quantities.append(Quantity(f"∂L/∂W{up}", f"= δ{up}{incoming}ᵀ", gradient.T))
        quantities.append(Quantity(f"∂L/∂b{up}", f"= δ{up}", step.gradients[f"bias{layer}"]))
    return quantities


def _loss_formulas(network: Network) -> tuple[str, str, str]:
    """The function from the last z to ŷ, the loss, and the last δ."""
    if network.loss == "softmax_cross_entropy":
        return "softmax", "−Σ y log ŷ", "ŷ − y"
    if network.quantiles:
        count = len(network.quantiles)
        loss = "(ŷ₀ − y)² + mean of (ŷ − y)(1[ŷ > y] − q) over the quantiles q"
        return "", loss, f"2(ŷ₀ − y), then (1[ŷ > y] − q) / {count}"
    mean, share = ("mean of ", f" / {network.outputs}") if network.outputs > 1 else ("", "")
    if network.loss == "binary_cross_entropy":
        return "sigmoid", f"{mean}−y log ŷ − (1 − y) log(1 − ŷ)", f"(ŷ − y){share}" if share else "ŷ − y"
    return "", f"{mean}(ŷ − y)²", f"2(ŷ − y){share}"


def _symbol(name: str) -> str:
    if name in _TABLES:
        return _TABLES[name][0]
    kind = name.rstrip("0123456789")
    return ("W" if kind == "weight" else "b") + _up(int(name.removeprefix(kind)))


def _up(layer: int) -> str:
    """The textbook counts layers from 1."""
    return str(layer + 1).translate(_SUPERSCRIPTS)


def _incoming(layer: int) -> str:
    return f"a{_up(layer - 1)}" if layer else "x"
