"""From trained candidates to one model: each is calibrated, then weighted on the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from plainnet.model.ensemble import Ensemble
from plainnet.model.record import Candidate, TrainingRecord
from plainnet.model.target import SMALLEST_PROBABILITY, Target
from plainnet.training.calibration import confidence_for, fit_confidence, with_decisions
from plainnet.training.held_out import HeldOut
from plainnet.training.members import Run
from plainnet.training.settings import Settings
from plainnet.training.thresholds import Goal

PRIOR_STRENGTH = 9.0  # in log likelihood, shared by the candidates: how hard the weights are drawn together
LEAST_WEIGHT = 0.05  # a candidate with less would only slow prediction

_MOST_ROWS = 30_000
# Held-out rows see one member each, and members trained to the end gain more from being averaged.
_AVERAGING_ALLOWANCE = 0.13


def choose_weights(target: Target, runs: Sequence[Run], blend: bool) -> np.ndarray:
    """Without `blend`, the candidate that should do best alone gets all the weight."""
    if len(runs) == 1:
        return np.ones(1)
    if blend:
        return weigh(target, _calibrated(target, runs)[0])
    return np.eye(len(runs))[np.argmin([_expected_loss(run, target) for run in runs])]


def combine(
    target: Target,
    runs: Sequence[Run],
    weights: np.ndarray,
    diverged: Sequence[Settings],
    goal: Goal | None = None,
    class_weights: np.ndarray | None = None,
) -> Ensemble:
    held, fitted = _calibrated(target, runs)
    members, candidates = [], []
    for run, own, factor, weight in zip(runs, held, fitted, weights.tolist(), strict=True):
        settings = run.settings
        # Members that trained on the same rows agree too well for their mean to be any softer.
        factor = confidence_for(
            factor, int(np.count_nonzero(weights)) if settings.final_members else len(run.members)
        )
        candidates.append(
            Candidate(settings.name, _error(target, own), weight, run.seconds, settings.as_record())
        )
        # The temperature is folded into each last layer, so that nothing that walks the layers needs it.
        members += [
            replace(each, weights=each.network.scaled(each.weights, factor), share=weight)
            for each in run.members
            if weight
        ]
    candidates += [Candidate(each.name, None, 0.0, 0.0, each.as_record()) for each in diverged]
    # Trees and the linear candidate have no layers whose training could be shown.
    leader = max(zip(weights, runs, strict=True), key=lambda pair: (not pair[1].settings.companion, pair[0]))[
        1
    ]
    record = TrainingRecord(
        leader.progress.history,
        leader.settings.as_record(),
        tuple(member.kept_epoch for member in leader.progress.members),
        candidates=tuple(candidates),
    )
    predicted = np.tensordot(weights, [own.predicted(target) for own in held], 1)
    return with_decisions(Ensemble(target, tuple(members), record), held[0], predicted, goal, class_weights)


def weigh(target: Target, held: Sequence[HeldOut], prior: float = PRIOR_STRENGTH) -> np.ndarray:
    """The weights under which the held-out rows are likeliest, with a prior for when they are few."""
    count, weights = len(held), held[0].weights
    if not len(weights):
        return np.full(count, 1 / count)
    rows = weights.sum() ** 2 / np.square(weights).sum()  # as many equal rows would tell as much
    surprise = _mean_surprise(
        target, [own.take(slice(0, None, 1 + len(weights) // _MOST_ROWS)) for own in held]
    )

    def cost(logits: np.ndarray) -> float:
        return rows * surprise(softmax(logits)) - prior * log_softmax(logits).mean()

    found = softmax(
        minimize(cost, np.zeros(count), method="L-BFGS-B", options={"eps": 1e-6, "maxiter": 50}).x
    )
    found[found < min(LEAST_WEIGHT, found.max())] = 0
    return found / found.sum()


def _mean_surprise(target: Target, held: Sequence[HeldOut]) -> Callable[[np.ndarray], float]:
    """From candidates' weights to the blend's negative log likelihood for a row, but for a constant."""
    y, weights = held[0].targets, held[0].weights
    if target.is_regression:  # as if the errors were normal, of unknown size
        outputs = np.stack([own.outputs for own in held], axis=-1)
        losses = target.objective.losses
        return lambda shares: np.log(np.average(losses(outputs @ shares, y), weights=weights) + 1e-300) / 2
    chances = np.stack(
        [target.chances(target.truth_of(y), target.decode(own.outputs)) for own in held], axis=-1
    )
    chances = chances.clip(min=SMALLEST_PROBABILITY)
    return lambda shares: -np.average(np.log(chances @ shares).sum(axis=1), weights=weights)


def _calibrated(target: Target, runs: Sequence[Run]) -> tuple[list[HeldOut], list[float]]:
    """The runs' outputs for the rows that all have one for, times their confidences; and those."""
    shared = reduce(np.intersect1d, (run.held_out.places for run in runs))
    held = [run.held_out.take(np.searchsorted(run.held_out.places, shared)) for run in runs]
    factors = [_confidence(target, run.settings, own) for run, own in zip(runs, held, strict=True)]
    pairs = zip(held, factors, strict=True)
    return [replace(own, outputs=own.outputs * factor) for own, factor in pairs], factors


def _confidence(target: Target, settings: Settings, held: HeldOut) -> float:
    if target.is_regression or not settings.calibrate:
        return 1.0
    return fit_confidence(target.objective, held.outputs, held.targets, held.weights)[0]


def _error(target: Target, held: HeldOut) -> float | None:
    if not len(held.places):
        return None
    (truth, weights), width = held.answers(target), len(target.labels) or target.width
    with np.errstate(over="ignore"):
        losses = target.row_losses(truth, held.predicted(target)[:, :width])
    return float(target.error_from(np.average(losses, weights=weights)))


def _expected_loss(run: Run, target: Target) -> float:
    held, objective = run.held_out, target.objective.point
    if not len(held.targets):
        return 0.0
    if target.is_regression:
        loss = float(
            np.mean(objective.losses(held.outputs[:, : objective.outputs], held.targets) * held.weights)
        )
    else:
        _, loss = fit_confidence(objective, held.outputs, held.targets, held.weights)
    if run.settings.keep_best or run.settings.members == 1:
        return loss
    # Members that have learnt nothing gain nothing, so the allowance is at most what they have learnt.
    learnt = objective.constant_loss(held.targets, held.weights) * held.weights.mean() - loss
    return loss - float(np.clip(learnt, 0, _AVERAGING_ALLOWANCE * loss))
