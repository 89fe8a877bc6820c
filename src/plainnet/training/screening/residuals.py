"""What a model got wrong on held-out rows, and how well the bins of some number explain it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from plainnet.model.target import Target
from plainnet.training.held_out import HeldOut

_MOST_ROWS, _MOST_OUTPUTS = 20_000, 4
_ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS = 60, 6, 48
_ROWS_FOR_EDGES = 1000
_LEAST_SHARE = 0.7  # a bin's variance counts as at least this share of the one that is expected
_ROWS_FOR_A_VARIANCE, _MOST_VARIANCES = 500, 10


@dataclass(frozen=True)
class Residuals:
    """Each array but the first is (outputs, rows), with the rows' weights multiplied in."""

    row_ids: np.ndarray  # in a random order
    gradients: np.ndarray  # of the loss
    curvatures: np.ndarray  # how much of a correction to a bin's output each row takes
    variances: np.ndarray  # that a gradient is expected to have, from the row's prediction
    targets: np.ndarray  # the perfect predictions

    @classmethod
    def of(cls, target: Target, held_out: HeldOut, units: np.ndarray | None) -> "Residuals":
        """Those of a sample of the held-out rows, for the few outputs with the largest errors.

        `units` are as in `Sample`: only one row of each is used.
        """
        order = np.random.default_rng(0).permutation(len(held_out.row_ids))
        if units is not None:  # copies, or a group's rows, would agree in any bin
            order = order[np.sort(np.unique(units[held_out.row_ids[order]], return_index=True)[1])]
        rows, objective = held_out.take(order[:_MOST_ROWS]), target.objective.point
        outputs, weights = rows.outputs[:, : objective.outputs], rows.weights / rows.weights.mean()
        gradients = objective.gradient(outputs, rows.targets)
        kept = np.argsort(-gradients.var(axis=0), kind="stable")[:_MOST_OUTPUTS]
        gradients = gradients.T[kept]
        predicted = objective.predict(outputs).T[kept]
        if target.is_regression:
            curvatures = np.ones_like(gradients)
            variances = np.array(list(map(_mean_among_like, np.square(gradients), predicted)))
        else:
            curvatures = predicted * (1 - predicted) / objective.target_width
            variances = curvatures / objective.target_width
        targets = objective.ideal(rows.targets)[:, kept].toarray().T
        found = cls(rows.row_ids, gradients * weights, curvatures * weights, variances * weights**2, targets)
        return found.less(np.zeros(len(weights), np.intp))

    def of_a_constant_guess(self) -> "Residuals":
        """The residuals of always guessing the mean. A column whose bins explain them matters by itself."""
        errors = self.targets - self.targets.mean(axis=1, keepdims=True)
        spreads = np.broadcast_to(errors.var(axis=1, keepdims=True), errors.shape).copy()
        return replace(self, gradients=errors, curvatures=np.ones_like(errors), variances=spreads)

    def bins(self, values: np.ndarray) -> np.ndarray:
        """(rows,): each of these values' bin, of about equally full ones."""
        count = min(max(len(values) // _ROWS_A_BIN, _FEWEST_BINS), _MOST_BINS)
        ordered = np.sort(values[:_ROWS_FOR_EDGES])
        edges, middle = ordered[np.arange(1, count) * len(ordered) // count], ordered[len(ordered) // 2]
        # Comparing with every edge is several times as fast as a search, whose branches cannot be foreseen.
        with np.errstate(over="ignore"):
            is_above = (values - middle).astype(np.float32) > (edges - middle).astype(np.float32)[:, None]
        return is_above.view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)

    def score(self, bins: np.ndarray) -> float:
        """How far the bins' sums are from 0: a z-score, which is standard normal if that is only chance."""
        chi_square, freedom = 0.0, 0
        for sums, expected in self._sums(bins):
            filled = expected > 0
            chi_square += float((np.square(sums[filled]) / expected[filled]).sum())
            freedom += max(int(filled.sum()) - 1, 0)
        if not freedom:
            return 0.0
        variance = 2 / (9 * freedom)  # of the cube root, which is nearly normal (Wilson and Hilferty 1931)
        return ((chi_square / freedom) ** (1 / 3) - 1 + variance) / variance**0.5

    def less(self, bins: np.ndarray) -> "Residuals":
        """What is left once each bin has had a Newton step of its own.

        A step is cut by what chance explains. One outlier would otherwise give its whole bin an error.
        """
        steps = []
        for (sums, expected), curvatures in zip(self._sums(bins), self.curvatures, strict=True):
            real = np.maximum(1 - expected / (np.square(sums) + 1e-300), 0)
            steps.append(real * sums / (np.bincount(bins, curvatures) + curvatures.max() + 1e-300))
        return replace(self, gradients=self.gradients - self.curvatures * np.array(steps)[:, bins])

    def _sums(self, bins: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each output: each bin's sum of gradients, and the square that chance would give that.

        That is the sum of the bin's own squares, which allows for an outlier in it. But those understate it
        if the bin happens to lack a rare, large error, such as a claim, so the expected ones set a floor.
        """
        for gradients, variances in zip(self.gradients, self.variances, strict=True):
            squares = np.bincount(bins, np.square(gradients))
            yield (
                np.bincount(bins, gradients),
                np.maximum(squares, _LEAST_SHARE * np.bincount(bins, variances)),
            )


def _mean_among_like(values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each row, the mean of these (rows,) values over the rows whose predictions are near its own."""
    count = min(1 + len(values) // _ROWS_FOR_A_VARIANCE, _MOST_VARIANCES)
    bands = np.argsort(np.argsort(predicted, kind="stable")) * count // len(values)
    return (np.bincount(bands, values) / np.bincount(bands))[bands]
