"""Prediction beside CatBoost, in a warm process: one row, and 100,000.

For one row plainnet is given a raw dict, and CatBoost a list that is ready for it. Each call has another test
row. For 100,000 both are given the same raw frame. The model files are of the tables that make the largest:
many classes, many levels, many columns and many rows.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import plainnet
from benchmarks import table_data, tables
from benchmarks.common import machine, print_table, seconds

TABLES = ("telco_churn", "california", "ames")
MODELS = {"the MLP": tables.plainnet, "the blend": tables.blend}
LARGE_FILES = ("letter", "amazon_access", "qsar_androgen", "protein")
ROWS = 500


def medians_in_turns(jobs, rounds):
    """Each job's median seconds. They take turns, so that a slow spell of the machine falls on all alike."""
    times = [[seconds(job) for job in jobs] for _ in range(1 + rounds)]
    return [statistics.median(own) for own in zip(*times[1:], strict=True)]


def each_row(predict, rows):
    for row in rows:
        predict(row)


def with_ratios(times):
    """The last is CatBoost's."""
    return [*(f"{own:.3g} ({own / times[-1]:.2f}×)" for own in times[:-1]), f"{times[-1]:.3g}"]


def speed(folder):
    one_row, many_rows = [], []
    for split in map(table_data.load_split, TABLES):
        ours = [build(split).fit(split.X, split.y) for build in MODELS.values()]
        ours[0].save(folder / "model")
        peer = table_data.catboost(split).fit(split.X, split.y)
        method = "predict" if split.regression else "predict_proba"

        dicts = split.X_test[:ROWS].to_dict("records")
        lists = [
            list(row.values()) for row in peer.preparation.transform(split.X_test[:ROWS]).to_dict("records")
        ]
        models = [*ours, plainnet.Predictor(folder / "model")]
        jobs = [partial(each_row, getattr(model, method), dicts) for model in models]
        times = medians_in_turns([*jobs, partial(each_row, getattr(peer.model, method), lists)], 9)
        one_row.append((split.name, *with_ratios([1e6 * own / len(dicts) for own in times])))

        many = split.X_test.sample(100_000, replace=True, random_state=0)
        times = medians_in_turns([partial(getattr(model, method), many) for model in (*ours, peer)], 5)
        many_rows.append((split.name, *with_ratios(times)))
    print_table(("one row, µs", *MODELS, "the MLP in a `Predictor`", "CatBoost"), one_row)
    print_table(("100,000 rows, seconds", *MODELS, "CatBoost"), many_rows)


def sizes(folder):
    def megabytes(model):
        model.save(folder / "model")
        return f"{(folder / 'model').stat().st_size / 1e6:.1f}"

    rows = [
        (split.name, *(megabytes(build(split).fit(split.X, split.y)) for build in MODELS.values()))
        for split in map(table_data.load_split, LARGE_FILES)
    ]
    print_table(("the model file, MB", *MODELS), rows)


def main():
    parts = {"speed": speed, "sizes": sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    names = parser.parse_args().only
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
