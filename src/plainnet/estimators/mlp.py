"""The multilayer perceptrons."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from plainnet.data.inputs import conform_table
from plainnet.estimators.base import Classifier, Estimator, Regressor
from plainnet.estimators.parameters import check_parameters
from plainnet.features.target import fit_target
from plainnet.network.spec import Weights
from plainnet.support.cores import thread_count
from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.training.dataset import line_up, weigh_classes
from plainnet.training.engine_choice import Hardware
from plainnet.training.fitting import fit_network, folds_from_splitter
from plainnet.training.folds import InTimeOrder, time_folds
from plainnet.training.model import NetworkModel
from plainnet.training.recipes import choose_settings
from plainnet.training.recipes.problem import Problem

if TYPE_CHECKING:
    from torch import nn

_SHARED_DOCUMENTATION = """
    A parameter left at None is chosen by the recipe; `settings_` shows the choices after `fit`.

    Parameters
    ----------
    recipe : {"auto", "textbook"}
        "auto" is our best for the data at hand, and may improve between releases. "textbook" is one network
        on all rows, with z-scores, one-hot categories, a raw target, a constant rate and no early stop.
    hidden_layer_sizes : sequence of int
        Units in each hidden layer; empty for a linear model.
    activation : {"relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity"}
    dropout : float or sequence of float
        One rate, or one for each hidden layer.
    optimizer : {"sgd", "adam", "adamw"}
        Each as PyTorch defines it.
    learning_rate : float
        The schedule's highest rate.
    momentum : float
        SGD's momentum, or Adam's β₁.
    weight_decay : float
    schedule : {"constant", "linear", "cosine"}
        The last two rise over the first tenth of the steps, then fall to zero.
    batch_size, epochs : int
    patience : int
        Stop after this many epochs without a lower validation loss (training loss, if nothing is held out).
    validation_fraction : float
        The share of the rows that each member holds out to find its best epoch; 0 for none.
    cv : int, scikit-learn splitter or iterable of splits
        The members' folds, in place of `validation_fraction`.
    effort : {"quick", "normal", "best"}
        Trades time for accuracy under recipe="auto".
    members : int
        Networks averaged.
    numeric_encoding : {"piecewise", "robust", "zscore"}
    categorical_encoding : {"embedding", "onehot"}
    text_encoding : {"subword", "tfidf", "counts"}
    column_types : dict
        Column name or position to "number", "category", "date", "text" or "ignored".
    class_weight : "balanced" or dict of class to weight
        Classifier only. Multiplies the sample weights.
    quantiles : sequence of float
        Regressor with one target only: those that `predict_quantiles` gives.
    engine : {"auto", "fused", "torch"}
    device : {"auto", "cpu", "cuda", "mps"}
    n_jobs : int
        Threads; None for every usable core. The fused engine's model does not depend on it.
    random_state : int, RandomState or None
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    history_ : dict of str to list of float
        One value an epoch for the losses and metrics, and each layer's gradient norm and share of dead units.
    settings_ : dict
        What the model was trained with.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases, when `members` is 1.
    """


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
        parameters = self.get_params(deep=False)
        given, classification = check_parameters(parameters), is_classifier(self)
        require((X_val is None) == (y_val is None), "X_val and y_val must be given together.")
        require(
            X_val is None or self.cv is None, "Give cv or X_val, not both: each sets the validation rows."
        )
        schema, data = self._read_training(X, y, sample_weight, groups)
        target = fit_target(data.y, classification, standardise=self.recipe == "auto")
        require(
            not given.get("quantiles") or (not classification and target.width == 1),
            "quantiles need a regressor with one target.",
        )
        problem = Problem(schema, data.table, target.task, target.outputs, ordered=self.cv is not None)
        validation = None
        if X_val is not None:
            validation = line_up(conform_table(X_val, schema, type(self).__name__), y_val, classification)
        if self.class_weight is not None:
            class_weights = weigh_classes(self.class_weight, target, data)
            data = data.reweighted(class_weights, target)
            validation = validation and validation.reweighted(class_weights, target)
        contenders = choose_settings(parameters["recipe"], parameters["effort"], problem, given)
        folds = None
        if isinstance(self.cv, InTimeOrder) and data.groups is not None:
            folds = time_folds(data.groups, contenders[0].members, contenders[0].validation_fraction)
        elif self.cv is not None:
            folds = folds_from_splitter(self.cv, self.members, data, target)
        self.model_ = fit_network(
            schema,
            data,
            target,
            contenders,
            Hardware(parameters["engine"], self.device, thread_count(self.n_jobs)),
            seed=int(check_random_state(self.random_state).randint(2**31)),
            validation=validation,
            folds=folds,
            verbose=bool(self.verbose),
        )
        return self

    def to_torch(self) -> "nn.Module":
        """A copy of the model as a PyTorch module, on the CPU and in evaluation mode.

        `module.encode(X)` turns whatever `predict` takes into a dict of tensors, and `module(**tensors)` is
        `predict(X)` for a regressor and `predict_proba(X)` for a classifier.
        """
        check_is_fitted(self)
        require_extra("torch", "torch")
        from plainnet.engines.torch.module import Model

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
    __doc__ = "A multilayer perceptron that predicts one or several numbers.\n" + _SHARED_DOCUMENTATION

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
        "A multilayer perceptron that predicts a class, or several labels a row.\n" + _SHARED_DOCUMENTATION
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
