"""What the MLPs and the blends share: training a portfolio of candidates."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import polars as pl
from sklearn.utils import check_random_state

from plainnet.estimators.base import Estimator, Reader, Regressor
from plainnet.estimators.parameters import check_parameters
from plainnet.model.ensemble import Ensemble
from plainnet.support.devices import thread_count
from plainnet.support.errors import require, warn
from plainnet.support.launch import joined_ranks
from plainnet.support.wording import option
from plainnet.training.checkpoints import open_checkpoint
from plainnet.training.engine_choice import EngineName, Runtime
from plainnet.training.fitting import fit_networks
from plainnet.training.settings import Choices, Effort

_SHARE_FOR_TRAINING = 0.95  # of a time limit; the rest is for weighing and calibrating


@dataclass(repr=False, eq=False, kw_only=True)
class PortfolioEstimator(Estimator):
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
        return int(check_random_state(self.random_state).randint(2**31))

    def _runtime(self) -> Runtime:
        threads, ranks = thread_count(self.n_jobs), joined_ranks.get()
        if ranks and self.n_jobs is None:
            threads = max(1, threads // ranks.local_size)
        return Runtime(cast(EngineName, self.engine), self.device, threads, ranks, bool(self.verbose))

    @property
    def candidates_(self) -> pl.DataFrame:
        schema = {"name": pl.String, "loss": pl.Float64, "weight": pl.Float64, "seconds": pl.Float64}
        rows = [[getattr(each, name) for name in schema] for each in self.model_.record.candidates]
        return pl.DataFrame(rows, schema, orient="row")


class QuantileRegressor(Regressor):
    def predict_quantiles(self, X: Any) -> np.ndarray:
        """(rows, quantiles), in the order of the `quantiles` parameter. They never cross."""
        return self._predict_with(Ensemble.predict_quantiles, X)
