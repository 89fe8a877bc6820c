"""Members and folds on a real Dask cluster, and on joblib's own processes."""

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from polars.testing import assert_frame_equal
from scale_data import assert_same_history, assert_same_weights, shop_table

import plainnet

TABLE = shop_table(500)
X = TABLE.drop("sales", "grade")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


def fit_members():
    model = plainnet.MLPRegressor((32,), members=3, epochs=30, patience=1, learning_rate=0.03, random_state=0)
    return model.fit(X, TABLE["sales"])


def assert_same_model(model, other):
    assert_same_weights(model, other)
    assert_same_history(model, other)
    np.testing.assert_array_equal(model.predict_interval(X), other.predict_interval(X))


def test_members_on_dask(client):
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        spread = fit_members()
    assert len(tasks.data) == 2 + 3 * len(spread.candidates_)  # the scout has two members
    assert len(set(spread.model_.record.kept_epochs)) > 1
    assert_same_model(spread, fit_members())


def test_members_on_loky():
    with joblib.parallel_config(backend="loky", n_jobs=2):
        spread = fit_members()
    assert_same_model(spread, fit_members())


def test_the_folds_of_compare_on_dask(client):
    def ranking():
        found = plainnet.compare(X, TABLE["grade"], models=["linear", "mlp", "lightgbm"], folds=2)
        assert found["error"].is_null().all()
        return found.drop("seconds", "predict_seconds")

    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        spread = ranking()
    assert len(tasks.data) == 6
    assert_frame_equal(spread, ranking(), rel_tol=1e-9)


def test_a_workers_error_comes_back_as_it_is(client):
    model = plainnet.MLPRegressor(recipe="textbook", optimizer="sgd", learning_rate=1e6, members=2)
    with joblib.parallel_config(backend="dask"), pytest.raises(ValueError, match="diverged"):
        model.fit(X, TABLE["sales"])
