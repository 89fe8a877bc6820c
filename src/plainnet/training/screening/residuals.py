"""What a model got wrong on held-out rows, and how well the bins of some number explain it."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.model.target import Target
from plainnet.training.held_out import HeldOut

_MOST_ROWS, _MOST_OUTPUTS = 20_000, 4
_ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS = 60, 6, 48
_ROWS_FOR_EDGES = 1000


@dataclass(frozen=True)
class Residuals:
    """Each array but the first is (outputs, rows), with the rows' weights multiplied in."""

    row_ids: np.ndarray  # in a random order
    gradients: np.ndarray  # of the loss
    curvatures: np.ndarray  # how much of a correction to a bin's output each row takes
    variances: np.ndarray  # of the gradients, if nothing explains them
    targets: np.ndarray  # the perfect predictions

    @classmethod
    def of(cls, target: Target, held_out: HeldOut, units: np.ndarray | None) -> "Residuals":
        """From some of the rows, and the outputs that are furthest off. `units` are as in `Sample`."""
        order = np.random.default_rng(0).permutation(len(held_out.row_ids))
        if units is not None:  # copies, or a group's rows, would agree in any bin
            order = order[np.sort(np.unique(units[held_out.row_ids[order]], return_index=True)[1])]
        rows, objective = held_out.take(order[:_MOST_ROWS]), target.objective.point
        outputs, weights = rows.outputs[:, : objective.outputs], rows.weights / rows.weights.mean()
        gradients = objective.gradient(outputs, rows.targets)
        kept = np.argsort(-gradients.var(axis=0), kind="stable")[:_MOST_OUTPUTS]
        gradients = gradients.T[kept]
        curvatures, variances = np.ones_like(gradients), np.square(gradients)
        if not target.is_regression:
            # A sure and right prediction leaves a tiny gradient, but always of one sign. By its square alone
            # that would seem significant, so the variance that its probability implies counts too.
            chances = objective.predict(outputs).T[kept]
            curvatures = chances * (1 - chances) / objective.target_width
            variances = (variances + curvatures / objective.target_width) / 2
        targets = objective.ideal(rows.targets)[:, kept].toarray().T
        found = cls(rows.row_ids, gradients * weights, curvatures * weights, variances * weights**2, targets)
        return found.less(np.zeros(len(weights), np.intp))

    def of_a_constant_guess(self) -> "Residuals":
        """For the same rows. Bins that explain these are of a number that matters."""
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
        for gradients, variances in zip(self.gradients, self.variances, strict=True):
            sums, expected = np.bincount(bins, gradients), np.bincount(bins, variances)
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
        left = []
        for gradients, curvatures, variances in zip(
            self.gradients, self.curvatures, self.variances, strict=True
        ):
            sums = np.bincount(bins, gradients)
            real = np.maximum(1 - np.bincount(bins, variances) / (np.square(sums) + 1e-300), 0)
            steps = real * sums / (np.bincount(bins, curvatures) + curvatures.max() + 1e-300)
            left.append(gradients - curvatures * steps[bins])
        return replace(self, gradients=np.array(left))
