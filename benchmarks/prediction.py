"""Prediction speed on telco_churn: one row against CatBoost, and 100,000 against LightGBM with 1,000 trees.

plainnet is given raw rows; the peers are given rows that are already in the form that they take. The model
files are of the tables that make the largest: many classes, many levels, many columns and many rows.
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks import table_data, tables
from benchmarks.common import machine, median_seconds, print_table

CALLS = 2000
MODELS = {"MLP": tables.plainnet, "blend": tables.blend}
LARGE_FILES = ("letter", "amazon_access", "qsar_androgen", "protein")


def megabytes(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.plainnet")
        return f"{path.stat().st_size / 1e6:.1f}"


def main():
    split = table_data.load_split("telco_churn")
    ours = [build(split).fit(split.X, split.y) for build in MODELS.values()]
    catboost = table_data.catboost(split).fit(split.X, split.y)
    lightgbm = table_data.lightgbm(split, n_estimators=1000).fit(split.X, split.y)

    row = split.X_test.iloc[:1].to_dict("records")[0]
    many = split.X_test.sample(100_000, replace=True, random_state=0)
    races = [
        (
            "one row",
            row,
            "CatBoost",
            catboost,
            catboost.preparation.transform(many[:1]).iloc[0].tolist(),
            CALLS,
        ),
        ("100,000 rows", many, "LightGBM", lightgbm, lightgbm.preparation.transform(many), 3),
    ]
    rows = []
    for label, raw, name, peer, ready, repeats in races:
        jobs = [
            *(partial(each.predict_proba, raw) for each in ours),
            partial(peer.model.predict_proba, ready),
        ]
        rows.append((label, *(f"{median_seconds(job, repeats) * 1e3:.4g}" for job in jobs), name))
    print(machine())
    print_table(("milliseconds", *MODELS, "peer", "which is"), rows)
    rows = [
        (split.name, *(megabytes(build(split).fit(split.X, split.y)) for build in MODELS.values()))
        for split in map(table_data.load_split, LARGE_FILES)
    ]
    print_table(("the model file, MB", *MODELS), rows)


if __name__ == "__main__":
    main()
