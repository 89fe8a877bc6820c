"""What hiding rare values and blurring targets costs, against the same fit with nothing hidden."""

import argparse
import warnings
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import table_data
from benchmarks.common import SHARED_DATA, machine, manifest, print_table
from plainnet import MLPClassifier, MLPRegressor
from plainnet.training import features

TABLES = ("amazon_access", "employee_salaries", "open_payments", "imdb_top_1000", "coffee_reviews")
TEXTS = ("sst2", "trec6", "uit_vsfc")
TEXT_ROWS = 400


def fitted(kind, X, y, seed, private):
    usual = features.sample_of
    in_the_open = patch.object(features, "sample_of", lambda *given: replace(usual(*given), private=False))
    with nullcontext() if private else in_the_open:
        return kind(effort="quick", n_jobs=1, random_state=seed).fit(X, y)


def table_cost(name, seed):
    """The rise in error, in percent. Free text is left out, so that the levels count for more."""
    split = table_data.load_split(name, seed % 5)
    X, kind = split.X.drop(columns=split.text_columns), MLPRegressor if split.regression else MLPClassifier
    hidden, shown = (split.error(fitted(kind, X, split.y, seed, private)) for private in (True, False))
    return 100 * (hidden / shown - 1)


def text_gain(name, seed):
    """The change in accuracy, in points."""
    entry = manifest()[name]
    train, test = (pd.read_csv(SHARED_DATA / entry["files"][part]) for part in ("train", "test"))
    train, (text,), target = train.sample(TEXT_ROWS, random_state=seed), entry["text"], entry["target"]
    hidden, shown = (
        fitted(MLPClassifier, list(train[text]), train[target], seed, private).score(
            list(test[text]), test[target]
        )
        for private in (True, False)
    )
    return 100 * (hidden - shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", default=(*TABLES, *TEXTS))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    print(machine())
    warnings.simplefilter("ignore")
    rows = []
    for name in arguments.sets:
        measure, unit = (text_gain, "points of accuracy") if name in TEXTS else (table_cost, "% of error")
        changes = [measure(name, seed) for seed in range(arguments.seeds)]
        error = np.std(changes, ddof=1) / np.sqrt(len(changes))
        rows.append((name, f"{np.mean(changes):+.2f} {unit}", f"{error:.2f}"))
    print_table(("set", "change", "standard error"), rows)


if __name__ == "__main__":
    main()
