"""From a dataset to an ensemble of MLPs: train each candidate on shared folds, and combine them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plainnet.datasets.copies import as_observations, with_copies
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold, member_folds, shard_folds, splitter_folds
from plainnet.encoders.pretrained import choose_encoders
from plainnet.model.ensemble import Ensemble
from plainnet.model.target import Target
from plainnet.support.errors import DivergenceError, notice, require
from plainnet.support.launch import on_first_rank
from plainnet.support.seeds import draw_seed
from plainnet.support.wording import option
from plainnet.training.augmenting import with_unaccented_copies
from plainnet.training.checkpoints import CheckpointFile, choices_text, held_candidates
from plainnet.training.class_weights import check_class_weight, reweighted, weigh_classes
from plainnet.training.engine_choice import Runtime, estimate_work
from plainnet.training.members import Run, train_members
from plainnet.training.portfolio import choose_weights, combine
from plainnet.training.recipes import choose_settings
from plainnet.training.recipes.pretrained import would_gain
from plainnet.training.recipes.tables import is_noisy
from plainnet.training.settings import Choices, Problem, Settings
from plainnet.training.shards import Shards, as_examples, as_new_rows, encode_dataset, without_leaks
from plainnet.training.targets import fit_target, rescaled

_MOST_HURRY = 2  # a further candidate may run through its schedule this many times as fast


def fit_networks(
    data: Dataset,
    choices: Choices,
    runtime: Runtime,
    seed: int | None,
    validation: Dataset | None = None,
    checkpoint: CheckpointFile | None = None,
) -> Ensemble:
    """Members are judged on `validation` if it is given, and otherwise on their folds.

    Without a seed, it is that of the checkpoint, or else a random one.
    """
    setters = {"cv": choices.cv, "X_val": validation, "time_by": data.times, "scan_table": data.stream}
    given = [name for name, value in setters.items() if value is not None]
    require(len(given) < 2, f"Give {' or '.join(given)}, not both: each sets the validation rows.")
    target = network_target(data, choices)
    held = on_first_rank(checkpoint.identities) if checkpoint else []
    latest = not held or held[0].settings.encodings.revision > 1
    rows = data.rows
    if latest and choices.cv is None:  # a splitter may name rows by their numbers
        data = as_observations(data)
    if latest and target.center is not None and choices.target.loss is None:
        target = rescaled(target, data, validation)
    ordered = bool(data.stream) or choices.cv is not None or data.rows > rows
    pretrained = choose_encoders(choices.given.get("pretrained"), data.table)
    may_refit = not given and not choices.target.goal
    problem = Problem(data.table, target, ordered, data.rows, pretrained=pretrained, may_refit=may_refit)
    holds_out = choose_settings(choices, problem)[0].validation_fraction or choices.cv is not None
    if latest and holds_out and not data.stream:
        data = with_copies(data)
    given_folds = (
        None if choices.cv is None else splitter_folds(data, choices.cv, choices.given.get("members"))
    )

    def candidates_if(noisy: bool) -> list[Settings]:
        found = choose_settings(choices, replace(problem, noisy=noisy))
        return [replace(settings, members=len(given_folds)) for settings in found] if given_folds else found

    usual, for_noise = candidates_if(False), candidates_if(True)
    candidates = held_candidates(held, [usual, for_noise], choices, problem)
    if candidates not in (usual, for_noise):  # a checkpoint's own
        for_noise = candidates
    if seed is None:
        seed = held[0].seed if held else draw_seed(None)
    if validation and choices.class_weight is not None:
        validation = reweighted(validation, target, weigh_classes(choices.class_weight, target, data))

    folds = given_folds or _folds(data, validation, candidates[0], seed)
    by_time, judged = (
        latest and data.times is not None and choices.recipe == "auto",
        candidates[0].final_members,
    )
    refits = bool(by_time or judged)
    with encode_dataset(data, target, candidates[0].encodings, seed, choices.class_weight) as encoded:
        if judged:
            shards = Shards(encoded, folds, as_new_rows(encoded))
        elif latest and not (validation or data.stream):
            shards = without_leaks(encoded, folds)
        else:
            shards = Shards(
                encoded, folds, as_examples(encoded.plan, target, validation) if validation else None
            )

        def train(settings: Settings, shards: Shards, name: int | str, runtime: Runtime) -> Run:
            file = checkpoint and checkpoint.for_candidate(name)
            names = [each.name for each in (*candidates, *for_noise)]
            own_seed = seed + latest * (names.index(settings.name) % len(candidates))
            if settings.unaccented_copies:
                shards = with_unaccented_copies(shards)
            shards = shards.without(settings.unread)
            if settings.trees:
                from plainnet.training.boosting import train_trees

                return train_trees(target, settings, shards, own_seed, _with_part_of_the_time(runtime, 3))
            return train_members(target, settings, shards, own_seed, runtime, file, choices_text(choices))

        runs, diverged = _train_each(
            train,
            list(zip(candidates, for_noise, strict=True)),
            shards,
            target,
            _with_part_of_the_time(runtime, 1 + refits),
        )
        weights = choose_weights(target, runs, blend=latest and "members" not in choices.given)
        # The latest rows say most about the future, and a few texts or images cannot be spared, so once they
        # have judged the members, they are trained on too.
        chosen = np.flatnonzero(weights).tolist() if judged or (by_time and shards.validates) else []
        for left, at in zip(range(len(chosen), 0, -1), chosen, strict=True):
            run = runs[at]
            epochs = round(np.mean([member.kept_epoch for member in run.progress.members]))
            final = replace(run.settings, members=run.settings.final_members or len(folds))
            everything = Shards(encoded, [Fold(np.arange(data.rows), np.arange(0))] * final.members)
            again = train(
                replace(final, epochs=epochs),
                everything,
                f"final-{at + 1}",
                _with_part_of_the_time(runtime, left),
            )
            runs[at] = replace(
                run, settings=final, members=again.members, seconds=run.seconds + again.seconds
            )
        if (
            choices.recipe == "auto"
            and shards.validates
            and would_gain(problem, partial(_unexplained, runs, shards))
        ):
            notice(f"A pretrained encoder would probably do better: try {option('pretrained', 'auto')}.")
    return combine(target, runs, weights, diverged, choices.target.goal, encoded.class_weights)


def _unexplained(runs: Sequence[Run], shards: Shards) -> float:
    """The networks' usual held-out loss, over a constant guess's."""
    examples, objective = shards.read(0).examples, runs[0].members[0].network.objective
    losses = [
        member.best_loss for run in runs if not run.settings.companion for member in run.progress.members
    ]
    return float(np.median(losses)) / (objective.constant_loss(examples.targets, examples.weights) or np.inf)


def _train_each(
    train: Callable[[Settings, Shards, int, Runtime], Run],
    candidates: Sequence[tuple[Settings, Settings]],
    shards: Shards,
    target: Target,
    runtime: Runtime,
) -> tuple[list[Run], list[Settings]]:
    """The runs that there was time and reason for, and the candidates that diverged.

    Each candidate is a pair, whose second is for a table that the first network has shown to be noisy.
    """
    runs, diverged = list[Run](), dict[Settings, DivergenceError]()
    for number, pair in enumerate(candidates, 1):
        network = next((run for run in runs if not run.settings.companion), None)
        settings = pair[bool(network and pair[0] != pair[1] and shows_noise(network, shards))]
        if settings.companion and not shards.validates:
            continue
        if network and not (shards.validates and _has_time_for(settings, runs, shards, target, runtime)):
            break
        try:
            runs.append(train(settings, shards, number, runtime))
        except DivergenceError as error:
            if settings.trees:
                notice(f"The blend goes without {settings.name}. {error}")
            diverged[settings] = error
    if all(run.settings.companion for run in runs):
        raise next(error for settings, error in diverged.items() if not settings.companion)
    return runs, list(diverged)


def shows_noise(run: Run, shards: Shards) -> bool:
    members, examples = run.progress.members, shards.read(0).examples
    constant = run.members[0].network.objective.constant_loss(examples.targets, examples.weights)
    best_epoch, best_loss = np.mean([(member.best_epoch, member.best_loss) for member in members], axis=0)
    return constant > 0 and is_noisy(best_epoch / run.settings.epochs, best_loss / constant)


def _with_part_of_the_time(runtime: Runtime, parts: int) -> Runtime:
    now = time.monotonic()
    return replace(runtime, deadline=runtime.deadline and now + (runtime.deadline - now) / parts)


def _has_time_for(
    settings: Settings, runs: Sequence[Run], shards: Shards, target: Target, runtime: Runtime
) -> bool:
    """By how long the arithmetic of the runs so far took."""
    if runtime.deadline is None:
        return True
    if settings.trees:  # which stop when they must
        return time.monotonic() < runtime.deadline
    sample, runs = shards.read(0).examples, [run for run in runs if not run.settings.companion]

    def products(own: Settings) -> float:
        work = estimate_work(own.network(shards.data.plan, target), own, sample, shards.rows)
        return work.steps * work.products

    speed = sum(products(run.settings) * run.progress.epochs / run.settings.epochs for run in runs)
    speed /= sum(run.seconds for run in runs)
    return products(settings) / speed < _MOST_HURRY * (runtime.deadline - time.monotonic())


def network_target(data: Dataset, choices: Choices) -> Target:
    target = fit_target(data, choices.recipe == "auto", choices.given.get("quantiles", ()), choices.target)
    if choices.class_weight is not None:
        check_class_weight(choices.class_weight, target)
    return target


def _folds(data: Dataset, validation: Dataset | None, settings: Settings, seed: int) -> Any:
    members, fraction = settings.members, settings.validation_fraction
    if data.stream:
        return partial(shard_folds, members=members, fraction=fraction)
    if validation:
        return [Fold(np.arange(data.rows), np.arange(validation.rows))] * members
    return member_folds(data, members, fraction, seed)
