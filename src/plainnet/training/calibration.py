"""What members predict for rows that they did not train on, and how far that says to trust them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from plainnet.engines.interface import Engine
from plainnet.model.ensemble import Ensemble
from plainnet.model.intervals import fit_intervals
from plainnet.model.network import Network
from plainnet.model.objectives import Objective
from plainnet.model.record import PredictionSummary
from plainnet.training.feeds import Feed
from plainnet.training.held_out import HeldOut
from plainnet.training.thresholds import Goal, meeting_goal

_MOST_VALUES = 2_000_000  # rows × outputs, for each member
_ENOUGH_ROWS = 50_000  # for each member; no further shard is read


def predict_held_out(engine: Engine, feed: Feed, network: Network, members: int) -> list[HeldOut]:
    """A part for each member and shard."""
    parts, first_place, taken = [], 0, 0
    for shard, (chunk, rows) in feed.validation(range(members)):
        examples = shard.validation or shard.examples
        rows = {
            member: each[:: 1 + len(each) * network.outputs // _MOST_VALUES] for member, each in rows.items()
        }
        for member, outputs in engine.outputs(chunk, rows).items():
            parts.append(shard.held_out(rows[member], outputs, first_place))
        first_place += examples.rows.length
        taken += max(map(len, rows.values()))
        if taken >= min(_ENOUGH_ROWS, _MOST_VALUES // network.outputs):
            break
    return parts


def averaged(parts: Sequence[HeldOut], network: Network) -> HeldOut:
    """Each row once, with the mean of the outputs of the members that held it out."""
    if not parts:
        targets = np.empty((0, network.objective.target_width), np.float32)
        return HeldOut(np.arange(0), np.empty((0, network.outputs)), targets, np.empty(0))
    places, firsts = np.unique(np.concatenate([part.places for part in parts]), return_index=True)
    sums, counts = np.zeros((len(places), network.outputs)), np.zeros((len(places), 1))
    for part in parts:
        rows = np.searchsorted(places, part.places)
        sums[rows] += part.outputs
        counts[rows] += 1
    whole = HeldOut(
        *(
            None if each[0] is None else np.concatenate(each)  # type: ignore[arg-type]
            for each in zip(*(vars(part).values() for part in parts), strict=True)
        )
    ).take(firsts)
    usable = (whole.weights > 0) & np.isfinite(sums).all(axis=1)
    return replace(whole, outputs=sums / counts).take(usable)


def with_decisions(
    model: Ensemble,
    held: HeldOut,
    predicted: np.ndarray,
    goal: Goal | None,
    class_weights: np.ndarray | None,
) -> Ensemble:
    """The model with what these predictions for held-out rows settle: its intervals, or its thresholds."""
    target = model.target
    if len(predicted):
        summary = PredictionSummary.of(predicted[:, : len(target.labels) or target.width])
        model = replace(model, record=replace(model.record, predictions=summary))
    truth, weights = held.answers(target, class_weights)
    if goal:
        return replace(model, target=meeting_goal(target, goal, truth, predicted, weights))
    if not (target.is_regression and target.width == 1):
        return model
    lowest = target.objective.lowest if target.error == "deviance" else None
    return replace(model, intervals=fit_intervals(predicted, truth[:, 0], weights, lowest))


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


def confidence_for(factor: float, members: int) -> float:
    """The factor for members that are to be averaged, from that for one alone."""
    return factor**_SHARE_OF_SOFTENING if factor < 1 and members > 1 else factor
