"""Encoded rows: the arrays that a network reads."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from plainnet.model.network import Inputs, Network
from plainnet.support.errors import require


@dataclass(frozen=True)
class Rows:
    """A part that the network does not have is None."""

    length: int
    numbers: np.ndarray | None = None  # (length, numbers) float32; float64 for linear models
    codes: np.ndarray | None = None  # (length, category columns) int32; 0 is "unknown"
    pixels: np.ndarray | None = None  # (length, pixels) uint8
    sparse: csr_array | None = None  # (length, sparse columns) float32; float64 for linear models

    def take(self, rows: np.ndarray) -> "Rows":
        parts = (self.numbers, self.codes, self.pixels, self.sparse)
        return Rows(len(rows), *(None if part is None else part[rows] for part in parts))

    def check(self, inputs: Inputs) -> None:
        """Kernels do not check bounds, so every shape and index is checked here first."""
        for part, width, dtype in (
            (self.numbers, inputs.numbers, np.float32),
            (self.codes, len(inputs.levels), np.int32),
            (self.pixels, inputs.pixels, np.uint8),
            (self.sparse, inputs.sparse, np.float32),
        ):
            require(
                not width
                or (part is not None and part.shape == (self.length, width) and part.dtype == dtype),
                "The encoded rows do not have the network's shape.",
            )
        if self.codes is not None and self.codes.size:
            require(
                (self.codes.view(np.uint32).max(axis=0) < inputs.levels).all(),
                "A category code is out of range.",
            )
        if self.sparse is not None:
            self.sparse.check_format()


@dataclass(frozen=True)
class Examples:
    """Rows with their targets: one chunk of training or validation data."""

    rows: Rows
    targets: np.ndarray  # (length, network.target_width) float32
    weights: np.ndarray | None = None  # (length,) float32
    target_units: np.ndarray | None = None  # (target_width,): the user's units in one unit of a scaled target

    def check(self, network: Network) -> None:
        length, targets = self.rows.length, self.targets
        self.rows.check(network.inputs)
        require(
            targets.shape == (length, network.target_width)
            and (self.weights is None or self.weights.shape == (length,))
            and (self.target_units is None or self.target_units.shape == (network.target_width,)),
            "The targets do not have the network's shape.",
        )
        if network.loss == "softmax_cross_entropy":
            require(((targets >= 0) & (targets < network.outputs)).all(), "A class index is out of range.")
