"""What the user asked of a linear model, and the recipe and folds that follow from it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows, Folds
from plainnet.datasets.groupings import Grouping, declared_groupings, possible_groupings
from plainnet.datasets.resampling import cross_validation_folds
from plainnet.datasets.units import Units
from plainnet.encoders.base import CategoricalEncoding, Encodings
from plainnet.encoders.growth import GrownPlan
from plainnet.encoders.plan import fit_columns
from plainnet.parameters.words import TextEncoding
from plainnet.support.errors import InputError, require
from plainnet.training.advice import advise_on
from plainnet.training.choices import Choices
from plainnet.training.encoding import as_examples
from plainnet.training.features import Features, Preparation, sample_of
from plainnet.training.fitting import Fit
from plainnet.training.linear.assumptions import kind_of_weights
from plainnet.training.linear.incremental import Earlier, update_classifier, update_least_squares
from plainnet.training.linear.least_squares import FLOAT32_RESOLUTION, RESOLUTION
from plainnet.training.linear.spec import LinearSpec
from plainnet.training.progress import training_figures
from plainnet.training.recipe import Recipe
from plainnet.training.task import Task, weigh_classes

FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class LinearChoices(Choices):
    spec: LinearSpec
    text_encoding: TextEncoding = "tfidf"
    pretrained: tuple[tuple[str, str], ...] = ()  # as in `Encodings`

    def task(self, data: Dataset, validation: Dataset | None) -> Task:
        return replace(Task.of(data, self.target), groupings=self.groupings(data))

    def groupings(self, data: Dataset) -> tuple[Grouping, ...]:
        """Those by which the standard errors may be clustered."""
        declared = declared_groupings(data)
        if declared or self.spec.standard_errors != "auto":
            return declared
        return possible_groupings(data, is_tally=kind_of_weights(data) == "counts")

    def recipe(self, data: Dataset, task: Task, validation: Dataset | None) -> Recipe:
        # A float32 column that is the sum of two others is so only to 7 digits.
        numbers = data.table.numbers
        is_float32 = len(numbers) and all(column.dtype == np.float32 for column in numbers)
        resolution = FLOAT32_RESOLUTION if is_float32 else RESOLUTION
        spec = replace(
            self.spec,
            predicts_held_out=bool(self.target.goal),
            resolution=resolution,
            weights=kind_of_weights(data),
        )
        categorical: CategoricalEncoding = "dummy" if spec.intercept else "dummy_as_intercept"
        encodings = Encodings("raw", categorical, self.text_encoding, pretrained=self.pretrained)
        return Recipe((spec,), Preparation(encodings))

    def folds(self, data: Dataset, recipe: Recipe, validation: Dataset | None) -> Folds:
        """The split is fixed, so that a linear model has no randomness."""
        if self.spec.strength is None or self.target.goal:
            return _folds_for(data)
        if data.classes is not None:  # a precision and a coverage are chosen by held-out rows, if any can be
            with suppress(InputError):
                return _folds_for(data)
        return AllRows(1)


def _folds_for(data: Dataset) -> Folds:
    units = Units.of(data)
    count = int(units.numbers(data).max()) + 1
    require(count >= 2 * FOLDS or data.keys, f"Cross-validation needs {2 * FOLDS} different rows or more.")
    return cross_validation_folds(data, min(FOLDS, count), seed=0, units=units)


def train_linear_on(
    data: Dataset, choices: LinearChoices, earlier: Fit | None, classes: np.ndarray | None
) -> Fit:
    """`partial_fit`: the model after these rows too. `classes` lists all that will come, for a first call."""
    _check_one_pass(choices)
    if earlier is None:
        advise_on(data, choices.target)
        task = Task.of(data, choices.target, classes=classes)
    else:
        task = Task(
            earlier.model.target, weigh_classes(choices.target.class_weight, earlier.model.target, data)
        )
    if task.target.is_regression:  # a classifier that learns by chunks has no standard errors
        task = replace(task, groupings=choices.groupings(data))
    recipe = choices.recipe(data, task, None)
    spec, strength = cast(LinearSpec, recipe.first), cast(float, choices.spec.strength)
    if earlier is None:
        plan = fit_columns(sample_of(data, task, AllRows(1), recipe.seed), recipe.preparation.encodings)[0]
    else:
        plan = earlier.model.leader.plan
    grown = GrownPlan.of(plan, data.table)  # also in the first chunk, where a column may have only gaps
    before = Earlier(earlier.model, earlier.state, grown.features) if earlier else None
    if before:
        spec = replace(spec, intercept=before.statistics.fit_intercept)
    examples = as_examples(grown.plan, task, data)
    job = spec.job(task, Features.of_examples(grown.plan, task, examples, groups=task.clusters(data)))
    if earlier:
        job.history.update(training_figures(earlier.model.record.history))
    if task.target.is_regression:
        model, factored = update_least_squares(job, spec, before)
        return Fit(spec.without_exact_rows(model, job, has_all_rows=earlier is None), factored)
    return Fit(*update_classifier(job, 0.5 / strength if strength else np.inf, before))


def _check_one_pass(choices: LinearChoices) -> None:
    spec, target = choices.spec, choices.target
    needing_the_rows_again = {
        "a penalty chosen by cross-validation": spec.strength is None,
        "l1_ratio": spec.l1_ratio,
        "another loss": target.loss not in (None, "squared_error"),
        "other standard errors": spec.standard_errors not in ("auto", "classical"),
        "a threshold's goal": target.goal,
        'class_weight="balanced"': isinstance(target.class_weight, str),
    }
    for what, asked in needing_the_rows_again.items():
        require(
            not asked, f"partial_fit sees each row once, and {what} needs them again. Give fit a scan_table."
        )
