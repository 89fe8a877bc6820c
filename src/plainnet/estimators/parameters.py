"""Checking the MLP's parameters, at `fit` as scikit-learn's contract asks."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from plainnet.encoders.base import TextEncoding
from plainnet.encoders.pretrained import checked_choice
from plainnet.engines.interface import Optimizer
from plainnet.model.activations import Nonlinearity
from plainnet.support.errors import InputError, require
from plainnet.support.wording import option
from plainnet.training.engine_choice import EngineName
from plainnet.training.settings import Effort, Recipe, Schedule

MAX_MEMBERS = 256

Check = Callable[[str, Any], Any]  # returns the value in its plain form


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        if not (isinstance(value, str) and value in choices):
            raise InputError(f"{option(name)} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        return str(value)

    return check


def number(kind: type, allowed: Callable[[Any], bool], wanted: str) -> Check:
    def check(name: str, value: Any) -> float:
        if isinstance(value, bool) or not (isinstance(value, kind) and allowed(value)):
            raise InputError(f"{option(name)} must be {wanted}, not {value!r}.")
        return int(value) if kind is Integral else float(value)  # type: ignore[call-overload,arg-type]

    return check


def _several(each: Check) -> Check:
    def check(name: str, value: Any) -> tuple[Any, ...]:
        values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(each(name, item) for item in values)

    return check


_count = number(Integral, lambda value: value >= 1, "a whole number of at least 1")
_positive = number(Real, lambda value: 0 < value < math.inf, "a positive number")
_share = number(Real, lambda value: 0 <= value < 1, "at least 0 and less than 1")

# Those that a recipe fills in when they are None.
RECIPE_PARAMETERS: dict[str, Check] = {
    "hidden_layer_sizes": _several(_count),
    "activation": one_of(*get_args(Nonlinearity)),
    "dropout": _several(_share),
    "optimizer": one_of(*get_args(Optimizer)),
    "learning_rate": _positive,
    "momentum": _share,
    "weight_decay": number(Real, lambda value: 0 <= value < math.inf, "a number of at least 0"),
    "schedule": one_of(*get_args(Schedule)),
    "batch_size": _count,
    "epochs": _count,
    "patience": _count,
    "validation_fraction": _share,
    "members": number(Integral, lambda value: 1 <= value <= MAX_MEMBERS, f"from 1 to {MAX_MEMBERS}"),
    "quantiles": _several(number(Real, lambda value: 0 < value < 1, "numbers between 0 and 1")),
    "numeric_encoding": one_of("piecewise", "robust", "zscore"),
    "categorical_encoding": one_of("embedding", "onehot"),
    "text_encoding": one_of(*get_args(TextEncoding)),
}


_sign = number(Real, lambda value: value in (-1, 0, 1), "1, -1 or 0 for each column")
_SKLEARN_BATCH, _PATIENT = 200, {"patience": 10}


def _truth(name: str, value: Any) -> bool:
    require(isinstance(value, bool | np.bool_), f"{option(name)} must be True or False, not {value!r}.")
    return bool(value)


def _solver(name: str, value: Any) -> str:
    require(
        value != "lbfgs",
        f"A network has no {option(name, 'lbfgs')}. Leave it out: the default is made for small tables too.",
    )
    return one_of("adam", "sgd")(name, value)


# scikit-learn's MLP's parameters: each one's check, the setting that it gives, and others that it implies.
SKLEARN_PARAMETERS: dict[str, tuple[Check, str, dict[str, Any]]] = {
    "max_iter": (_count, "most_epochs", {}),
    "solver": (_solver, "optimizer", {}),
    "alpha": (RECIPE_PARAMETERS["weight_decay"], "weight_decay", {"optimizer": "adam"}),
    "learning_rate_init": (_positive, "learning_rate", {}),
    "beta_1": (_share, "momentum", {}),
    "beta_2": (_share, "beta2", {}),
    "n_iter_no_change": (_count, "patience", {}),
    "tol": (RECIPE_PARAMETERS["weight_decay"], "tolerance", _PATIENT),
    "early_stopping": (_truth, "early_stopping", _PATIENT),
}
# Its words for parameters that share a name with ours.
SKLEARN_WORDS: dict[str, dict[str, dict[str, Any]]] = {
    "activation": {"logistic": {"activation": "sigmoid"}},
    "batch_size": {"auto": {}},
    "learning_rate": {
        "constant": {"schedule": "constant"},
        "adaptive": {"schedule": "linear"},
        "invscaling": {"schedule": "linear"},
    },
}
# Those that have no meaning here, and what to do instead.
SKLEARN_ADVICE = {
    "shuffle": "Rows are always shuffled, so leave it out. To hold out the latest rows, use time_by.",
    "power_t": 'Use schedule="linear" or "cosine" for a falling rate.',
    "nesterovs_momentum": 'Leave it out: optimizer="sgd" has plain momentum, and "muon" has Nesterov\'s.',
    "epsilon": "Leave it out: Adam's ε is 1e-8, as is scikit-learn's default.",
    "max_fun": "It is for lbfgs. Use max_iter or time_limit to bound a fit.",
}


def refuse_sklearn_parameters(names: Iterable[str]) -> None:
    for name in names:
        if name in SKLEARN_ADVICE:
            raise TypeError(f"plainnet's MLP has no {name}. {SKLEARN_ADVICE[name]}")


def check_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the recipe's parameters that the user has set."""
    one_of(*get_args(Recipe))("recipe", parameters.get("recipe", "auto"))
    one_of(*get_args(Effort))("effort", parameters["effort"])
    one_of(*get_args(EngineName))("engine", parameters["engine"])
    require(isinstance(parameters["n_jobs"], Integral | None), "n_jobs must be a whole number or None.")
    require(isinstance(parameters["time_by"], str | None), "time_by must be the name of a column.")
    if parameters["time_limit"] is not None:
        _positive("time_limit", parameters["time_limit"])
    own, implied = _translated(parameters)
    given = implied | {
        name: check(name, own[name]) for name, check in RECIPE_PARAMETERS.items() if own.get(name) is not None
    }
    if pretrained := checked_choice(parameters["pretrained"]):
        given["pretrained"] = pretrained
    quantiles = given.get("quantiles", ())
    require(
        len(set(quantiles)) == len(quantiles),
        f"{option('quantiles')} must all differ, not {list(quantiles)}.",
    )
    if (constraints := parameters["monotonic_cst"]) is not None:
        require(isinstance(constraints, Iterable), "monotonic_cst must map columns to 1 or -1.")
        pairs = constraints.items() if isinstance(constraints, Mapping) else enumerate(constraints)
        signs = {key: int(_sign("monotonic_cst", sign)) for key, sign in pairs}
        given["monotonic"] = signs if isinstance(constraints, Mapping) else tuple(signs.values())
    return given


def _translated(parameters: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters less scikit-learn's, and the settings that those stand for."""
    own, implied = dict(parameters), dict[str, Any]()
    for name, words in SKLEARN_WORDS.items():
        if isinstance(word := own.get(name), str) and word in words:
            own[name], implied = None, implied | words[word]
    for name, (check, setting, others) in SKLEARN_PARAMETERS.items():
        if own.get(name) is not None:
            require(
                setting == name or own.get(setting) is None,
                f"Give {option(name)} or {option(setting)}, not both: they mean the same.",
            )
            implied = others | implied | {setting: check(name, own[name])}
    if own.get("alpha") is not None:  # scikit-learn divides it by a batch's rows
        implied["weight_decay"] /= _count("batch_size", own.get("batch_size") or _SKLEARN_BATCH)
    if implied.pop("early_stopping", True) is False:  # then the patience watches the training loss
        own["validation_fraction"] = 0.0
        implied |= (
            {}
            if any(own.get(name) is not None for name in ("tol", "n_iter_no_change"))
            else {"patience": None}
        )
    elif own.get("early_stopping"):
        implied.setdefault("validation_fraction", 0.1)
    return own, implied
