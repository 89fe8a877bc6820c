"""The shape of a network, and the names and shapes of its weights."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Literal

import numpy as np

from plainnet.support.errors import require

Activation = Literal["relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity"]
Loss = Literal["squared_error", "binary_cross_entropy", "softmax_cross_entropy"]

# float32 arrays by name; `Network.weight_shapes` lists them.
Weights = dict[str, np.ndarray]

LEAKY_SLOPE = 0.01
MAX_LAYERS = 200
MAX_WEIGHTS = 100_000_000


@dataclass(frozen=True)
class Inputs:
    """What the first layer reads from `Rows`.

    Its dense input is, in order: the embedded numbers, the embedded categories, the plain numbers and the
    pixels. Sparse columns reach it through weights of their own.

    Number j is embedded when it has knots. In bin b, the fraction f of the way from knot b to knot b + 1
    (held to 0..1), its embedding is x·slopes[j] + bins[0] + … + bins[b - 1] + f·bins[b]: the
    piecewise-linear embedding of Gorishniy et al. (2022) plus a linear term.
    """

    numbers: int = 0
    knots: tuple[np.ndarray, ...] = ()  # for the leading numbers: float32, strictly increasing
    levels: tuple[int, ...] = ()  # for each category column: its codes, counting 0, "unknown"
    embedding_width: int = 8
    pixels: int = 0
    pixel_values: np.ndarray | None = None  # (256,) float32: what each byte stands for
    sparse: int = 0

    def __post_init__(self) -> None:
        require(min(self.pixels, self.sparse, self.plain_numbers) >= 0, "An input count is negative.")
        require(all(count > 0 for count in self.levels), "A category column has no levels.")
        require(
            self.embedding_width > 0 and self.embedding_width % 4 == 0,
            "The embedding width must be a positive multiple of 4.",
        )
        for knots in self.knots:
            require(
                knots.dtype == np.float32
                and knots.ndim == 1
                and len(knots) >= 2
                and np.isfinite(knots).all()
                and (np.diff(knots) > 0).all(),
                "A number's knots must be two or more increasing float32 values.",
            )
        values = self.pixel_values
        require(
            not self.pixels or (values is not None and values.shape == (256,) and values.dtype == np.float32),
            "Pixels need a table of 256 float32 values.",
        )

    @property
    def plain_numbers(self) -> int:
        return self.numbers - len(self.knots)

    @property
    def bins(self) -> list[int]:
        return [len(knots) - 1 for knots in self.knots]

    @property
    def embedded_width(self) -> int:
        return (len(self.knots) + len(self.levels)) * self.embedding_width

    @property
    def dense_width(self) -> int:
        return self.embedded_width + self.plain_numbers + self.pixels


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron. With no hidden layer it is a linear model.

    With `quantiles`, the loss is squared error on the first output plus the mean pinball loss of the
    others, one for each quantile of the single target.
    """

    inputs: Inputs
    hidden: tuple[int, ...]
    outputs: int
    activation: Activation = "relu"
    loss: Loss = "squared_error"
    quantiles: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        require(min((*self.hidden, self.outputs)) > 0, "Every layer needs at least one unit.")
        require(len(self.hidden) <= MAX_LAYERS, f"A network may have at most {MAX_LAYERS} hidden layers.")
        require(
            not self.quantiles or (self.loss == "squared_error" and self.outputs == 1 + len(self.quantiles)),
            "Quantiles need a regression with one target.",
        )
        require(
            self.weight_count <= MAX_WEIGHTS,
            f"This network has {self.weight_count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use smaller hidden layers or fewer columns.",
        )

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        """(inputs, outputs) of each dense layer."""
        return list(pairwise((self.inputs.dense_width, *self.hidden, self.outputs)))

    @property
    def target_width(self) -> int:
        """Columns of the target array. A softmax takes one: the index of the class."""
        return 1 if self.quantiles or self.loss == "softmax_cross_entropy" else self.outputs

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        inputs, width = self.inputs, self.inputs.embedding_width
        shapes: dict[str, tuple[int, ...]] = {}
        if inputs.knots:
            shapes["slopes"] = (len(inputs.knots), width)
            shapes["bins"] = (sum(inputs.bins), width)  # one number's bins after another's
        if inputs.levels:
            shapes["levels"] = (sum(inputs.levels), width)  # one column's levels after another's
        if inputs.sparse:
            shapes["sparse"] = (inputs.sparse, self.layer_shapes[0][1])
        for index, (fan_in, fan_out) in enumerate(self.layer_shapes):
            shapes[f"weight{index}"] = (fan_in, fan_out)
            shapes[f"bias{index}"] = (fan_out,)
        return shapes

    @property
    def weight_count(self) -> int:
        return sum(prod(shape) for shape in self.weight_shapes.values())

    @property
    def dense_products(self) -> int:
        """Multiply-adds in one row's forward pass through the dense layers."""
        return sum(fan_in * fan_out for fan_in, fan_out in self.layer_shapes)

    def check_weights(self, weights: Weights) -> None:
        require(
            {name: array.shape for name, array in weights.items()} == self.weight_shapes
            and all(array.dtype == np.float32 for array in weights.values()),
            "The weights do not have the network's shapes.",
        )
