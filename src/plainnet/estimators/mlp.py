"""The multilayer perceptrons."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from plainnet.columns.inputs import conform_table
from plainnet.datasets.dataset import line_up, weigh_classes
from plainnet.datasets.splits import InTimeOrder, time_folds
from plainnet.encoders.plan import fit_plan
from plainnet.estimators.base import Classifier, Estimator, Regressor
from plainnet.estimators.mlp_documentation import SHARED_DOCUMENTATION
from plainnet.estimators.parameters import check_parameters
from plainnet.model.network import Weights
from plainnet.model.target import GivenTarget, Target, fit_target
from plainnet.support.cores import thread_count
from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.training.checkpoints import CheckpointFile
from plainnet.training.engine_choice import EngineName, Hardware
from plainnet.training.fitting import fit_network, fit_streamed_network, folds_from_splitter
from plainnet.training.incremental import train_on, warn_of_constant_columns, with_usable_scale
from plainnet.training.members import Venue
from plainnet.training.model import NetworkModel
from plainnet.training.recipes import at_a_constant_rate, choose_settings, incremental_settings
from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import Effort, Recipe
from plainnet.training.streams import Stream

if TYPE_CHECKING:
    from torch import nn

    from plainnet.engines.torch.ranks import Ranks


class _MLP(Estimator):
    _model_type = NetworkModel
    model_: NetworkModel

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
            A pandas, Polars or Arrow frame may hold numbers, categories, dates, free text and gaps.
        y : (rows,) or (rows, targets)
        sample_weight : (rows,), optional
        X_val, y_val : optional
            Validation rows for every member, which then train on all of X.
        groups : (rows,), optional
            Rows of one group are never split between a member's training and validation rows.
        """
        return self._fit(X, y, sample_weight, X_val, y_val, groups)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        checkpoint: CheckpointFile | None = None,
        ranks: "Ranks | None" = None,
    ) -> Self:
        given, classification = check_parameters(self.get_params(deep=False)), is_classifier(self)
        require((X_val is None) == (y_val is None), "X_val and y_val must be given together.")
        require(
            X_val is None or self.cv is None, "Give cv or X_val, not both: each sets the validation rows."
        )
        schema, data = self._read_training(X, y, sample_weight, groups)
        target = self._fit_target(data.y, given)
        problem = Problem(schema, data.table, target.task, target.outputs, ordered=self.cv is not None)
        validation = None
        if X_val is not None:
            validation = line_up(conform_table(X_val, schema, type(self).__name__), y_val, classification)
        if self.class_weight is not None:
            class_weights = weigh_classes(self.class_weight, target, data)
            data = data.reweighted(class_weights, target)
            validation = validation and validation.reweighted(class_weights, target)
        contenders = choose_settings(*self._recipe, problem, given)
        folds = None
        if isinstance(self.cv, InTimeOrder) and data.groups is not None:
            folds = time_folds(data.groups, contenders[0].members, contenders[0].validation_fraction)
        elif self.cv is not None:
            folds = folds_from_splitter(self.cv, self.members, data, target)
        venue = self._venue(checkpoint, ranks)
        self.model_ = fit_network(
            schema, data, target, contenders, venue, self._seed(), validation=validation, folds=folds
        )
        self._carried = None
        return self

    def _fit_stream(
        self, stream: Stream, checkpoint: CheckpointFile | None = None, ranks: "Ranks | None" = None
    ) -> Self:
        given = check_parameters(self.get_params(deep=False))
        target, balanced = self._fit_target(stream.sample.y, given), self.class_weight is not None
        if balanced:
            weigh_classes(self.class_weight, target, stream.sample)  # refuses it for a regressor
        problem = Problem(stream.schema, stream.sample.table, target.task, target.outputs, True, stream.rows)
        contenders, venue = choose_settings(*self._recipe, problem, given), self._venue(checkpoint, ranks)
        self.model_ = fit_streamed_network(stream, target, contenders, venue, self._seed(), balanced)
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
        given, earlier = check_parameters(self.get_params(deep=False)), self.__dict__.get("model_")
        require(
            not isinstance(self.class_weight, str),
            'partial_fit cannot know the class shares that class_weight="balanced" needs. Give a dict.',
        )
        schema, data, labels = self._read_chunk(X, y, classes, sample_weight)
        if earlier is None:
            target = with_usable_scale(self._fit_target(labels, given))
            problem = Problem(schema, data.table, target.task, target.outputs)
            settings = incremental_settings(*self._recipe, problem, given)
            plan = fit_plan(schema, data.table, settings.encodings)[0]
            warn_of_constant_columns(plan)
        else:
            plan, target, settings = earlier.plan, earlier.target, earlier.settings
        if self.class_weight is not None:
            data = data.reweighted(weigh_classes(self.class_weight, target, data), target)
        settings, hardware = at_a_constant_rate(settings, given), self._venue().hardware
        self.model_, self._carried = train_on(
            data, plan, target, settings, earlier, self._carried, hardware, self._seed()
        )
        return self

    @property
    def _recipe(self) -> tuple[Recipe, Effort]:
        return cast(Recipe, self.recipe), cast(Effort, self.effort)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _venue(self, checkpoint: CheckpointFile | None = None, ranks: "Ranks | None" = None) -> Venue:
        threads = thread_count(self.n_jobs)
        if ranks and self.n_jobs is None:
            threads = max(1, threads // ranks.local_size)
        hardware = Hardware(cast(EngineName, self.engine), self.device, threads, ranks)
        return Venue(hardware, bool(self.verbose), checkpoint)

    def _fit_target(self, y: GivenTarget, given: Mapping[str, Any]) -> Target:
        target = fit_target(y, is_classifier(self), standardise=self.recipe == "auto")
        require(
            not given.get("quantiles") or (target.task == "regression" and target.width == 1),
            "quantiles need a regressor with one target.",
        )
        return target

    def to_torch(self) -> "nn.Module":
        """A copy of the model as a PyTorch module, on the CPU and in evaluation mode.

        `module.encode(X)` turns whatever `predict` takes into a dict of tensors, and `module(**tensors)` is
        `predict(X)` for a regressor and `predict_proba(X)` for a classifier.
        """
        check_is_fitted(self)
        require_extra("torch", "torch")
        from plainnet.export.torch import Model

        model = self.model_
        return Model(model.plan, model.target, model.network, model.members, model.settings.step_rule.dropout)

    @property
    def settings_(self) -> dict[str, Any]:
        settings = asdict(self.model_.settings)
        encodings = settings.pop("encodings")
        named = {f"{kind}_encoding": encodings.pop(kind) for kind in ("numeric", "categorical", "text")}
        return settings | named | encodings

    def _single_network(self) -> Weights:
        if len(self.model_.members) > 1:
            raise AttributeError(
                "This model averages several networks. Fit with members=1 to get one's layers."
            )
        return self.model_.members[0]

    @property
    def coefs_(self) -> list[np.ndarray]:
        weights = self._single_network()
        layers = [weights[f"weight{index}"].copy() for index in range(len(self.model_.network.layer_shapes))]
        return [np.vstack([layers[0], weights["sparse"]]), *layers[1:]] if "sparse" in weights else layers

    @property
    def intercepts_(self) -> list[np.ndarray]:
        weights = self._single_network()
        return [weights[f"bias{index}"].copy() for index in range(len(self.model_.network.layer_shapes))]


class MLPRegressor(Regressor, _MLP):
    __doc__ = "A multilayer perceptron that predicts one or several numbers.\n" + SHARED_DOCUMENTATION

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """(rows, quantiles), in the order of the `quantiles` parameter. They never cross."""
        table = self._read(X)
        return self.model_.predict_quantiles(table, thread_count(self.n_jobs))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, 2): bounds that hold the target for about `coverage` of rows like those in training.

        They are calibrated on the errors that the members made on their held-out rows.
        """
        table = self._read(X)
        return self.model_.predict_interval(table, coverage, thread_count(self.n_jobs))


class MLPClassifier(Classifier, _MLP):
    __doc__ = (
        "A multilayer perceptron that predicts a class, or several labels a row.\n" + SHARED_DOCUMENTATION
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
