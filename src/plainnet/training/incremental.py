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
from plainnet.encoders.pretrained import choose_encoders
from plainnet.encoders.rows import Examples
from plainnet.engines.interface import MemberState
from plainnet.model.ensemble import Ensemble, Group, Member
from plainnet.model.record import History, TrainingRecord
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

    members: list[list[MemberState]]  # for each of the model's groups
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
    require(
        not choices.target.goal,
        "A threshold's goal is met on held-out rows, and training a chunk at a time has none. Give a number.",
    )
    if earlier is None:
        target = _with_usable_scale(network_target(replace(data, y=labels), choices))
        pretrained = choose_encoders(choices.given.get("pretrained"), data.table)
        settings = incremental_settings(choices, Problem(data.table, target, pretrained=pretrained))
        plan = fit_plan(
            Sample(data.table, weights=data.weights, exposure=target.exposure), settings.encodings
        )[0].without(settings.unread)[0]
        _warn_of_constant_columns(plan)
        parts = [(Group(plan, settings.network(plan, target), [], np.ones((1, 1, 1))), settings)]
    else:
        target, used = earlier.target, earlier.record.settings_by_group
        require(len(used) == len(earlier.groups), "partial_fit cannot tell how these members were trained.")
        parts = list(zip(earlier.groups, map(Settings.from_record, used), strict=True))
    if choices.class_weight is not None:
        data = reweighted(data, target, weigh_classes(choices.class_weight, target, data))
    given = target.training_form(data)[1]
    weight = (data.rows if given is None else given.sum()) + (state.weight if state else 0)
    rows = data.rows + (state.rows if state else 0)
    # Weights average 1 over all the calls, so that one chunk can count for more than another.
    weights = None if given is None else (given / (weight / rows)).astype(np.float32)

    members, states, records = [], [], []
    for number, (group, settings) in enumerate(parts):
        examples = replace(as_examples(group.plan, target, data), weights=weights)
        history = {} if earlier is None else training_figures(earlier.record.history)
        settings = replace(
            at_a_constant_rate(settings, choices.given), epochs=len(history.get("train_loss", ())) + 1
        )
        states.append(
            _one_epoch(
                group, settings, examples, state.members[number] if state else None, history, runtime, seed
            )
        )
        share = group.shares.item(0)
        members += [Member(group.plan, group.network, each.weights, share) for each in states[-1]]
        records.append(
            (share, TrainingRecord(history, settings.as_record(), (settings.epochs,) * len(states[-1])))
        )
    record = max(records, key=lambda pair: pair[0])[1]
    record = replace(record, candidates=earlier.record.candidates if earlier and len(parts) > 1 else ())
    return Ensemble(target, tuple(members), record), OptimiserState(states, float(weight), rows)


def _one_epoch(
    group: Group,
    settings: Settings,
    examples: Examples,
    members: list[MemberState] | None,
    history: History,
    runtime: Runtime,
    seed: int,
) -> list[MemberState]:
    """The last of `settings.epochs`, which is added to `history`. A new group has no weights."""
    network, length = group.network, examples.rows.length
    shards = Shards(
        Encoded(group.plan, [length], lambda _: examples),
        [Fold(np.arange(length), np.arange(0))] * settings.members,
    )
    if members is None:
        members = new_members(
            network, settings, shards.read(0), member_seeds(network, settings.members, seed)
        )
        if group.weights:
            members = [replace(new, weights=old) for new, old in zip(members, group.weights, strict=True)]
    progress = Progress([MemberProgress() for _ in members], settings.epochs - 1, history)
    with closing(start_engine(runtime, network, replace(settings, epochs=1), members, examples)) as engine:
        feed = Feed(engine, shards, [member.seed for member in members], settings.batch_size)
        run_epochs(engine, feed, network, settings, progress)
        check_not_blown_up(engine, network, settings, shards.read(0), progress)
        return [engine.state(index) for index in range(len(members))]
