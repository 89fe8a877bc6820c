"""Drift's false alarms on random splits of the shared tables, and what it finds in a changed column."""

import argparse
import warnings
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from benchmarks import table_data
from benchmarks.common import machine, print_table
from plainnet import MLPClassifier, MLPRegressor

SPLITS, COLUMNS, ROWS = 4, 3, 500
CHANGES = {
    "number": {
        "moved by half a deviation": lambda cells: cells + cells.std() / 2,
        "multiplied by 100": lambda cells: cells * 100,
        "a number emptied": lambda cells: cells * np.nan,
    },
    "category": {
        "a category emptied": lambda cells: pd.Series(None, cells.index, object),
        "its levels renamed": lambda cells: cells.astype(object).map("new {}".format, na_action="ignore"),
    },
}


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(machine())
    warnings.simplefilter("ignore")
    rng, quiet, found, misses = np.random.default_rng(0), defaultdict(list), defaultdict(Counter), []
    for name in table_data.table_names():
        for number in range(SPLITS):
            split = table_data.load_split(name, number)
            # What is flagged hardly depends on how well the model was trained.
            model = (MLPRegressor if split.regression else MLPClassifier)(epochs=1, members=1, random_state=0)
            model.fit(split.X, split.y)
            test = split.X_test.sample(frac=1, random_state=number)  # a fold's rows are in the file's order

            def flagged(rows, model=model):
                """The columns, or else "(predictions)". The gate fails if there is any."""
                return model.drift(rows).filter(drifted=True)["column"].to_list()

            for label, rows in (
                ("10", test[:10]),
                ("100", test[:100]),
                ("the whole fifth", test),
            ):
                quiet[label].append(not flagged(rows))
            if len(rows := test[:ROWS]) < ROWS:
                continue
            for kind, changes in CHANGES.items():
                columns = [each for each in model.model_.schema.names(kind) if rows[each].nunique() > 1]
                columns = [
                    each
                    for each in columns
                    if kind == "category" or pd.api.types.is_numeric_dtype(rows[each])
                ]
                for column in rng.permutation(columns)[:COLUMNS].tolist():
                    for label, change in changes.items():
                        named = flagged(rows.assign(**{column: change(rows[column])}))
                        found[label].update(tried=1, flagged=column in named, alone=named == [column])
                        misses += [(name, column, label, ", ".join(named))] * (named != [column])
    print_table(
        ("test rows", "splits", "with nothing flagged"),
        [(key, len(own), f"{np.mean(own):.1%}") for key, own in quiet.items()],
    )
    print_table(
        (f"change, in {ROWS} rows", "tried", "flagged", "flagged alone"),
        [(key, own["tried"], own["flagged"], own["alone"]) for key, own in found.items()],
    )
    print_table(("table", "column", "change", "what was flagged"), misses)


if __name__ == "__main__":
    main()
