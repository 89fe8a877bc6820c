"""The parameters of the MLPs and the blends, and training their candidates. No scikit-learn is imported."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.estimators.learner import Classification, Learner, Reader, Regression
from plainnet.estimators.parameters import check_parameters
from plainnet.model.ensemble import Ensemble
from plainnet.support.devices import thread_count
from plainnet.support.errors import require, warn
from plainnet.support.files import PathLike
from plainnet.support.launch import joined_ranks
from plainnet.support.seeds import draw_seed
from plainnet.support.wording import option
from plainnet.training.checkpoints import open_checkpoint
from plainnet.training.engine_choice import EngineName, Runtime
from plainnet.training.fitting import fit_networks
from plainnet.training.settings import Choices, Effort

_SHARE_FOR_TRAINING = 0.95  # of a time limit; the rest is for weighing and calibrating


@dataclass(repr=False, eq=False, kw_only=True)
class Portfolio(Learner):
    validation_fraction: float | None = None
    cv: Any = None
    effort: str = "normal"
    column_types: Mapping[Any, str] | None = None
    pretrained: Any = None
    class_weight: Mapping[Any, float] | str | None = None
    quantiles: Sequence[float] | None = None
    engine: str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    time_by: str | None = None
    time_limit: float | None = None
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None

    def _fit(self, read: Reader) -> tuple[Ensemble, Any]:
        start, choices, runtime, limit = time.monotonic(), self._choices(), self._runtime(), self.time_limit
        folder = getattr(self, "checkpoint", None)
        if limit is not None:
            require(
                folder is None and not runtime.ranks,
                f"{option('time_limit')} makes a run depend on the clock, so it cannot be resumed from "
                f"{option('checkpoint')} or shared under torchrun.",
            )
            runtime = replace(runtime, deadline=start + _SHARE_FOR_TRAINING * limit)
        checkpoint = open_checkpoint(folder)
        data, validation = read()
        seed = None if self.random_state is None else self._seed()
        model = fit_networks(data, choices, runtime, seed, validation, checkpoint)
        if limit is not None and (taken := time.monotonic() - start) > 1.1 * limit:
            warn(
                f"The fit took {taken:.2g} s, more than {option('time_limit', limit)}, and the model may be "
                "poorly trained. Reading, encoding and compiling cannot be cut short, so allow more time."
            )
        return model, None

    def _choices(self) -> Choices:
        given = check_parameters(self.get_params(deep=False))
        return Choices(
            getattr(self, "recipe", "auto"),
            cast(Effort, self.effort),
            given,
            self.class_weight,
            self.cv,
            self._target_options(),
        )

    def _seed(self) -> int:
        return draw_seed(self.random_state)

    def _runtime(self) -> Runtime:
        threads, ranks = thread_count(self.n_jobs), joined_ranks.get()
        if ranks and self.n_jobs is None:
            threads = max(1, threads // ranks.local_size)
        return Runtime(cast(EngineName, self.engine), self.device, threads, ranks, bool(self.verbose))


@dataclass(repr=False, eq=False)
class Perceptron(Portfolio):
    hidden_layer_sizes: Sequence[int] | int | None = None
    activation: str | None = None
    _: KW_ONLY
    recipe: str = "auto"
    dropout: Sequence[float] | float | None = None
    optimizer: str | None = None
    learning_rate: float | str | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    schedule: str | None = None
    batch_size: int | str | None = None
    epochs: int | None = None
    patience: int | None = None
    members: int | None = None
    numeric_encoding: str | None = None
    categorical_encoding: str | None = None
    text_encoding: str | None = None
    checkpoint: PathLike | None = None
    # scikit-learn's names: see `SKLEARN_PARAMETERS`.
    max_iter: int | None = None
    solver: str | None = None
    alpha: float | None = None
    learning_rate_init: float | None = None
    beta_1: float | None = None
    beta_2: float | None = None
    early_stopping: bool | None = None
    n_iter_no_change: int | None = None
    tol: float | None = None
    warm_start: bool = False


class _OnDatasets(Perceptron):
    """Stands in for the estimator of the same name where the rows are read already, as in a command."""

    def fit(self, data: Dataset, _: None) -> Self:
        return self._learn(lambda: (data, None))


@dataclass(repr=False, eq=False)
class MLPRegressor(Regression, _OnDatasets):
    pass


@dataclass(repr=False, eq=False)
class MLPClassifier(Classification, _OnDatasets):
    pass
