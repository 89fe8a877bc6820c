"""From a classifier's probabilities to what is done: an answer, no answer, or a set of classes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

import numpy as np

from plainnet.model.ensemble import Ensemble
from plainnet.model.reliability import Curve
from plainnet.model.target import Target, class_number
from plainnet.support.errors import require, warn
from plainnet.support.wording import either, option


def given_costs(target: Target, costs: Mapping[tuple[Any, Any], float]) -> dict[tuple[int, ...], float]:
    """The checked costs, by the numbers of the true class and of the predicted one."""
    name = either("costs", "--cost")
    require(
        isinstance(costs, Mapping) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in costs),
        f"{name} must be a dict of the form {{(true class, predicted class): cost}}.",
    )
    given: dict[tuple[int, ...], float] = {}
    for pair, cost in costs.items():
        require(
            isinstance(cost, Real) and abs(cost) < 1e300,
            f"The cost of {pair!r} must be a finite number, not {cost!r}.",
        )
        place = tuple(class_number(target, label, f"In {name},") for label in pair)
        require(place not in given, f"{name} has the pair {pair!r} twice.")
        given[place] = cost
    return given


def expected_costs(chances: np.ndarray, given: Mapping[tuple[int, ...], float]) -> np.ndarray:
    """(rows, classes): of predicting each class. A pair that is not `given` costs 1 if it is a mistake."""
    classes = np.arange(chances.shape[1])
    named = np.unique([predicted for _, predicted in given]).astype(int)
    matrix = (classes[:, None] != named).astype(float)  # (true classes, the predicted ones that are named)
    for (true, predicted), cost in given.items():
        matrix[true, named.searchsorted(predicted)] = cost
    expected = chances.sum(axis=1, keepdims=True) - chances
    expected[:, named] = chances @ matrix
    return expected


def chosen_classes(
    model: Ensemble, predicted: np.ndarray, costs: Mapping[tuple[Any, Any], float] | None
) -> np.ndarray:
    """(rows, 2): the class that `predict` gives or else that of least expected cost, then the next best."""
    if costs is None:
        merits, best = predicted.copy(), model.target.decisions(predicted)
    else:
        merits = -expected_costs(model.reliability.unweighted(predicted), given_costs(model.target, costs))
        best = merits.argmax(axis=1)
    merits[np.arange(len(best)), best] = -np.inf
    return np.column_stack([best, merits.argmax(axis=1)])


def least_confidence(model: Ensemble, precision: float) -> float:
    """The lowest from which held-out answers reached the precision. Infinite if they never did."""
    curve = cast(Curve, model.reliability.precision)
    if len(thresholds := curve.thresholds_reaching(precision)):
        return float(thresholds[0])
    warn(
        f"No row is answered, since the held-out rows do not show {option('precision', precision)} at any "
        f"confidence. The most that they show is {np.floor(1000 * float(curve.scores.max())) / 1000}."
    )
    return np.inf


def class_sets(model: Ensemble, predicted: np.ndarray, coverage: float) -> np.ndarray:
    """(rows, classes) booleans: the classes that are as likely as that share of held-out true classes were.

    No other rule makes smaller sets on average, if the probabilities are right (Sadinle et al. 2019).
    """
    least = cast(Curve, model.reliability.coverage).thresholds_reaching(coverage).max(initial=0.0)
    if not least:
        warn(
            f"Every set has every class, since the held-out rows do not show {option('coverage', coverage)} "
            "for any smaller sets. Ask for less, or fit on more rows."
        )
    return model.reliability.unweighted(predicted) >= least
