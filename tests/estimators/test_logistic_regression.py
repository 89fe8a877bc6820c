import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from plainnet import LogisticRegression, SoftmaxRegression, load
from plainnet.support.errors import InputError

strict = pytest.mark.filterwarnings("error")


def oracle(X, y, C=1.0):
    return linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-9).fit(X, y)


@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
@parametrize_with_checks([LogisticRegression(), SoftmaxRegression()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@strict
@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
@pytest.mark.parametrize("loader", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("C", [0.01, 1.0, 100.0])
def test_reaches_scikit_learns_optimum_on_unscaled_columns(kind, loader, C):
    X, y = loader(return_X_y=True)
    model, expected = kind(C=C).fit(X, y), oracle(X, y, C)
    loss = log_loss(y, model.predict_proba(X))
    assert loss == pytest.approx(log_loss(y, expected.predict_proba(X)), abs=1e-6)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4, rtol=1e-4)
    assert model.history_["train_loss"][-1] == pytest.approx(loss)
    assert model.history_["train_accuracy"][-1] == pytest.approx(model.score(X, y))


@strict
def test_a_large_problem_stops_early_but_at_the_optimum(shared_data):
    adult = pd.read_csv(shared_data / "tables" / "adult.csv.gz").dropna()
    X, y = pd.get_dummies(adult.iloc[:, :-1]).to_numpy(float), adult.iloc[:, -1]
    X /= np.sqrt(X.max(axis=0))  # raw units are too much for the oracle
    found, expected = (
        log_loss(y, m.predict_proba(X)) for m in (LogisticRegression().fit(X, y), oracle(X, y))
    )
    assert found == pytest.approx(expected, abs=1e-5)


@strict
def test_the_summary_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(40, 10, 300), "plan": rng.choice(["basic", "plus"], 300)})
    left = rng.logistic(size=300) < 0.05 * frame["age"] - 2 - (frame["plan"] == "plus")
    summary = LogisticRegression(C=np.inf).fit(frame, np.where(left, "yes", "no")).summary()
    fit = sm.Logit(left, sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))).fit(disp=False)
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    np.testing.assert_allclose(summary.coefficients.drop("output", "name").to_numpy(), expected, rtol=1e-7)
    assert summary.coefficients["name"].to_list() == ["intercept", "age", "plan=plus"]
    assert summary.r2 == pytest.approx(fit.prsquared)
    assert "for class 'yes'" in str(summary)


@strict
def test_several_labels_a_row_are_separate_regressions():
    X, y = load_wine(return_X_y=True)
    labels = np.column_stack([y == 0, y == 1]).astype(int)
    expected = np.column_stack([oracle(X, column).predict_proba(X)[:, 1] for column in labels.T])
    np.testing.assert_allclose(LogisticRegression().fit(X, labels).predict_proba(X), expected, atol=1e-6)


@strict
def test_images_are_their_pixels_from_0_to_1():
    digits = load_digits(n_class=3)
    images = (digits.images * 15).astype(np.uint8)
    pixels = images.reshape(len(images), -1) / 255
    found = SoftmaxRegression().fit(images, digits.target).predict_proba(images)
    np.testing.assert_allclose(found, oracle(pixels, digits.target).predict_proba(pixels), atol=1e-5)


def test_words_have_named_coefficients():
    texts = [
        f"{word} {noun}" for word in ("good", "bad", "dull") for noun in ("film", "book", "play", "song")
    ]
    model = SoftmaxRegression().fit(texts, np.repeat(["+", "-", "0"], 4))
    strongest = model.summary().coefficients.sort("coefficient").group_by("output").last().sort("output")
    assert strongest["name"].to_list() == ["text: good", "text: bad", "text: dull"]


@pytest.mark.parametrize(
    "model", [LogisticRegression(C=np.inf), SoftmaxRegression(C=0.5, fit_intercept=False)]
)
def test_saves_and_loads(model, tmp_path):
    X, y = load_wine(return_X_y=True, as_frame=True)
    model.fit(X.iloc[:, :2], y.map({0: "a", 1: "b", 2: "c"})).save(tmp_path / "wine.plainnet")
    loaded = load(tmp_path / "wine.plainnet")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert str(loaded.summary()) == str(model.summary())
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("C", [0, -1.0, np.nan, "1"])
def test_c_must_be_positive(C):
    with pytest.raises(InputError, match="C must be"):
        LogisticRegression(C=C).fit([[0.0], [1.0]], [0, 1])
