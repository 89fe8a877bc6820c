from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.columns.inputs import conform_table
from plainnet.model.objectives import Quantiles
from plainnet.parameters.words import Nonlinearity
from plainnet.teaching.differences import check_gradients
from plainnet.teaching.trace import gentle_rate, trace_step
from plainnet.teaching.trace_cases import fitted_case, fresh_case


def shown(trace, stage):
    (quantities,) = (found for title, found in trace.stages.items() if title.startswith(stage))
    return {quantity.symbol: quantity.values for quantity in quantities}


def test_every_number_is_the_textbooks():
    x, y = np.array([2.0, -1.0]), 1.0
    trace = trace_step(fresh_case(tuple(x), (y,), (3,), "relu", None, seed=0), rate=0.1)
    start = shown(trace, "The weights")
    z1 = start["W¹"] @ x + start["b¹"]
    a1 = np.maximum(z1, 0)
    z2 = start["W²"] @ a1 + start["b²"]
    delta2 = 2 * (z2 - y)
    delta1 = start["W²"].T @ delta2 * (z1 > 0)
    gradients = {"W¹": np.outer(delta1, x), "b¹": delta1, "W²": np.outer(delta2, a1), "b²": delta2}
    expected = {
        "Forward": {"z¹": z1, "a¹": a1, "z²": z2, "ŷ": z2, "L": (z2[0] - y) ** 2},
        "Backward": {"δ²": delta2, "δ¹": delta1}
        | {f"∂L/∂{name}": value for name, value in gradients.items()},
        "Update": {name: start[name] - 0.1 * value for name, value in gradients.items()},
    }
    assert 0 < np.count_nonzero(a1) < 3  # both sides of the ReLU are on show
    for stage, quantities in expected.items():
        for symbol, value in quantities.items():
            np.testing.assert_allclose(shown(trace, stage)[symbol], value, atol=1e-6, err_msg=symbol)


@pytest.mark.parametrize("activation", get_args(Nonlinearity))
@pytest.mark.parametrize(("y", "classes"), [((0.5, -2.0), None), ((1.0,), 2), ((2.0,), 4)])
def test_the_engine_agrees_with_finite_differences(activation, y, classes):
    trace = trace_step(fresh_case((0.5, -1.0, 2.0), y, (20, 9), activation, classes, seed=1), rate=0.01)
    assert all(check.agrees and check.measured.any() for check in trace.checks.values())
    assert trace.loss_after < trace.loss


def test_the_check_catches_a_wrong_gradient():
    case = fresh_case((2.0, -1.0), (1.0,), (), "relu", None, seed=0)
    right = shown(trace_step(case, 0.1), "Backward")
    gradients = {"weight0": 1.01 * right["∂L/∂W¹"].T, "bias0": right["∂L/∂b¹"]}
    checks = check_gradients(case.network, case.weights, case.example, gradients)
    assert (checks["weight0"].agrees, checks["bias0"].agrees) == (False, True)


@pytest.mark.parametrize(
    ("model", "target", "looked_up"),
    [
        (
            MLPRegressor(
                members=1, epochs=2, validation_fraction=0
            ),  # so the network that reads the text is kept
            "price",
            "SBEV",
        ),
        (MLPClassifier(recipe="textbook", epochs=2), "grade", "V"),
        (LinearRegression(alpha=1.0), "price", "V"),
        (LogisticRegression(), "sold", "V"),
    ],
)
def test_a_fitted_model_is_traced_as_it_predicts(model, target, looked_up):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.normal(80, 20, 90), "town": rng.choice(["Bath", "Ely", "York"], 90)})
    X["note"] = [" ".join(rng.choice(["big", "old", "dry", "new"], 3)) for _ in range(90)]
    targets = {
        "price": rng.normal(300, 50, 90),
        "grade": rng.choice(list("abc"), 90),
        "sold": rng.random(90) < 0.5,
    }
    model.set_params(column_types={"note": "text"}).fit(X, targets[target])

    case = fitted_case(model.model_, conform_table(X[4:5], model.model_.schema), targets[target][4:5])
    trace = trace_step(case, gentle_rate(case))
    last = list(shown(trace, "Forward").values())[-3]
    expected = model.predict(X[4:5]) if target == "price" else model.predict_proba(X[4:5])[0]
    np.testing.assert_allclose(model.model_.target.decode(last), expected, rtol=1e-4)
    assert set(looked_up) <= trace.checks.keys()
    assert all(check.agrees for check in trace.checks.values())
    assert trace.loss_after < trace.loss


def test_quantile_outputs_are_checked_too():
    case = fresh_case((2.0, -1.0), (0.0, 0.0, 0.0), (4,), "tanh", None, seed=0)
    example = replace(case.example, targets=np.array([[0.2]], np.float32))
    case = replace(case, network=replace(case.network, objective=Quantiles((0.1, 0.9))), example=example)
    assert all(check.agrees for check in trace_step(case, 0.1).checks.values())
