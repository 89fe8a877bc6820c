"""A network: a list of layers, and the objective that reads its last one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise, takewhile
from math import prod

import numpy as np

from plainnet.encoders.rows import Examples, Inputs, Rows
from plainnet.model.layers import (
    Activation,
    Dense,
    Embedding,
    Initialisation,
    InputLayer,
    Layer,
    Numbers,
    PiecewiseLinear,
    Pixels,
    Weights,
)
from plainnet.model.monotonic import weight_bounds
from plainnet.model.objectives import Objective
from plainnet.model.trees import Trees
from plainnet.parameters.words import Nonlinearity
from plainnet.support.errors import ensure, require

MAX_LAYERS = 200
_WORK_A_TREE = 1000
MAX_WEIGHTS = 100_000_000

_PART_TYPES = {"numbers": np.float32, "codes": np.int32, "pixels": np.uint8, "sparse": np.float32}


@dataclass(frozen=True, eq=False)
class Network:
    """It holds no weights, so several members can share it. With one dense layer it is a linear model."""

    layers: tuple[Layer, ...]
    objective: Objective
    monotonic: tuple[int, ...] = ()  # for each column of `Rows.numbers`: 1, -1 or 0; empty for no constraint

    def __post_init__(self) -> None:
        ensure(len(self.monotonic) in (0, self.reads["numbers"]), "The constraints do not match the numbers.")
        width = reduce(lambda width, layer: layer.width_after(width), self.layers, 0)
        ensure(
            self.dense
            and width == self.objective.outputs
            and len(self.weight_shapes) == sum(len(layer.shapes) for layer in self.layers),
            "The layers do not form a network.",
        )
        require(len(self.hidden) <= MAX_LAYERS, f"A network may have at most {MAX_LAYERS} hidden layers.")
        require(
            self.weight_count <= MAX_WEIGHTS,
            f"This network has {self.weight_count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use smaller hidden layers or fewer columns.",
        )

    @cached_property
    def dense(self) -> list[Dense]:
        return [layer for layer in self.layers if isinstance(layer, Dense)]

    @cached_property
    def hidden(self) -> tuple[int, ...]:
        """The units of each hidden layer."""
        return tuple(layer.units for layer in self.dense[:-1])

    @property
    def activations(self) -> list[str]:
        """The function after each hidden layer."""
        return [layer.function for layer in self.layers if isinstance(layer, Activation)]

    @property
    def outputs(self) -> int:
        return self.objective.outputs

    @cached_property
    def reads(self) -> Counter[str]:
        """How many columns it reads of each part of `Rows`, leaving out the parts that it does not read."""
        return sum((Counter(layer.reads) for layer in self.layers), Counter[str]())

    @cached_property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for layer in self.layers for name, shape in layer.shapes.items()}

    @property
    def weight_count(self) -> int:
        return sum(map(prod, self.weight_shapes.values()))

    @cached_property
    def bounds(self) -> tuple[Weights, Weights] | None:
        """The lowest and highest value of each weight, which the engines hold it to after every step."""
        return weight_bounds(self.layers, self.monotonic) if any(self.monotonic) else None

    @cached_property
    def dense_products(self) -> int:
        """Multiply-adds in one row's forward pass through the dense layers."""
        return sum(layer.inputs * layer.units for layer in self.dense)

    @cached_property
    def trees(self) -> Trees | None:
        """In a blend, a member's first layer may be boosted trees."""
        return first if isinstance(first := self.layers[0], Trees) else None

    @property
    def row_work(self) -> int:
        """What one row's forward pass costs, as so many multiply-adds."""
        return self.dense_products + (_WORK_A_TREE * len(self.trees.roots) if self.trees else 0)

    def initial_weights(
        self, start: Initialisation, rng: np.random.Generator, guess: np.ndarray | None = None
    ) -> Weights:
        """Draw first weights. With `guess`, the last layer's bias starts there."""
        weights: Weights = {}
        for layer in sorted(self.layers, key=lambda layer: isinstance(layer, InputLayer)):  # a seed's order
            weights.update(zip(layer.shapes, layer.initial(start, rng), strict=True))
        if guess is not None:
            self.dense[-1].own(weights)[1][:] = guess
        if bounds := self.bounds:
            weights = {name: each.clip(bounds[0][name], bounds[1][name]) for name, each in weights.items()}
        return weights

    def forward(self, weights: Weights, rows: Rows, until: Layer | None = None) -> np.ndarray:
        """The last layer, (rows, outputs), in the weights' own precision; or the x that `until` gets."""
        x = np.empty((rows.length, 0), np.float32)
        for layer in takewhile(lambda layer: layer is not until, self.layers):
            x = layer.forward(x, rows, *layer.own(weights))
        return x

    def scaled(self, weights: Weights, factor: float) -> Weights:
        """The weights of the network whose outputs are `factor` times as large."""
        return weights | {name: weights[name] * np.float32(factor) for name in self.dense[-1].shapes}

    def shifted(self, weights: Weights, shifts: np.ndarray) -> Weights:
        """The weights of the network whose outputs are larger by these (outputs,) amounts."""
        _, bias, *_ = self.dense[-1].shapes
        return weights | {bias: weights[bias] + shifts.astype(weights[bias].dtype)}

    def check_weights(self, weights: Weights) -> None:
        shapes = {name: array.shape for name, array in weights.items()}
        ensure(shapes == self.weight_shapes, "The weights do not have the network's shapes.")

    def check_rows(self, rows: Rows) -> None:
        """The engines check no bounds, so every shape and index is checked here first."""
        for name, width in self.reads.items():
            part = getattr(rows, name)
            ensure(
                part is not None and part.shape == (rows.length, width) and part.dtype == _PART_TYPES[name],
                "The encoded rows do not have the network's shape.",
            )
        for layer in self.layers:
            layer.check(rows)

    def check_examples(self, examples: Examples) -> None:
        length, width = examples.rows.length, self.objective.target_width
        self.check_rows(examples.rows)
        ensure(
            examples.targets.shape == (length, width)
            and (examples.weights is None or examples.weights.shape == (length,))
            and (examples.target_units is None or examples.target_units.shape == (width,)),
            "The targets do not have the network's shape.",
        )
        self.objective.check(examples.targets)


def perceptron(
    inputs: Inputs,
    hidden: Sequence[int],
    objective: Objective,
    activation: Nonlinearity = "relu",
    embedding_width: int = 8,
    monotonic: tuple[int, ...] = (),
) -> Network:
    """The multilayer perceptron that reads these inputs."""
    layers: list[Layer] = []
    if embedded := len(inputs.knots):
        layers.append(PiecewiseLinear(inputs.knots, embedding_width))
    if inputs.levels:
        layers.append(Embedding(inputs.levels, embedding_width))
    if inputs.numbers > embedded:
        layers.append(Numbers(embedded, inputs.numbers - embedded))
    if inputs.pixel_values is not None:
        layers.append(Pixels(inputs.pixels, inputs.pixel_values))
    widths = (sum(layer.width_after(0) for layer in layers), *hidden, objective.outputs)
    for depth, (fan_in, units) in enumerate(pairwise(widths)):
        layers += [Dense(depth, fan_in, units, 0 if depth else inputs.sparse), Activation(depth, activation)]
    return Network(tuple(layers[:-1]), objective, monotonic)
