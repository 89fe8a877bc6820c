"""What the user asked of a fit, checked. Each family of models says how that becomes the first stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Folds
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Rows
from plainnet.engines.fused.predictor import fused_forward
from plainnet.model.ensemble import Ensemble
from plainnet.training.advice import advise_on
from plainnet.training.clusters import with_prototypes
from plainnet.training.features import Features
from plainnet.training.profile import with_summaries
from plainnet.training.recipe import Recipe
from plainnet.training.runs import Runs
from plainnet.training.runtime import Runtime
from plainnet.training.targets import NO_OPTIONS, TargetOptions
from plainnet.training.task import Task


@dataclass(frozen=True, kw_only=True)
class Choices:
    target: TargetOptions = NO_OPTIONS
    seed: int | None = 0  # None for a checkpoint's, or else a random one

    def task(self, data: Dataset, validation: Dataset | None) -> Task:
        return Task.of(data, self.target)

    def recipe(self, data: Dataset, task: Task, validation: Dataset | None) -> Recipe:
        raise NotImplementedError

    def folds(self, data: Dataset, recipe: Recipe, validation: Dataset | None) -> Folds:
        raise NotImplementedError

    def advise_before(self, data: Dataset, recipe: Recipe) -> None:
        """Tell the user of anything in the rows that may mislead the fit."""
        advise_on(data, self.target, follows_series=recipe.preparation.encodings.series is not None)

    def advise_after(self, data: Dataset, recipe: Recipe, features: Features, runs: Runs) -> None:
        """Tell the user of any other choice that the runs show to be worth trying."""

    def summarised(
        self, model: Ensemble, data: Dataset, encoded: Mapping[Plan, Rows], runtime: Runtime
    ) -> Ensemble:
        """The model with the summaries of its training rows, which later rows are compared with.

        `encoded` has those rows as some of the plans encode them.
        """
        model = with_prototypes(model, data, encoded, runtime.threads)
        return with_summaries(model, data.table, fused_forward(runtime.threads))

    def described(self, data: Dataset) -> dict[str, Any]:
        """Those that were set and that shape the result, by name, for a checkpoint to compare."""
        options = vars(self.target) | {"quantiles": self.target.quantiles or None}
        return {name: value for name, value in options.items() if value is not None}
