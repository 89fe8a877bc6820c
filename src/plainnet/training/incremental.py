"""`partial_fit` for networks. The first call makes the stages of a fit, and each call runs one more epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from plainnet.columns.categories import count_levels
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows
from plainnet.encoders.bands import BandEncoder
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.encoders.categories import CategoryEncoder
from plainnet.encoders.growth import GrownPlan
from plainnet.encoders.plan import Plan, fit_columns
from plainnet.encoders.pretrained import choose_encoders
from plainnet.engines.fused.predictor import fused_forward
from plainnet.engines.interface import MemberState
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.model.record import History, TrainingRecord
from plainnet.model.target import RegressionTarget, Target
from plainnet.support.errors import require, warn
from plainnet.support.seeds import draw_seed
from plainnet.support.wording import listed
from plainnet.training.advice import advise_on
from plainnet.training.clusters import with_prototypes
from plainnet.training.encoding import as_examples, in_units_of
from plainnet.training.features import Features, sample_of
from plainnet.training.fitting import Fit
from plainnet.training.network_choices import NetworkChoices
from plainnet.training.networks.growth import Widening
from plainnet.training.networks.spec import NetworkSpec, member_seeds
from plainnet.training.profile import with_summaries
from plainnet.training.progress import MemberProgress, Progress, training_figures
from plainnet.training.recipe import Recipe
from plainnet.training.recipes import auto_recipe, textbook_recipe, without_a_race
from plainnet.training.recipes.additive import additive_recipe
from plainnet.training.recipes.overrides import with_user_settings
from plainnet.training.recipes.problem import Problem
from plainnet.training.run_files import RunState
from plainnet.training.runtime import Runtime
from plainnet.training.settings import flat
from plainnet.training.targets import fit_target
from plainnet.training.task import Task, weigh_classes

_ASSUMED_ROWS = 10_000  # nobody knows how many will follow the first chunk, so the recipe is that for many
_SHARE_OF_PEAK_RATE = 0.2
_WARM_EPOCHS = 10


@dataclass(frozen=True)
class OptimiserState:
    """What one call leaves for the next, beside the model."""

    members: list[list[MemberState]]  # for each of the model's groups
    weight: float  # of all the rows so far
    rows: int


@dataclass(frozen=True)
class _Group:
    """Members that train together, and the settings that they were made with."""

    plan: Plan
    network: Network
    settings: dict[str, Any]
    weights: list[Weights]  # empty before the first call
    shares: list[float]  # likewise


def train_on(
    data: Dataset,
    choices: NetworkChoices,
    runtime: Runtime,
    earlier: Fit | None,
    classes: np.ndarray | None = None,
) -> Fit:
    """The model after one pass over these rows. `classes` lists all that will come, for a first call.

    A model from `fit` or from a file has no state: its weights go on with a fresh optimiser.
    """
    require(
        not choices.target.goal,
        "A threshold's goal is met on held-out rows, and training a chunk at a time has none. Give a number.",
    )
    if earlier is None:
        advise_on(data, choices.target)
        target = _with_usable_scale(fit_target(data, choices.recipe_name == "auto", choices.target, classes))
    else:
        target = earlier.model.target
    task = Task(target, weigh_classes(choices.target.class_weight, target, data))
    groups = _groups_of(earlier.model) if earlier else [_first_group(data, task, choices)]
    before = (earlier and earlier.state) or OptimiserState([[] for _ in groups], 0.0, 0)
    weights = target.training_form(task.weighted(data))[1]
    total_weight = before.weight + float(data.rows if weights is None else weights.sum())
    total_rows, seed = before.rows + data.rows, draw_seed(None) if choices.seed is None else choices.seed

    members, states, records = list[Member](), list[list[MemberState]](), list[TrainingRecord]()
    plans = dict.fromkeys(group.plan for group in groups)
    grown = {plan: _grown(plan, data.table, groups[0].settings) for plan in plans}
    for earlier_group, earlier_optimisers in zip(groups, before.members, strict=True):
        group, optimisers = _widened(earlier_group, earlier_optimisers, grown[earlier_group.plan], target)
        # Weights average 1 over all the calls, so that one chunk can count for more than another.
        examples = replace(as_examples(group.plan, task, data), weights=weights)
        examples = in_units_of(total_weight / total_rows, examples)
        history = training_figures(earlier.model.record.history) if earlier else {}
        epoch = len(history.get("train_loss", ())) + 1
        settings = group.settings | _at_a_constant_rate(group.settings, choices.settings) | {"epochs": epoch}
        features = Features.of_examples(group.plan, task, examples, len(group.weights) or settings["members"])
        states.append(
            _one_epoch(group, NetworkSpec.from_record(settings), features, optimisers, history, runtime, seed)
        )
        shares = group.shares or [1.0] * features.members
        members += [
            Member(group.plan, group.network, state.weights, share)
            for state, share in zip(states[-1], shares, strict=True)
        ]
        records.append(
            TrainingRecord(history, settings | {"members": features.members}, (epoch,) * features.members)
        )
    record = records[np.argmax([sum(group.shares) for group in groups])]
    if earlier and len(groups) > 1:
        record = replace(record, candidates=earlier.model.record.candidates)
    return Fit(Ensemble(target, tuple(members), record), OptimiserState(states, total_weight, total_rows))


def train_warm(data: Dataset, choices: NetworkChoices, runtime: Runtime, earlier: Fit) -> Fit:
    """`warm_start`: the model after as many more passes as the user's epochs allow, or else after ten."""
    advise_on(data, choices.target)
    limits = [choices.settings[name] for name in ("epochs", "most_epochs") if name in choices.settings]
    fitted = earlier
    for _ in range(min(limits, default=_WARM_EPOCHS)):
        fitted = train_on(data, choices, runtime, fitted)
    model = with_prototypes(fitted.model, data, {})
    return replace(fitted, model=with_summaries(model, data.table, fused_forward(runtime.threads)))


def _first_group(data: Dataset, task: Task, choices: NetworkChoices) -> _Group:
    recipe = _first_recipe(data, task.target, choices)
    spec = cast(NetworkSpec, recipe.first)
    plan = fit_columns(sample_of(data, task, AllRows(1), seed=0), recipe.preparation.encodings)[0]
    plan = plan.without(spec.unread)[0]
    _warn_of_uncut_columns(plan)
    return _Group(plan, spec.network(plan, task.target), recipe.settings_of(spec), [], [])


def _warn_of_uncut_columns(plan: Plan) -> None:
    """An additive model's bands are the lines of its card, so they do not change once it has begun."""
    uncut = [
        bands.name for encoder in plan.of_type(BandEncoder) for bands in encoder.bands if not len(bands.cuts)
    ]
    if uncut:
        warn(
            f"An additive model takes its bands from the first chunk, in which {listed(uncut)} hardly "
            "varies. If it varies later, start with a larger or shuffled chunk."
        )


def _first_recipe(data: Dataset, target: Target, choices: NetworkChoices) -> Recipe:
    """A recipe of which only the first candidate is used, since no rows are held out to weigh others."""
    pretrained = choose_encoders(choices.pretrained, data.table)
    problem = Problem(data.table, target, max(data.rows, _ASSUMED_ROWS), pretrained, may_share_targets=False)
    if choices.recipe_name == "textbook":
        return with_user_settings(textbook_recipe(problem), problem, choices.settings)
    recipe = without_a_race(auto_recipe(problem, choices.effort), problem, choices.effort)
    if choices.additive:  # a mean of several members' probabilities would be no sum of points
        recipe = additive_recipe(recipe, problem, choices.effort).changed(members=1)
    recipe = recipe.changed(
        bins=min(recipe.preparation.encodings.bins, max(4, data.rows // 25)),
        batch_size=min(flat(recipe.first)["batch_size"], 64),
        start_at_prior=target.is_regression,  # the first chunk may lack classes
    )
    return with_user_settings(recipe, problem, choices.settings)


def _groups_of(model: Ensemble) -> list[_Group]:
    used = model.record.settings_by_group
    require(len(used) == len(model.groups), "partial_fit cannot tell how these members were trained.")
    return [
        _Group(
            group.plan,
            group.network,
            flat(NetworkSpec()) | settings,
            group.weights,
            group.shares.ravel().tolist(),
        )
        for group, settings in zip(model.groups, used, strict=True)
    ]


def _grown(plan: Plan, table: Table, settings: Mapping[str, Any]) -> GrownPlan | None:
    """The plan with room for what this chunk is the first to show. None for an additive model's."""
    if settings["numeric_encoding"] != "banded":
        return GrownPlan.of(plan, table)
    for encoder in plan.of_type(CategoryEncoder):
        for name, levels in zip(encoder.columns, encoder.levels, strict=True):
            counts = count_levels(table.column(name)).drop_nulls()
            common = counts.filter(counts["count"] >= FEWEST_ROWS_TO_NAME)["level"]
            if late := common.filter(np.equal(levels.encode(common), 0)).sort().to_list():
                warn(
                    f"An additive model takes the lines of its card from the first chunk, so {listed(late)} "
                    f"in {name!r} gets no points of its own. Start with a larger or shuffled chunk."
                )
    return None


def _widened(
    group: _Group, optimisers: list[MemberState], grown: GrownPlan | None, target: Target
) -> tuple[_Group, list[MemberState]]:
    """The group and its optimisers' states, with room for whatever its plan has grown by."""
    if grown is None or grown.plan is group.plan:
        return group, optimisers
    widening = Widening(grown, NetworkSpec.from_record(group.settings).network(grown.plan, target))
    weights = list(map(widening.weights, group.weights))
    group = replace(group, plan=grown.plan, network=widening.network, weights=weights)
    return group, list(map(widening.state, optimisers))


def _at_a_constant_rate(settings: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that change when there is no end to train towards, and nothing is held out."""
    share = (
        1.0 if settings["schedule"] == "constant" else _SHARE_OF_PEAK_RATE
    )  # a peak is too high to stay at
    return {
        "learning_rate": given.get("learning_rate", share * settings["learning_rate"]),
        # So are the highest multiples of it in the portfolio, which only a falling rate makes safe.
        "matrix_rate": min(settings["matrix_rate"], 1.0),
        "bin_rate": min(settings["bin_rate"], 0.6) if settings["recipe"] == "auto" else settings["bin_rate"],
        "schedule": "constant",
        "patience": None,
        "validation_fraction": 0.0,
        "keep_best": False,
        "calibrate": False,
        "final_members": 0,
        "continued_share": 0.0,
        "added_members": 0,
        "shift": 0,
        "mirror": False,
        "swap_rate": 0.0,
        "level_dropout": 0.0,
    }


def _one_epoch(
    group: _Group,
    spec: NetworkSpec,
    features: Features,
    optimisers: list[MemberState],
    history: History,
    runtime: Runtime,
    seed: int,
) -> list[MemberState]:
    """The members after the last of the spec's epochs, which is added to `history`."""
    training = spec.training(group.network, features)
    members = (
        optimisers or spec.first_state(training, member_seeds(group.network, features.members, seed)).members
    )
    if group.weights and not optimisers:
        members = [
            replace(member, weights=weights) for member, weights in zip(members, group.weights, strict=True)
        ]
    progress = Progress([MemberProgress() for _ in members], spec.rates.epochs - 1, history)
    with spec.explaining_divergence():
        return training.run(
            lambda: RunState(progress, members), replace(runtime, verbose=False), keep_states=True
        ).states


def _with_usable_scale(target: Target) -> Target:
    """A target that is constant in the first chunk need not stay so."""
    if target.center is None or target.scale is None:
        return target
    size = np.abs(target.center)
    return replace(
        cast(RegressionTarget, target),
        scale=np.where(target.scale > 1e-14 * size + 1e-299, target.scale, size.clip(1)),
    )
