"""A mean or a spread that rests on one or two rows does not give their values away."""

import re

import numpy as np
import onnxruntime
import polars as pl
import pytest

from plainnet import LinearRegression, MLPRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

ROWS, SECRET, OTHER, DAY = 300, 76543.21, 1111.11, 18096
SMALL = {"hidden_layer_sizes": (8,), "epochs": 2, "members": 2, "n_jobs": 1, "random_state": 0}
X, Y = np.random.default_rng(0).normal(size=(2, ROWS))


def padded(values, rest):
    return np.r_[values, np.full(ROWS - len(values), rest)]


def stored_near(path, numbers):
    """Those of the numbers that the file holds, as text or as a float at any offset."""
    data = path.read_bytes()
    stored = [np.array(re.findall(rb"\d+\.\d+", data), np.float64)]
    with np.errstate(all="ignore"):
        for size in (4, 8):
            for start in range(size):
                floats = np.frombuffer(data, f"<f{size}", (len(data) - start) // size, start)
                stored.append(floats.astype(np.float64))
        return [number for number in numbers if (np.abs(np.concatenate(stored) / number - 1) < 3e-7).any()]


def assert_hidden(model, numbers, folder):
    model.save(folder / "m.plainnet")
    model.to_onnx(folder / "m.onnx")
    assert not stored_near(folder / "m.plainnet", numbers) and not stored_near(folder / "m.onnx", numbers)


@pytest.mark.parametrize(
    "model",
    [LinearRegression(), MLPRegressor(**SMALL), MLPRegressor(**SMALL, numeric_encoding="zscore")],
    ids=["linear", "mlp", "zscore"],
)
def test_a_column_of_one_or_two_values_is_not_stored(model, tmp_path):
    debt = padded([3 * SECRET], 0)
    table = pl.DataFrame(
        {
            "x": X,
            "one": padded([SECRET], np.nan),
            "two": padded([2 * SECRET, OTHER], np.nan),
            "debt": debt,
            "died": pl.Series([DAY, *[None] * (ROWS - 1)]).cast(pl.Date),
        }
    )
    secrets = [SECRET, SECRET + OTHER / 2, debt.mean(), debt.std(), 1 / debt.std(), DAY, DAY * 86_400]
    assert_hidden(model.fit(table, Y), secrets, tmp_path)


@pytest.mark.parametrize("loss", [None, "poisson"])
def test_a_target_in_which_one_row_differs_is_not_stored(loss, tmp_path):
    y = padded([SECRET], 0)
    assert_hidden(MLPRegressor(**SMALL, loss=loss).fit(X[:, None], y), [y.mean(), y.std()], tmp_path)


def test_a_lone_value_has_no_slope_until_others_come(tmp_path):
    rows = np.column_stack([X, padded([SECRET], np.nan)])
    model = LinearRegression().fit(rows, Y)
    model.save(tmp_path / "m.plainnet")
    model.to_onnx(tmp_path / "m.onnx")
    probes = np.array([[0, SECRET], [0, 1e9]])
    predicted = load(tmp_path / "m.plainnet").predict(probes)
    assert predicted[0] == predicted[1]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    feed = {
        given.name: column.reshape([-1, 1][: len(given.shape)])
        for given, column in zip(session.get_inputs(), probes.T.copy(), strict=True)
    }
    np.testing.assert_allclose(session.run(None, feed)[0].ravel(), predicted, rtol=1e-5)

    growing = LinearRegression().partial_fit(rows, X + np.nan_to_num(rows[:, 1]) / 1000)
    growing.partial_fit(np.column_stack([X, 1000 * Y]), X + Y)
    assert np.diff(growing.predict([[0, 0], [0, 1000]]))[0] == pytest.approx(1, abs=0.02)
