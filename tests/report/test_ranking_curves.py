import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from plainnet.report.accuracy import ranking_curves


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=40))
def test_the_curves_are_scikit_learns_with_ties_too(rows):
    answers, chances = map(np.array, zip(*rows, (True, 4), (False, 5), strict=True))
    roc, by_recall, average = ranking_curves(answers, chances / 10)
    np.testing.assert_allclose(roc, metrics.roc_curve(answers, chances, drop_intermediate=False)[:2])
    np.testing.assert_allclose(by_recall, np.flip(metrics.precision_recall_curve(answers, chances)[:2]))
    assert average == pytest.approx(metrics.average_precision_score(answers, chances))
