"""The "auto" recipe for a network with no hidden layer. See docs/additive.md."""

from dataclasses import replace

from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.parameters.words import Effort
from plainnet.training.recipe import Recipe
from plainnet.training.recipes import with_effort, without_a_race
from plainnet.training.recipes.problem import Problem
from plainnet.training.recipes.tables import sharp_network
from plainnet.training.settings import changed

_FEWEST_BANDS, _MOST_BANDS, _ROWS_A_BAND = 16, 128, 10  # of a column, before like neighbours are joined
_BANDS_IN_ALL = 1 << 15  # a very wide table has fewer for each column
# How fast a curve may bend, as `bin_rate`, in the order in which the candidates are tried.
_BENDING = {"curved": 0.1, "smooth": 0.02, "sharp": 0.5}
_MOST_NUMBERS_FOR_A_CHOICE = 256  # beyond this, each candidate is slow


def additive_recipe(usual: Recipe, problem: Problem, effort: Effort) -> Recipe:
    """In place of the `usual` recipe: one in which no feature draws on two columns.

    Texts, images and sparse matrices keep their usual network.
    """
    table = problem.table
    is_plain_table = problem.has_plain_columns and not (table.texts or table.photos)
    if is_plain_table:
        recipe = with_effort(_for_a_table(problem, effort), effort)
    else:
        recipe = without_a_race(usual, problem, effort)
    if problem.has_plain_columns:
        bands = min(_MOST_BANDS, max(_FEWEST_BANDS, problem.rows // _ROWS_A_BAND))
        columns = max(1, len(table.numbers) + len(table.dates))
        recipe = recipe.changed(
            numeric_encoding="banded",
            bins=min(bands, max(4, _BANDS_IN_ALL // columns)),
            level_statistics=False,  # which are also of pairs of columns
            min_level_count=FEWEST_ROWS_TO_NAME,  # a card may not name a rarer level, so it gets no points
        )
    # Only members that read the same features can become one.
    return replace(recipe, additive=True, keeps_best_only=True)


def _for_a_table(problem: Problem, effort: Effort) -> Recipe:
    recipe = sharp_network(problem).changed(
        hidden_layer_sizes=(),
        dropout=(0.0,),
        # The classes' curves are mixtures of this many.
        embedding_width=8 if problem.target.outputs <= 8 else 16,
        learning_rate=0.02,
        weight_decay=0.05,
        slope_start=0.3,
        level_start=0.1,
        level_rate=0.3,  # or a level of a few rows soon has the most points
        mixed_precision=False,
    )
    is_wide = len(problem.table.numbers) > _MOST_NUMBERS_FOR_A_CHOICE
    names = list(_BENDING)[: 1 if is_wide or effort == "quick" else None]
    candidates = [changed(recipe.first, {"name": name, "bin_rate": _BENDING[name]}) for name in names]
    return replace(recipe, candidates=tuple(candidates))
