"""`partial_fit` for networks: the one epoch loop, run for one more epoch on whatever rows have come."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold
from plainnet.encoders.plan import FeaturePlan
from plainnet.encoders.rows import Examples
from plainnet.engines.interface import MemberState
from plainnet.model.target import Target
from plainnet.support.errors import warn
from plainnet.support.wording import listed
from plainnet.training.engine_choice import Hardware, start_engine
from plainnet.training.feeds import Feed
from plainnet.training.history import training_figures
from plainnet.training.loop import MemberProgress, Progress, run_epochs
from plainnet.training.members import check_not_blown_up, member_seeds, new_members
from plainnet.training.model import NetworkModel, build_network
from plainnet.training.settings import Settings
from plainnet.training.shards import InMemory, Shard


@dataclass(frozen=True)
class Momentum:
    """What one call leaves for the next, beside the model."""

    members: list[MemberState]
    weight: float  # of all the rows so far
    rows: int


def with_usable_scale(target: Target) -> Target:
    """A target that is constant in the first chunk need not stay so."""
    if target.center is None or target.scale is None:
        return target
    size = np.abs(target.center)
    return replace(target, scale=np.where(target.scale > 1e-14 * size + 1e-299, target.scale, size.clip(1)))


def warn_of_constant_columns(plan: FeaturePlan) -> None:
    names = plan.schema.names("number")
    if plan.numbers and (
        unused := [names[at] for at in np.flatnonzero(plan.numbers.factor[: len(names)] == 0)]
    ):
        warn(
            f"The model will never use {listed(unused)}: the first chunk fixes each column's scale, and "
            "shows no variation there. If they vary later, start with a larger or shuffled chunk."
        )


def train_on(
    data: Dataset,
    plan: FeaturePlan,
    target: Target,
    settings: Settings,
    earlier: NetworkModel | None,
    momentum: Momentum | None,
    hardware: Hardware,
    seed: int,
) -> tuple[NetworkModel, Momentum]:
    """A model from `fit` or from a file has no `momentum`: its weights go on with a fresh optimiser."""
    network, length = build_network(plan, target, settings), data.table.length
    weight = (length if data.weights is None else data.weights.sum()) + (momentum.weight if momentum else 0)
    rows = length + (momentum.rows if momentum else 0)
    # Weights average 1 over all the calls, so that one chunk can count for more than another.
    weights = None if data.weights is None else (data.weights / (weight / rows)).astype(np.float32)
    targets = target.encode(data.y.values).astype(np.float32)
    examples = Examples(plan.encode(data.table), targets, weights, target.scale)
    shard = Shard(examples, [Fold(np.arange(length), np.arange(0))] * settings.members)

    if momentum is not None:
        members = momentum.members
    else:
        members = new_members(network, settings, shard, member_seeds(network, settings.members, seed))
        if earlier is not None:
            members = [replace(new, weights=old) for new, old in zip(members, earlier.members, strict=True)]
    history = {} if earlier is None else training_figures(earlier.history)
    progress = Progress([MemberProgress() for _ in members], len(history.get("train_loss", ())), history)
    settings = replace(settings, epochs=progress.epochs + 1)

    with closing(start_engine(hardware, network, replace(settings, epochs=1), members, examples)) as engine:
        feed = Feed(engine, InMemory(shard), [member.seed for member in members], settings.batch_size)
        run_epochs(engine, feed, network, settings, progress)
        check_not_blown_up(engine, network, settings, shard, progress)
        members = [engine.state(index) for index in range(len(members))]
    kept = (progress.epochs,) * len(members)
    model = NetworkModel(plan, target, settings, [member.weights for member in members], history, kept)
    return model, Momentum(members, float(weight), rows)
