"""How often a linear model's p-values call pure noise significant, by family, weights and standard errors."""

import argparse
import warnings

import numpy as np
import polars as pl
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


def noise_table(rng, family, weights, rows=ROWS, clusters=0, uneven=False, treated=0.5):
    """Two numbers and a yes or no, with no bearing on `y`. Any clusters share half its variance."""
    site = rng.integers(clusters or 1, size=rows)
    table = pl.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows), "site": site})
    noise = rng.normal(size=rows)
    if clusters:
        noise = (noise + rng.normal(size=clusters)[site]) / np.sqrt(2)
    if uneven:
        noise *= np.exp(table["a"].to_numpy() / 2)
    is_treated = site < treated * clusters if clusters else rng.random(rows) < treated
    table = table.with_columns(treated=is_treated.astype(float), y=FAMILIES[family][1](rng, noise))
    if weights == "counts":  # a tally of coarser rows
        coarse = table.with_columns(
            pl.col("a", "b").sign(), (pl.col("y") - 1e-9).ceil().cast(table["y"].dtype)
        )
        return coarse.group_by(pl.all(), maintain_order=True).len("weight")
    drawn = {"survey": rng.lognormal(0, 0.7, rows), "whole": rng.integers(1, 50, rows)}
    return table.with_columns(weight=drawn.get(weights, np.ones(rows)))


def p_values(table, family, weights, errors):
    """The p of a number, of the yes or no, and of the joint test. NaN stands for null."""
    parameters = FAMILIES[family][0] | {"standard_errors": errors}
    if weights == "balanced":
        parameters["class_weight"] = "balanced"
    model = (LogisticRegression if "C" in parameters else LinearRegression)(**parameters)
    groups = table["site"] if table["site"].n_unique() > 1 else None
    summary = model.fit(
        table.select("a", "b", "treated"), table["y"], table["weight"], groups=groups
    ).summary()
    found = summary.coefficients["p"].to_numpy()
    return found[1], found[3], summary.test_p


def rates(fits, family, weights="none", errors="auto", seed=0, **design):
    """For each of `p_values`: the share of those printed that are under the level, and the share printed."""
    rng = np.random.default_rng(seed)
    tables = (noise_table(rng, family, weights, **design) for _ in range(fits))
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
