"""How often a linear model's p-values call pure noise significant, by family, weights and standard errors."""

import argparse
import warnings

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import softmax
from scipy.stats import gamma, nbinom, norm, poisson

from benchmarks.common import print_table, verdict
from plainnet import LinearRegression, LogisticRegression

LEVEL, LOWEST, HIGHEST = 0.05, 0.02, 0.08
ROWS, CLUSTERS = 400, 30
FEWEST_PRINTED = 0.25  # a test that is printed in a smaller share of the fits is too rare to measure

# For each family: its estimator's parameters, and its target from a generator and a standard normal noise.
FAMILIES = {
    "least squares": ({}, lambda rng, noise: noise),
    "Huber": ({"loss": "huber"}, lambda rng, noise: noise * np.exp(rng.normal(0, 0.5, len(noise)))),
    "Poisson": ({"loss": "poisson"}, lambda rng, noise: poisson.ppf(norm.cdf(noise), 3)),
    "overdispersed": ({"loss": "poisson"}, lambda rng, noise: nbinom.ppf(norm.cdf(noise), 2, 0.1)),
    "gamma": ({"loss": "gamma"}, lambda rng, noise: gamma.ppf(norm.cdf(noise), 3)),
    "Tweedie": ({"loss": "tweedie"}, lambda rng, noise: rng.gamma(2 * poisson.ppf(norm.cdf(noise), 1.5))),
    "logistic": ({"C": 1.0}, lambda rng, noise: (noise > 0.7).astype(int)),
    "softmax": ({"C": 1.0}, lambda rng, noise: np.digitize(noise, [-0.2, 0.7])),
}
WEIGHTS = ("none", "survey", "whole", "counts")


def noise_table(rng, family, weights, rows=ROWS, clusters=0, uneven=False, treated=0.5, treated_spread=1):
    """Two numbers and a yes or no, with no bearing on `y`. Any clusters share half its variance."""
    site = rng.integers(clusters or 1, size=rows)
    table = pl.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows), "site": site})
    noise = rng.normal(size=rows)
    if clusters:
        noise = (noise + rng.normal(size=clusters)[site]) / np.sqrt(2)
    if uneven:
        noise *= np.exp(table["a"].to_numpy() / 2)
    is_treated = site < treated * clusters if clusters else rng.random(rows) < treated
    noise *= np.where(is_treated, treated_spread, 1)
    table = table.with_columns(treated=is_treated.astype(float), y=FAMILIES[family][1](rng, noise))
    if weights == "counts":  # a tally of coarser rows
        coarse = table.with_columns(
            pl.col("a", "b").sign(), (pl.col("y") - 1e-9).ceil().cast(table["y"].dtype)
        )
        return coarse.group_by(pl.all(), maintain_order=True).len("weight")
    drawn = {"survey": rng.lognormal(0, 0.7, rows), "whole": rng.integers(1, 50, rows)}
    return table.with_columns(weight=drawn.get(weights, np.ones(rows)))


def copied_table(rng, family, weights, copies=4, coarse=False):
    """Each row up to so many times. If `coarse`, the numbers are only signs, so rows also agree by chance."""
    table = noise_table(rng, family, weights, ROWS // 2)
    table = table.with_columns(pl.col("a", "b").sign()) if coarse else table
    return table[np.repeat(np.arange(len(table)), rng.integers(1, copies + 1, len(table)))]


def customers_table(rng, family, weights, customers=80, id_is="a number"):
    """`a` and the yes or no are a customer's, and `b` a row's. No groups are named.

    Their id is "a number" among the features, "dropped" or "absent".
    """
    table = noise_table(rng, family, weights, clusters=customers)
    table = table.with_columns(a=rng.normal(size=customers)[table["site"].to_numpy()])
    table = table.with_columns(site=0, customer_id=rng.permutation(customers)[table["site"].to_numpy()])
    if id_is == "dropped":  # then `a` is coarse, and cannot stand in for it
        table = table.with_columns(pl.col("a").sign(), pl.col("customer_id").cast(pl.String))
    return table.drop("customer_id") if id_is == "absent" else table


def batches_table(rng, family, weights, batches=60, trials=50, spread=0.7, coarse=False):
    """A row for each class in each batch, with its count. The batches' logits have this `spread`.

    If `coarse`, the numbers are only signs, so that several batches have the same features.
    """
    classes = 3 if family == "softmax" else 2
    table = noise_table(rng, family, "none", batches).with_columns(treated=np.arange(batches) % 2 * 1.0)
    table = table.with_columns(pl.col("a", "b").sign()) if coarse else table
    chances = softmax(rng.normal(0, spread / np.sqrt(2), (batches, classes)), axis=1)
    counts = rng.multinomial(rng.integers(trials // 2, 3 * trials // 2, batches), chances)
    return pl.concat([table.with_columns(y=label, weight=counts[:, label]) for label in range(classes)])


def series_table(rng, family, weights, memory=0.8):
    """A row a day. The noise and `a` keep this share of the day before's, and the yes or no does not."""
    table = noise_table(rng, family, weights)
    a, noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(2, ROWS)))
    return table.with_columns(a=a, y=FAMILIES[family][1](rng, noise), day=np.arange(ROWS))


def skewed_table(rng, family, weights, treated=15, zeros=0.9, sigma=0.5):
    """So many rows say yes. This share of `y` is 0, and the rest is log-normal."""
    y = (rng.random(ROWS) >= zeros) * rng.lognormal(3, sigma, ROWS)
    return noise_table(rng, family, weights).with_columns(treated=1.0 * (np.arange(ROWS) < treated), y=y)


def long_tailed_table(rng, family, weights, rows=40, power=1):
    """`a` is log-normal, and the noise's spread is this power of it."""
    table = noise_table(rng, family, weights, rows).with_columns(pl.col("a").exp())
    return table.with_columns(pl.col("y") * pl.col("a") ** power)


def schools_table(rng, family, weights):
    """The yes or no is a school's. Its number is among the features, under a name that is not an id's."""
    return noise_table(rng, family, weights, clusters=CLUSTERS).with_columns(schule="site", site=0)


def walks_table(rng, family, weights, rows=25, memory=1):
    """A row a year, under a name that is not English. With a `memory` of 1, `a` and `y` are random walks."""
    a, y = lfilter([1], [1, -memory], rng.normal(size=(2, rows)))
    return noise_table(rng, family, weights, rows).with_columns(a=a, y=y, jahr=1990 + np.arange(rows))


def p_values(table, family, weights, errors):
    """The p of a number, of the yes or no, and of the joint test. NaN stands for null."""
    parameters = FAMILIES[family][0] | {"standard_errors": errors}
    if weights == "balanced":
        parameters["class_weight"] = "balanced"
    model = (LogisticRegression if "C" in parameters else LinearRegression)(**parameters)
    groups = table["site"] if table["site"].n_unique() > 1 else None
    if table.schema.get("customer_id") == pl.String:
        model.set_params(column_types={"customer_id": "ignored"})
    features = table.select("a", "b", "treated", pl.col("^(customer_id|day|schule|jahr)$"))
    summary = model.fit(features, table["y"], table["weight"], groups=groups).summary()
    found = summary.coefficients["p"].to_numpy()
    return found[1], found[3], summary.test_p


def rates(fits, family, weights="none", errors="auto", seed=0, draw=noise_table, **design):
    """For each of `p_values`: the share of those printed that are under the level, and the share printed."""
    rng = np.random.default_rng(seed)
    tables = (draw(rng, family, weights, **design) for _ in range(fits))
    found = np.array([p_values(table, family, weights, errors) for table in tables])
    printed = np.count_nonzero(~np.isnan(found), axis=0)
    return (found < LEVEL).sum(axis=0) / printed.clip(1), printed / fits


def cases():
    """Each one's description, and its arguments for `rates`."""
    for family in FAMILIES:
        kinds = [*WEIGHTS, "balanced"] if "C" in FAMILIES[family][0] else WEIGHTS
        for weights in kinds:
            case = {"family": family, "weights": weights}
            yield "", case
            if weights in ("none", "counts"):  # under other weights, "auto" is robust already
                yield "", case | {"errors": "robust"}
            if weights != "whole":
                yield f"{CLUSTERS} clusters", case | {"errors": "cluster", "clusters": CLUSTERS}
    for family in ("least squares", "Poisson", "gamma", "logistic"):
        yield "classical assumptions hold", {"family": family, "errors": "classical"}
    yield "spread follows the number", {"family": "least squares", "uneven": True}
    for family in ("least squares", "overdispersed", "logistic"):
        yield "60 rows", {"family": family, "rows": 60}
        yield "60 rows", {"family": family, "rows": 60, "errors": "robust"}
        yield "2% say yes", {"family": family, "treated": 0.02, "errors": "robust"}
        yield "5 clusters", {"family": family, "clusters": 5}
        yield "12 clusters", {"family": family, "clusters": 12}
        yield "2 of 30 clusters say yes", {"family": family, "clusters": 30, "treated": 0.06}
    yield from hidden_faults()


def hidden_faults():
    """As `cases`, for rows that break an assumption which nobody has declared."""
    for family in ("logistic", "softmax"):
        tally = {"family": family, "weights": "counts", "draw": batches_table}
        yield "60 batches, overdispersed", tally
        yield "30 batches, slightly overdispersed", tally | {"batches": 30, "spread": 0.2}
        yield "16 batches, overdispersed", tally | {"batches": 16, "spread": 0.3}
        yield "60 batches, not overdispersed", tally | {"spread": 0}
    for family in ("least squares", "Poisson", "logistic"):
        yield "copied rows", {"family": family, "draw": copied_table}
        for id_is in ("a number", "dropped", "absent"):
            yield (
                f"80 customers, whose id is {id_is}",
                {"family": family, "draw": customers_table, "id_is": id_is},
            )
    for memory in (0, 0.3, 0.9):
        yield (
            f"a series with a memory of {memory}",
            {"family": "least squares", "draw": series_table, "memory": memory},
        )
    yield "copied rows, coarse", {"family": "least squares", "draw": copied_table, "coarse": True}
    for share in (0.025, 0.05, 0.1):
        for spread in (0.5, 1.3, 2):
            group = {"family": "least squares", "treated": share, "treated_spread": spread}
            yield f"{share:.1%} say yes, with {spread} times the spread", group
    group = {"family": "least squares", "rows": 60, "treated": 0.25, "treated_spread": 1.7}
    yield "a quarter of 60 say yes, with 1.7 times the spread", group
    for family in ("logistic", "softmax"):
        tally = {"family": family, "weights": "counts", "draw": batches_table, "coarse": True}
        yield "60 batches with 8 sets of features", tally
    skewed = {"family": "least squares", "draw": skewed_table}
    for treated in (15, 40, 100):
        yield f"{treated} say yes, 90% zeros", skewed | {"treated": treated}
        yield f"{treated} say yes, log-normal", skewed | {"treated": treated, "zeros": 0, "sigma": 1}
    for rows in (40, 200):
        for power in (0, 0.5, 1):
            long_tailed = {"family": "least squares", "draw": long_tailed_table, "rows": rows, "power": power}
            yield f"{rows} rows, spread is a log-normal number to the power {power}", long_tailed
    for family in ("least squares", "logistic"):
        yield "30 schools, whose number is a feature", {"family": family, "draw": schools_table}
    for rows, memory in ((25, 0), (25, 1), (60, 1)):
        walks = {"family": "least squares", "draw": walks_table, "rows": rows, "memory": memory}
        yield f"{rows} years with a memory of {memory}", walks


def result_row(fits, seed, description, case):
    rejected, printed = rates(fits, seed=seed, **case)
    cells = [
        "null" if not shown else f"{rate:.1%}" + (f" of {shown:.0%}" if shown < 0.995 else "")
        for rate, shown in zip(rejected, printed, strict=True)
    ]
    measured = rejected[printed >= FEWEST_PRINTED]
    holds = verdict(((measured >= LOWEST) & (measured <= HIGHEST)).all())
    return case["family"], case.get("weights", "none"), case.get("errors", "auto"), description, *cells, holds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=2000, help="for each row of the table")
    fits = parser.parse_known_args()[0].fits
    warnings.simplefilter("ignore")
    header = ("family", "weights", "errors", "rows", "a number", "a yes or no", "joint", "2% to 8%")
    print_table(header, [result_row(fits, seed, *case) for seed, case in enumerate(cases())])


if __name__ == "__main__":
    main()
