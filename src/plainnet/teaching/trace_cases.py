"""What to trace: a fresh small network, or a fitted model, each with one row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.rows import Examples, Rows
from plainnet.model.network import Activation, Inputs, Loss, Network, Weights
from plainnet.support.errors import require
from plainnet.training.initialisation import initial_weights
from plainnet.training.linear.model import LinearModel
from plainnet.training.model import NetworkModel
from plainnet.training.settings import Settings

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
    activation: Activation,
    classes: int | None,
    seed: int,
) -> Case:
    """With `classes`, y is the number of the true class; without, it holds one or more targets."""
    require(x and y, "x and y each need at least one number.")
    require(all(abs(value) <= _LARGEST for value in [*x, *y]), "x and y must be finite float32 numbers.")
    loss: Loss = "squared_error"
    outputs = len(y)
    if classes is not None:
        require(
            len(y) == 1 and y[0].is_integer() and 0 <= y[0] < classes,
            f"With {classes} classes, y is one class number from 0 to {classes - 1}.",
        )
        loss, outputs = ("binary_cross_entropy", 1) if classes == 2 else ("softmax_cross_entropy", classes)
    network = Network(Inputs(numbers=len(x)), hidden, outputs, activation, loss)
    weights = initial_weights(network, Settings(), np.zeros(outputs), np.random.default_rng(seed))
    return Case(network, weights, Examples(Rows(1, np.array([x], np.float32)), np.array([y], np.float32)))


def fitted_case(model: NetworkModel | LinearModel, row: Table, y: np.ndarray) -> Case:
    """`row` and `y` hold one row, as the user would pass it."""
    target, rows = model.target, model.plan.encode(row)
    notes = ["x is the row as the model encodes it. The model file is not changed."]
    if isinstance(model, NetworkModel):
        network, weights = model.network, model.members[0]
        if len(model.members) > 1:
            notes.append(f"This is the first of the {len(model.members)} networks that the model averages.")
        if target.center is not None:
            notes.append("y and ŷ are standardised, as in training.")
    else:
        network = Network(model.plan.inputs, (), target.outputs, loss=target.loss)
        theta, split = model.theta.astype(np.float32), 1 + network.inputs.dense_width
        weights = {"sparse": theta[split:]} if network.inputs.sparse else {}
        weights |= {"weight0": theta[1:split], "bias0": theta[0]}
        numbers, sparse = (
            None if part is None else part.astype(np.float32) for part in (rows.numbers, rows.sparse)
        )
        rows = Rows(1, numbers, None, rows.pixels, sparse)
        notes.append("A linear model is the network with no hidden layer, here rounded to float32.")
    if target.task == "binary":
        notes.append(f"y is 1 for {target.labels[1]!r} and 0 for {target.labels[0]!r}.")
    elif target.task == "multiclass":
        notes.append(f"The classes are in sorted order, and the true one is {y.tolist()[0]!r}.")
    return Case(network, weights, Examples(rows, target.encode(y).astype(np.float32)), tuple(notes))
