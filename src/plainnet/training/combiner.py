"""The stage of a fit that makes one model of the runs: each is calibrated, then weighted on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.objectives import Quantiles
from plainnet.model.record import CandidateRecord
from plainnet.model.target import SMALLEST_PROBABILITY, Target
from plainnet.training.baselines import fit_trust, trusted_plan, trusted_rows
from plainnet.training.calibration import calibrated, confidence_for, fit_shifts
from plainnet.training.candidate import Run
from plainnet.training.held_out import HeldOut, is_beyond_chance
from plainnet.training.recipe import Recipe
from plainnet.training.runs import Runs

PRIOR_STRENGTH = 9.0  # in log likelihood, shared by the candidates: how hard the weights are drawn together
LEAST_WEIGHT = 0.05  # a candidate with less would only slow prediction

_MOST_ROWS = 30_000
_CLEARLY_BETTER = 0.95  # a control's error must be under this share of the others'
_BEYOND_CHANCE = 2.0  # standard errors


@dataclass(frozen=True)
class Combiner:
    """The weights, the confidences and the held-out rows have an entry for each finished run."""

    weights: np.ndarray
    confidences: tuple[float, ...]  # the factor on its logits: 1 / temperature
    held_out: tuple[HeldOut, ...]  # its corrected outputs, for the rows that every run held out
    shifts: np.ndarray  # (outputs,): added to every member's last layer, to calibrate any quantiles
    trust: float = 1.0  # the one factor on all the runs' corrections to their baselines, if they have any

    @classmethod
    def fit(cls, target: Target, recipe: Recipe, runs: Runs) -> "Combiner":
        shared_rows = reduce(np.intersect1d, (run.held_out.row_ids for run in runs.finished))
        confidences, held_out = [], []
        for run in runs.finished:
            rows = run.held_out.take(np.searchsorted(run.held_out.row_ids, shared_rows))
            rows, confidence = calibrated(target, rows) if run.candidate.calibrate else (rows, 1.0)
            confidences.append(confidence)
            held_out.append(rows)
        is_control = np.array([recipe.is_control(run.candidate) for run in runs.finished])
        weights = _weights(target, held_out, ~is_control, recipe.keeps_best_only)
        if all(run.candidate.unasked for run in compress(runs.finished, weights)):
            weights = (1 - LEAST_WEIGHT) * weights + LEAST_WEIGHT * np.eye(len(weights))[0]
        trust = fit_trust(target, _mean_outputs(held_out, weights))
        held_out = [trusted_rows(rows, trust) for rows in held_out]
        if is_control.any():
            control = _weights(target, held_out, is_control, recipe.keeps_best_only)
            if is_control.all() or _is_clearly_better(target, held_out, control, weights):
                weights = control
        shifts = np.zeros(target.objective.outputs)
        if recipe.first.calibrate:
            shifts = fit_shifts(target.objective, _mean_outputs(held_out, weights))
            held_out = [replace(rows, outputs=rows.outputs + shifts) for rows in held_out]
        return cls(weights, tuple(confidences), tuple(held_out), shifts, trust)

    def predicted(self, target: Target) -> np.ndarray:
        """The combined model's predictions for the held-out rows."""
        return _combined(target, self.held_out, self.weights)

    def model(self, target: Target, recipe: Recipe, runs: Runs) -> Ensemble:
        """The weighted members of the runs, with a record of every candidate."""
        quantiles = {"quantiles": target.objective.levels if isinstance(target.objective, Quantiles) else ()}
        members, records = list[Member](), list[CandidateRecord]()
        for number, run in enumerate(runs.finished):
            weight = float(self.weights[number])
            members += self._calibrated_members(number, run, recipe) if weight else []
            settings = recipe.settings_of(run.candidate) | quantiles | {"members": len(run.members)}
            error = _error(target, self.held_out[number], self.held_out[number].predicted(target))
            records.append(CandidateRecord(run.candidate.name, error, weight, run.seconds, settings))
        records += [
            CandidateRecord(candidate.name, None, 0.0, 0.0, recipe.settings_of(candidate))
            for candidate in runs.diverged
        ]
        plans = {plan: trusted_plan(plan, self.trust) for plan in {member.plan for member in members}}
        members = [replace(member, plan=plans[member.plan]) for member in members]
        # The model's history is that of the main run with the most weight.
        main = [number for number, run in enumerate(runs.finished) if not run.candidate.auxiliary]
        shown = max(main, key=lambda number: self.weights[number])
        return runs.finished[shown].as_model(target, members, records[shown].settings, records)

    def _calibrated_members(self, number: int, run: Run, recipe: Recipe) -> list[Member]:
        """The temperature and the shifts are folded into each last layer, so nothing else needs them."""
        # Members that trained on the same rows agree too well for their mean to be any softer.
        averaged = int(np.count_nonzero(self.weights)) if recipe.holdout.final_members else len(run.members)
        factor = confidence_for(self.confidences[number], averaged)
        weight = float(self.weights[number]) / sum(member.share for member in run.members)
        members = []
        for member in run.members:
            tempered = member.network.scaled(member.weights, factor)
            shifted = member.network.shifted(tempered, self.shifts)
            members.append(replace(member, weights=shifted, share=weight * member.share))
        return members


def _weights(target: Target, held_out: Sequence[HeldOut], among: np.ndarray, best_only: bool) -> np.ndarray:
    """A weight for each run, which is 0 unless `among` marks it."""
    weights, chosen = among.astype(np.float64), list(compress(held_out, among))
    if len(chosen) > 1 and best_only:
        errors = [_error(target, rows, rows.predicted(target)) or 0.0 for rows in chosen]
        weights[among] = np.eye(len(chosen))[np.argmin(errors)]
    elif len(chosen) > 1:
        weights[among] = weigh(target, chosen)
    return weights


def _is_clearly_better(
    target: Target, held_out: Sequence[HeldOut], control: np.ndarray, tried: np.ndarray
) -> bool:
    """Whether the runs do better under the weights `control` than under the weights `tried`.

    A small series adds little to the overall error, however wrong it is. So where the rows have baselines,
    the control must also be better with each error counted in its row's spreads, and by more than chance.
    """
    rows = held_out[int(tried.argmax())]
    predictions = [_combined(target, held_out, weights) for weights in (control, tried)]
    control_error, tried_error = (_error(target, rows, predicted) or 0.0 for predicted in predictions)
    if control_error >= _CLEARLY_BETTER * tried_error:
        return False
    if not (baseline := rows.baseline(target)):
        return True
    truth, weights = rows.answers(target)
    control_squares, tried_squares = (
        np.nansum(np.square((predicted[:, : target.width] - truth) / baseline.spreads), axis=1)
        for predicted in predictions
    )
    gains = weights * (tried_squares - control_squares)  # (rows,)
    return is_beyond_chance(gains, _BEYOND_CHANCE)


def _mean_outputs(held_out: Sequence[HeldOut], weights: np.ndarray) -> HeldOut:
    """The heaviest run's rows, with the weighted mean of all the runs' outputs."""
    outputs = np.tensordot(weights, [rows.outputs for rows in held_out], 1)
    return replace(held_out[int(weights.argmax())], outputs=outputs)


def _combined(target: Target, held_out: Sequence[HeldOut], weights: np.ndarray) -> np.ndarray:
    return np.tensordot(weights, [rows.predicted(target) for rows in held_out], 1)


def weigh(target: Target, held_out: Sequence[HeldOut], prior: float = PRIOR_STRENGTH) -> np.ndarray:
    """The weights under which the held-out rows are likeliest, with a prior for when they are few."""
    count, row_weights = len(held_out), held_out[0].weights
    if not len(row_weights):
        return np.full(count, 1 / count)
    effective_rows = row_weights.sum() ** 2 / np.square(row_weights).sum()
    some = slice(0, None, 1 + len(row_weights) // _MOST_ROWS)
    log_loss = _mean_log_loss(target, [rows.take(some) for rows in held_out])

    def cost(logits: np.ndarray) -> float:
        return effective_rows * log_loss(softmax(logits)) - prior * log_softmax(logits).mean()

    best = minimize(cost, np.zeros(count), method="L-BFGS-B", options={"eps": 1e-6, "maxiter": 50})
    weights = softmax(best.x)
    weights[weights < min(LEAST_WEIGHT, weights.max())] = 0
    return weights / weights.sum()


def _mean_log_loss(target: Target, held_out: Sequence[HeldOut]) -> Callable[[np.ndarray], float]:
    """From candidates' weights to their mixture's negative log likelihood for a row, but for a constant."""
    y, weights = held_out[0].targets, held_out[0].weights
    if target.is_regression:  # as if the errors were normal, of unknown size
        outputs = np.stack([rows.outputs for rows in held_out], axis=-1)
        losses = target.objective.losses
        return lambda shares: np.log(np.average(losses(outputs @ shares, y), weights=weights) + 1e-300) / 2
    truth = target.truth_of(y)
    chances = np.stack([target.chances(truth, target.decode(rows.outputs)) for rows in held_out], axis=-1)
    chances = chances.clip(min=SMALLEST_PROBABILITY)
    return lambda shares: -np.average(np.log(chances @ shares).sum(axis=1), weights=weights)


def _error(target: Target, held_out: HeldOut, predicted: np.ndarray) -> float | None:
    """The target's `error` of predictions for these rows, if there are any."""
    if not len(held_out.row_ids):
        return None
    (truth, weights), width = held_out.answers(target), len(target.labels) or target.width
    with np.errstate(over="ignore"):
        losses = target.row_losses(truth, predicted[:, :width])
    return float(target.error_from(np.average(losses, weights=weights)))
