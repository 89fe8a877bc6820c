"""What the rows tell of a linear model's coefficients at its optimum: their scores, and the Hessian."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainnet.model.objectives import Objective, Poisson, Separate
from plainnet.training.linear.problem import Design
from plainnet.training.linear.scaling import standardise

MOST_COEFFICIENTS, _MOST_WORK = 1_000, 3e10
FULL_LEVERAGE = 1 - 1e-7  # a row with more decides a coefficient alone, and so has no residual


def affordable_rows(design: Design, outputs: int) -> int:
    """The most rows for which the covariance of this design's coefficients is worked out."""
    size = (design.first.width + design.first.intercept) * outputs
    return int(_MOST_WORK / size**2) if size <= MOST_COEFFICIENTS else 0


def has_dispersion(objective: Objective) -> bool:
    """Whether the size of the noise is estimated. A class's or a count's follows from its mean."""
    return objective.metric == "mae" and not isinstance(objective, Poisson)


@dataclass(frozen=True)
class FittedRows:
    """Some rows of positive weight, at the optimum."""

    X: np.ndarray  # (rows, columns), standardised, with the intercept's column first
    weights: np.ndarray  # (rows,)
    counts: np.ndarray  # (rows, outputs): the observations that each stands for; 0 where its target is a gap
    slopes: np.ndarray  # (rows, outputs): the weighted loss's gradient in the outputs
    bends: np.ndarray  # (rows, outputs, outputs): its Hessian
    pearson: np.ndarray  # (rows, outputs): the squared Pearson residuals, weighted
    groups: np.ndarray | None  # as in `Problem`

    @property
    def copies(self) -> np.ndarray:
        """(rows,): `counts`, whatever the output. It is safe to divide by."""
        return self.counts.max(axis=1).clip(1)


@dataclass(frozen=True)
class Inverse:
    """A Hessian's pseudo-inverse."""

    matrix: np.ndarray  # (size, size)
    spanned: np.ndarray  # (size,): the share of each coordinate that the rows determine
    null_space: np.ndarray  # (size, nullity)

    @classmethod
    def of(cls, lower_triangle: np.ndarray) -> "Inverse":
        eigenvalues, vectors = np.linalg.eigh(lower_triangle, "L")
        kept = eigenvalues > 1e-12 * eigenvalues[-1]
        matrix = (vectors[:, kept] / eigenvalues[kept]) @ vectors[:, kept].T
        return cls(matrix, np.square(vectors[:, kept]).sum(axis=1), vectors[:, ~kept])

    def leaves_open(self, readings: np.ndarray) -> np.ndarray:
        """For each row of `readings`: whether collinear columns leave that combination undetermined."""
        return np.linalg.norm(readings @ self.null_space, axis=1) > 1e-5 * np.linalg.norm(readings, axis=1)


class Information:
    """Iterating makes a pass over the rows.

    A flat array, of `size` = outputs × columns, has the first output's coefficients first.
    """

    def __init__(self, design: Design, objective: Objective, theta: np.ndarray, ridge: float) -> None:
        """`theta` is (columns, outputs) in the user's units, and minimises the loss plus `ridge`·‖θ‖²."""
        self.design, self.objective, self.outputs = design, objective, objective.outputs
        self.scaling = scaling = standardise(design, ridge)
        self.columns, self.scaled = len(scaling.scales), scaling.from_users_units(theta)
        self.penalty = np.tile(2 * scaling.penalty * scaling.weight, self.outputs)  # (size,): its curvature
        # Each row turns the flat, scaled θ into one coefficient. Softmax's sum to 0 across classes.
        across = np.eye(self.outputs) - (0 if isinstance(objective, Separate) else 1 / self.outputs)
        self.readings = np.kron(across, scaling.in_users_units(np.eye(self.columns)))

        self.observations, self.pearson = np.zeros(self.outputs), np.zeros(self.outputs)
        hessian = np.zeros((self.outputs, self.columns, self.outputs, self.columns))
        for rows in self:
            self.observations += rows.counts.sum(axis=0)
            self.pearson += rows.pearson.sum(axis=0)
            for a in range(self.outputs):
                for b in [a] if isinstance(objective, Separate) else range(a + 1):
                    hessian[a, :, b] += (rows.X.T * rows.bends[:, a, b]) @ rows.X
        self.hessian = hessian.reshape(len(self.penalty), -1)  # of the loss alone; only its lower triangle
        self.inverse = Inverse.of(self.hessian + np.diag(self.penalty))
        self.ranks = self.inverse.spanned.reshape(self.outputs, -1).sum(axis=1).round(6)  # (outputs,)

    def __iter__(self) -> Iterator[FittedRows]:
        objective, scaling = self.objective, self.scaling
        for problem in self.design:
            for block, X in problem.matrices():
                kept = np.flatnonzero(problem.weights[block])
                rows, X = block.start + kept, (X[kept] - scaling.means) / scaling.scales
                y, z = problem.targets[rows], X @ self.scaled
                weights = problem.weights[rows, None] * objective.target_width
                slopes = weights * objective.gradient(z, y)
                counts = ~np.isnan(y) * np.ones(z.shape)
                if problem.counts is not None:
                    counts *= problem.counts[rows, None]
                if objective.link == "exp":  # Fisher's information, as GLMs use
                    y = np.where(np.isnan(y), np.nan, objective.predict(z))
                own, coupling = objective.curvature(z, y)
                bends = own[..., None] * np.eye(self.outputs)
                bends = bends if coupling is None else bends - coupling[..., None] * coupling[:, None]
                pearson = np.divide(slopes**2, 2 * weights * own, out=np.zeros(z.shape), where=own > 0)
                groups = None if problem.groups is None else problem.groups[rows]
                yield FittedRows(
                    X, problem.weights[rows], counts, slopes, weights[..., None] * bends, pearson, groups
                )

    @property
    def residual_freedom(self) -> np.ndarray:
        """(outputs,)."""
        return (self.observations - self.ranks).clip(1)

    def is_exact(self, extremes: np.ndarray) -> bool:
        """Whether the residuals are only the rounding of targets that have these (2, targets) extremes."""
        rounding = 1e-24 * self.scaling.weight * np.square(extremes).max(axis=0)
        return has_dispersion(self.objective) and bool((self.pearson <= rounding).all())

    @cached_property
    def _cells(self) -> np.ndarray:
        """The inverse as (outputs, outputs, columns, columns)."""
        shape = (self.outputs, self.columns)
        return self.inverse.matrix.reshape(*shape, *shape).transpose(0, 2, 1, 3)

    def own_inverse(self, output: int) -> np.ndarray:
        """(columns, columns): the inverse Hessian if only this output's coefficients were fitted."""
        own = slice(output * self.columns, (output + 1) * self.columns)
        return Inverse.of(self.hessian[own, own] + np.diag(self.penalty[own])).matrix

    def leverages(self, rows: FittedRows) -> np.ndarray:
        """(rows, outputs, outputs): how far each single observation moves its own outputs."""
        quadratic = ((rows.X @ self._cells) * rows.X).sum(axis=-1).transpose(2, 0, 1)
        return rows.bends @ quadratic / rows.copies[:, None, None]

    @cached_property
    def _gains(self) -> np.ndarray:
        shape = (self.outputs, self.columns)
        gains = (self.inverse.matrix @ self.readings.T).reshape(*shape, *shape)
        gains = np.einsum("kikj->kij", gains)
        return gains / np.abs(gains).max(axis=1, keepdims=True).clip(min=1e-300)

    def influences(self, rows: FittedRows, output: int) -> np.ndarray:
        """(rows, columns): how far a row's noise moves each of this output's coefficients.

        Its square is the row's part in the classical variance. Each column has a unit of its own.
        """
        bends = rows.bends[:, output, output].clip(0) / self.scaling.weight
        return rows.X @ self._gains[output] * np.sqrt(bends)[:, None]

    def errors(self, covariance: np.ndarray) -> np.ndarray:
        """(size,): the standard errors in the user's units, from the scaled θ's (size, size) covariance."""
        return np.sqrt(((self.readings @ covariance) * self.readings).sum(axis=1).clip(0))
