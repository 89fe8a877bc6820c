"""How far a classifier's held-out rows say to trust its logits."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from plainnet.model.objectives import Objective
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
