"""The user's settings in place of a recipe's. Each applies to every candidate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from plainnet.io.names import find_name
from plainnet.model.target import require_positive
from plainnet.support.errors import require
from plainnet.support.wording import either
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.judging import USUAL_HOLDOUT
from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import changed, flat


def with_user_settings(recipe: Recipe, problem: Problem, given: Mapping[str, Any]) -> Recipe:
    """`given` are the checked parameters that the user has set, by the names of the settings."""
    settings = {**given, "pretrained": problem.pretrained}
    if "monotonic" in given:
        settings["monotonic"] = _constraints(given["monotonic"], problem)
        settings["ordinal"] = tuple(column for column, _ in settings["monotonic"])
    if final_members := recipe.holdout.final_members:
        if any(name in given for name in ("validation_fraction", "patience", "members")):
            recipe = recipe.changed(continued_share=0.0)  # each of the user's members has a start of its own
        if "validation_fraction" in given or "patience" in given:
            # The user wants members that stop on rows of their own, and none that are trained again.
            stopping = {"keep_best": True, "validation_fraction": USUAL_HOLDOUT}
            recipe = recipe.changed(members=final_members, final_members=0, **stopping)
        elif "members" in given:
            settings["final_members"] = settings.pop("members")
    recipe = recipe.with_each(lambda candidate: candidate.with_user_settings(settings))
    # No batch is larger than the data.
    recipe = recipe.with_each(
        lambda spec: changed(spec, {"batch_size": min(flat(spec).get("batch_size", 0), problem.rows)})
    )
    return replace(
        recipe,
        preparation=changed(recipe.preparation, settings),
        holdout=changed(recipe.holdout, settings),
        keeps_best_only=recipe.keeps_best_only or "members" in given,  # so that the model has just so many
    )


def _constraints(given: Mapping[Any, int] | Sequence[int], problem: Problem) -> tuple[tuple[str, int], ...]:
    """`monotonic_cst` by the columns' own names, and for the logit of the second class."""
    schema, target = problem.table.schema, problem.target
    name = either("monotonic_cst", "--increasing or --decreasing")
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
    if any(signs.values()):
        require_positive(target, name)
    side = 1 if target.positive_class else -1
    return tuple((column, side * sign) for column, sign in signs.items() if sign)
