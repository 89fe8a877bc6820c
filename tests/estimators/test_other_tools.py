"""The estimators inside other libraries: SHAP, MLflow and scikit-learn's selectors."""

import os
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.feature_selection import RFE, RFECV, SelectFromModel

from plainnet import LinearRegression, LogisticRegression, MLPClassifier

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # before MLflow is imported, and until the process ends

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")

ROWS = 300
RNG = np.random.default_rng(0)
WHOLE = pd.DataFrame(RNG.normal(size=(ROWS, 5)), columns=list("abcde"))
NUMBERS = WHOLE.mask(RNG.random(WHOLE.shape) < [0.1, 0, 0.1, 0.1, 0.1])
FRAME = NUMBERS.assign(
    home=RNG.choice(np.array(["rented", "owned", "other", None]), ROWS),
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(300, size=ROWS), "D"),
)
AMOUNT = 2 * WHOLE["b"] - 3 * WHOLE["d"] + RNG.normal(size=ROWS)
TARGETS = [
    (LinearRegression, AMOUNT),
    (LogisticRegression, AMOUNT > 0),
    (LogisticRegression, np.digitize(AMOUNT, [-2, 2])),
]


@cache
def additive_model():
    return MLPClassifier((), effort="quick", n_jobs=1, random_state=0).fit(FRAME, AMOUNT > 0)


def test_shaps_kernel_explainer_takes_categories_dates_and_gaps():
    import shap

    model, background, rows = additive_model(), FRAME[:10], FRAME[FRAME.isna().any(axis=1)][:3]
    explanation = shap.KernelExplainer(model.predict_proba, background)(rows, silent=True)
    totals = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(totals, model.predict_proba(rows), atol=1e-6)
    assert model.feature_names_in_.tolist() == list(FRAME)

    # Of a sum, a column's Shapley value is its term less that term's mean over the background.
    values = shap.KernelExplainer(model.decision_function, background).shap_values(rows, silent=True)
    terms, usual = (model.explain(frame).drop("baseline").to_numpy() for frame in (rows, background))
    np.testing.assert_allclose(values, terms - usual.mean(axis=0), atol=1e-4)


@pytest.mark.filterwarnings("ignore:These rows are unlike")
def test_shaps_sampling_explainer_takes_numbers_with_gaps():
    import shap

    model, rows = LogisticRegression().fit(NUMBERS, AMOUNT > 0), NUMBERS[NUMBERS["d"].isna()][:2]
    explainer = shap.SamplingExplainer(model.predict_proba, NUMBERS[:10])
    values = explainer.shap_values(rows, nsamples=100, silent=True)
    totals = values.sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(totals, model.predict_proba(rows), atol=1e-3)


def test_the_columns_names_cannot_be_changed():
    with pytest.raises(AttributeError, match="comes from the columns"):
        additive_model().feature_names_in_ = list("abcdefg")


def test_mlflow_logs_a_model_and_opens_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path.as_posix()}/runs.db")
    import mlflow

    model = additive_model()
    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(
            model, name="risk", serialization_format="cloudpickle", pip_requirements=["plainnet"]
        )
    opened = mlflow.sklearn.load_model(logged.model_uri)
    np.testing.assert_array_equal(opened.predict_proba(FRAME), model.predict_proba(FRAME))
    served = mlflow.pyfunc.load_model(logged.model_uri)
    np.testing.assert_array_equal(served.predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("X", [NUMBERS, NUMBERS.to_numpy()], ids=["frame", "array"])
@pytest.mark.parametrize(("kind", "y"), TARGETS, ids=["number", "two classes", "three"])
def test_selectors_find_the_columns_that_matter_among_gaps(kind, y, X):
    for selector in (RFE(kind(), n_features_to_select=2), SelectFromModel(kind())):
        np.testing.assert_array_equal(selector.fit(X, y).transform(X), NUMBERS[["b", "d"]])


def test_rfecv_keeps_them_too():
    assert RFECV(LinearRegression(), cv=2).fit(NUMBERS, AMOUNT).support_[[1, 3]].all()


def test_coef_has_each_columns_slope_and_the_summary_has_the_gaps():
    flags = NUMBERS.isna().drop(columns="b")
    oracle = linear_model.LinearRegression().fit(np.hstack([NUMBERS.fillna(NUMBERS.mean()), flags]), AMOUNT)
    model = LinearRegression().fit(NUMBERS, AMOUNT)
    np.testing.assert_allclose(model.coef_, oracle.coef_[:5])
    np.testing.assert_allclose(model.summary().coefficients["coefficient"][1:], oracle.coef_)
    np.testing.assert_allclose(WHOLE @ model.coef_ + model.intercept_, model.predict(WHOLE))


def test_importances_have_a_value_for_every_column_of_a_frame():
    frame = pd.concat([pd.DataFrame({"empty": np.full(ROWS, np.nan)}), FRAME], axis=1)
    y = AMOUNT + 4 * (FRAME["home"] == "owned") + 4 * FRAME["a"].isna()
    selector = SelectFromModel(LinearRegression(), threshold=1.5, importance_getter="feature_importances_")
    assert selector.fit(frame, y).get_feature_names_out().tolist() == ["a", "b", "d", "home"]
