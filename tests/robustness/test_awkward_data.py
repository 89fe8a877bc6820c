"""Data that has broken other tools, as pandas, Polars and Arrow frames."""

import copy

import numpy as np
import pytest
from frame_kinds import every_frame_kind

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.support.errors import InputError, PlainnetWarning

regressors = pytest.mark.parametrize("regressor", [MLPRegressor, LinearRegression])
classifiers = pytest.mark.parametrize("classifier", [MLPClassifier, LogisticRegression])
pytestmark = every_frame_kind

RANDOM = np.random.default_rng(0)
ROWS = 240
X = RANDOM.normal(size=ROWS)
COLOUR = RANDOM.choice(["red", "blue"], ROWS)
CODE = RANDOM.integers(1, 4, ROWS)
Y = 2 * X + 3 * (COLOUR == "red") + 2 * (CODE == 2) + RANDOM.normal(0, 0.1, ROWS)
COLUMNS = {"x": X.tolist(), "colour": COLOUR.tolist(), "code": CODE.tolist(), "blank": [None] * ROWS}
NEW = {"x": [0.0], "colour": ["red"], "code": [2], "blank": [None]}


def new(kind):
    return kind(effort="quick", random_state=0) if kind in (MLPClassifier, MLPRegressor) else kind()


@pytest.fixture(scope="module", params=[MLPRegressor, LinearRegression])
def fitted(request):
    """A function from a kind of frame to the model that was trained on it."""
    models = {}

    def on(frame):
        if frame not in models:
            model = new(request.param)
            if "column_types" in model.get_params():
                model.set_params(column_types={"code": "category"})
            models[frame] = model.fit(frame(COLUMNS), Y)
        return models[frame]

    return on


@pytest.mark.parametrize(
    "change", [{"colour": ["green"]}, {"colour": [None]}, {"x": [None]}, {"x": [np.nan]}]
)
def test_a_new_category_or_a_new_gap_predicts_something_ordinary(frame, fitted, change):
    assert np.quantile(Y, 0.1) < fitted(frame).predict(frame(NEW | change))[0] < np.quantile(Y, 0.95)


@pytest.mark.parametrize(
    "same",
    [
        NEW | {"blank": ["now filled"]},
        {name: NEW[name] for name in ("code", "colour", "x")},
        {"extra": [[1, 2]]} | NEW,
        NEW | {"code": [2.0]},
        NEW | {"code": ["2.0"], "x": ["0"]},
        {name.upper() + " ": cells for name, cells in NEW.items()},
    ],
    ids=["was empty", "reordered", "extra", "2.0", "as text", "respelled"],
)
def test_changes_that_mean_nothing_change_nothing(frame, fitted, same):
    model = fitted(frame)
    assert (
        model.predict(frame(same))
        == model.predict(frame(NEW))
        == model.predict({k: v[0] for k, v in NEW.items()})
    )


def test_infinity_is_a_gap(frame, fitted):
    with pytest.warns(PlainnetWarning, match="'x'.*infinite"):
        prediction = fitted(frame).predict(frame(NEW | {"x": [np.inf]}))
    assert prediction == fitted(frame).predict(frame(NEW | {"x": [None]}))


def test_zero_rows(frame, fitted):
    assert fitted(frame).predict(frame({name: [] for name in NEW})).shape == (0,)


@classifiers
def test_zero_rows_of_probabilities(frame, classifier):
    model = new(classifier).fit(frame(COLUMNS), Y > 2)
    assert model.predict_proba(frame(COLUMNS)[:0]).shape == (0, 2)


def test_a_value_far_out_of_range_is_bounded(frame):
    model = new(MLPRegressor).fit(frame({"x": X}), Y)
    far = model.predict(frame({"x": [1e6 * X.max(), 1e6 * X.min(), 1e300]}))
    assert np.abs(far - Y.mean()).max() < 3 * np.ptp(Y)


@regressors
@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
def test_constant_columns(frame, regressor):
    constants = {"one": [1.0] * ROWS, "word": ["a"] * ROWS}
    assert new(regressor).fit(frame(COLUMNS | constants), Y).score(frame(COLUMNS | constants), Y) > 0.8
    only = new(regressor).fit(frame(constants), Y).predict(frame(constants))
    np.testing.assert_allclose(only, Y.mean(), atol=0.25 * Y.std())


@classifiers
@pytest.mark.parametrize("count", [1, 2])
def test_a_class_of_one_or_two_rows(frame, classifier, count):
    labels = np.where(Y > 2, "high", "low")
    labels[:count] = "rare"
    model = new(classifier).fit(frame(COLUMNS), labels)
    assert model.classes_.tolist() == ["high", "low", "rare"]
    np.testing.assert_allclose(model.predict_proba(frame(COLUMNS)).sum(axis=1), 1)
    assert model.score(frame(COLUMNS), labels) > 0.8


@classifiers
def test_rows_sorted_by_class(frame, classifier):
    x = np.sort(X)
    labels = np.digitize(x, [-0.5, 0.5])
    assert new(classifier).fit(frame({"x": x}), labels).predict(frame({"x": [-1.5, 0, 1.5]})).tolist() == [
        0,
        1,
        2,
    ]


@classifiers
@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), ("không", "是"), (-1, 7), ("1", "01 ")])
def test_labels_come_back_as_given(frame, classifier, labels):
    data = frame({"x": X, "y": [labels[int(x > 0)] for x in X]})
    predicted = new(classifier).fit(frame({"x": X}), data["y"]).predict(frame({"x": [-2.0, 2.0]})).tolist()
    assert [(type(label), label) for label in predicted] == [(type(label), label) for label in labels]


@regressors
@pytest.mark.parametrize("target", [1e9 * Y, 1e9 + Y, 1e-9 * Y], ids=["times 1e9", "plus 1e9", "times 1e-9"])
def test_targets_of_any_size(frame, regressor, target):
    assert new(regressor).fit(frame(COLUMNS), target).score(frame(COLUMNS), target) > 0.8


@regressors
def test_timestamps_whose_differences_float32_would_lose(frame, regressor):
    seconds = np.random.default_rng(0).uniform(0, 60, ROWS)
    stamps = frame({"at": 1_700_000_000 + seconds})
    assert new(regressor).fit(stamps, seconds).score(stamps, seconds) > 0.95


@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
@pytest.mark.parametrize("kind", [MLPRegressor, LinearRegression, MLPClassifier, LogisticRegression])
@pytest.mark.parametrize("width", [1, 40], ids=["ten rows", "more columns than rows"])
def test_tiny_tables(frame, kind, width):
    x = np.linspace(-1, 1, 10)
    noise = np.random.default_rng(0).normal(0, 0.2, (width, 10))
    data = frame({f"c{number}": x + column for number, column in enumerate(noise)})
    y = x if "Regress" in kind.__name__ and kind is not LogisticRegression else x > 0
    assert new(kind).fit(data, y).score(data, y) > 0.6


@classifiers
def test_a_single_class_is_an_error(frame, classifier):
    with pytest.raises(InputError, match="one class"):
        new(classifier).fit(frame(COLUMNS), ["same"] * ROWS)


@regressors
@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
def test_the_callers_data_may_be_read_only_and_is_never_changed(frame, regressor):
    x, y, weights = np.where(X > 2, np.inf, np.where(X < -2, np.nan, X)), Y.copy(), np.ones(ROWS)
    for array in (x, y, weights):
        array.flags.writeable = False
    for data in (frame({"x": x, "colour": COLOUR.tolist()}), x[:, None]):
        before = copy.deepcopy(data)
        assert np.isfinite(new(regressor).fit(data, y, weights).predict(data)).all()
        columns = (
            [(data, before)]
            if isinstance(data, np.ndarray)
            else [(data[n], before[n]) for n in ("x", "colour")]
        )
        for now, then in columns:
            np.testing.assert_array_equal(np.asarray(now), np.asarray(then))
