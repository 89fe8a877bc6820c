"""The functions that follow a layer's sums: hidden activations, and the objectives' inverse links."""

from collections.abc import Callable

import numpy as np

LEAKY_SLOPE = 0.01


# SciPy has these two, but importing it would take a fifth of a small prediction's time.
def expit(z: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-z))


def softmax(z: np.ndarray) -> np.ndarray:
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, LEAKY_SLOPE * z),
    "silu": lambda z: z * expit(z),
    "sigmoid": expit,
    "tanh": np.tanh,
    "identity": lambda z: z,
    "softmax": softmax,
    "exp": np.exp,
}
