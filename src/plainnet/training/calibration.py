"""What the members' held-out predictions say about how far to trust them: a temperature, and intervals."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from plainnet.model.ensemble import Ensemble
from plainnet.model.intervals import fit_intervals
from plainnet.model.objectives import Objective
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


def calibrated(model: Ensemble, held: HeldOut, temperature: bool) -> Ensemble:
    """The model with intervals or, if asked, with its logits scaled to suit the held-out rows."""
    target = model.target
    if target.is_regression and target.width == 1:
        truth = (
            held.targets[:, 0] if target.center is None else held.targets[:, 0] * target.scale + target.center
        )
        return replace(model, intervals=fit_intervals(target.decode(held.outputs), truth.astype(np.float64)))
    if target.is_regression or not temperature:
        return model
    factor, _ = fit_confidence(target.objective, held.outputs, held.targets, held.weights)
    if factor < 1 and len(model.members) > 1:
        factor **= _SHARE_OF_SOFTENING
    # It is folded into each last layer, so that nothing that walks the layers needs to know of it.
    members = (replace(each, weights=each.network.scaled(each.weights, factor)) for each in model.members)
    return replace(model, members=tuple(members))
