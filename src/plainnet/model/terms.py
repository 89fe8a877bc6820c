"""A network with no hidden layer, multiplied out: its outputs are a sum of one term for each feature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainnet.model.ensemble import Member
from plainnet.model.layers import Embedding, PiecewiseLinear, Weights
from plainnet.model.network import perceptron
from plainnet.support.errors import ensure

_WIDTH_STEP = 4  # the fused engine takes embeddings of a multiple of this width


@dataclass(frozen=True)
class Terms:
    """Every array is float64, with the network's outputs as its last axis."""

    base: np.ndarray  # (outputs,)
    curves: list[np.ndarray]  # for each embedded number: its term at each knot. It is flat beyond the ends.
    levels: list[np.ndarray]  # for each column of codes: each code's term
    slopes: np.ndarray  # for each other feature, the sparse ones last: its term is this times its value

    @classmethod
    def of(cls, member: Member) -> "Terms":
        network = member.network
        ensure(len(network.dense) == 1 and not network.trees, "Only a network of one layer is a sum.")
        weights = {name: array.astype(np.float64) for name, array in member.weights.items()}
        matrix = network.dense[0].matrix(weights)
        base, unread = matrix[0], matrix[1:]
        curves, levels = list[np.ndarray](), list[np.ndarray]()
        for layer in network.layers:
            if isinstance(layer, PiecewiseLinear | Embedding):
                readers = unread[: layer.columns].reshape(layer.count, layer.width, -1)
                terms = [
                    table @ reader for table, reader in zip(_tables(layer, weights), readers, strict=True)
                ]
                (curves if isinstance(layer, PiecewiseLinear) else levels).extend(terms)
                unread = unread[layer.columns :]
        return cls(base, curves, levels, unread)

    @classmethod
    def mean(cls, all_terms: Sequence["Terms"]) -> "Terms":
        """The terms whose sum is the mean of those sums. All are of the same features."""

        def mean_of(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.mean(arrays, axis=0)

        return cls(
            mean_of([terms.base for terms in all_terms]),
            list(map(mean_of, zip(*(terms.curves for terms in all_terms), strict=True))),
            list(map(mean_of, zip(*(terms.levels for terms in all_terms), strict=True))),
            mean_of([terms.slopes for terms in all_terms]),
        )

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> "Terms":
        """With every array as `change` makes it."""
        curves, levels = list(map(change, self.curves)), list(map(change, self.levels))
        return Terms(change(self.base), curves, levels, change(self.slopes))

    def centred(self, all_knots: Sequence[np.ndarray]) -> "Terms":
        """The same sum, in which each number's knot nearest to 0, and each unknown level, adds nothing."""
        centres = [curve[np.abs(knots).argmin()] for curve, knots in zip(self.curves, all_knots, strict=True)]
        return replace(
            self,
            base=self.base + sum(centres) + sum(table[0] for table in self.levels),
            curves=[curve - centre for curve, centre in zip(self.curves, centres, strict=True)],
            levels=[table - table[0] for table in self.levels],
        )

    def as_member(self, like: Member) -> Member:
        """The member that computes this sum, with the plan and the constraints of `like`.

        Its embeddings are the terms themselves, and its dense layer only adds them up.
        """
        outputs, inputs = len(self.base), like.plan.inputs
        width = -(-outputs // _WIDTH_STEP) * _WIDTH_STEP
        network = perceptron(inputs, (), like.network.objective, "relu", width, like.network.monotonic)
        # A constrained number's embedding may only rise, so a falling one is turned over, and back again.
        signs = [-1 if sign < 0 else 1 for sign in network.monotonic[: len(self.curves)]]
        signs = signs or [1] * len(self.curves)
        widen = np.eye(outputs, width)
        adders = [sign * widen.T for sign in [*signs, *[1] * len(self.levels)]]
        bias = self.base + sum(curve[0] for curve in self.curves)
        weights = network.dense[0].from_matrix(np.vstack([bias, *adders, self.slopes]))
        for layer in network.layers:
            if isinstance(layer, PiecewiseLinear):
                rises = [
                    sign * np.diff(curve, axis=0) for sign, curve in zip(signs, self.curves, strict=True)
                ]
                arrays = [np.zeros((layer.count, width)), np.vstack(rises) @ widen]
                weights |= dict(zip(layer.shapes, arrays, strict=True))
            elif isinstance(layer, Embedding):
                weights |= dict.fromkeys(layer.shapes, np.vstack(self.levels) @ widen)
        if bounds := network.bounds:  # which only rounding can have crossed
            weights = {name: array.clip(bounds[0][name], bounds[1][name]) for name, array in weights.items()}
        return Member(like.plan, network, {name: array.astype(np.float32) for name, array in weights.items()})


def _tables(layer: PiecewiseLinear | Embedding, weights: Weights) -> list[np.ndarray]:
    """For each of the layer's columns, (knots or codes, width): the embedding of each."""
    if isinstance(layer, Embedding):
        return np.split(layer.own(weights)[0], layer.first_rows[1:])
    slopes, bins = layer.own(weights)
    tables = []
    for knots, slope, rises in zip(
        layer.knots, slopes, np.split(bins, np.cumsum(layer.bins)[:-1]), strict=True
    ):
        filled = np.vstack([np.zeros(layer.width), rises.cumsum(axis=0)])
        tables.append(knots[:, None] * slope + filled)
    return tables
