"""Cross-validation for linear models: choosing the penalty, and predicting rows that a fit did not see."""

import warnings
from dataclasses import replace

import numpy as np

from plainnet.model.objectives import Objective
from plainnet.support.errors import PlainnetWarning
from plainnet.training.held_out import HeldOut
from plainnet.training.linear.problem import Design, Problem
from plainnet.training.linear.solvers import Penalty, optimum, penalised_path

_PATH_LENGTH = 100
_STRIDE, _MOST_STRIDES = 10**0.5, 16
_ROUGH = 1e-4  # the share of a loss that is too small to matter in choosing
_ONLY_ROUNDING = 1e-12  # of a column's squares, that centring leaves
_ENOUGH_ROWS, _WORK_FOR_A_FOLD = 5_000, 2e7  # held out in all; in stored values × outputs, over the folds
_VERY_ROUGH = 1e-2  # as `_ROUGH`, where only the spread of the held-out probabilities matters
_ENOUGH_FOR_A_SUMMARY = 3_000  # held-out rows
_ROWS_A_COEFFICIENT, _MOST_ROWS = 200, 20_000  # with so many, a fit does no better on its own rows


def _training_rows(design: Design, fold: int) -> Design:
    """The design with no weight on the rows that this fold does not train on."""

    def reweighted(problem: Problem) -> Problem:
        weights, rows = np.zeros(problem.length), problem.folds[fold].training
        weights[rows] = problem.weights[rows]
        return replace(problem, weights=weights)

    return design.changed(reweighted)


def _held_out(design: Design, fold: int, theta: np.ndarray) -> HeldOut:
    """The fold's rows in the first shard, which is a fair sample, with θ's outputs for them."""
    return _outputs_for(design.first, design.first.folds[fold].validation, theta)


def _outputs_for(problem: Problem, rows: np.ndarray, theta: np.ndarray) -> HeldOut:
    """θ's, for those of these rows that have any weight."""
    rows = rows[problem.weights[rows] > 0]
    outputs = problem.outputs(theta if problem.intercept else np.vstack([np.zeros(theta.shape[1]), theta]))
    return HeldOut(rows, outputs[rows], problem.targets[rows], problem.weights[rows])


def _folds_worth_fitting(design: Design, outputs: int, enough_rows: int = _ENOUGH_ROWS) -> range:
    """The last few, where those hold rows enough to choose by, or where fits are slow."""
    first, count = design.first, len(design.first.folds)
    stored_values = first.dense.size + (0 if first.sparse is None else 10 * first.sparse.nnz)
    work = stored_values * outputs * design.count
    wanted = min(np.ceil(enough_rows * count / first.length), np.ceil(_WORK_FOR_A_FOLD / (work + 1)))
    return range(max(0, count - int(wanted)), count)


def held_out_outputs(
    design: Design, objective: Objective, penalty: Penalty, start: np.ndarray
) -> list[HeldOut]:
    """For each fold: the outputs for its rows of a fit on its training rows, which starts from `start`."""
    parts = []
    for fold in range(len(design.first.folds)):
        with warnings.catch_warnings(action="ignore", category=PlainnetWarning):
            theta = optimum(_training_rows(design, fold), objective, penalty, None, start, _ROUGH**2)[0]
        parts.append(_held_out(design, fold, theta))
    return parts


def rough_held_out_outputs(
    design: Design, objective: Objective, penalty: Penalty, theta: np.ndarray, rows: int
) -> list[HeldOut]:
    """As `held_out_outputs`, for a small share of the time that θ, the fit on all these `rows`, took."""
    first = design.first
    units = rows if first.groups is None else len(np.unique(first.groups))
    if units >= _ROWS_A_COEFFICIENT * theta.size:
        return [_outputs_for(first, np.arange(0, first.length, 1 + first.length // _MOST_ROWS), theta)]
    if not any(len(fold.validation) for fold in first.folds):
        return []
    # Without a penalty, nothing would draw θ back from a held-out row that it had fitted perfectly.
    start, parts = theta if penalty.strength else None, []
    for fold in _folds_worth_fitting(design, objective.outputs, _ENOUGH_FOR_A_SUMMARY):
        training = _training_rows(design, fold)
        if share := float(training.first.weights.sum() / (first.weights.sum() or 1)):
            as_strong = replace(penalty, strength=penalty.strength * share)  # for each row
            with warnings.catch_warnings(action="ignore", category=PlainnetWarning):
                fitted = optimum(training, objective, as_strong, None, start, _VERY_ROUGH)[0]
            parts.append(_held_out(design, fold, fitted))
    return parts


def walk_to_best_strength(
    design: Design, objective: Objective, l1_ratio: float, tolerance: float | None = None
) -> tuple[float, np.ndarray]:
    """From 0.5, stride towards stronger or else weaker penalties for as long as the held-out loss falls.

    Returns the best, and a fold's θ under it, which is near that of all the rows.
    """
    trainings = {
        fold: _training_rows(design, fold) for fold in _folds_worth_fitting(design, objective.outputs)
    }

    def judge(strength: float, starts: dict[int, np.ndarray]) -> tuple[float, dict[int, np.ndarray]]:
        loss, thetas = 0.0, {}
        for fold, training in trainings.items():
            with warnings.catch_warnings(action="ignore", category=PlainnetWarning):
                thetas[fold] = optimum(
                    training,
                    objective,
                    Penalty(strength, l1_ratio),
                    None,
                    starts.get(fold),
                    tolerance or _ROUGH,
                )[0]
            held = _held_out(design, fold, thetas[fold])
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
    return best, thetas[max(thetas)]


def _grams_by_fold(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix of [1, X, Y] over each fold's held-out rows, and last over all the other rows.

    Also a (folds, folds + 1) mask: those sets of rows that each fold trains on.
    """
    first, count = design.first, len(design.first.folds)
    size = first.intercept + first.width + first.targets.shape[1]
    grams, trains_on, shift = np.zeros((count + 1, size, size)), np.zeros((count, count + 1), bool), None
    for problem in design:
        sets, roots = np.full(problem.length, count), np.sqrt(problem.weights)[:, None]
        for number, fold in enumerate(problem.folds):
            sets[fold.validation] = number
        for number, fold in enumerate(problem.folds):
            trains_on[number, sets[fold.training]] = True
        for rows, X in problem.matrices():
            values = np.hstack([X, problem.targets[rows]])
            if shift is None:  # near the means, so that large offsets cost no digits
                shift = values.mean(axis=0) * (np.arange(size) > 0) * first.intercept
            values -= shift
            values *= roots[rows]
            for number in np.unique(sets[rows]):
                chosen = values[sets[rows] == number]
                grams[number] += chosen.T @ chosen
    return grams, trains_on


def best_strength_for_least_squares(design: Design, l1_ratio: float) -> float:
    """One pass gives each fold's XᵀX, and whole paths of penalties then cost nothing in the rows."""
    first, start = design.first, int(design.first.intercept)
    columns, size = first.width + start, first.width + start + first.targets.shape[1]
    grams, trains_on = _grams_by_fold(design)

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
    for fold, trained_on in enumerate(trains_on):
        gram = grams[trained_on].sum(axis=0)
        moments = centred(gram)
        # A column that is constant in this fold has only rounding left, which must not be scaled up.
        varies = np.diag(moments) > _ONLY_ROUNDING * np.diag(gram)[start:]
        moments = moments * np.outer(varies, varies)
        norms = np.sqrt(np.where(varies, np.diag(moments), 1))
        eigenvalues, vectors = np.linalg.eigh(moments / norms / norms[:, None])
        root = np.sqrt(eigenvalues.clip(0))[:, None] * vectors.T * norms
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a lasso has not converged
            slopes = penalised_path(root[:, :width], root[:, width:], strengths, l1_ratio, 1e-6)
        # Each column of these turns a row of [1, X, Y] into an error.
        mixes = np.concatenate([slopes, np.tile(-np.eye(size - columns), (len(strengths), 1, 1))], axis=1)
        if start:
            mixes = np.concatenate([-(gram[0, 1:] / gram[0, 0] @ mixes)[:, None], mixes], axis=1)
        errors += (mixes * (grams[fold] @ mixes)).sum(axis=(1, 2))
    return float(strengths[errors.argmin()])
