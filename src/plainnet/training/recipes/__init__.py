"""Recipes fill in what the user leaves unset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from plainnet.encoders.base import REVISION, Encodings
from plainnet.io.names import find_name
from plainnet.support.errors import require
from plainnet.support.wording import either, option
from plainnet.training.recipes.blend import with_companions
from plainnet.training.recipes.images import image_candidates
from plainnet.training.recipes.pretrained import pretrained_candidates
from plainnet.training.recipes.tables import smooth_setting, table_candidates, table_recipe
from plainnet.training.recipes.text import is_mixed, sparse_recipe, text_recipe
from plainnet.training.settings import Choices, Effort, Problem, Settings


def textbook_recipe(problem: Problem) -> Settings:
    """A textbook's settings: one network on all rows, z-scores, one-hot, a raw target, a constant rate."""
    if problem.table.schema.only_images:
        return Settings(
            hidden_layer_sizes=(256,), optimizer="sgd", learning_rate=0.01, batch_size=128, epochs=10
        )
    return Settings()


_ENCODINGS = {"numeric_encoding": "numeric", "categorical_encoding": "categorical", "text_encoding": "text"}
_SGD_RATE = 0.01
_FOR_A_THRESHOLD = 0.15
_INCREMENTAL_ROWS = 10_000
_SHARE_OF_PEAK_RATE = 0.2


# With none of these set, "auto" may train several candidates and weight them on their held-out rows.
_HOW_TO_TRAIN = {
    "optimizer",
    "learning_rate",
    "weight_decay",
    "dropout",
    "schedule",
    "batch_size",
    "epochs",
    "patience",
}


def choose_settings(choices: Choices, problem: Problem, may_compare: bool = True) -> list[Settings]:
    """The candidates, which share their folds and their plan."""
    recipe, effort, given = choices.recipe, choices.effort, choices.given
    if recipe == "textbook":
        candidates = [textbook_recipe(problem)]
    else:
        candidates = _auto_recipes(problem, choices, may_compare and not _HOW_TO_TRAIN & given.keys())
        candidates = [_with_effort(settings, effort, len(candidates) > 2) for settings in candidates]
    if choices.target.goal and not candidates[0].validation_fraction:  # a threshold needs held-out rows
        candidates = [replace(each, validation_fraction=_FOR_A_THRESHOLD) for each in candidates]
    if choices.blend and is_mixed(problem.table):
        candidates = with_companions(candidates, problem, effort)
    return [
        override(replace(each, encodings=replace(each.encodings, revision=REVISION)), problem, given)
        for each in candidates
    ]


def incremental_settings(choices: Choices, problem: Problem) -> Settings:
    """For `partial_fit`. Nobody knows how many rows will follow the first chunk, so many are assumed."""
    recipe, given = choices.recipe, choices.given
    many = replace(problem, ordered=True, total_rows=max(problem.rows, _INCREMENTAL_ROWS))
    settings = choose_settings(choices, many, may_compare=False)[0]
    bins = min(settings.encodings.bins, max(4, problem.rows // 25)) if recipe == "auto" else Encodings.bins
    batch_size = given.get("batch_size", min(settings.batch_size, 64 if recipe == "auto" else many.rows))
    return replace(
        settings,
        batch_size=batch_size,
        encodings=replace(settings.encodings, bins=bins),
        start_at_prior=settings.start_at_prior and problem.target.is_regression,  # it may lack classes
    )


def at_a_constant_rate(settings: Settings, given: Mapping[str, Any]) -> Settings:
    """A rate that was the peak of a schedule is too high to stay at."""
    share = 1.0 if settings.schedule == "constant" else _SHARE_OF_PEAK_RATE
    return replace(
        settings,
        learning_rate=given.get("learning_rate", share * settings.learning_rate),
        schedule="constant",
        patience=None,
        validation_fraction=0.0,
        keep_best=False,
        calibrate=False,
        members=settings.final_members or settings.members,
        final_members=0,
        shift=0,
        mirror=False,
    )


def _with_effort(settings: Settings, effort: Effort, in_portfolio: bool) -> Settings:
    if settings.final_members:  # the judges stay as they are
        final = _with_effort(
            replace(settings, members=settings.final_members, final_members=0), effort, in_portfolio
        )
        return replace(final, members=settings.members, final_members=final.members)
    if effort == "quick":
        return replace(settings, members=min(2, settings.members), epochs=-(-settings.epochs // 2))
    if effort == "best" and in_portfolio:  # there are more candidates too
        return replace(settings, members=settings.members * 3 // 2)
    if effort == "best":
        # More epochs help only a network that is not stopped early; more members always do.
        longer = 1 if settings.keep_best or settings.sparse_dropout else 2
        members = settings.members * (2 if settings.sparse_dropout else 3)  # sparse weights are many
        return replace(settings, members=members, epochs=settings.epochs * longer)
    return settings


def override(settings: Settings, problem: Problem, given: Mapping[str, Any]) -> Settings:
    """A recipe's settings, with the user's in their place."""
    changes = {name: value for name, value in given.items() if name not in _ENCODINGS}
    changes.pop("pretrained", None)
    if settings.final_members and {"validation_fraction", "patience"} & given.keys():  # the user's own way
        settings = replace(settings, members=settings.final_members, final_members=0, keep_best=True)
        settings = replace(settings, validation_fraction=_FOR_A_THRESHOLD)
    elif settings.final_members and "members" in given:
        changes["final_members"] = changes.pop("members")
    if most := changes.pop("most_epochs", None):
        changes["epochs"] = min(most, changes.get("epochs", settings.epochs))
    if "monotonic" in given:
        changes.setdefault("activation", "relu")  # a recipe's SiLU falls a little
        changes["monotonic"] = _constraints(given["monotonic"], problem)
    ordinal = tuple(name for name, _ in changes.get("monotonic", ()))
    encodings = {field: given[name] for name, field in _ENCODINGS.items() if name in given}

    # A recipe's rate and decay are made for its own optimiser, and would wreck another.
    optimizer = given.get("optimizer", settings.optimizer)
    if optimizer not in ("adamw", "muon"):
        changes.setdefault("weight_decay", 0.0)
    if (optimizer == "sgd") != (settings.optimizer == "sgd"):
        changes.setdefault("learning_rate", _SGD_RATE if optimizer == "sgd" else Settings.learning_rate)
    if "hidden_layer_sizes" in given and len(settings.dropout) > 1:
        changes.setdefault("dropout", (sum(settings.dropout) / len(settings.dropout),))
    if "optimizer" in given:
        changes["term_rate"] = 0.0  # the user's optimiser steps every weight
    if given.get("patience"):
        changes |= {"keep_best": True, "keep_slack": 0.0, "keep_margin": 0.0}

    settings = replace(
        settings,
        **changes,
        encodings=replace(settings.encodings, **encodings, ordinal=ordinal, pretrained=problem.pretrained),
    )
    require(
        len(settings.dropout) in (1, len(settings.hidden_layer_sizes)),
        f"{option('dropout')} has {len(settings.dropout)} rates for "
        f"{len(settings.hidden_layer_sizes)} hidden layers: give one rate, or one for each layer.",
    )
    return replace(settings, batch_size=min(settings.batch_size, problem.rows))


def _constraints(given: Mapping[Any, int] | Sequence[int], problem: Problem) -> tuple[tuple[str, int], ...]:
    """`monotonic_cst` by the columns' own names, and for the logit of the second class."""
    schema, target, name = (
        problem.table.schema,
        problem.target,
        either("monotonic_cst", "--increasing or --decreasing"),
    )
    names = [column.name for column in schema.columns]
    require(names, f"{name} names columns, so X must be a table.")
    require(
        not target.is_multiclass, f"{name} needs a number or two classes: among more, no class is the higher."
    )
    if not isinstance(given, Mapping):
        require(len(given) == len(names), f"{name} has {len(given)} values for {len(names)} columns.")
        given = dict(enumerate(given))
    signs: dict[str, int] = {}
    for key, sign in given.items():
        require(isinstance(key, str) or 0 <= key < len(names), f"{name} names column {key}, of {len(names)}.")
        column = find_name(key, names) if isinstance(key, str) else names[key]
        require(
            not sign or (column in schema.names("number") and column != target.exposure),
            f"{name} takes features that are numbers, and {column!r} is not one.",
        )
        require(signs.setdefault(column, sign) == sign, f"{column!r} cannot both increase and decrease.")
    side = 1 if target.positive_class else -1
    return tuple((column, side * sign) for column, sign in signs.items() if sign)


def _with_and_without_pixels(problem: Problem) -> list[Settings]:
    """Thousands of pixels can drown a table's few columns, so held-out rows say whether they help."""
    settings = text_recipe(problem) if problem.table.texts else smooth_setting(problem)
    encodings = replace(settings.encodings, pixels="standard_sqrt")
    return [
        replace(settings, name="pixels", encodings=encodings, learning_rate=0.001),
        replace(settings, name="columns", encodings=encodings, unread=("pixels",)),
    ]


def _auto_recipes(problem: Problem, choices: Choices, may_compare: bool) -> list[Settings]:
    table = problem.table
    if problem.pretrained:
        return pretrained_candidates(problem)[: None if may_compare else 1]
    if table.photos and (is_mixed(table) or table.texts):
        return _with_and_without_pixels(problem)[: None if may_compare else 1]
    if table.photos or table.images is not None:
        return image_candidates(problem, choices.effort)[: None if may_compare else 1]
    if problem.table.schema.kind == "sparse":
        return [sparse_recipe(problem)]
    if problem.table.texts:
        return [text_recipe(problem)]
    if not may_compare:
        return [table_recipe(problem)]
    effort = "best" if choices.blend and choices.effort == "normal" else choices.effort  # a blend tries all
    own_shape = bool({"hidden_layer_sizes", "members"} & choices.given.keys())
    return table_candidates(problem, effort, own_shape, problem.noisy)
