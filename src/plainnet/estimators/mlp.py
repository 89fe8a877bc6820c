"""The multilayer perceptrons."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from plainnet.datasets.dataset import Dataset
from plainnet.estimators.base import Classifier, Estimator, Reader, Regressor
from plainnet.estimators.mlp_documentation import SHARED_DOCUMENTATION
from plainnet.estimators.parameters import check_parameters
from plainnet.model.ensemble import Ensemble
from plainnet.support.devices import thread_count
from plainnet.support.errors import require, warn
from plainnet.support.extras import require_extra
from plainnet.support.files import PathLike
from plainnet.support.launch import joined_ranks
from plainnet.support.wording import option
from plainnet.training.checkpoints import open_checkpoint
from plainnet.training.engine_choice import EngineName, Runtime
from plainnet.training.fitting import fit_networks
from plainnet.training.incremental import train_on
from plainnet.training.settings import Choices, Effort, Recipe, Settings

if TYPE_CHECKING:
    from torch import nn

_SHARE_FOR_TRAINING = 0.95  # of a time limit; the rest is for weighing and calibrating


@dataclass(repr=False, eq=False)
class _MLP(Estimator):
    hidden_layer_sizes: Sequence[int] | int | None = None
    activation: str | None = None
    _: KW_ONLY
    recipe: str = "auto"
    dropout: Sequence[float] | float | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    schedule: str | None = None
    batch_size: int | None = None
    epochs: int | None = None
    patience: int | None = None
    validation_fraction: float | None = None
    cv: Any = None
    effort: str = "normal"
    members: int | None = None
    numeric_encoding: str | None = None
    categorical_encoding: str | None = None
    text_encoding: str | None = None
    column_types: Mapping[Any, str] | None = None
    class_weight: Mapping[Any, float] | str | None = None
    quantiles: Sequence[float] | None = None
    engine: str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    time_by: str | None = None
    checkpoint: PathLike | None = None
    time_limit: float | None = None

    def _fit(self, read: Reader) -> tuple[Ensemble, Any]:
        start, choices, runtime, limit = time.monotonic(), self._choices(), self._runtime(), self.time_limit
        if limit is not None:
            require(
                self.checkpoint is None and not runtime.ranks,
                f"{option('time_limit')} makes a run depend on the clock, so it cannot be resumed from "
                f"{option('checkpoint')} or shared under torchrun.",
            )
            runtime = replace(runtime, deadline=start + _SHARE_FOR_TRAINING * limit)
        checkpoint = open_checkpoint(self.checkpoint)
        data, validation = read()
        seed = None if self.random_state is None else self._seed()
        model = fit_networks(data, choices, runtime, seed, validation, checkpoint)
        if limit is not None and (taken := time.monotonic() - start) > 1.1 * limit:
            warn(
                f"The fit took {taken:.2g} s, more than {option('time_limit', limit)}, and the model may be "
                "poorly trained. Reading, encoding and compiling cannot be cut short, so allow more time."
            )
        return model, None

    def _partial_fit(
        self, data: Dataset, labels: np.ndarray, earlier: Ensemble | None
    ) -> tuple[Ensemble, Any]:
        require(
            not isinstance(self.class_weight, str),
            'partial_fit cannot know the class shares that class_weight="balanced" needs. Give a dict.',
        )
        return train_on(data, labels, self._choices(), earlier, self._carried, self._runtime(), self._seed())

    def _choices(self) -> Choices:
        given = check_parameters(self.get_params(deep=False))
        return Choices(
            cast(Recipe, self.recipe), cast(Effort, self.effort), given, self.class_weight, self.cv
        )

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _runtime(self) -> Runtime:
        threads, ranks = thread_count(self.n_jobs), joined_ranks.get()
        if ranks and self.n_jobs is None:
            threads = max(1, threads // ranks.local_size)
        return Runtime(cast(EngineName, self.engine), self.device, threads, ranks, bool(self.verbose))

    def to_torch(self) -> "nn.Module":
        """A copy of the model as a PyTorch module, on the CPU and in evaluation mode.

        `module.encode(X)` turns whatever `predict` takes into a dict of tensors, and `module(**tensors)` is
        `predict(X)` for a regressor and `predict_proba(X)` for a classifier.
        """
        check_is_fitted(self)
        require_extra("torch", "torch")
        from plainnet.export.torch import Model

        return Model(self.model_)

    @property
    def settings_(self) -> dict[str, Any]:
        return Settings.from_record(self.model_.record.settings).as_record()

    @property
    def candidates_(self) -> pl.DataFrame:
        schema = {"name": pl.String, "loss": pl.Float64, "weight": pl.Float64, "seconds": pl.Float64}
        rows = [[getattr(each, name) for name in schema] for each in self.model_.record.candidates]
        return pl.DataFrame(rows, schema, orient="row")

    def _matrices(self) -> list[np.ndarray]:
        """Each dense layer's weights, with its bias first."""
        if len(self.model_.members) > 1:
            raise AttributeError(
                "This model averages several networks. Fit with members=1 to get one's layers."
            )
        return [layer.matrix(self.model_.leader.weights) for layer in self.model_.leader.network.dense]

    @property
    def coefs_(self) -> list[np.ndarray]:
        return [matrix[1:] for matrix in self._matrices()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [matrix[0] for matrix in self._matrices()]


class MLPRegressor(Regressor, _MLP):
    __doc__ = "A multilayer perceptron that predicts one or several numbers.\n" + SHARED_DOCUMENTATION

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """(rows, quantiles), in the order of the `quantiles` parameter. They never cross."""
        return self._predict_with(Ensemble.predict_quantiles, X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, 2): bounds that hold the target for about `coverage` of rows like those in training.

        They are calibrated on the errors that the members made on their held-out rows.
        """
        return self._predict_with(Ensemble.predict_interval, X, coverage)


class MLPClassifier(Classifier, _MLP):
    __doc__ = (
        "A multilayer perceptron that predicts a class, or several labels a row.\n" + SHARED_DOCUMENTATION
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
