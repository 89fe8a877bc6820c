"""Bounds on a network's weights under which it is monotonic in some of its numbers, for every input.

Each column of x has a sign: 1 if it can only rise as a constrained number moves the way that raises the
prediction, -1 if it can only fall, and 0 if it does not depend on any. A weight between two signed columns
has the sign of their product, and one from a signed column to an unsigned one is 0. Units of both signs let
the network bend both ways (Runje and Shankaranarayana 2023), and unsigned ones are free to fit the rest.
"""

from collections.abc import Sequence

import numpy as np

from plainnet.model.layers import Activation, Dense, InputLayer, Layer, Numbers, PiecewiseLinear, Weights
from plainnet.support.errors import require
from plainnet.support.wording import option

_UNIT_SIGNS = (1, -1, 0, 0)  # in turn


def weight_bounds(layers: Sequence[Layer], number_signs: Sequence[int]) -> tuple[Weights, Weights]:
    """Each weight's lowest and highest value. `number_signs` has one for each column of `Rows.numbers`."""
    shapes = {name: shape for layer in layers for name, shape in layer.shapes.items()}
    lower, upper = (
        {name: np.full(shape, end, np.float32) for name, shape in shapes.items()} for end in (-np.inf, np.inf)
    )
    numbers, signs = np.array(number_signs), np.zeros(0, int)
    for layer in layers:
        if isinstance(layer, PiecewiseLinear):  # every channel rises with its number
            own, (slopes, bins) = numbers[: layer.count] != 0, layer.own(lower)
            slopes[own], bins[np.repeat(own, layer.bins)] = 0, 0
            signs = np.append(signs, np.repeat(numbers[: layer.count], layer.width))
        elif isinstance(layer, Numbers):
            signs = np.append(signs, numbers[layer.first : layer.first + layer.count])
        elif isinstance(layer, InputLayer):
            signs = np.append(signs, np.zeros(layer.columns, int))
        elif isinstance(layer, Dense):
            after = np.resize(1 if layer is layers[-1] else _UNIT_SIGNS, layer.units)
            products, signed = np.outer(signs, after), (signs != 0)[:, None]
            layer.own(lower)[0][signed & (products >= 0)] = 0
            layer.own(upper)[0][signed & (products <= 0)] = 0
            signs = after
        else:
            require(
                isinstance(layer, Activation) and layer.function != "silu",
                "A monotonic model needs an activation that never falls, so not "
                f"{option('activation', 'silu')}.",
            )
    return lower, upper
