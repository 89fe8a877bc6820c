"""The stage of a fit that looks for inputs to add: arithmetic on numbers, and categories taken together.

A short run, the scout, trains on each half of the rows and predicts the other half. What it gets wrong shows
which inputs the candidates will lack. The findings go into the recipe, so the encoders need no residuals.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np

from plainnet.columns.categories import count_levels
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.resampling import member_folds
from plainnet.encoders.combinations import CombinationEncoder
from plainnet.encoders.generated import GeneratedEncoder
from plainnet.encoders.statistics import MANY_LEVELS
from plainnet.model.target import Target
from plainnet.support.errors import DivergenceError
from plainnet.training.calibration import calibrated
from plainnet.training.candidate import Candidate
from plainnet.training.features import Features, sample_of
from plainnet.training.held_out import HeldOut, is_beyond_chance
from plainnet.training.recipe import Recipe
from plainnet.training.runtime import Runtime
from plainnet.training.screening.formulas import choose_formulas, operand_names
from plainnet.training.screening.residuals import Residuals
from plainnet.training.settings import changed, flat
from plainnet.training.task import Task

_FEWEST_ROWS = 200  # with fewer, nothing could be told from chance
_SCOUT_LENGTH = 0.4  # of the first network's epochs
_PARTS_OF_THE_TIME = 12  # under a time limit, a scout gets one of these
_MOST_COMBINED = 4  # columns: they are tried all together, and each three of them
_MOST_COMBINED_ROWS = 400_000  # a row adds a key to the model for each combination
_BEYOND_CHANCE = 3.0  # standard errors


def screened(recipe: Recipe, data: Dataset, task: Task, runtime: Runtime) -> Recipe:
    """The recipe, with any formulas and combinations that the rows in memory show to be worth adding."""
    if not recipe.preparation.screening or data.table.length < _FEWEST_ROWS:
        return recipe
    # Errors on later rows would show what has drifted, and not what the inputs lack.
    rows = replace(data, stream=None, keys=data.keys if data.times is None else None)
    encodings = recipe.preparation.encodings
    # A constrained column may act only through itself, or the model would not be monotonic in it.
    names = operand_names(data.table, excluded=(task.target.exposure, *encodings.ordinal))
    names = names if encodings.numeric == "piecewise" else []
    has_statistics = encodings.level_statistics and encodings.categorical == "embedding"
    tried = _combinations_to_try(data) if has_statistics else ()
    if len(names) < 2 and not tried:
        return recipe

    halves = member_folds(rows, 2, 0.5, recipe.seed)
    preparation = changed(
        recipe.preparation, {"combinations": tried, "member_features": False, "series": None}
    )
    features = Features.fit(rows, task, halves, preparation, recipe.seed)
    if not features.validates:
        return recipe
    scout = _scout(recipe, data.sampled_share)

    def held_out(features: Features) -> HeldOut:
        quiet = replace(runtime.with_part_of_the_time(_PARTS_OF_THE_TIME), verbose=False)
        return calibrated(task.target, scout.fit(task, features, quiet, None).held_out)[0]

    try:
        outputs, kept = _with_or_without_combinations(task.target, features, held_out)
    except DivergenceError:  # the candidates will say why
        return recipe
    sample = sample_of(rows, task, halves, recipe.seed)
    formulas = choose_formulas(sample, names, Residuals.of(task.target, outputs, sample.units))
    return recipe.changed(formulas=formulas, combinations=tried if kept else ())


def _scout(recipe: Recipe, sampled_share: float) -> Candidate:
    """The first network that will read what is found, cut short.

    A stream's sample gets the epochs that a table of its size would.
    """
    readers = (candidate for candidate in recipe.candidates if GeneratedEncoder.kind not in candidate.unread)
    first = next(candidate for candidate in readers if not candidate.auxiliary)
    epochs = _SCOUT_LENGTH * flat(first)["epochs"] / sampled_share**0.5
    return changed(first, {"epochs": max(1, round(epochs))})


def _combinations_to_try(data: Dataset) -> tuple[tuple[str, ...], ...]:
    """Each three, and all four, of the four categories with most levels, as far as those have many."""
    if data.rows > _MOST_COMBINED_ROWS:
        return ()
    names = data.table.schema.names("category")
    levels = {name: len(count_levels(data.table.column(name))) for name in names}
    most = sorted(names, key=lambda name: -levels[name])[:_MOST_COMBINED]
    many = [name for name in names if name in most and levels[name] > MANY_LEVELS]
    return (*combinations(many, 3), *combinations(many, 4))


def _with_or_without_combinations(
    target: Target, features: Features, held_out: Callable[[Features], HeldOut]
) -> tuple[HeldOut, bool]:
    """The scout's outputs, and whether it read the combinations: only if they clearly lower its loss."""
    plain = held_out(features.without([CombinationEncoder.kind]))
    if not features.plan.of_type(CombinationEncoder):
        return plain, False
    combined = held_out(features)
    _, *shared = np.intersect1d(plain.row_ids, combined.row_ids, return_indices=True)
    before, after = (
        rows.weights * target.objective.losses(rows.outputs, rows.targets)
        for rows in (plain.take(shared[0]), combined.take(shared[1]))
    )
    return (combined, True) if is_beyond_chance(before - after, _BEYOND_CHANCE) else (plain, False)
