"""Cross-validation for linear models: choosing the penalty, and predicting rows that a fit did not see."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plainnet.datasets.copies import with_copies
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import cross_validation_folds, dealt_folds
from plainnet.model.objectives import Objective
from plainnet.support.errors import PlainnetWarning, require
from plainnet.training.held_out import HeldOut
from plainnet.training.linear.problem import Design, Problem
from plainnet.training.linear.solvers import Penalty, optimum, penalised_path

FOLDS = 5
_PATH_LENGTH = 100
_STRIDE, _MOST_STRIDES = 10**0.5, 16
_ROUGH = 1e-4  # the share of a loss that is too small to matter in choosing
_ENOUGH_ROWS, _WORK_FOR_A_FOLD = 5_000, 2e7  # held out in all; in stored values × outputs, over the folds


@dataclass(frozen=True)
class Folds:
    """Each row's fold, for a shard's number and length. Rows of the fold -1 are never held out."""

    labels: Callable[[int, int], np.ndarray]
    count: int
    by_time: bool = False  # a fold then trains only on those before it

    @classmethod
    def of(cls, data: Dataset) -> "Folds":
        """The split is fixed, so that a linear model has no randomness. Shards are shuffled already."""
        if data.stream:
            return cls(lambda _, length: np.arange(length) % FOLDS, FOLDS)
        data = with_copies(data)
        units = data.rows if data.units is None else data.units.max() + 1
        require(
            units >= 2 * FOLDS or data.keys, f"Cross-validation needs {2 * FOLDS} different rows or more."
        )
        if not data.keys:
            dealt = dealt_folds(data, FOLDS, seed=0)
            return cls(lambda *_: dealt, FOLDS)
        folds, labels = cross_validation_folds(data, min(FOLDS, units), seed=0), np.full(data.rows, -1)
        for number, fold in enumerate(folds):
            labels[fold.validation] = number
        return cls(lambda *_: labels, len(folds), data.times is not None)

    def trains(self, labels: np.ndarray, fold: int) -> np.ndarray:
        return labels < fold if self.by_time else labels != fold

    def training(self, design: Design, fold: int) -> Design:
        def change(index: int, problem: Problem) -> Problem:
            return replace(
                problem, weights=problem.weights * self.trains(self.labels(index, problem.length), fold)
            )

        return design.changed(change)

    def held_out(self, design: Design, fold: int, theta: np.ndarray) -> HeldOut:
        """Those of the first shard, which is a fair sample."""
        first = design.first
        rows = np.flatnonzero((self.labels(0, first.length) == fold) & (first.weights > 0))
        outputs = first.outputs(theta if first.intercept else np.vstack([np.zeros(theta.shape[1]), theta]))
        return HeldOut(rows, outputs[rows], first.targets[rows], first.weights[rows])

    def worth_fitting(self, design: Design, outputs: int) -> range:
        """The last few, where those hold rows enough to choose by, or where fits are slow."""
        first = design.first
        work = (
            (first.dense.size + (0 if first.sparse is None else 10 * first.sparse.nnz))
            * outputs
            * design.count
        )
        wanted = min(
            np.ceil(_ENOUGH_ROWS * self.count / first.length), np.ceil(_WORK_FOR_A_FOLD / (work + 1))
        )
        return range(max(0, self.count - int(wanted)), self.count)


def held_out_outputs(
    design: Design, objective: Objective, penalty: Penalty, folds: Folds, start: np.ndarray
) -> list[HeldOut]:
    with warnings.catch_warnings(action="ignore", category=PlainnetWarning):
        return [
            folds.held_out(
                design,
                fold,
                optimum(folds.training(design, fold), objective, penalty, None, start, _ROUGH**2)[0],
            )
            for fold in range(folds.count)
        ]


def walk_to_best_strength(
    design: Design, objective: Objective, l1_ratio: float, folds: Folds, tolerance: float | None = None
) -> tuple[float, np.ndarray]:
    """From 0.5, stride towards stronger or else weaker penalties for as long as the held-out loss falls.

    Returns the best, and a fold's θ under it, which is near that of all the rows.
    """
    trainings = {
        fold: folds.training(design, fold) for fold in folds.worth_fitting(design, objective.outputs)
    }

    def judge(strength: float, starts: dict[int, np.ndarray]) -> tuple[float, dict[int, np.ndarray]]:
        loss, thetas = 0.0, {}
        for fold, own in trainings.items():
            with warnings.catch_warnings(action="ignore", category=PlainnetWarning):
                thetas[fold] = optimum(
                    own, objective, Penalty(strength, l1_ratio), None, starts.get(fold), tolerance or _ROUGH
                )[0]
            held = folds.held_out(design, fold, thetas[fold])
            loss += held.weights @ objective.losses(held.outputs, held.targets)
        return loss, thetas

    best = 0.5 * float(design.first.weights.mean())
    lowest, thetas = judge(best, {})
    for stride in (_STRIDE, 1 / _STRIDE):
        strength, latest, moved = best, thetas, False
        for _ in range(_MOST_STRIDES):
            loss, latest = judge(strength := strength * stride, latest)
            empty = not any(theta[design.first.intercept :].any() for theta in latest.values())
            if loss < lowest * (1 - _ROUGH):
                best, lowest, thetas, moved = strength, loss, latest, True
            elif not (empty and stride < 1):  # a lasso that keeps nothing may yet keep something
                break
        if moved:
            break
    return best, thetas[folds.count - 1]


def best_strength_for_least_squares(design: Design, l1_ratio: float, folds: Folds) -> float:
    """One pass gives each fold's XᵀX, and whole paths of penalties then cost nothing in the rows."""
    first, start = design.first, int(design.first.intercept)
    columns, size = first.width + start, first.width + start + first.targets.shape[1]
    grams, shift = np.zeros((folds.count + 1, size, size)), None  # the last is for the fold -1
    for index, problem in enumerate(design):
        labels, roots = folds.labels(index, problem.length), np.sqrt(problem.weights)[:, None]
        for rows, X in problem.matrices():
            values = np.hstack([X, problem.targets[rows]])
            if shift is None:  # near the means, so that large offsets cost no digits
                shift = values.mean(axis=0) * (np.arange(size) > 0) * start
            values -= shift
            values *= roots[rows]
            for fold in np.unique(labels[rows]):
                own = values[labels[rows] == fold]
                grams[fold] += own.T @ own

    def centred(gram: np.ndarray) -> np.ndarray:
        return gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0] if start else gram

    whole, width = centred(grams.sum(axis=0)), first.width
    squares, target_squares = np.split(np.diag(whole), [width])
    if not (squares > 0).any() or not target_squares.any():
        return 1.0
    least = squares[squares > 0].min()
    if l1_ratio:  # from the strength that keeps nothing, to well under what noise alone would pass
        noise = np.sqrt(least * target_squares.max() / sum(problem.weights.sum() for problem in design))
        highest = max(np.abs(whole[:width, width:]).max(), noise) / l1_ratio
        strengths = np.geomspace(highest, min(noise / 100, highest / 1000), _PATH_LENGTH)
    else:
        strengths = np.geomspace(100 * squares.max(), least * 1e-6, _PATH_LENGTH)

    errors = np.zeros(len(strengths))
    for fold in range(folds.count):
        gram = grams[folds.trains(np.array([*range(folds.count), -1]), fold)].sum(axis=0)
        norms = np.sqrt(np.diag(own := centred(gram)).clip(min=1e-300))
        eigenvalues, vectors = np.linalg.eigh(own / norms / norms[:, None])
        root = np.sqrt(eigenvalues.clip(0))[:, None] * vectors.T * norms
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a lasso has not converged
            slopes = penalised_path(root[:, :width], root[:, width:], strengths, l1_ratio, 1e-6)
        # Each column of these turns a row of [1, X, Y] into an error.
        mixes = np.concatenate([slopes, np.tile(-np.eye(size - columns), (len(strengths), 1, 1))], axis=1)
        if start:
            mixes = np.concatenate([-(gram[0, 1:] / gram[0, 0] @ mixes)[:, None], mixes], axis=1)
        errors += (mixes * (grams[fold] @ mixes)).sum(axis=(1, 2))
    return float(strengths[errors.argmin()])
