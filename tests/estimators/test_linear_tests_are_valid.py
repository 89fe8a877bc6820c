"""A linear model's p-value is valid, or it is null and the summary says why."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

from plainnet import LinearRegression, LogisticRegression, load, scan_table
from plainnet.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

RNG, ROWS = np.random.default_rng(0), 600
X, NOISE, WHOLE = RNG.normal(size=(ROWS, 2)), RNG.normal(size=ROWS), RNG.integers(1, 50, ROWS)
YES, COUNTS, SITE = (NOISE > 1).astype(int), RNG.poisson(4, ROWS), np.arange(ROWS) % 30


def errors_of(model):
    return model.summary().coefficients["std_error"].to_numpy()


def untested(model):
    return model.summary().coefficients.filter(pl.col("p").is_null())["name"].to_list()


@pytest.mark.parametrize(
    ("model", "y", "arguments", "kind", "reason"),
    [
        (LinearRegression(), NOISE, {}, "classical", ""),
        (LinearRegression(loss="poisson"), COUNTS, {}, "classical", ""),
        (LogisticRegression(), YES, {}, "classical", ""),
        (LinearRegression(), NOISE * np.exp(X[:, 0] / 2), {}, "robust", "spread differs"),
        (LinearRegression(loss="poisson"), 3 * COUNTS, {}, "robust", "than Poisson's"),
        (LinearRegression(loss="poisson"), COUNTS / 1000, {}, "robust", "than Poisson's"),
        (LogisticRegression(class_weight="balanced"), YES, {}, "robust", "class weights"),
        (LogisticRegression(), YES, {"sample_weight": WHOLE}, "robust", "not the counts"),
        (LinearRegression(), NOISE, {"sample_weight": WHOLE / 7}, "robust", "not the counts"),
        (LinearRegression(), NOISE, {"groups": SITE}, "cluster", "only the groups"),
    ],
)
def test_auto_chooses_the_errors_that_suit_the_rows(model, y, arguments, kind, reason):
    found = errors_of(model.fit(X, y, **arguments))
    assert reason in str(model.summary()) and np.isfinite(found).all()
    np.testing.assert_allclose(
        found, errors_of(model.set_params(standard_errors=kind).fit(X, y, **arguments))
    )


@pytest.mark.parametrize("errors", ["auto", "robust"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegression(), COUNTS),
        (LinearRegression(loss="poisson"), COUNTS),
        (LogisticRegression(), COUNTS % 3),
        (LogisticRegression(class_weight="balanced"), YES),
    ],
)
def test_a_tally_has_the_tests_of_its_single_rows(model, y, errors):
    rows = pl.DataFrame({"a": np.sign(X[:, 0]), "b": np.sign(X[:, 1]), "y": y})
    tally = rows.group_by(pl.all(), maintain_order=True).len()
    single = model.set_params(standard_errors=errors).fit(rows, "y").summary()
    tallied = model.fit(tally, "y", "len").summary()
    np.testing.assert_allclose(tallied.coefficients["p"], single.coefficients["p"], rtol=1e-5)
    np.testing.assert_allclose(tallied.test_p, single.test_p, rtol=1e-5)


@pytest.mark.parametrize(
    ("rare", "expected"), [("z", ["site=(rare level 1)"]), ("0th", ["intercept", "site=a", "site=b"])]
)
def test_a_level_of_one_row_has_no_robust_test(rare, expected, tmp_path):
    rows = pl.DataFrame({"x": X[:61, 0], "site": ["a", "b"] * 30 + [rare]})
    LinearRegression(standard_errors="robust").fit(rows, NOISE[:61]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert untested(model) == expected
    assert "only a few rows" in str(model.summary()) and np.isnan(model.summary().test_p)


def test_a_term_that_a_few_clusters_decide_has_no_test():
    rows = pl.DataFrame({"x": X[:, 0], "two": 1.0 * (SITE < 2), "half": 1.0 * (SITE % 2)})
    assert untested(LinearRegression().fit(rows, NOISE, groups=SITE)) == ["two"]
    each_its_own = rows.select("x").with_columns(site=pl.Series([f"s{site}" for site in SITE]))
    model = LinearRegression().fit(each_its_own, NOISE, groups=SITE)
    assert len(untested(model)) == 30 and "x" not in untested(model)
    assert "only a few clusters" in str(model.summary())


def test_a_term_of_whole_clusters_is_tested_as_their_means_would_be():
    site = np.arange(ROWS) % 8
    model = LinearRegression(loss="gamma").fit(1.0 * (site[:, None] < 4), np.exp(NOISE / 1000), groups=site)
    means = np.bincount(site, np.exp(NOISE / 1000))
    assert model.summary().coefficients["p"][1] == pytest.approx(
        stats.ttest_ind(means[:4], means[4:])[1], rel=0.05
    )


def test_the_joint_test_with_few_clusters_holds_its_level():
    rng, site = np.random.default_rng(1), np.arange(240) % 12
    fits = (
        LinearRegression().fit(rng.normal(size=(240, 4)), rng.normal(size=(240, 25)), groups=site)
        for _ in range(24)
    )
    p = np.concatenate([model.summary().test_p for model in fits])
    assert np.isfinite(p).mean() > 0.5 and 0.02 < np.mean(p[np.isfinite(p)] < 0.05) < 0.08


@pytest.mark.parametrize("model", [LinearRegression(alpha=1), LogisticRegression()])
def test_only_a_coefficient_that_the_penalty_shrinks_loses_its_test(model):
    model.fit(X * [1, 0.01], YES if isinstance(model, LogisticRegression) else NOISE)
    assert untested(model) == ["x1"] and "penalty shrinks" in str(model.summary())


def test_a_coefficient_with_few_events_has_a_test_only_if_the_user_asks_for_classical():
    rows, y = np.column_stack([X[:, 0], np.arange(ROWS) < 6]), np.append([0, 1] * 3, YES[6:])
    assert untested(LogisticRegression(np.inf).fit(rows, y)) == ["x1"]
    classical = LogisticRegression(np.inf, standard_errors="classical").fit(rows, y)
    np.testing.assert_allclose(
        errors_of(classical), sm.Logit(y, sm.add_constant(rows)).fit(disp=0).bse, rtol=1e-6
    )


def test_a_slight_penalty_adds_no_freedom_to_softmaxs_joint_test():
    oracle = sm.MNLogit(COUNTS % 3, sm.add_constant(X)).fit(disp=0)
    assert LogisticRegression().fit(X, COUNTS % 3).summary().test_p == pytest.approx(
        oracle.llr_pvalue, rel=0.01
    )


def test_a_stream_chooses_the_same_errors(tmp_path):
    rows = pl.DataFrame({"x": X[:, 0], "y": NOISE * np.exp(X[:, 0] / 2)})
    rows.write_csv(tmp_path / "d.csv")
    streamed = LinearRegression().fit(scan_table(tmp_path / "d.csv", chunk_rows=100), "y")
    expected = sm.OLS(rows["y"].to_numpy(), sm.add_constant(X[:, 0])).fit(cov_type="HC3").bse
    np.testing.assert_allclose(errors_of(streamed), expected, rtol=1e-6)


@pytest.mark.parametrize(("y", "weights"), [(NOISE, WHOLE), (NOISE * np.exp(X[:, 0] / 2), None)])
def test_partial_fit_withholds_classical_errors_that_do_not_suit_and_keeps_intervals(y, weights):
    model = LinearRegression().fit(X, y, weights).partial_fit(X, NOISE)
    assert len(untested(model)) == 3 and "partial_fit" in str(model.summary())
    assert model.predict_interval(X[:2]).shape == (2, 2)
    assert not untested(LinearRegression().partial_fit(X, NOISE))


def clustered_errors(X, y, groups):
    return sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse


@pytest.mark.parametrize("inputs", [X[:200], np.sign(X[:200])], ids=["detailed", "coarse"])
def test_copies_of_a_row_are_one_cluster(inputs):
    original = np.repeat(np.arange(200), 1 + np.arange(200) % 3)
    rows, y = inputs[original], NOISE[original]
    model = LinearRegression().fit(rows, y)
    np.testing.assert_allclose(errors_of(model), clustered_errors(rows, y, original), rtol=1e-6)
    assert "one cluster" in str(model.summary())
    assert untested(LinearRegression().partial_fit(rows, y)) == ["intercept", "x0", "x1"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("sign", ["a feature", "a dropped id", "a measurement"])
def test_the_rows_of_one_individual_are_one_cluster_if_they_are_alike(sign, streamed, tmp_path):
    person = np.arange(ROWS) % 100
    name, values = {
        "a feature": ("customer_id", person),
        "a dropped id": ("customer_id", [f"C{number}" for number in person]),
        "a measurement": ("income", X[person, 1]),
    }[sign]
    model = LinearRegression(column_types={name: "ignored"} if sign == "a dropped id" else None)
    rows = pl.DataFrame({"x": X[:, 0], name: values})
    features = (rows.drop(name) if sign == "a dropped id" else rows).to_numpy()

    def fitted(y):
        (table := rows.with_columns(y=y)).write_csv(tmp_path / "d.csv")
        return model.fit(scan_table(tmp_path / "d.csv", chunk_rows=150) if streamed else table, "y")

    alike = NOISE + NOISE[::-1][person]
    np.testing.assert_allclose(errors_of(fitted(alike)), clustered_errors(features, alike, person), rtol=1e-6)
    assert f"Rows with the same {name!r}" in str(model.summary())
    classical = sm.OLS(NOISE, sm.add_constant(features)).fit().bse
    np.testing.assert_allclose(errors_of(fitted(NOISE)), classical, rtol=1e-6)


def test_rows_that_agree_by_chance_are_no_copies():
    rows, y = np.sign(X), (10 * NOISE).round() + 200 * np.sign(X[:, 0]) + 3 * np.sign(X).prod(axis=1)
    assert "cluster" not in str(LinearRegression().fit(rows, y).summary())
    assert "cluster" not in str(LogisticRegression().fit((3 * X).round(), X.prod(axis=1) > 0).summary())


@pytest.mark.parametrize("layout", ["C", "F"], ids=["class by class", "batch by batch"])
@pytest.mark.parametrize(("batches", "digits"), [(16, 9), (200, 9), (200, 0)])
def test_an_overdispersed_tally_has_the_errors_of_its_batches(batches, digits, layout):
    successes = np.random.default_rng(0).binomial(80, stats.norm.cdf(NOISE[:batches] / 2))
    counts, dose = np.array([successes, 80 - successes]), X[:batches, 0].round(digits)
    doses, y, weights = (table.ravel(layout) for table in np.broadcast_arrays(dose, [[1], [0]], counts))
    model = LogisticRegression(np.inf).fit(doses[:, None], y, weights)
    quasi = sm.GLM(successes / 80, sm.add_constant(dose), sm.families.Binomial()).fit(scale="X2")
    np.testing.assert_allclose(errors_of(model), quasi.bse, rtol=0.1)
    assert model.summary().test_p == pytest.approx(model.summary().coefficients["p"][1], rel=0.05)


def test_residuals_that_persist_over_time_cost_only_the_slow_features_their_tests():
    days = np.datetime64("2020-01-01") + np.arange(ROWS)
    rows = pl.DataFrame({"quick": X[:, 0], "slow": X[:, 1].cumsum(), "day": days})
    assert not untested(LinearRegression().fit(rows, NOISE))
    model = LinearRegression().fit(rows, NOISE.cumsum())
    assert untested(model) == ["intercept", "slow", "day (days)"] and "close in time" in str(model.summary())


def test_a_small_group_gets_robust_errors_though_it_shows_no_other_spread():
    rows, y = np.column_stack([X[:, 0], np.arange(ROWS) < 12]), NOISE.copy()
    y[:12] /= y[:12].std()
    model = LinearRegression().fit(rows, y)
    assert "too small to show" in str(model.summary())
    np.testing.assert_allclose(
        errors_of(model), errors_of(LinearRegression(standard_errors="robust").fit(rows, y))
    )
    assert untested(LinearRegression().partial_fit(rows[:300], y[:300]).partial_fit(rows[300:], y[300:])) == [
        "x1"
    ]


@pytest.mark.parametrize(
    ("model", "rows", "y", "groups", "reason"),
    [
        (LogisticRegression(), X * [1, 0.01], YES, None, "some slope has no test"),
        (LinearRegression(alpha=1), X * [1, 0.01], NOISE, None, "some slope has no test"),
        (LinearRegression(), RNG.normal(size=(ROWS, 16)), NOISE, SITE, "the clusters that decide them"),
        (LogisticRegression(np.inf), RNG.normal(size=(100, 14)), np.arange(100) < 30, None, "the events, or"),
    ],
)
def test_a_null_joint_test_has_its_own_reason(model, rows, y, groups, reason):
    summary = model.fit(rows, y, groups=groups).summary()
    (note,) = [line for line in str(summary).splitlines() if "no test that every slope" in line]
    assert np.isnan(summary.test_p) and reason in note


def test_softmaxs_robust_joint_test_is_walds():
    oracle = sm.MNLogit(COUNTS % 3, sm.add_constant(X)).fit(disp=0, cov_type="HC0")
    slopes = np.eye(6)[[1, 2, 4, 5]]
    summary = LogisticRegression(standard_errors="robust").fit(X, COUNTS % 3).summary()
    assert summary.test_statistic == pytest.approx(oracle.wald_test(slopes, scalar=True).statistic, rel=0.05)


def test_ratios_are_of_the_positive_class():
    y = np.where(X[:, 0] + NOISE > 1, "fraud", "legit")
    model = LogisticRegression(np.inf, pos_label="fraud").fit(X, y)
    oracle = sm.Logit(y == "fraud", sm.add_constant(X)).fit(disp=0)
    ratios = model.summary().ratios
    np.testing.assert_allclose(ratios.select("ratio_low", "ratio_high"), np.exp(oracle.conf_int()), rtol=1e-6)
    assert set(ratios["output"]) == {"fraud"} and "for class 'fraud'" in str(model.summary())


@pytest.mark.parametrize("groups", [[1.0, 2.0, np.nan], ["a", "b", None], ["a", "b", np.nan], ["a", "b", ""]])
def test_a_gap_in_the_groups_is_refused(groups):
    with pytest.raises(InputError, match="none in 200 rows"):
        LinearRegression().fit(X, NOISE, groups=groups * 200)


def first_slopes_p(tables):
    """For each (X, y): the p of the first column, or NaN."""
    return np.array(
        [LinearRegression().fit(*table).summary().coefficients["p"][1] for table in tables], float
    )


def test_a_small_group_has_no_test_if_the_noise_is_very_skewed():
    rng, flag = np.random.default_rng(0), 1.0 * (np.arange(ROWS) < 15)
    y = (rng.random(ROWS) < 0.1) * rng.lognormal(3, 0.5, ROWS) * (1 - flag)
    rows = np.column_stack([flag, X[:, 0]])
    model = LinearRegression().fit(rows, y)
    assert untested(model) == ["x0"] and "Skewed residuals" in str(model.summary())
    classical = LinearRegression(standard_errors="classical").fit(rows, y)
    np.testing.assert_allclose(errors_of(classical), sm.OLS(y, sm.add_constant(rows)).fit().bse)


def test_noise_that_grows_with_a_long_tailed_number_is_seen_in_few_rows():
    rng = np.random.default_rng(0)
    x, noise = rng.lognormal(size=(40, 40, 1)), rng.normal(size=(40, 40))
    assert (first_slopes_p(zip(x, x[..., 0] * noise, strict=True)) < 0.05).sum() <= 4
    even = list(zip(x[:20], 3 * x[:20, :, 0] + noise[:20], strict=True))
    classical = [sm.OLS(y, sm.add_constant(rows)).fit().pvalues[1] for rows, y in even]
    assert np.isclose(first_slopes_p(even), classical, atol=0).sum() >= 18


@pytest.mark.parametrize("treated", [SITE % 2 * 1.0, np.where(SITE < 15, "yes", "no")])
def test_a_whole_number_that_settles_another_column_is_an_id_whatever_its_name(treated):
    rows, alike = pl.DataFrame({"x": X[:, 0], "treated": treated, "kunde": SITE}), NOISE + NOISE[::-1][SITE]
    model = LinearRegression().fit(rows, alike)
    np.testing.assert_allclose(errors_of(model), errors_of(LinearRegression().fit(rows, alike, groups=SITE)))
    assert "Rows with the same 'kunde'" in str(model.summary())
    assert "cluster" not in str(LinearRegression().fit(rows, NOISE).summary())


def test_a_term_of_whole_clusters_is_corrected_for_all_their_leverage():
    batch, flag = np.arange(40) % 20, 1.0 * (np.arange(20) < 10)
    terms = np.column_stack([flag, np.sign(X[:20]), np.sign(X[20:40])])
    model = LinearRegression().fit(terms[batch], NOISE[batch], groups=batch)
    of_means = sm.OLS(NOISE[:20], sm.add_constant(terms)).fit(cov_type="HC2")
    assert np.nanmean(errors_of(model) / of_means.bse) == pytest.approx(1, abs=0.03)


def test_a_whole_number_with_a_curved_effect_is_no_id():
    rows = pl.DataFrame({"x": X[:, 0], "age": SITE, "rare": 1.0 * (np.arange(ROWS) == 0)})
    assert "cluster" not in str(LinearRegression().fit(rows, NOISE + (SITE / 10) ** 2).summary())


@pytest.mark.parametrize(
    ("name", "start", "length"), [("year", 1990, 25), ("Jahr", 1990, 25), ("Tag", 0, 120)]
)
def test_random_walks_have_no_test_though_they_are_short_or_their_time_has_another_name(name, start, length):
    steps, order = (
        np.random.default_rng(0).normal(size=(12, 2, length)),
        np.random.default_rng(1).permutation(length),
    )

    def shuffled(series):
        return ((pl.DataFrame({"x": x[order], name: start + order}), y[order]) for x, y in series)

    assert np.isnan(first_slopes_p(shuffled(steps.cumsum(axis=2)))).sum() >= 10
    assert np.isnan(first_slopes_p(shuffled(steps))).sum() <= 2
