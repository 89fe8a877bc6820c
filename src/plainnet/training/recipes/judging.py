"""Folds that judge a recipe's candidates, before members that train on every row replace or join theirs."""

import math
from collections.abc import Collection

from plainnet.parameters.words import Effort
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.problem import Problem

USUAL_HOLDOUT = 0.15  # the share of the rows to hold out where nothing is trained again
_ENOUGH_ROWS = 2_000  # to weigh and calibrate by
_SPARED = 0.05  # a share of the rows that a model does not miss
_FOLDS, _FEW_ROWS = 5, 2_000
_FEWEST_JUDGED_ROWS, _CONTINUED_SHARE = 500, 0.5
_RACERS: dict[Effort, int] = {"quick": 2, "normal": 2, "best": 4}  # members on folds, and again on every row
_ROWS_FOR_FEW_FOLDS = 5_000  # with fewer, two folds would hold out too few rows to weigh and calibrate by


def with_judging(recipe: Recipe, problem: Problem, costly: bool = False) -> Recipe:
    """Of many rows, a few are held out.

    Otherwise networks on folds judge each candidate before it gets them all.

    Few rows are all held out in turn, unless the networks are `costly`.
    """
    share, recipe = _ENOUGH_ROWS / problem.rows, recipe.changed(calibrate=True)
    if share <= _SPARED:
        return recipe.changed(validation_fraction=share, keep_best=False)
    if not problem.may_refit:
        return recipe.changed(validation_fraction=min(share, USUAL_HOLDOUT))
    return recipe.changed(
        validation_fraction=1 / _FOLDS,
        members=_FOLDS if problem.rows < _FEW_ROWS and not costly else 2,
        final_members=recipe.holdout.members,
        keep_best=False,
    )


def with_continued_judges(recipe: Recipe, problem: Problem) -> Recipe:
    """A recipe from `with_judging`, for a fraction of the cost.

    Only so many networks judge as it takes to hold out enough rows. The first then goes on, briefly, with
    every row, which does as well as a new one that trains on them from the start.
    """
    if not recipe.holdout.final_members:
        return recipe
    judges = min(recipe.holdout.members, math.ceil(_FOLDS * _FEWEST_JUDGED_ROWS / problem.rows))
    return recipe.changed(members=judges, continued_share=_CONTINUED_SHARE)


def with_racing(recipe: Recipe, problem: Problem, effort: Effort, given: Collection[str]) -> Recipe:
    """A table's candidates race on a few folds, and the winners then get members that train on every row.

    Not so if the user has `given` a setting that says how many members there are, or how they stop.
    """
    is_users = any(name in given for name in ("members", "validation_fraction", "patience"))
    if not recipe.if_noisy or not problem.may_refit or is_users:
        return recipe
    members = _RACERS[effort] if problem.rows >= _ROWS_FOR_FEW_FOLDS else recipe.holdout.members
    return recipe.changed(members=members, added_members=_RACERS[effort])
