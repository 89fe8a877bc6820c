"""Check gradients by finite differences, through the layers' NumPy forward pass in float64."""

from dataclasses import dataclass

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.model.layers import Weights
from plainnet.model.network import Network

STEP = 1e-6
_MOST_ENTRIES = 64  # of one array: its largest gradients, and as many spread over the rest
_TOLERANCE = 1e-3  # relative; the engine works in float32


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
            losses.append(network.objective.losses(network.forward(nudged, example.rows), example.targets)[0])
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
