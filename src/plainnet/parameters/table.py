"""The table of parameters: groups that estimators share, and then each estimator's own set."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, replace
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any

from plainnet.parameters import checks, words
from plainnet.parameters.checks import count, number, one_of, or_auto, positive, several, share, unchecked
from plainnet.parameters.declaring import Parameter, Parameters, Section, declared, parameter
from plainnet.support.errors import require
from plainnet.support.wording import option

if TYPE_CHECKING:
    from numpy.random import RandomState

MAX_MEMBERS = 256
MAX_HORIZON = 1_000

TARGET, SEARCH, MACHINE, NETWORK, TRAINING, LINEAR, SKLEARN = Section


@dataclass(repr=False, eq=False, kw_only=True)
class Regression(Parameters):
    loss: str | None = parameter(
        TARGET,
        one_of(words.LossName),
        "What training minimises.",
        more="The last three predict a mean on a log scale, so never below 0. Scores and intervals follow "
        "the loss.",
        flag="NAME",
    )
    power: float | None = parameter(
        TARGET,
        number(Real, lambda power: 1 <= power <= 2, "from 1 to 2"),
        "Tweedie's, from 1 (Poisson) to 2 (gamma); 1.5 by default.",
        flag="P",
    )
    exposure: str | None = parameter(
        TARGET,
        checks.column,
        "A column, such as years insured, that multiplies the prediction and is no feature.",
        flag="COL",
    )


@dataclass(repr=False, eq=False, kw_only=True)
class Classification(Parameters):
    threshold: float | str | None = parameter(
        TARGET,
        checks.threshold,
        "The least probability for a yes, or a goal: f1, balanced_accuracy, recall=0.8 or precision=0.9.",
        more="It is for two classes or several labels. A goal is met on held-out rows, and `threshold_` is "
        "the result.",
        flag="P|GOAL",
    )
    pos_label: Any = parameter(
        TARGET,
        unchecked("one of two classes"),
        "The class that thresholds, constraints, precision and recall are about.",
        more="Labels such as 0 and 1, or no and yes, settle it. With others, a threshold or a constraint "
        "needs it, and the scores take the rarer class.",
        flag="CLASS",
        flag_name="--positive",
    )


@dataclass(repr=False, eq=False, kw_only=True)
class ClassWeight(Parameters):
    class_weight: Mapping[Any, float] | str | None = parameter(
        TARGET,
        checks.class_weights,
        'For a classifier: "balanced" gives every class the same total weight.',
        more="It multiplies the sample weights.",
        flag="balanced",
    )


@dataclass(repr=False, eq=False, kw_only=True)
class Columns(Parameters):
    column_types: Mapping[Any, str] | None = parameter(
        TARGET,
        unchecked("dict"),
        'Column name or position to "number", "category", "date", "text", "image" or "ignored".',
        more='A type for the target (by its name, or "y") says that no value of it is a code for "missing".',
    )


@dataclass(repr=False, eq=False, kw_only=True)
class Seed(Parameters):
    random_state: int | RandomState | None = parameter(
        MACHINE, unchecked("int, RandomState or None"), "Seeds whatever is random in training."
    )


@dataclass(repr=False, eq=False, kw_only=True)
class Search(Seed):
    """For a model that tries several candidates."""

    effort: str = parameter(
        SEARCH, one_of(words.Effort), "Trades time for accuracy.", default="normal", flag="NAME"
    )
    time_limit: float | None = parameter(
        SEARCH,
        positive,
        "Seconds by which training ends, with the best model found.",
        more="Without it, a seed fixes the result.",
        flag="SECONDS",
    )
    n_jobs: int | None = parameter(
        MACHINE,
        number(Integral, lambda _: True, "a whole number or None"),
        "Threads; by default one for each usable core.",
        more="The fused engine's model does not depend on it.",
        flag="N",
    )
    verbose: bool = parameter(MACHINE, unchecked("bool"), "Show progress on standard error.", default=False)


@dataclass(repr=False, eq=False)
class Forecasting(Search):
    estimator_name = "Forecaster"

    time: str = parameter(
        TARGET, checks.column, "The column of dates, or of numbers that count the periods.", default=MISSING
    )
    horizon: int = parameter(
        TARGET,
        number(
            Integral, lambda steps: 1 <= steps <= MAX_HORIZON, f"a whole number from 1 to {MAX_HORIZON:,}"
        ),
        "How many steps to forecast.",
        default=MISSING,
    )
    series: Sequence[str] | None = parameter(
        TARGET, checks.columns, "The columns that tell the series apart, such as shop and product."
    )
    known: Sequence[str] | None = parameter(
        TARGET, checks.columns, "The columns whose future is known, such as a planned price."
    )
    _: KW_ONLY
    skipped: str | None = parameter(
        TARGET,
        one_of(words.Skipped),
        "What a date with no row means: that nothing was recorded, or that the target was 0.",
        more="By default it is the first, with a warning.",
    )


@dataclass(repr=False, eq=False, kw_only=True)
class Portfolio(Search, Columns, ClassWeight):
    """For a model that weights several candidates: an MLP or a blend."""

    quantiles: Sequence[float] | None = parameter(
        TARGET,
        several(number(Real, lambda level: 0 < level < 1, "numbers between 0 and 1"), "0.1,0.9", True),
        "For one numeric target: also learn these quantiles.",
        more="`predict_quantiles` gives them.",
        flag="Q,Q",
    )
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = parameter(
        TARGET,
        checks.signs,
        "The prediction never falls (1), or never rises (-1), as that number alone grows, whatever the row.",
        flag_name="--increasing or --decreasing",
        sets="monotonic",
    )
    pretrained: Any = parameter(
        SEARCH,
        checks.encoders,
        "A frozen encoder for text and photos: auto, a name on the hub, or a folder.",
        more="It is downloaded if need be, and needs the extra `pretrained`.",
        flag="[COL=]NAME",
    )
    time_by: str | None = parameter(
        SEARCH,
        checks.column,
        "A column of X with each row's date or number in time. Members are then judged on the latest rows.",
    )
    validation_fraction: float | None = parameter(
        SEARCH,
        share,
        "The share of the rows that each member holds out to find its best epoch; 0 for none.",
        flag="SHARE",
    )
    cv: Any = parameter(
        SEARCH,
        unchecked("int, scikit-learn splitter or iterable of splits"),
        "The members' folds, in place of `validation_fraction`.",
    )
    checkpoint: str | PathLike[str] | None = parameter(
        MACHINE,
        checks.folder,
        "A folder in which to save progress. The same call or command continues from it.",
        flag="DIR",
    )
    engine: str = parameter(
        MACHINE, one_of(words.EngineName), "What does the arithmetic.", default="auto", flag="NAME"
    )
    device: str = parameter(
        MACHINE,
        unchecked('{"auto", "cpu", "cuda", "mps"}'),
        "Where to train, such as cpu or cuda.",
        default="auto",
        flag="NAME",
    )


def _sklearn_solver(name: str, value: Any) -> str:
    require(
        value != "lbfgs",
        f"A network has no {option(name, 'lbfgs')}. Leave it out: the default is made for small tables too.",
    )
    return _ADAM_OR_SGD(name, value)


_ADAM_OR_SGD = one_of(("adam", "sgd"))
_SKLEARN_BATCH_SIZE, _SKLEARN_PATIENCE, _SKLEARN_HELD_OUT = 200, 10, 0.1  # its defaults


@dataclass(repr=False, eq=False)
class Perceptron(Portfolio):
    """Each of these replaces a setting of the recipe's, in every candidate."""

    hidden_layer_sizes: Sequence[int] | int | None = parameter(
        NETWORK,
        several(count, "128,64"),
        "Units in each hidden layer.",
        more='Empty for an additive model, which has a `scorecard`; under "textbook", for a linear one.',
        flag="N,N",
    )
    activation: str | None = parameter(
        NETWORK,
        one_of(words.Nonlinearity),
        "What follows each hidden layer.",
        flag="NAME",
        aliases={"logistic": {"activation": "sigmoid"}},
    )
    _: KW_ONLY
    recipe: str = parameter(
        NETWORK,
        one_of(words.RecipeName),
        "Fills in what is left unset.",
        more='"auto" is our best for the data at hand, and may improve between releases. "textbook" is one '
        "network on all rows, with z-scores, one-hot categories, a raw target, a constant rate and no early "
        "stop.",
        default="auto",
        flag="NAME",
    )
    members: int | None = parameter(
        NETWORK,
        number(Integral, lambda members: 1 <= members <= MAX_MEMBERS, f"from 1 to {MAX_MEMBERS}"),
        "Networks to average. Each candidate trains so many, and the best candidate's are the model.",
        flag="N",
    )
    numeric_encoding: str | None = parameter(
        NETWORK, one_of(("piecewise", "robust", "zscore")), "How numbers are read.", flag="NAME"
    )
    categorical_encoding: str | None = parameter(
        NETWORK, one_of(("embedding", "onehot")), "How categories are read.", flag="NAME"
    )
    text_encoding: str | None = parameter(
        NETWORK, one_of(words.TextEncoding), "How texts are read.", flag="NAME"
    )
    optimizer: str | None = parameter(
        TRAINING,
        one_of(words.Optimizer),
        "The rule for a step.",
        more='The first three are PyTorch\'s. "muon" is AdamW, with orthogonalised steps for the '
        "hidden layers.",
        flag="NAME",
    )
    learning_rate: float | str | None = parameter(
        TRAINING,
        positive,
        "The schedule's highest rate.",
        flag="RATE",
        aliases={
            "constant": {"schedule": "constant"},
            "adaptive": {"schedule": "linear"},
            "invscaling": {"schedule": "linear"},
        },
    )
    schedule: str | None = parameter(
        TRAINING,
        one_of(words.Schedule),
        "How the rate changes.",
        more="The last two rise over the first tenth of the steps, then fall to zero.",
        flag="NAME",
    )
    momentum: float | None = parameter(TRAINING, share, "SGD's momentum, or Adam's first beta.", flag="M")
    weight_decay: float | None = parameter(
        TRAINING, checks.not_negative, "How hard weights are pulled towards zero.", flag="RATE"
    )
    dropout: Sequence[float] | float | None = parameter(
        TRAINING, several(share, "0.2,0.1"), "One rate, or one for each hidden layer.", flag="P[,P]"
    )
    batch_size: int | str | None = parameter(
        TRAINING, count, "Rows in a step.", flag="N", aliases={"auto": {}}
    )
    epochs: int | None = parameter(TRAINING, count, "Passes over the rows.", flag="N")
    patience: int | None = parameter(
        TRAINING,
        count,
        "Stop after this many epochs without a lower validation loss.",
        more="If nothing is held out, it watches the training loss.",
        flag="N",
    )
    max_iter: int | None = parameter(
        SKLEARN, count, "The most epochs. The recipe may take fewer.", sets="most_epochs"
    )
    solver: str | None = parameter(
        SKLEARN, replace(_ADAM_OR_SGD, convert=_sklearn_solver), "`optimizer`.", sets="optimizer"
    )
    alpha: float | None = parameter(
        SKLEARN,
        checks.not_negative,
        'An L2 penalty, as `weight_decay=alpha / batch_size` with "adam" or "sgd".',
        sets="weight_decay",
        implies={"optimizer": "adam"},
    )
    learning_rate_init: float | None = parameter(SKLEARN, positive, "`learning_rate`.", sets="learning_rate")
    beta_1: float | None = parameter(SKLEARN, share, "`momentum`.", sets="momentum")
    beta_2: float | None = parameter(SKLEARN, share, "Adam's second beta.", sets="beta2")
    early_stopping: bool | None = parameter(
        SKLEARN, checks.truth, "True stops on held-out rows, with a patience of 10. False holds no rows out."
    )
    n_iter_no_change: int | None = parameter(SKLEARN, count, "`patience`.", sets="patience")
    tol: float | None = parameter(
        SKLEARN,
        checks.not_negative,
        "A smaller fall of the loss does not renew the patience.",
        sets="tolerance",
        implies={"patience": _SKLEARN_PATIENCE},
    )
    warm_start: bool = parameter(
        SKLEARN,
        unchecked("bool"),
        "A second `fit` trains the same networks on, at a constant rate, for `max_iter` epochs or else 10.",
        default=False,
    )

    def _checked(self) -> dict[str, Any]:
        """Two of scikit-learn's parameters are more than another name for one of ours."""
        settings = super()._checked()
        if self.alpha is not None:
            settings["weight_decay"] /= settings.get("batch_size", _SKLEARN_BATCH_SIZE)
        early_stopping = settings.pop("early_stopping", None)
        if early_stopping is None:
            return settings
        if early_stopping:
            return {"patience": _SKLEARN_PATIENCE, "validation_fraction": _SKLEARN_HELD_OUT} | settings
        return {"patience": None} | settings | {"validation_fraction": 0.0}


# The parameters of scikit-learn's MLP that have no meaning here, and what to do instead.
_SKLEARN_ADVICE = {
    "shuffle": "Rows are always shuffled, so leave it out. To hold out the latest rows, use time_by.",
    "power_t": 'Use schedule="linear" or "cosine" for a falling rate.',
    "nesterovs_momentum": 'Leave it out: optimizer="sgd" has plain momentum, and "muon" has Nesterov\'s.',
    "epsilon": "Leave it out: Adam's ε is 1e-8, as is scikit-learn's default.",
    "max_fun": "It is for lbfgs. Use max_iter or time_limit to bound a fit.",
}


def refuse_sklearn_parameters(names: Iterable[str]) -> None:
    for name in names:
        if name in _SKLEARN_ADVICE:
            raise TypeError(f"plainnet's MLP has no {name}. {_SKLEARN_ADVICE[name]}")


@dataclass(repr=False, eq=False, kw_only=True)
class Linear(Columns):
    l1_ratio: float = parameter(
        LINEAR,
        number(Real, lambda ratio: 0 <= ratio <= 1, "from 0 to 1"),
        "The lasso's share of the penalty: 0 is ridge, 1 the lasso, and between them the elastic net.",
        default=0.0,
        flag="SHARE",
    )
    standard_errors: str = parameter(
        LINEAR,
        one_of(words.StandardErrors),
        "For the table of coefficients. Robust ones are HC3, and clusters are the rows' groups.",
        more='"auto" is clustered if there are groups or rows that are not independent, classical where its '
        "assumptions hold, and otherwise robust.",
        default="auto",
        flag="NAME",
    )
    fit_intercept: bool = parameter(
        LINEAR, checks.truth, "Whether the model has a constant term.", default=True
    )
    text_encoding: str = parameter(LINEAR, one_of(words.TextEncoding), "How texts are read.", default="tfidf")


@dataclass(repr=False, eq=False)
class LinearRegressionParameters(Linear, Regression, Seed):
    estimator_name = "LinearRegression"

    solver: str = parameter(
        LINEAR,
        one_of(words.Solver),
        "How least squares and ridge regression are solved.",
        more='"auto" is as accurate as float64 data allow. "normal" is the normal equation. The three '
        "gradient descents scale the features and choose their own rate.",
        default="auto",
        flag="NAME",
    )
    _: KW_ONLY
    alpha: float | str = parameter(
        LINEAR,
        or_auto(number(Real, lambda alpha: 0 <= alpha < math.inf, 'a number of at least 0, or "auto"')),
        "A regression's penalty, or auto to cross-validate it.",
        more="It is on the scale of scikit-learn's Ridge: the objective is "
        "Σ w·loss + alpha·[(1 − l1_ratio)·‖coef_‖² + 2·l1_ratio·‖coef_‖₁].",
        default=0.0,
        flag="A|auto",
    )


@dataclass(repr=False, eq=False)
class LinearClassification(Linear, Classification, ClassWeight):
    C: float | str = parameter(
        LINEAR,
        or_auto(number(Real, lambda C: C > 0, 'a positive number, or "auto"')),
        "The inverse of a classifier's penalty, or auto to cross-validate it.",
        more="As in scikit-learn, the objective is "
        'C·Σ w·(log loss) + ½(1 − l1_ratio)·‖coef_‖² + l1_ratio·‖coef_‖₁. `float("inf")` is no penalty.',
        default=1.0,
        flag="C|auto",
    )


class LogisticRegressionParameters(LinearClassification):
    estimator_name = "LogisticRegression"


class SoftmaxRegressionParameters(LinearClassification):
    estimator_name = "SoftmaxRegression"


@dataclass(repr=False, eq=False)
class MLPRegressorParameters(Perceptron, Regression):
    estimator_name = "MLPRegressor"


@dataclass(repr=False, eq=False)
class MLPClassifierParameters(Perceptron, Classification):
    estimator_name = "MLPClassifier"


@dataclass(repr=False, eq=False)
class BlendRegressorParameters(Portfolio, Regression):
    estimator_name = "BlendRegressor"


@dataclass(repr=False, eq=False)
class BlendClassifierParameters(Portfolio, Classification):
    estimator_name = "BlendClassifier"


# For each of the command line's `--model`: its parameters for a number, for two classes, and for more.
BY_MODEL: dict[str, tuple[type[Parameters], ...]] = {
    "mlp": (MLPRegressorParameters, MLPClassifierParameters, MLPClassifierParameters),
    "additive": (MLPRegressorParameters, MLPClassifierParameters, MLPClassifierParameters),
    "blend": (BlendRegressorParameters, BlendClassifierParameters, BlendClassifierParameters),
    "linear": (LinearRegressionParameters, LogisticRegressionParameters, SoftmaxRegressionParameters),
}


def all_parameters() -> Iterator[tuple[str, Parameter]]:
    """Every estimator's parameters with their names. A name comes once for each estimator that has it."""
    for kinds in BY_MODEL.values():
        for kind in kinds:
            yield from declared(kind).items()


def set_by_user(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an estimator's parameters that differ from their defaults. Their names tell the estimator."""
    kinds = (kind for kinds in BY_MODEL.values() for kind in kinds)
    defaults = min(kinds, key=lambda kind: len(declared(kind).keys() ^ values.keys()))()._values()
    return {name: value for name, value in values.items() if repr(value) != repr(defaults.get(name))}


def flag_of(name: str) -> str:
    """What the command line calls a parameter."""
    return next((about.flag_name for other, about in all_parameters() if other == name), "") or option(name)
