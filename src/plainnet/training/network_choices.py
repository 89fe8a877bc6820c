"""What the user asked of an MLP or a blend, and the task, recipe and folds that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows, Folds
from plainnet.datasets.resampling import cross_validation_folds, member_folds, splits_checksum, splitter_folds
from plainnet.datasets.units import Units
from plainnet.encoders.pretrained import choose_encoders
from plainnet.parameters.words import Effort, RecipeName
from plainnet.support.errors import notice, require
from plainnet.support.seeds import draw_seed
from plainnet.support.wording import option
from plainnet.training.choices import Choices
from plainnet.training.features import Features
from plainnet.training.recipe import Recipe
from plainnet.training.recipes import auto_recipe, textbook_recipe
from plainnet.training.recipes.additive import additive_recipe
from plainnet.training.recipes.blend import blend_recipe
from plainnet.training.recipes.judging import USUAL_HOLDOUT, with_racing
from plainnet.training.recipes.overrides import with_user_settings
from plainnet.training.recipes.problem import Problem
from plainnet.training.recipes.series import has_series, series_in, series_recipe
from plainnet.training.recipes.text import with_svm
from plainnet.training.runs import Runs, unexplained
from plainnet.training.settings import changed
from plainnet.training.targets import floored_at_zero
from plainnet.training.task import Task

_MUCH_UNEXPLAINED = 0.2  # of a constant guess's loss


@dataclass(frozen=True, kw_only=True)
class NetworkChoices(Choices):
    recipe_name: RecipeName = "auto"
    effort: Effort = "normal"
    blend: bool = False
    additive: bool = False  # the "auto" recipe with no hidden layer
    pretrained: Any = None  # the checked parameter
    cv: Any = None  # a number of folds, a splitter, or a list of splits
    settings: Mapping[str, Any] = field(default_factory=dict)  # those that are not left to the recipe

    def task(self, data: Dataset, validation: Dataset | None) -> Task:
        setters = {"cv": self.cv, "X_val": validation, "time_by": data.times}
        given = [name for name, value in setters.items() if value is not None]
        require(len(given) < 2, f"Give {' or '.join(given)}, not both: each sets the validation rows.")
        standardise = self.recipe_name == "auto"
        # A splitter may name rows by their numbers.
        task = Task.of(
            data,
            self.target,
            standardise=standardise,
            may_take_logs=not has_series(data),  # each of which gets a scale of its own
            keep_rows=self.cv is not None,
            validation=validation,
        )
        if standardise and data.times is not None:  # later rows lie outside all that was trained on
            return replace(task, target=floored_at_zero(task.target, data))
        return task

    def problem(self, data: Dataset, task: Task, validation: Dataset | None) -> Problem:
        chooses_rows = self.cv is None and validation is None and data.times is None
        return Problem(
            data.table,
            task.target,
            data.rows,
            choose_encoders(self.pretrained, data.table),
            may_share_targets=self.cv is None and task.pieces_per_weight is None,
            may_refit=chooses_rows and not self.target.goal,
            in_time_order=data.times is not None,
        )

    def recipe(self, data: Dataset, task: Task, validation: Dataset | None) -> Recipe:
        problem = self.problem(data, task, validation)
        is_auto = self.recipe_name == "auto"
        recipe = auto_recipe(problem, self.effort, self.blend) if is_auto else textbook_recipe(problem)
        if self.additive:
            recipe = additive_recipe(recipe, problem, self.effort)
        recipe = with_racing(recipe, problem, self.effort, self.settings)
        if self.target.goal and not recipe.holdout.validation_fraction:  # a threshold needs held-out rows
            recipe = recipe.changed(validation_fraction=USUAL_HOLDOUT)
        if self.blend and problem.has_plain_columns:
            recipe = blend_recipe(recipe, problem, self.effort)
        if is_auto:
            recipe = with_svm(recipe, problem, self.settings)
        # The user's settings say whether series can be followed, and then apply to those candidates too.
        series = series_in(data, task.target, with_user_settings(recipe, problem, self.settings))
        recipe = recipe if series is None else series_recipe(recipe, series)
        recipe = with_user_settings(recipe, problem, self.settings)
        if data.times is not None and task.target.is_regression:
            # The latest rows' errors share a drift of their own, which would misplace the next quantiles.
            recipe = recipe.changed(calibrate=False)
        only_judges = bool(recipe.holdout.final_members)
        recipe = recipe.changed(member_features=not only_judges, texts_as_new=only_judges)
        refits = only_judges or (is_auto and data.times is not None)
        return seeded(replace(recipe, refits=refits), draw_seed(None) if self.seed is None else self.seed)

    def folds(self, data: Dataset, recipe: Recipe, validation: Dataset | None) -> Folds:
        members = recipe.holdout.members
        if validation:
            return AllRows(members, Units.of(data))
        if self.cv is None:
            return member_folds(data, members, recipe.holdout.validation_fraction, recipe.seed)
        if not data.stream:
            return splitter_folds(data, self.cv, self.settings.get("members"))
        require(
            isinstance(self.cv, Integral) and "members" not in self.settings,
            "With scan_table, cv is a number of folds, each with one member. A splitter needs "
            "all the rows at once.",
        )
        return cross_validation_folds(data, self.cv, recipe.seed)

    def advise_after(self, data: Dataset, recipe: Recipe, features: Features, runs: Runs) -> None:
        """Suggest an encoder if much is left unexplained, of photos, or of texts that stand alone."""
        if self.recipe_name != "auto" or self.pretrained or not features.validates:
            return
        table = data.table
        has_photos = (
            table.photos or (table.schema.image_shape or (1,))[-1] == 3
        )  # grey arrays are seldom photos
        if has_photos or (table.texts and not table.schema.has_plain_columns):
            left = [unexplained(run, features) for run in runs.finished if not run.candidate.auxiliary]
            if np.median(left) > _MUCH_UNEXPLAINED:
                notice(f"A pretrained encoder would probably do better: try {option('pretrained', 'auto')}.")

    def described(self, data: Dataset) -> dict[str, Any]:
        cv = self.cv if isinstance(self.cv, Integral | None) else f"splits {splits_checksum(data, self.cv):x}"
        optional = {"pretrained": self.pretrained, "cv": cv, "blend": self.blend or None}
        given = {name: value for name, value in optional.items() if value is not None}
        return super().described(data) | {
            "recipe": self.recipe_name,
            "effort": self.effort,
            **given,
            **self.settings,
        }


def seeded(recipe: Recipe, seed: int) -> Recipe:
    """The recipe with this seed, and with the following ones for its candidates in turn."""
    return replace(recipe, seed=seed).with_lists(
        lambda candidates: [
            changed(candidate, {"seed": seed + number}) for number, candidate in enumerate(candidates)
        ]
    )
