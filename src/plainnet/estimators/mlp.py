"""The multilayer perceptrons."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from plainnet.datasets.arguments import is_streamed
from plainnet.estimators.base import Classifier, Estimator, Regressor
from plainnet.estimators.mlp_documentation import SHARED_DOCUMENTATION
from plainnet.estimators.parameters import check_parameters
from plainnet.model.ensemble import Ensemble
from plainnet.support.cores import thread_count
from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.support.files import PathLike
from plainnet.support.launch import joined_ranks
from plainnet.training.checkpoints import open_checkpoint
from plainnet.training.engine_choice import EngineName, Runtime
from plainnet.training.fitting import fit_networks
from plainnet.training.incremental import train_on
from plainnet.training.settings import Choices, Effort, Recipe, Settings

if TYPE_CHECKING:
    from torch import nn


class _MLP(Estimator):
    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | None = None,
        activation: str | None = None,
        *,
        recipe: str = "auto",
        dropout: Sequence[float] | float | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        validation_fraction: float | None = None,
        cv: Any = None,
        effort: str = "normal",
        members: int | None = None,
        numeric_encoding: str | None = None,
        categorical_encoding: str | None = None,
        text_encoding: str | None = None,
        column_types: Mapping[Any, str] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        quantiles: Sequence[float] | None = None,
        engine: str = "auto",
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
        time_by: str | None = None,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.recipe = recipe
        self.dropout = dropout
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.batch_size = batch_size
        self.epochs = epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.cv = cv
        self.effort = effort
        self.members = members
        self.numeric_encoding = numeric_encoding
        self.categorical_encoding = categorical_encoding
        self.text_encoding = text_encoding
        self.column_types = column_types
        self.class_weight = class_weight
        self.quantiles = quantiles
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.time_by = time_by
        self.checkpoint = checkpoint

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train on raw data.

        Parameters
        ----------
        X : frame, 2-D array, sparse matrix, sequence of strings, or array of images
            A pandas, Polars or Arrow frame may hold numbers, categories, dates, free text and gaps. What
            `scan_table` returns is streamed.
        y : (rows,), (rows, targets), or the name of a column of X
            A named column is no feature. With a scan, y is a name or a list of names.
        sample_weight : (rows,), optional
        X_val, y_val : optional
            Validation rows for every member, which then train on all of X.
        groups : (rows,), optional
            Rows of one group are never split between a member's training and validation rows.
        """
        choices = self._choices()
        setters = {"cv": self.cv, "X_val": X_val, "time_by": self.time_by}
        first, *others = [name for name, value in setters.items() if value is not None] or [""]
        require(
            not others, f"Give {first} or {' or '.join(others)}, not both: each sets the validation rows."
        )
        require(
            self.cv is None or not is_streamed(X), "cv needs all the rows at once, so it cannot take a scan."
        )
        checkpoint = open_checkpoint(self.checkpoint)
        data, validation = self._read_training(X, y, sample_weight, groups, X_val, y_val, self.time_by)
        seed = None if self.random_state is None else self._seed()
        self.model_ = fit_networks(data, choices, self._runtime(), seed, validation, checkpoint)
        self._carried = None
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train every member for one pass over these rows, at a constant rate.

        The optimiser's state carries over from call to call. The first call fixes the settings, the classes,
        the columns' scales, the categories and the vocabulary, so give it a large and varied chunk.

        Parameters
        ----------
        X, y, sample_weight : as for `fit`
        classes : sequence, optional
            Every class that will ever appear, if the first chunk may lack some.
        """
        choices, earlier = self._choices(), self.__dict__.get("model_")
        require(
            not isinstance(self.class_weight, str),
            'partial_fit cannot know the class shares that class_weight="balanced" needs. Give a dict.',
        )
        data, labels = self._read_chunk(X, y, classes, sample_weight)
        self.model_, self._carried = train_on(
            data, labels, choices, earlier, self._carried, self._runtime(), self._seed()
        )
        return self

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
