"""`partial_fit` for networks: the one epoch loop, run for one more epoch on whatever rows have come."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold
from plainnet.encoders.base import Sample
from plainnet.encoders.numbers import NumberEncoder
from plainnet.encoders.plan import Plan, fit_plan
from plainnet.engines.interface import MemberState
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.record import TrainingRecord
from plainnet.model.target import RegressionTarget, Target
from plainnet.support.errors import require, warn
from plainnet.support.wording import listed
from plainnet.training.class_weights import reweighted, weigh_classes
from plainnet.training.engine_choice import Runtime, start_engine
from plainnet.training.feeds import Feed
from plainnet.training.fitting import network_target
from plainnet.training.history import training_figures
from plainnet.training.loop import MemberProgress, Progress, run_epochs
from plainnet.training.members import check_not_blown_up, member_seeds, new_members
from plainnet.training.recipes import at_a_constant_rate, incremental_settings
from plainnet.training.settings import Choices, Problem, Settings
from plainnet.training.shards import Encoded, Shards, as_examples


@dataclass(frozen=True)
class OptimiserState:
    """What one call leaves for the next, beside the model."""

    members: list[MemberState]
    weight: float  # of all the rows so far
    rows: int


def _with_usable_scale(target: Target) -> Target:
    """A target that is constant in the first chunk need not stay so."""
    if target.center is None or target.scale is None:
        return target
    size = np.abs(target.center)
    return replace(
        cast(RegressionTarget, target),
        scale=np.where(target.scale > 1e-14 * size + 1e-299, target.scale, size.clip(1)),
    )


def _warn_of_constant_columns(plan: Plan) -> None:
    for encoder in plan.of_type(NumberEncoder):
        constant = np.flatnonzero(encoder.scaler.factor == 0)
        if type(encoder) is NumberEncoder and (unused := [encoder.columns[at] for at in constant]):
            warn(
                f"The model will never use {listed(unused)}: the first chunk fixes each column's scale, and "
                "shows no variation there. If they vary later, start with a larger or shuffled chunk."
            )


def train_on(
    data: Dataset,
    labels: np.ndarray,
    choices: Choices,
    earlier: Ensemble | None,
    state: OptimiserState | None,
    runtime: Runtime,
    seed: int,
) -> tuple[Ensemble, OptimiserState]:
    """`labels` are the values that a first call fits the target to.

    A model from `fit` or from a file has no `state`: its weights go on with a fresh optimiser.
    """
    if earlier is None:
        target = _with_usable_scale(network_target(replace(data, y=labels), choices))
        settings = incremental_settings(choices, Problem(data.table, target))
        plan = fit_plan(Sample(data.table, weights=data.weights), settings.encodings)[0]
        network = settings.network(plan, target)
        _warn_of_constant_columns(plan)
    else:
        require(len(earlier.groups) == 1, "partial_fit cannot go on from members of different shapes.")
        target, plan, network = earlier.target, earlier.leader.plan, earlier.leader.network
        settings = Settings.from_record(earlier.record.settings)
    if choices.class_weight is not None:
        data = reweighted(data, target, weigh_classes(choices.class_weight, target, data))
    settings, length = at_a_constant_rate(settings, choices.given), data.rows

    weight = (length if data.weights is None else data.weights.sum()) + (state.weight if state else 0)
    rows = length + (state.rows if state else 0)
    # Weights average 1 over all the calls, so that one chunk can count for more than another.
    weights = None if data.weights is None else (data.weights / (weight / rows)).astype(np.float32)
    examples = replace(as_examples(plan, target, data), weights=weights)
    shards = Shards(
        Encoded(plan, [length], lambda _: examples),
        [Fold(np.arange(length), np.arange(0))] * settings.members,
    )

    if state is not None:
        members = state.members
    else:
        members = new_members(
            network, settings, shards.read(0), member_seeds(network, settings.members, seed)
        )
        if earlier is not None:
            members = [
                replace(new, weights=old.weights) for new, old in zip(members, earlier.members, strict=True)
            ]
    history = {} if earlier is None else training_figures(earlier.record.history)
    progress = Progress([MemberProgress() for _ in members], len(history.get("train_loss", ())), history)
    settings = replace(settings, epochs=progress.epochs + 1)

    with closing(start_engine(runtime, network, replace(settings, epochs=1), members, examples)) as engine:
        feed = Feed(engine, shards, [member.seed for member in members], settings.batch_size)
        run_epochs(engine, feed, network, settings, progress)
        check_not_blown_up(engine, network, settings, shards.read(0), progress)
        members = [engine.state(index) for index in range(len(members))]
    record = TrainingRecord(history, settings.as_record(), (progress.epochs,) * len(members))
    model = Ensemble(target, tuple(Member(plan, network, member.weights) for member in members), record)
    return model, OptimiserState(members, float(weight), rows)
