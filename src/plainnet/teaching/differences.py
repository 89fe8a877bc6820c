"""Check gradients by finite differences, through a plain float64 forward pass that shares no engine code."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from plainnet.encoders.rows import Examples, Rows
from plainnet.model.network import LEAKY_SLOPE, Activation, Inputs, Network, Weights

STEP = 1e-6
_MOST_ENTRIES = 64  # of one array: its largest gradients, and as many spread over the rest
_TOLERANCE = 1e-3  # relative; the engine works in float32

_ACTIVATIONS: dict[Activation, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, LEAKY_SLOPE * z),
    "silu": lambda z: z * expit(z),
    "sigmoid": expit,
    "tanh": np.tanh,
    "identity": lambda z: z,
}


@dataclass(frozen=True)
class Check:
    """Some entries of one weight array's gradient, the largest first."""

    claimed: np.ndarray
    measured: np.ndarray

    @property
    def gap(self) -> float:
        return float(np.abs(self.claimed - self.measured).max())

    @property
    def agrees(self) -> bool:
        return bool(self.gap <= _TOLERANCE * np.abs(self.measured).max() + 1e-6)


def check_gradients(
    network: Network, weights: Weights, example: Examples, gradients: Weights
) -> dict[str, Check]:
    """Set each gradient beside (L(θ + h) − L(θ − h)) / 2h, for an example of one row."""
    nudged = {name: array.astype(np.float64) for name, array in weights.items()}

    def slope(array: np.ndarray, entry: int) -> float:
        original, losses = array.flat[entry], []
        for array.flat[entry] in (original + STEP, original - STEP):
            losses.append(plain_loss(network, nudged, example))
        array.flat[entry] = original
        return (losses[0] - losses[1]) / (2 * STEP)

    checks = {}
    for name, array in nudged.items():
        claimed = gradients[name].ravel()
        entries = np.argsort(-np.abs(claimed), kind="stable")
        if len(entries) > 2 * _MOST_ENTRIES:
            spread = np.linspace(_MOST_ENTRIES, len(entries) - 1, _MOST_ENTRIES).astype(int)
            entries = np.append(entries[:_MOST_ENTRIES], entries[spread])
        if len(entries):
            checks[name] = Check(claimed[entries], np.array([slope(array, entry) for entry in entries]))
    return checks


def plain_loss(network: Network, weights: Weights, example: Examples) -> float:
    """The forward pass and the loss for one row, as one would write them on paper."""
    rows, y = example.rows, example.targets[0].astype(np.float64)
    z = _dense_input(network.inputs, weights, rows) @ weights["weight0"] + weights["bias0"]
    if network.inputs.sparse:
        assert rows.sparse is not None
        z += rows.sparse.data @ weights["sparse"][rows.sparse.indices]
    for layer in range(1, len(network.hidden) + 1):
        z = _ACTIVATIONS[network.activation](z) @ weights[f"weight{layer}"] + weights[f"bias{layer}"]

    if network.loss == "softmax_cross_entropy":
        return float(logsumexp(z) - z[int(y[0])])
    if network.loss == "binary_cross_entropy":
        return float(np.mean(np.logaddexp(0, z) - y * z))
    loss, over = np.mean((z[: len(y)] - y) ** 2), z[1:] - y[0]
    return float(
        loss + np.mean(over * ((over > 0) - np.array(network.quantiles))) if network.quantiles else loss
    )


def _dense_input(inputs: Inputs, weights: Weights, rows: Rows) -> np.ndarray:
    """See `Inputs` for the order, and for the embedding of a number."""
    numbers = np.empty(0) if rows.numbers is None else rows.numbers[0].astype(np.float64)
    parts, first_bin, first_level = [], 0, 0
    for j, knots in enumerate(knots.astype(np.float64) for knots in inputs.knots):
        filled = np.clip((numbers[j] - knots[:-1]) / np.diff(knots), 0, 1)
        parts.append(numbers[j] * weights["slopes"][j] + filled @ weights["bins"][first_bin:][: len(filled)])
        first_bin += len(filled)
    for levels, code in zip(inputs.levels, () if rows.codes is None else rows.codes[0], strict=True):
        parts.append(weights["levels"][first_level + code])
        first_level += levels
    parts.append(numbers[len(inputs.knots) :])
    if rows.pixels is not None and inputs.pixel_values is not None:
        parts.append(inputs.pixel_values[rows.pixels[0]])
    return np.concatenate(parts)
