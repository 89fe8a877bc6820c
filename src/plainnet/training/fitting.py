"""The fit: a straight line of stages, each made once from those before it."""

from dataclasses import dataclass
from typing import Any

from plainnet.datasets.dataset import Dataset
from plainnet.engines.fused.predictor import fused_forward
from plainnet.model.ensemble import Ensemble
from plainnet.training.additive import as_one_sum
from plainnet.training.checkpoints import Checkpoint
from plainnet.training.choices import Choices
from plainnet.training.combiner import Combiner
from plainnet.training.decisions import Decisions
from plainnet.training.features import Features
from plainnet.training.runs import Runs
from plainnet.training.runtime import Runtime
from plainnet.training.screening import screened
from plainnet.training.thresholds import require_rows_for_goal


@dataclass(frozen=True)
class Fit:
    model: Ensemble
    state: Any = None  # what `partial_fit` needs beside the model. It is pickled, but not saved.


def fit(
    given: Dataset,
    choices: Choices,
    runtime: Runtime,
    validation: Dataset | None = None,
    checkpoint: Checkpoint | None = None,
) -> Fit:
    """Train a model on the `given` rows. Members are judged on `validation`, or else on their folds.

    Stages that a checkpoint holds are not made again.
    """
    checkpoint = checkpoint or Checkpoint(None)
    stored = checkpoint.resume(given, choices, validation)

    task = stored.task if stored else choices.task(given, validation)
    data = task.observations(given)
    recipe = stored.recipe if stored else choices.recipe(data, task, validation)
    choices.advise_before(given, recipe)
    recipe = recipe if stored else screened(recipe, data, task, runtime)
    folds = stored.folds if stored else choices.folds(data, recipe, validation)
    layout = stored.layout if stored else None
    features = Features.fit(data, task, folds, recipe.preparation, recipe.seed, validation, layout)
    if goal := choices.target.goal:
        require_rows_for_goal(task.target, goal, features)
    files = checkpoint.run_files(task, recipe, folds, features.layout)
    runs = Runs.fit(recipe, task, features, runtime, files)
    combiner = Combiner.fit(task.target, recipe, runs)
    runs = runs.refitted(combiner.weights, recipe, task, features, runtime, files)
    decisions = Decisions.fit(task, combiner, goal, recipe.holdout)
    model = decisions.applied_to(combiner.model(task.target, recipe, runs))
    if recipe.additive:
        model = as_one_sum(model, data, task, fused_forward(runtime.threads))

    choices.advise_after(data, recipe, features, runs)
    encoded = features.known_encodings if data is given else {}
    return Fit(choices.summarised(model, given, encoded, runtime), runs.finished[0].state)
