"""What held-out rows say to correct: a classifier's confidence, and a regressor's quantiles."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from plainnet.encoders.numbers import in_proportion
from plainnet.model.objectives import Objective, Quantiles
from plainnet.model.target import Target
from plainnet.training.held_out import HeldOut

_FEWEST_ROWS = 20
_CALIBRATION_VALUES = 500_000  # of the held-out outputs; more would only cost time
_TEMPERATURE_PRIOR = 8.0  # the squared log factor costs this much log likelihood, so few rows change little
# Averaging members softens their probabilities, so it does part of a temperature's work.
_SHARE_OF_SOFTENING = 0.7


def fit_confidence(
    objective: Objective, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The factor on held-out logits, 1 / temperature, that gives the least log loss; and that loss."""
    if len(logits) < _FEWEST_ROWS:
        return 1.0, 0.0
    step = 1 + logits.size // _CALIBRATION_VALUES
    logits, targets, weights = logits[::step].astype(np.float64), targets[::step], weights[::step]

    def cost(log_factor: float) -> float:
        losses = objective.losses(logits * np.exp(log_factor), targets) * objective.target_width
        return float(np.sum(losses * weights)) + _TEMPERATURE_PRIOR * log_factor**2

    best = minimize_scalar(cost, bounds=(-2.5, 1), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun) / len(logits) / objective.target_width


def calibrated(target: Target, held_out: HeldOut) -> tuple[HeldOut, float]:
    """A classifier's held-out rows with their logits scaled to suit them, and that factor."""
    if target.is_regression:
        return held_out, 1.0
    factor = fit_confidence(target.objective, held_out.outputs, held_out.targets, held_out.weights)[0]
    return replace(held_out, outputs=held_out.outputs * factor), factor


def confidence_for(factor: float, members: int) -> float:
    """The factor for members that are to be averaged, from that for one alone."""
    return factor**_SHARE_OF_SOFTENING if factor < 1 and members > 1 else factor


def fit_shifts(objective: Objective, held_out: HeldOut) -> np.ndarray:
    """(outputs,): what to add to a last layer, so that each quantile has its share of the rows under it.

    A network's errors are smaller on its own rows than on new ones, so its quantiles lie too close together.
    Every other kind of output gets 0.
    """
    shifts, count = np.zeros(objective.outputs), len(held_out.row_ids)
    if not isinstance(objective, Quantiles) or count < _FEWEST_ROWS:
        return shifts
    excesses = objective.linked(held_out.targets) - held_out.outputs  # (rows, outputs)
    # A new row's excess falls below the k-th smallest of n with the chance k / (n + 1).
    chances = np.arange(1, count + 1) / (count + 1)
    for output, level in enumerate(objective.levels, 1):
        order = np.argsort(excesses[:, output])
        ranked = excesses[order[in_proportion(held_out.weights[order], count)], output]
        # A level that is beyond every row's chance may only move outwards.
        shifts[output] = np.interp(level, chances, ranked, left=min(ranked[0], 0), right=max(ranked[-1], 0))
    return shifts
