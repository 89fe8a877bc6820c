"""The functions that follow a layer's sums: hidden activations, and the objectives' inverse links."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import expit, softmax

Nonlinearity = Literal["relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity"]

LEAKY_SLOPE = 0.01

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, LEAKY_SLOPE * z),
    "silu": lambda z: z * expit(z),
    "sigmoid": expit,
    "tanh": np.tanh,
    "identity": lambda z: z,
    "softmax": lambda z: softmax(z, axis=-1),
    "exp": np.exp,
}
