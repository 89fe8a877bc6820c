"""The report's linear model is solved roughly, in part in float32, and must still be near the optimum."""

import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from plainnet.datasets.arguments import read_dataset
from plainnet.evaluation import baselines
from plainnet.training.fitting import fit
from plainnet.training.linear.spec import LinearSpec
from plainnet.training.linear_choices import LinearChoices
from plainnet.training.runtime import Runtime


@pytest.mark.parametrize("classes", [2, 12])
def test_a_rough_fit_scores_new_rows_like_scikit_learns_exact_one(classes):
    rng = np.random.default_rng(0)
    X = random_array((2000, 600), density=0.03, rng=rng, format="csr")
    X.data[:] = 1
    y = (X @ rng.normal(size=(600, classes)) + rng.gumbel(size=(2000, classes))).argmax(axis=1)
    data = read_dataset(X[:1500], y[:1500], True, None, None)
    new = read_dataset(X[1500:], y[1500:], True, None, schema=data.table.schema, model_name="")
    rough = fit(data, LinearChoices(spec=LinearSpec(0.5, tolerance=baselines._TOLERANCE)), Runtime()).model
    exact = LogisticRegression(C=1, tol=1e-8, max_iter=1000).fit(X[:1500], y[:1500])
    expected = log_loss(y[1500:], exact.predict_proba(X[1500:]))
    assert log_loss(y[1500:], rough.predict(new.table)) == pytest.approx(expected, rel=0.01)
