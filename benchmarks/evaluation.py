"""Evaluation: suspects against cleanlab's, the gate's errors, the intervals, the slices, and its speed."""

import argparse
import warnings
from collections import defaultdict
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import table_data
from benchmarks.common import SHARED_DATA, machine, manifest, median_seconds, print_table, verdict
from plainnet import MLPClassifier, MLPRegressor, cross_validate, evaluate

FLIPPED = 0.05
SEEDS, TENTHS = 6, 3
# None of these played a part in choosing the gate's rule or its margin.
GATE_TABLES = (
    "adult", "credit_default", "online_shoppers", "spambase", "wine_quality", "letter",
    "power_plant", "king_county", "diamonds", "concrete",
)  # fmt: skip
SAMPLED_TABLES, SAMPLE_SIZES, SAMPLES = ("adult", "diamonds"), (30, 300, 3000), 300
SHUFFLES = 100


def fitted(split, effort, seed, rows=slice(None)):
    kind = MLPRegressor if split.regression else MLPClassifier
    return kind(effort=effort, random_state=seed).fit(split.X.iloc[rows], split.y[rows])


def suspects(effort):
    """Labels are flipped to another class at random. Both name as many rows as were flipped."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    rows = []
    for name in ("banking77", "letter"):
        entry, rng = manifest()[name], np.random.default_rng(0)
        X = pd.read_csv(SHARED_DATA / (entry.get("file") or entry["files"]["train"]))
        classes, y = np.unique(X.pop(entry["target"]), return_inverse=True)
        flipped = rng.choice(len(y), round(FLIPPED * len(y)), replace=False)
        y[flipped] = (y[flipped] + rng.integers(1, len(classes), len(flipped))) % len(classes)
        result = cross_validate(MLPClassifier(effort=effort or "normal", random_state=0), X, y)
        chances = result.predictions.select(pl.col("^probability_.*$")).to_numpy()
        orders = (
            result.suspects["row"].to_numpy(),
            find_label_issues(y, chances, return_indices_ranked_by="self_confidence", n_jobs=1),
            np.argsort(get_label_quality_scores(y, chances)),
        )
        ours, *theirs = (np.isin(order[: len(flipped)], flipped).sum() / len(flipped) for order in orders)
        shares = (f"{share:.1%}" for share in (ours, *theirs))
        rows.append([name, len(flipped), *shares, verdict(ours >= max(0.9, *theirs))])
    print_table(["data", "flipped", "suspects", "cleanlab's issues", "cleanlab's scores", ""], rows)


def fails(new, old, split):
    result = evaluate({"new": new, "old": old}, split.X_test, split.y_test)
    return result.differences.filter(metric=result.leading[0])["verdict"].item() == "worse"


def gate(effort):
    """Every ordered pair of seeds, and each model of a random tenth of the rows against each seed."""
    rows, effort = [], effort or "quick"
    for name in GATE_TABLES:
        split, rng = table_data.load_split(name), np.random.default_rng(0)
        wholes = [fitted(split, effort, seed) for seed in range(SEEDS)]
        draws = (rng.choice(len(split.y), len(split.y) // 10, replace=False) for _ in range(TENTHS))
        tenths = [fitted(split, effort, seed, tenth) for seed, tenth in enumerate(draws)]
        between_seeds = sum(fails(new, old, split) for new, old in permutations(wholes, 2))
        rows.append([name, between_seeds, sum(fails(new, old, split) for new in tenths for old in wholes)])
    pairs, weak = SEEDS * (SEEDS - 1), SEEDS * TENTHS
    false_alarms, caught = (sum(row[at] for row in rows) / len(rows) for at in (1, 2))
    shares = f"{false_alarms / pairs:.1%}, {verdict(false_alarms <= 0.05 * pairs)}"
    rows.append(["all", shares, f"{caught / weak:.1%}, {verdict(caught == weak)}"])
    print_table(["the gate fails", f"between seeds, of {pairs}", f"for a tenth of the rows, of {weak}"], rows)


def intervals(effort):
    """Samples are drawn with replacement from the test rows, whose own scores are then the truth."""
    rows = []
    for name in SAMPLED_TABLES:
        split, rng = table_data.load_split(name), np.random.default_rng(0)
        model = fitted(split, effort or "quick", 0)
        truth, held = evaluate(model, split.X_test, split.y_test).metrics(), defaultdict(list)
        for size in SAMPLE_SIZES:
            for drawn in rng.integers(len(split.y_test), size=(SAMPLES, size)):
                scores = evaluate(model, split.X_test.iloc[drawn], split.y_test[drawn]).scores.drop_nulls()
                for _, metric, _, low, high in scores.rows():
                    held[metric, size].append(low <= truth[metric] <= high)
        rows += [[name, key, *(f"{np.mean(held[key, size]):.0%}" for size in SAMPLE_SIZES)] for key in truth]
    print_table(["data", "the interval holds", *(f"{size:,} rows" for size in SAMPLE_SIZES)], rows)


def slices(effort):
    """A model with no inputs to speak of: the columns are shuffled against the target, in training too."""
    rows = []
    for name in SAMPLED_TABLES:
        split, rng = table_data.load_split(name), np.random.default_rng(0)
        split.y = rng.permutation(split.y)
        model = fitted(split, effort or "quick", 0)
        results = (evaluate(model, split.X_test, rng.permutation(split.y_test)) for _ in range(SHUFFLES))
        rows.append([name, sum(not result.segments.is_empty() for result in results)])
    print_table(["data", f"shuffles of {SHUFFLES} in which a slice is named"], rows)


def speed(effort):
    """A million rows are drawn from the test rows. Their numbers are jittered, so that no two are tied."""
    rows = []
    for name, jittered in (("adult", "fnlwgt"), ("diamonds", "carat")):
        split, rng = table_data.load_split(name), np.random.default_rng(0)
        model = fitted(split, effort or "normal", 0)
        drawn = rng.integers(len(split.y_test), size=1_000_000)
        X = pl.from_pandas(split.X_test)[drawn].with_columns(
            pl.col(jittered) * rng.uniform(0.9, 1.1, len(drawn)),
            region=pl.Series([f"region {number}" for number in range(10)]).gather(drawn % 10),
            answer=pl.Series(split.y_test.tolist()).gather(drawn),
        )
        predicting = median_seconds(lambda model=model, X=X: model.predict(X), 3)
        judging = median_seconds(lambda model=model, X=X: evaluate(model, X, "answer", "region").segments, 3)
        ratio = judging / predicting
        rows.append([name, f"{predicting:.2f}", f"{judging:.2f}", f"{ratio:.2f}", verdict(ratio <= 3)])
    print_table(["seconds", "predict", "evaluate, by ten segments", "ratio", ""], rows)


def main():
    parts = {part.__name__: part for part in (suspects, gate, intervals, slices, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--effort", help="of every model; by default quick, but normal for suspects and speed"
    )
    options = parser.parse_args()
    print(machine())
    warnings.simplefilter("ignore")
    for name in options.parts:
        parts[name](options.effort)


if __name__ == "__main__":
    main()
