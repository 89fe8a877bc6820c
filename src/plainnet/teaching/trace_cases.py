"""What to trace: a fresh small network, or a fitted model, each with one row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.rows import Examples, Inputs, Rows
from plainnet.model.ensemble import Ensemble
from plainnet.model.layers import Initialisation, Weights
from plainnet.model.network import Network, perceptron
from plainnet.model.objectives import SquaredError, cross_entropy
from plainnet.parameters.words import Nonlinearity
from plainnet.support.errors import require

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Case:
    network: Network
    weights: Weights
    example: Examples
    notes: tuple[str, ...] = ()


def fresh_case(
    x: Sequence[float],
    y: Sequence[float],
    hidden: tuple[int, ...],
    activation: Nonlinearity,
    classes: int | None,
    seed: int,
) -> Case:
    """With `classes`, y is the number of the true class; without, it holds one or more targets."""
    require(x and y, "x and y each need at least one number.")
    require(all(abs(value) <= _LARGEST for value in [*x, *y]), "x and y must be finite float32 numbers.")
    if classes is not None:
        require(
            len(y) == 1 and y[0].is_integer() and 0 <= y[0] < classes,
            f"With {classes} classes, y is one class number from 0 to {classes - 1}.",
        )
    objective = SquaredError(len(y)) if classes is None else cross_entropy(classes)
    network = perceptron(Inputs(numbers=len(x)), hidden, objective, activation)
    weights = network.initial_weights(Initialisation(), np.random.default_rng(seed))
    return Case(network, weights, Examples(Rows(1, np.array([x], np.float32)), np.array([y], np.float32)))


def fitted_case(model: Ensemble, row: Table, y: np.ndarray) -> Case:
    """`row` and `y` hold one row, as the user would pass it."""
    target, member = model.target, model.leader
    network, rows = member.network, member.plan.encode(row)
    weights = {name: array.astype(np.float32) for name, array in member.weights.items()}
    notes = ["x is the row as the model encodes it. The model file is not changed."]
    if len(model.members) > 1:
        notes.append(f"This is the first of the {len(model.members)} networks that the model averages.")
    if target.center is not None:
        notes.append("y and ŷ are standardised, as in training.")
    if model.record.linear:
        rounded = {
            name: part.astype(np.float32) for name, part in rows.parts.items() if part.dtype.kind == "f"
        }
        rows = replace(rows, **rounded)
        notes.append("A linear model is the network with no hidden layer, here rounded to float32.")
    if target.is_binary:
        notes.append(f"y is 1 for {target.labels[1]!r} and 0 for {target.labels[0]!r}.")
    elif target.is_multiclass:
        notes.append(f"The classes are in sorted order, and the true one is {y.tolist()[0]!r}.")
    return Case(network, weights, Examples(rows, target.encode(y).astype(np.float32)), tuple(notes))
