"""Training relative to each row's baseline, as `model.baselines` predicts."""

from dataclasses import replace

import numpy as np

from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.encoders.series.encoders import SpreadEncoder
from plainnet.model.baselines import counts_in_spreads
from plainnet.model.objectives import Objective
from plainnet.model.target import Target
from plainnet.training.held_out import HeldOut

_HEAVIEST = 0.9  # the quantile of the spreads above which a row's weight grows no more
_TRUSTS = np.linspace(0.25, 1, 16)
_TOLERANCE = 1.03  # of the held-out error with the corrections in full


def relative_examples(examples: Examples, objective: Objective) -> Examples:
    """With the targets as the network is to give them, and weights to suit. The rows must have an offset."""
    offset, spread = examples.rows.parts["offset"], examples.rows.spread
    if spread is None:  # as in an earlier release's plan
        return replace(examples, targets=examples.targets - offset)
    if counts_in_spreads(objective):
        targets = (examples.targets - offset) / spread
        # Weighted by their spreads, the errors add up as those in the user's units do.
        units = np.minimum(spread, np.quantile(spread, _HEAVIEST, axis=0, method="lower"))
        factors = units.mean(axis=1)
    else:
        # As with an exposure, the loss of a ratio is that of the amounts, but for a factor.
        units = np.exp(offset)
        targets = examples.targets / units
        # A baseline that is far less sure than most, as in a first year, would drown the rest in its noise.
        doubts = (spread / units).mean(axis=1)
        factors = units.mean(axis=1) ** objective.degree * np.minimum(1, np.median(doubts) / doubts) ** 2
    weights = factors / factors.mean() * (1 if examples.weights is None else examples.weights)
    target_units = None if examples.target_units is None else examples.target_units * units.mean(axis=0)
    return Examples(examples.rows, targets, weights.astype(np.float32), target_units)


def fit_trust(target: Target, held_out: HeldOut) -> float:
    """A factor on the networks' corrections to their baselines: the least that costs held-out rows little.

    Those rows follow straight after training, and flatter whatever was true only for a while. Quantiles
    are left whole, since their outputs are widths as well.
    """
    objective = target.objective
    if held_out.spread is None or not counts_in_spreads(objective) or objective.outputs > target.width:
        return 1.0
    truth, weights = held_out.answers(target)
    if not len(weights):
        return 1.0

    def errors(trust: float) -> np.ndarray:
        """The target's own error and the absolute one, which a few large rows do not decide."""
        predicted = trusted_rows(held_out, trust).predicted(target)
        mean_loss = np.average(target.row_losses(truth, predicted), weights=weights)
        absolute = np.nansum(weights[:, None] * np.abs(predicted - truth))
        return np.array([target.error_from(mean_loss), absolute])

    allowed = _TOLERANCE * errors(1.0)
    return next((float(trust) for trust in _TRUSTS if (errors(trust) <= allowed).all()), 1.0)


def trusted_rows(held_out: HeldOut, trust: float) -> HeldOut:
    """As a model with `trusted_plan` would predict them."""
    offset, spread = held_out.offset, held_out.spread
    if offset is None or spread is None:
        return held_out
    return replace(held_out, outputs=offset + (held_out.outputs - offset) * trust, spread=spread * trust)


def trusted_plan(plan: Plan, trust: float) -> Plan:
    """With the spreads, in which the corrections count, times `trust`."""
    if trust == 1:
        return plan
    encoders = (
        encoder.scaled(trust) if isinstance(encoder, SpreadEncoder) else encoder for encoder in plan.encoders
    )
    return replace(plan, encoders=tuple(encoders))
