"""The candidates of a forecaster: statistical methods, and networks that are trained by the ordinary fit."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows, Folds
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Rows
from plainnet.engines.fused.predictor import fused_forward
from plainnet.forecasting.calendar import Cycle
from plainnet.forecasting.inputs import (
    Inputs,
    change_inputs,
    level_inputs,
    linear_inputs,
    step_inputs,
)
from plainnet.forecasting.kernels.smoothing import intermittent, smoothed
from plainnet.forecasting.panel import Panel, Windows
from plainnet.forecasting.sampling import training_windows
from plainnet.forecasting.scaling import LogScaling, Scaling
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import PlainnetWarning, ensure
from plainnet.training.choices import Choices
from plainnet.training.fitting import fit
from plainnet.training.network_choices import seeded
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.problem import auto_network
from plainnet.training.runtime import Runtime
from plainnet.training.targets import TargetOptions
from plainnet.training.task import Task

# Each of the first four is fitted afresh to every window. The others are networks, named by what they read.
Method = Literal[
    "seasonal naive",
    "theta",
    "damped trend",
    "intermittent",
    "levels",
    "changes",
    "linear",
    "steps",
    "log steps",
]
STATISTICAL = ("seasonal naive", "theta", "damped trend", "intermittent")

_DEMAND_RATE = 0.1
_FEWEST_WINDOWS = 20  # to train a network on
_MOST_EPOCHS, _FEWEST_UPDATES, _BATCH = 15, 300, 256
_STEPS_A_WINDOW = 3  # in training, if there are windows enough
_ROWS_A_BLOCK = 50_000


@dataclass(frozen=True)
class Spec:
    """What a candidate is. A file keeps it, since it says what the network's inputs mean."""

    name: str
    method: Method
    window: int = 0  # steps of history that a network of all steps reads
    cycles: tuple[Cycle, ...] = ()
    loss: Literal["absolute_error", "squared_error"] = "squared_error"

    def __post_init__(self) -> None:
        ensure(0 <= self.window <= 10_000, "A window's length is impossible.")

    @property
    def is_statistical(self) -> bool:
        return self.method in STATISTICAL

    @property
    def is_step_by_step(self) -> bool:
        """Whether its network has a row for each step ahead, and not an output for each."""
        return self.method in ("steps", "log steps")

    def inputs(self, windows: Windows, steps: np.ndarray) -> Inputs:
        """`steps`, (windows, count), are those ahead that get a row, if the network takes one at a time."""
        if self.is_step_by_step:
            return step_inputs(
                windows, steps, self.cycles, LogScaling if self.method == "log steps" else Scaling
            )
        if self.method == "linear":
            return linear_inputs(windows, self.window)
        return (level_inputs if self.method == "levels" else change_inputs)(windows, self.window, self.cycles)


@dataclass(frozen=True)
class Budget:
    """How much training a network gets."""

    rows: int  # at most
    passes: int  # over so many rows. Fewer rows get more passes
    members: int

    def rows_for(self, spec: Spec) -> int:
        """A network of single steps gets more, since each of its rows has only one outcome."""
        return self.rows * _STEPS_A_WINDOW if spec.is_step_by_step else self.rows


@dataclass(frozen=True, eq=False)
class Candidate:
    spec: Spec
    network: Ensemble | None = None  # None for a statistical method

    def __post_init__(self) -> None:
        ensure((self.network is None) == self.spec.is_statistical, "A candidate lacks its network.")

    def forecast(self, windows: Windows, threads: int) -> np.ndarray:
        """(windows, horizon), in the target's units."""
        horizon = windows.panel.horizon
        if self.network is None:
            return _statistical_forecast(self.spec.method, windows)
        forecasts = np.empty((len(windows), horizon))
        block = max(1, _ROWS_A_BLOCK // horizon)
        for start in range(0, len(windows), block):
            some = windows.take(slice(start, start + block))
            inputs = self.spec.inputs(some, np.tile(np.arange(horizon), (len(some), 1)))
            ensure(inputs.table.schema == self.network.schema, "A network does not match its inputs.")
            outputs = self.network.predict(inputs.table, fused_forward(threads))
            values = inputs.scaling.from_outputs(outputs)
            forecasts[start : start + block] = values.reshape(len(some), horizon)
        return forecasts


def _statistical_forecast(method: Method, windows: Windows) -> np.ndarray:
    panel = windows.panel
    if method == "seasonal naive":
        return windows.last_season()
    stretches = panel.filled, windows.remembered, windows.origins
    if method == "intermittent":
        return np.repeat(intermittent(*stretches, _DEMAND_RATE)[:, None], panel.horizon, axis=1)
    return smoothed(*stretches, panel.season, panel.horizon, method == "theta")


def training_rows(spec: Spec, panel: Panel, budget: Budget, seed: int) -> Dataset | None:
    """A sample of the panel's windows, as this network reads them. None if the history is too little."""
    rng = np.random.default_rng(seed)
    windows = training_windows(panel, budget.rows, rng)
    if len(windows) < _FEWEST_WINDOWS:
        return None
    outcomes, steps = windows.outcomes, np.empty((len(windows), 0), np.int64)
    if spec.is_step_by_step:
        count = min(panel.horizon, budget.rows_for(spec) // len(windows))
        steps = rng.random(outcomes.shape).argsort(axis=1)[:, :count]
        outcomes = np.take_along_axis(outcomes, steps, axis=1).reshape(-1, 1)
    elif np.isnan(outcomes).all(axis=0).any():  # no series is long enough to show some step
        return None
    inputs = spec.inputs(windows, steps)
    targets = inputs.scaling.as_targets(outcomes)
    data = Dataset(inputs.table, targets, classification=False)
    is_empty = np.isnan(targets).all(axis=1)
    return data.take(np.flatnonzero(~is_empty)) if is_empty.any() else data


def train_network(spec: Spec, data: Dataset, budget: Budget, seed: int, runtime: Runtime) -> Candidate:
    """From its `training_rows`."""
    recipe = _network_recipe(spec, data.rows, budget.passes * budget.rows_for(spec), budget.members)
    choices = _WindowChoices(target=TargetOptions(loss=spec.loss), given=seeded(recipe, seed))
    with warnings.catch_warnings(
        action="ignore", category=PlainnetWarning
    ):  # they would name our own columns
        return Candidate(spec, fit(data, choices, runtime).model)


def _network_recipe(spec: Spec, rows: int, row_passes: int, members: int) -> Recipe:
    """Windows overlap, so they teach less than as many separate rows, and a network gets few epochs."""
    epochs = int(np.clip(round(row_passes / rows), 1, _MOST_EPOCHS))
    recipe = auto_network(
        name=spec.name,
        hidden_layer_sizes=(64, 64, 64) if spec.is_step_by_step else (128, 128, 128),
        optimizer="muon",
        muon_rounds=2,
        learning_rate=0.008,
        weight_decay=0.3,
        beta2=0.95,
        batch_size=int(np.clip(rows * epochs // _FEWEST_UPDATES, 8, _BATCH)),
        epochs=epochs,
        members=members,
        keep_best=False,
        start_at_prior=False,
        categorical_encoding="embedding",
        embedding_width=4,
        level_start=0.3,
        category_dropout=0.1,
    )
    if spec.method == "linear":
        return recipe.changed(hidden_layer_sizes=(), optimizer="adamw", members=1, weight_decay=0.0)
    return recipe


@dataclass(frozen=True, kw_only=True)
class _WindowChoices(Choices):
    """A given recipe, on every row. The forecaster holds later windows out by itself."""

    given: Recipe

    def recipe(self, data: Dataset, task: Task, validation: Dataset | None) -> Recipe:
        return self.given

    def folds(self, data: Dataset, recipe: Recipe, validation: Dataset | None) -> Folds:
        return AllRows(recipe.holdout.members)

    def advise_before(self, data: Dataset, recipe: Recipe) -> None:
        """The rows are our own, so there is nothing to tell the user of them."""

    def summarised(
        self, model: Ensemble, data: Dataset, encoded: Mapping[Plan, Rows], runtime: Runtime
    ) -> Ensemble:
        """Windows are never checked for drift, so none is summarised."""
        return model
