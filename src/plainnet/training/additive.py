"""The last stage of an additive fit: its members become one sum, short and round enough to print.

An ensemble averages probabilities, and such a mean is no sum of points. So the members' terms are averaged.
Then like neighbours among the bands are joined, and the points are rounded. All this is done to the weights,
so the card is the model, and no summary of it.
"""

from dataclasses import replace

import numpy as np

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.encoders.bands import BandEncoder
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.encoders.categories import CategoryEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.model.ensemble import Ensemble, Forward, Member
from plainnet.model.objectives import Objective
from plainnet.model.points import PointUnits, columns_without_bands
from plainnet.model.terms import Terms
from plainnet.support.errors import ensure, warn
from plainnet.support.wording import listed
from plainnet.training.encoding import as_examples
from plainnet.training.task import Task

_PRICE_OF_A_CUT = 1e-4  # a cut between two bands stays only if it is worth this share of the loss,
_ROWS_A_CUT = 0.5  # and this many rows' loss

_MOST_OUTPUT_VALUES = 500_000  # rows × outputs that are looked at
_NUDGE = 0.1  # of an output, over which the loss's curvature is measured


def as_one_sum(model: Ensemble, data: Dataset, task: Task, forward: Forward) -> Ensemble:
    """The model with one member, whose outputs are about the mean of its members'."""
    leader = model.leader
    ensure(len(model.groups) == 1 and not leader.plan.stages[1], "The members are not additive.")
    terms = Terms.mean([Terms.of(member) for member in model.members])
    if model.target.is_multiclass:  # what is added to every class alike changes nothing
        terms = terms.changed(lambda values: values - values.mean(axis=-1, keepdims=True))
    if leader.plan.of_type(BandEncoder):
        step = 1 + data.table.length * leader.network.outputs // _MOST_OUTPUT_VALUES
        rows = data.sample.take(np.arange(0, data.table.length, step))
        examples = as_examples(leader.plan, task, rows)
        outputs = forward(model.groups[0], examples.rows).mean(axis=0, dtype=np.float64)
        terms = _with_bands_joined(terms, leader, examples, outputs)
    terms = terms.centred(leader.plan.inputs.knots)
    _warn_of_rare_levels(leader.plan, data.table)
    if not columns_without_bands(leader.plan):
        terms = _rounded(terms, PointUnits.of(model.target))
    return replace(model, members=(terms.as_member(leader),))


def _warn_of_rare_levels(plan: Plan, table: Table) -> None:
    """Name the categories that are of little use, since most rows' levels are too rare for a card."""
    names = [
        name
        for encoder in plan.of_type(CategoryEncoder)
        for name, levels in zip(encoder.columns, encoder.levels, strict=True)
        if np.mean(np.equal(levels.encode(table.column(name)), 0)) > 0.5
    ]
    if names:
        warn(
            f"An additive model gives a level points only if {FEWEST_ROWS_TO_NAME} rows hold it, and most "
            f"rows have a rarer one in {listed(names)}. Merge those into broader levels."
        )


def _with_bands_joined(terms: Terms, member: Member, examples: Examples, outputs: np.ndarray) -> Terms:
    """With one term for each run of bands whose differences hardly lower the loss."""
    objective, length = member.network.objective, examples.rows.length
    weights = np.ones(length) if examples.weights is None else examples.weights.astype(np.float64)
    shares = weights / weights.sum()
    loss = float(shares @ objective.losses(outputs, examples.targets))
    price = loss * max(_PRICE_OF_A_CUT, _ROWS_A_CUT / length)
    curvatures = _curvatures(objective, outputs, examples.targets)
    # A band with few rows may have none at the kink of a loss such as the absolute error.
    stakes = shares * (curvatures + shares @ curvatures) / 2
    curves = []
    for at, (curve, knots) in enumerate(zip(terms.curves, member.plan.inputs.knots, strict=True)):
        bands = np.searchsorted(knots, examples.rows.parts["numbers"][:, at])
        curves.append(best_steps(curve, np.bincount(bands, stakes, len(knots)) / 2, price))
    return replace(terms, curves=curves)


def _curvatures(objective: Objective, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's second derivative of the loss by an output. Of several outputs, it estimates their mean."""
    nudges = np.random.default_rng(0).choice([-_NUDGE, _NUDGE], outputs.shape)
    above, at, below = (objective.losses(outputs + side * nudges, targets) for side in (1, 0, -1))
    return (above + below - 2 * at).clip(min=0) / (_NUDGE**2 * outputs.shape[1])


def best_steps(curve: np.ndarray, weights: np.ndarray, price: float) -> np.ndarray:
    """The steps with the least weighted squared distance from the curve, plus `price` for each step.

    `curve` and the result are (bands, outputs). A step is the weighted mean of its bands, so a curve that
    never falls has steps that never fall.
    """
    weights = weights + 1e-9 * (weights.sum() or 1)  # so that an empty band has a mean
    totals = np.append(0, weights.cumsum())
    sums = np.vstack([np.zeros(curve.shape[1]), (weights[:, None] * curve).cumsum(axis=0)])
    # Of the best steps for the first so many bands: their cost, but for a constant; where the last starts.
    costs, starts = np.zeros(len(totals)), np.zeros(len(totals), int)
    for end in range(1, len(totals)):
        explained = np.square(sums[end] - sums[:end]).sum(axis=1) / (totals[end] - totals[:end])
        options = costs[:end] - explained + price
        costs[end], starts[end] = options.min(), options.argmin()
    steps, end = np.empty_like(curve), len(curve)
    while end:
        run = slice(starts[end], end)
        steps[run] = np.average(curve[run], axis=0, weights=weights[run])
        end = run.start
    return steps


def _rounded(terms: Terms, units: PointUnits) -> Terms:
    """With every term a round number of points."""
    base = (units.rounded(terms.base * units.factor + units.shift) - units.shift) / units.factor
    return replace(
        terms.changed(lambda values: units.rounded(values * units.factor) / units.factor), base=base
    )
