"""Room in a trained network for the inputs that a later chunk has added. It predicts just as it did."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile

import numpy as np

from plainnet.encoders.growth import GrownPlan, Growth
from plainnet.engines.interface import MemberState
from plainnet.model.layers import Embedding, PiecewiseLinear, Weights
from plainnet.model.network import Network


@dataclass(frozen=True)
class Widening:
    """From the arrays of the earlier plan's network to those of `network`, which reads the grown plan."""

    grown: GrownPlan
    network: Network

    def weights(self, earlier: Weights) -> Weights:
        """A new input has no weight yet, and a new level starts as the unknown one that it was."""
        weights = self._padded(earlier)
        for layer in self._embeddings:
            (table,) = layer.own(weights)
            for first_row, codes in zip(layer.first_rows, self.grown.codes, strict=True):
                table[first_row + codes.new] = table[first_row]
        return weights

    def state(self, earlier: MemberState) -> MemberState:
        """A member with its optimiser's state."""
        rates = earlier.sparse_rates
        if rates is not None:
            usual, rates = np.median(rates), self.grown.sparse.of(rates)
            rates[self.grown.sparse.new] = usual
        return replace(
            earlier,
            weights=self.weights(earlier.weights),
            first_moments=earlier.first_moments and self._padded(earlier.first_moments),
            second_moments=earlier.second_moments and self._padded(earlier.second_moments),
            sparse_rates=rates,
            remembered=earlier.remembered and self.weights(earlier.remembered),
        )

    @property
    def _embeddings(self) -> list[Embedding]:
        return [layer for layer in self.network.layers if isinstance(layer, Embedding)]

    def _padded(self, earlier: Weights) -> Weights:
        """With zeros for whatever is new."""
        grown, first, arrays = self.grown, self.network.dense[0], dict(earlier)
        for layer in self._embeddings:
            (name,) = layer.shapes
            arrays[name] = reduce(Growth.then, grown.codes).of(earlier[name])
        matrix, _, *sparse = first.shapes
        for name in sparse:
            # The earlier network had no such array if its categories had no level.
            known = earlier.get(name, np.empty((0, first.units), np.float32))
            arrays[name] = grown.sparse.of(known)

        # The matrix has rows for the embeddings, then one for each plain number, then the pixels'.
        embeds = (PiecewiseLinear, Embedding)
        leading = takewhile(lambda layer: isinstance(layer, embeds), self.network.layers)
        embedded = len(grown.plan.inputs.knots)
        start = sum(layer.width_after(0) for layer in leading) - embedded  # a number's row, less its place
        arrays[matrix] = grown.numbers.of(earlier[matrix], start, grown.plan.inputs.pixels)
        arrays[matrix][start + grown.rescaled] = 0
        return arrays
