"""The layers. Each says which weights it has, how they start, and what it computes, in NumPy.

A network passes one matrix, x, through its layers. It starts with no columns: each input layer reads a part
of the encoded rows and adds columns to it, and the later layers transform it. Several members'
weights may be stacked along a first axis, and x then gets that axis too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy

from plainnet.encoders.rows import Rows, check_knots
from plainnet.model.activations import FUNCTIONS
from plainnet.parameters.words import Nonlinearity
from plainnet.support.errors import ensure, require
from plainnet.support.variants import Variant

# Arrays by name. Only a layer knows its names; other code gets its arrays, in order, from `Layer.own`.
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Initialisation:
    """The sizes that first weights are drawn at."""

    slope_start: float = 1.0  # embedded numbers' slopes start within ± this / √width
    level_start: float = 1.0  # the deviation that category embeddings start with
    sparse_start: float | None = None  # sparse weights start within ± this, not by their number
    wave_start: float = 0.0  # the height of the cosine waves that embedded numbers' bins start as
    wave_frequency: float = 1.0  # their frequencies' deviation, in turns for each unit of a normal score


class Layer(Variant):
    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each of its weight arrays."""
        return {}

    @property
    def reads(self) -> dict[str, int]:
        """How many columns it reads of each part of `Rows`."""
        return {}

    def width_after(self, width: int) -> int:
        """The columns that x has after this layer, if it had `width` before."""
        return width

    def initial(self, start: Initialisation, rng: np.random.Generator) -> list[np.ndarray]:
        """Its first weights, as float32, in the order of `shapes`."""
        return []

    def forward(self, x: np.ndarray, rows: Rows, *weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def check(self, rows: Rows) -> None:
        """Refuse rows that would make a kernel read out of bounds."""

    def own(self, arrays: Mapping[str, Any]) -> list[Any]:
        """Its own among a network's weights, or their gradients or moments, in the order of `shapes`."""
        return [arrays[name] for name in self._names]

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.shapes)


class InputLayer(Layer):
    part: ClassVar[str]  # of `Rows`
    count: int  # of that part's columns that it reads
    width: int  # of what it makes of each

    @property
    def reads(self) -> dict[str, int]:
        return {self.part: self.count}

    @property
    def columns(self) -> int:
        return self.count * self.width

    def read(self, rows: Any, *weights: np.ndarray) -> np.ndarray:
        """The (rows, columns) that it adds to x."""
        raise NotImplementedError

    def width_after(self, width: int) -> int:
        return width + self.columns

    def forward(self, x: np.ndarray, rows: Rows, *weights: np.ndarray) -> np.ndarray:
        added = self.read(rows, *weights)
        if not x.shape[-1]:
            return added
        if added.ndim < x.ndim:  # it has no weights, so it is the same for every member
            added = added[None].repeat(len(x), axis=0)
        return np.concatenate([x, added], axis=-1)


def _uniform(shape: tuple[int, ...], bound: float, rng: np.random.Generator) -> np.ndarray:
    values = rng.random(shape, np.float32)
    values -= 0.5
    values *= 2 * float(bound)
    return values


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(InputLayer):
    """Embeds the leading numbers, as Gorishniy et al. (2022) do, with a linear term added.

    In bin b, the fraction f of the way from knot b to knot b + 1 (held to 0..1), a number's embedding is
    x·slope + bins[0] + … + bins[b - 1] + f·bins[b].
    """

    kind, part = "piecewise_linear", "numbers"
    count = property(lambda self: len(self.knots))
    knots: tuple[np.ndarray, ...]
    width: int  # of each number's embedding

    def __post_init__(self) -> None:
        ensure(self.knots and self.width > 0, "An embedding of numbers is empty.")
        check_knots(self.knots)

    @cached_property
    def bins(self) -> list[int]:
        return [len(knots) - 1 for knots in self.knots]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"slopes": (len(self.knots), self.width), "bins": (sum(self.bins), self.width)}

    def initial(self, start: Initialisation, rng: np.random.Generator) -> list[np.ndarray]:
        slopes = _uniform((self.count, self.width), start.slope_start * self.width**-0.5, rng)
        if not start.wave_start:  # empty bins make each number start as a line
            return [slopes, np.zeros((sum(self.bins), self.width), np.float32)]
        waves = []
        for knots in self.knots:  # they are quantiles, so their positions give their normal scores
            scores = scipy.special.ndtri((np.arange(len(knots))[:, None] + 0.5) / len(knots))
            turns = scores * rng.normal(0, start.wave_frequency, self.width) + rng.random(self.width)
            waves.append(np.diff(start.wave_start * np.cos(2 * np.pi * turns), axis=0))
        return [slopes, np.concatenate(waves, dtype=np.float32)]

    @cached_property
    def ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each bin's lower knot, inverse width and row among the weights, as (numbers, most bins).

        A number with fewer bins is padded with an inverse width of 0, so those bins are never filled.
        """
        real = np.arange(max(self.bins)) < np.array(self.bins)[:, None]
        starts, inverse_widths = np.zeros((2, *real.shape), np.float32)
        starts[real] = np.concatenate([knots[:-1] for knots in self.knots])
        inverse_widths[real] = np.concatenate([1 / np.diff(knots) for knots in self.knots])
        return starts, inverse_widths, real.cumsum().reshape(real.shape) - 1

    def read(self, rows: Any, *weights: np.ndarray) -> np.ndarray:
        (slopes, bins), (starts, inverse_widths, places) = weights, self.ramps
        numbers = rows.numbers[:, : len(self.knots)].T[..., None].astype(slopes.dtype)  # (numbers, rows, 1)
        filled = ((numbers - starts[:, None]) * inverse_widths[:, None]).clip(0, 1)
        embedded = numbers * slopes[..., None, :] + filled @ bins.take(places, axis=-2)
        return embedded.swapaxes(-3, -2).reshape(*slopes.shape[:-2], rows.length, self.columns)


@dataclass(frozen=True)
class Embedding(InputLayer):
    """Each category's code picks a row of its column's table. The tables are stored one after another."""

    kind, part = "embedding", "codes"
    count = property(lambda self: len(self.levels))
    levels: tuple[int, ...]
    width: int

    def __post_init__(self) -> None:
        ensure(self.levels and min(*self.levels, self.width) > 0, "An embedding of categories is empty.")

    @cached_property
    def first_rows(self) -> np.ndarray:
        return np.cumsum([0, *self.levels[:-1]], dtype=np.int64)

    @cached_property
    def _limits(self) -> np.ndarray:
        return np.array(self.levels, np.uint32)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"levels": (sum(self.levels), self.width)}

    def initial(self, start: Initialisation, rng: np.random.Generator) -> list[np.ndarray]:
        table = start.level_start * rng.standard_normal((sum(self.levels), self.width), np.float32)
        table[self.first_rows] = 0  # "unknown" may never be trained
        return [table]

    def read(self, rows: Any, *weights: np.ndarray) -> np.ndarray:
        (table,) = weights
        embedded = table.take(rows.codes + self.first_rows, axis=-2)
        return embedded.reshape(*table.shape[:-2], rows.length, self.columns)

    def check(self, rows: Any) -> None:
        codes = rows.codes.view(np.uint32)  # unsigned, so that a negative code shows too
        ensure(not np.count_nonzero(codes >= self._limits), "A category code is out of range.")


@dataclass(frozen=True)
class Numbers(InputLayer):
    """Passes on `count` numbers as they are, from the one at `first` on."""

    kind, part, width = "numbers", "numbers", 1
    first: int
    count: int

    def __post_init__(self) -> None:
        ensure(self.first >= 0 and self.count > 0, "A layer reads no numbers.")

    def read(self, rows: Any, *weights: np.ndarray) -> np.ndarray:
        return rows.numbers[:, self.first : self.first + self.count]


@dataclass(frozen=True, eq=False)
class Pixels(InputLayer):
    """Looks up the value that each pixel's byte stands for."""

    kind, part, width = "pixels", "pixels", 1
    count: int
    values: np.ndarray

    def __post_init__(self) -> None:
        ensure(
            self.count > 0 and self.values.shape == (256,) and self.values.dtype == np.float32,
            "Pixels need a table of 256 float32 values.",
        )

    def read(self, rows: Any, *weights: np.ndarray) -> np.ndarray:
        return self.values[rows.pixels]


@dataclass(frozen=True)
class Dense(Layer):
    """The fully connected layer, x·W + b. The first adds s·V, where s is the rows' sparse part."""

    kind = "dense"
    depth: int  # how many dense layers come before it
    inputs: int
    units: int
    sparse: int = 0

    def __post_init__(self) -> None:
        require(self.units > 0 and self.sparse >= 0, "Every layer needs at least one unit.")

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {f"weight{self.depth}": (self.inputs, self.units), f"bias{self.depth}": (self.units,)}
        return shapes | {"sparse": (self.sparse, self.units)} if self.sparse else shapes

    @property
    def reads(self) -> dict[str, int]:
        return {"sparse": self.sparse}

    def width_after(self, width: int) -> int:
        ensure(width == self.inputs, "A layer does not fit the one before it.")
        return self.units

    def initial(self, start: Initialisation, rng: np.random.Generator) -> list[np.ndarray]:
        """As in PyTorch, weights and biases are uniform within ±1/√inputs."""
        fan_in = self.inputs + (self.sparse if start.sparse_start is None else 0)
        bound = fan_in**-0.5 if fan_in else 0.0
        bounds = (bound, bound, start.sparse_start or bound)
        return [_uniform(shape, each, rng) for shape, each in zip(self.shapes.values(), bounds, strict=False)]

    def forward(self, x: np.ndarray, rows: Rows, *weights: np.ndarray) -> np.ndarray:
        sums = x @ weights[0] + weights[1][..., None, :]
        return sums + rows.sparse @ weights[2] if self.sparse else sums

    def check(self, rows: Any) -> None:
        if self.sparse:
            rows.sparse.check_format()

    def matrix(self, weights: Weights) -> np.ndarray:
        """All its weights as one (1 + inputs + sparse, units) matrix, with the bias first."""
        weight, bias, *sparse = self.own(weights)
        return np.vstack([bias, weight, *sparse])

    def from_matrix(self, matrix: np.ndarray) -> Weights:
        """The inverse of `matrix`."""
        split = 1 + self.inputs
        return dict(zip(self.shapes, (matrix[1:split], matrix[0], matrix[split:]), strict=False))


@dataclass(frozen=True)
class Activation(Layer):
    """Applies a function to each unit. In training, dropout follows it."""

    kind = "activation"
    depth: int  # of the dense layer before it
    function: Nonlinearity

    def forward(self, x: np.ndarray, rows: Rows, *weights: np.ndarray) -> np.ndarray:
        return FUNCTIONS[self.function](x)
