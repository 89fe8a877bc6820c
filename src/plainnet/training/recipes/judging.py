"""Held-out rows for the recipes whose classifiers gain more from every row than from stopping early."""

from plainnet.training.recipe import Recipe
from plainnet.training.recipes.problem import Problem

USUAL_HOLDOUT = 0.15  # the share of the rows to hold out where nothing is trained again
_ENOUGH_ROWS = 2_000  # to weigh and calibrate by
_SPARED = 0.05  # a share of the rows that a model does not miss
_FOLDS, _FEW_ROWS = 5, 2_000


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
