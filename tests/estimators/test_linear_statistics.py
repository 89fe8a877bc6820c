"""Linear models against statsmodels and scikit-learn, to six digits."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.metrics import log_loss
from statsmodels.stats.outliers_influence import variance_inflation_factor

from plainnet import LinearRegression, LogisticRegression, load, scan_table
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.resampling import cross_validation_folds
from plainnet.support.errors import InputError, PlainnetWarning

RNG, ROWS = np.random.default_rng(0), 400
X = RNG.normal(size=(ROWS, 4)) @ (np.eye(4) + 0.4) * [1, 3, 0.2, 1] + [0, 10, 0, 0]
DESIGN, SIGNAL = sm.add_constant(X), (X - X.mean(0)) @ [0.3, -0.1, 1.0, 0.0]
GROUPS, WEIGHTS, YEARS = np.arange(ROWS) % 25, RNG.uniform(0.5, 3, ROWS), RNG.uniform(0.1, 2, ROWS)
Y = SIGNAL + RNG.standard_t(4, ROWS) * (1 + np.abs(X[:, 0])) / 3 + RNG.normal(size=25)[GROUPS] / 4
YES = (SIGNAL * 2 + RNG.logistic(size=ROWS) > 0).astype(int)
FRAME = pl.DataFrame(X, ["a", "b", "c", "d"]).with_columns(years=YEARS)
LOG = sm.families.links.Log()
FAMILIES = {
    "poisson": (sm.families.Poisson(), RNG.poisson(YEARS * np.exp(SIGNAL))),
    "gamma": (sm.families.Gamma(LOG), RNG.gamma(3, YEARS * np.exp(SIGNAL))),
    "tweedie": (sm.families.Tweedie(LOG, 1.5), RNG.poisson(YEARS * np.exp(SIGNAL)) * RNG.gamma(2, 1, ROWS)),
}
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9)


def assert_same_table(summary, theirs):
    ours = summary.coefficients
    close(ours["coefficient"], theirs.params)
    close(ours["std_error"], theirs.bse)
    close(ours["p"], theirs.pvalues, rtol=1e-4)
    close(ours.select("ci_low", "ci_high"), theirs.conf_int(), atol=1e-7)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("errors", ["classical", "robust", "cluster"])
def test_least_squares_has_statsmodels_figures(errors, weights):
    kind = {"classical": "nonrobust", "robust": "HC3", "cluster": "cluster"}[errors]
    theirs = sm.WLS(Y, DESIGN, 1.0 if weights is None else weights).fit(
        cov_type=kind, cov_kwds={"groups": GROUPS} if errors == "cluster" else None, use_t=True
    )
    summary = LinearRegression(standard_errors=errors).fit(X, Y, weights, groups=GROUPS).summary()
    assert_same_table(summary, theirs)
    close(
        [
            summary.r2,
            summary.adjusted_r2,
            summary.log_likelihood,
            summary.aic,
            summary.bic,
            summary.test_statistic,
        ],
        [theirs.rsquared, theirs.rsquared_adj, theirs.llf, theirs.aic, theirs.bic, theirs.fvalue],
    )
    if errors == "cluster":  # F's tail is too short for four slopes on 25 clusters
        assert theirs.f_pvalue < summary.test_p < 1e-3
    else:
        close(summary.test_p, theirs.f_pvalue, rtol=1e-4, atol=0)
    assert f"AIC {theirs.aic:,.3f}" in str(summary)


def test_variance_inflation_and_prediction_intervals(tmp_path):
    model, new = LinearRegression().fit(X, Y), 3 * X[:9]
    close(model.summary().inflation["vif"][1:], [variance_inflation_factor(DESIGN, at) for at in range(1, 5)])
    theirs = sm.OLS(Y, DESIGN).fit().get_prediction(sm.add_constant(new)).conf_int(obs=True, alpha=0.2)
    model.save(tmp_path / "m")
    close(load(tmp_path / "m").predict_interval(new, 0.8), theirs)


@pytest.mark.parametrize("loss", FAMILIES)
def test_a_generalised_linear_model_with_exposure(loss):
    family, y = FAMILIES[loss]
    theirs = sm.GLM(y, DESIGN, family, exposure=YEARS, var_weights=WEIGHTS).fit(tol=1e-13)
    model = LinearRegression(loss=loss, exposure="years", standard_errors="classical").fit(FRAME, y, WEIGHTS)
    assert_same_table(summary := model.summary(), theirs)
    close(model.predict(FRAME), theirs.fittedvalues)
    close(summary.ratios["ratio"], np.exp(theirs.params))
    close(summary.r2, 1 - theirs.deviance / theirs.null_deviance, rtol=1e-5)
    if loss != "tweedie":
        close([summary.log_likelihood, summary.aic, summary.bic], [theirs.llf, theirs.aic, theirs.bic_llf])
    close(model.explain(FRAME[:5]).sum_horizontal(), theirs.fittedvalues[:5])


def test_logistic_regression_has_odds_ratios_and_clustered_errors():
    theirs = sm.Logit(YES, DESIGN).fit(disp=0, tol=1e-12)
    summary = LogisticRegression(np.inf).fit(X, YES).summary()
    assert_same_table(summary, theirs)
    close(
        [summary.r2, summary.log_likelihood, summary.aic, summary.bic, summary.test_statistic],
        [theirs.prsquared, theirs.llf, theirs.aic, theirs.bic, theirs.llr],
    )
    close(summary.ratios.select("ratio_low", "ratio_high"), np.exp(theirs.conf_int()))
    clustered = LogisticRegression(np.inf, standard_errors="cluster").fit(X, YES, groups=GROUPS).summary()
    assert_same_table(
        clustered,
        sm.Logit(YES, DESIGN).fit(disp=0, cov_type="cluster", cov_kwds={"groups": GROUPS}, use_t=True),
    )


def test_hc3_for_a_glm_divides_each_residual_by_one_less_its_leverage():
    theirs = sm.GLM(y := FAMILIES["poisson"][1], DESIGN, sm.families.Poisson()).fit(tol=1e-13)
    scores = DESIGN * (theirs.resid_response / (1 - theirs.get_hat_matrix_diag(observed=False)))[:, None]
    expected = np.linalg.norm(scores @ theirs.cov_params(), axis=0)
    found = LinearRegression(loss="poisson", standard_errors="robust").fit(X, y).summary()
    close(found.coefficients["std_error"], expected)


def test_softmax_has_the_likelihood_of_multinomial_logit():
    y = YES + (Y > 0.5)
    theirs, summary = sm.MNLogit(y, DESIGN).fit(disp=0), LogisticRegression(np.inf).fit(X, y).summary()
    close([summary.log_likelihood, summary.aic, summary.test_p], [theirs.llf, theirs.aic, theirs.llr_pvalue])


def test_robust_losses():
    huber = sm.RLM(Y, DESIGN, sm.robust.norms.HuberT()).fit(tol=1e-13, conv="coefs", maxiter=500)
    close(LinearRegression(loss="huber").fit(X, Y).summary().coefficients["coefficient"], huber.params)
    median = linear_model.QuantileRegressor(alpha=0).fit(X, Y, WEIGHTS)
    ours = LinearRegression(loss="absolute_error").fit(X, Y, WEIGHTS)
    close([ours.intercept_, *ours.coef_], [median.intercept_, *median.coef_])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_the_elastic_net_is_scikit_learns_with_alpha_on_ridges_scale(l1_ratio, intercept):
    ours = LinearRegression(alpha=60, l1_ratio=l1_ratio, fit_intercept=intercept).fit(X, Y, WEIGHTS)
    theirs = linear_model.ElasticNet(
        60 / WEIGHTS.sum(), l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-14, max_iter=10**5
    )
    theirs.fit(X, Y, WEIGHTS)
    close([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
    assert (ours.coef_ == 0).tolist() == (theirs.coef_ == 0).tolist()
    assert "no standard errors" in str(ours.summary())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sparse_and_weighted_classifiers_are_scikit_learns():
    centred, y = X - X.mean(0), (Y > 1).astype(int)
    theirs = linear_model.LogisticRegression(
        C=0.05,
        penalty="elasticnet",
        l1_ratio=0.7,
        solver="saga",
        tol=1e-12,
        max_iter=10**5,
        class_weight="balanced",
    ).fit(centred, y)
    ours = LogisticRegression(0.05, l1_ratio=0.7, class_weight="balanced").fit(centred, y)
    close(np.append(ours.intercept_, ours.coef_), np.append(theirs.intercept_, theirs.coef_), atol=1e-7)
    assert (ours.coef_ == 0).any()


def test_a_penalised_glm_is_scikit_learns():
    y = FAMILIES["poisson"][1]
    theirs = linear_model.PoissonRegressor(alpha=30 / ROWS, solver="newton-cholesky", tol=1e-12).fit(X, y)
    close(LinearRegression(loss="poisson", alpha=30).fit(X, y).coef_, theirs.coef_)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_no_other_penalty_cross_validates_better(l1_ratio):
    wide = np.hstack([X, np.random.default_rng(1).normal(size=(ROWS, 60))])
    data = read_dataset(wide, Y, False)
    folds = cross_validation_folds(data, 5, 0).of(data)

    def error(alpha):
        peer = linear_model.Lasso(alpha / 320) if l1_ratio else linear_model.Ridge(alpha)
        return sum(
            np.square(
                peer.fit(wide[fold.training], Y[fold.training]).predict(wide[fold.validation])
                - Y[fold.validation]
            ).sum()
            for fold in folds
        )

    chosen = LinearRegression(alpha="auto", l1_ratio=l1_ratio).fit(wide, Y).alpha_
    assert error(chosen) <= 1.001 * min(map(error, np.geomspace(0.1, 1e4, 30)))


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_cross_validated_c_is_strong_on_noise_and_weak_on_signal(l1_ratio):
    noisy = np.hstack([X, np.random.default_rng(1).normal(size=(ROWS, 100))])
    chosen, usual = (
        LogisticRegression(C, l1_ratio=l1_ratio).fit(noisy[:200], YES[:200]) for C in ("auto", 1.0)
    )
    assert chosen.C_ < 0.4
    assert log_loss(YES[200:], chosen.predict_proba(noisy[200:])) < log_loss(
        YES[200:], usual.predict_proba(noisy[200:])
    )
    assert LogisticRegression("auto", l1_ratio=l1_ratio).fit(X / 100, YES).C_ > 30


def test_each_target_is_fitted_on_the_rows_that_have_it():
    both = np.column_stack(
        [np.where(np.arange(ROWS) % 3, Y, np.nan), np.where(np.arange(ROWS) % 5, -Y * Y, np.nan)]
    )
    summary = LinearRegression().fit(X, both).summary()
    for at, y in enumerate(both.T):
        theirs, ours = sm.OLS(y, DESIGN, missing="drop").fit(), summary.coefficients[5 * at : 5 * at + 5]
        close(
            ours.select("coefficient", "std_error", "ci_low").to_numpy().T,
            [theirs.params, theirs.bse, theirs.conf_int()[:, 0]],
        )
        close(
            [summary.aic[at], summary.r2[at], summary.test_statistic[at]],
            [theirs.aic, theirs.rsquared, theirs.fvalue],
        )


@pytest.mark.parametrize(
    "parameters",
    [{"loss": "poisson", "exposure": "years", "standard_errors": "robust"}, {"alpha": 40, "l1_ratio": 0.8}],
)
def test_a_stream_gives_the_same_model(parameters, tmp_path):
    frame = FRAME.with_columns(y=FAMILIES["poisson"][1], w=WEIGHTS)
    frame.write_csv(tmp_path / "d.csv")
    whole, streamed = (
        LinearRegression(**parameters).fit(rows, "y", "w").summary()
        for rows in (frame, scan_table(tmp_path / "d.csv", chunk_rows=100))
    )
    close(*(each.coefficients.select("coefficient", "std_error").to_numpy() for each in (streamed, whole)))
    close(streamed.aic, whole.aic)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"standard_errors": "cluster"}, "two clusters or more"),
        ({"solver": "sgd", "loss": "huber"}, "least squares and ridge"),
        ({"loss": "absolute_error", "alpha": 1}, "takes none"),
        ({"loss": "poisson"}, "at least 0"),
        ({"power": 1.5}, "tweedie"),
        ({"l1_ratio": 2}, "from 0 to 1"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(parameters, reason):
    with pytest.raises(InputError, match=reason):
        LinearRegression(**parameters).fit(X, Y)


def test_a_level_with_no_counts_has_no_finite_rate_and_says_so():
    rows = pl.DataFrame({"shop": ["a", "b", "c"] * 20, "y": [0, 1, 2, 0, 3, 1] * 10})
    with pytest.warns(PlainnetWarning, match="target is 0"):
        model = LinearRegression(loss="poisson").fit(rows, "y")
    close(model.predict(rows[:3]), [0, 2, 1.5], atol=1e-6)
