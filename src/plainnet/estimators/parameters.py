"""Checking the MLP's parameters, at `fit` as scikit-learn's contract asks."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, get_args

from plainnet.encoders.base import TextEncoding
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


def check_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the recipe's parameters that the user has set."""
    one_of(*get_args(Recipe))("recipe", parameters["recipe"])
    one_of(*get_args(Effort))("effort", parameters["effort"])
    one_of(*get_args(EngineName))("engine", parameters["engine"])
    require(isinstance(parameters["n_jobs"], Integral | None), "n_jobs must be a whole number or None.")
    require(isinstance(parameters["time_by"], str | None), "time_by must be the name of a column.")
    if parameters["time_limit"] is not None:
        _positive("time_limit", parameters["time_limit"])
    given = {
        name: check(name, parameters[name])
        for name, check in RECIPE_PARAMETERS.items()
        if parameters[name] is not None
    }
    quantiles = given.get("quantiles", ())
    require(
        len(set(quantiles)) == len(quantiles),
        f"{option('quantiles')} must all differ, not {list(quantiles)}.",
    )
    return given
