"""scikit-learn's own checks of the estimator contract."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from plainnet import MLPClassifier, MLPRegressor

REASON = "a weighted row and a repeated row fall into different batches and folds"


@parametrize_with_checks(
    [MLPClassifier(), MLPRegressor(), MLPClassifier(recipe="textbook"), MLPRegressor(recipe="textbook")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": REASON,
        "check_sample_weight_equivalence_on_sparse_data": REASON,
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
