"""The defaults against CatBoost and other peers on 18 tables, and what each ingredient is worth.

Each fit's result is kept in benchmarks/results/tables.json, so a stopped run carries on where it was; --fresh
starts again. A time is that of a warm `fit`, preprocessing included.
"""

import argparse
import json
import statistics
import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from unittest import mock

from benchmarks import table_data
from benchmarks.common import RESULTS, ROOT, machine, print_table, seconds, verdict
from plainnet import MLPClassifier, MLPRegressor
from plainnet.training.recipes import choose_settings

SEEDS = (0, 1, 2)
SAVED = RESULTS / "tables.json"
TEXT_TABLE = "coffee_reviews"  # CatBoost is so slow on text that it would flatter the total time
NEURAL_PEER_TABLES = ("credit_g", "abalone", "wine_quality")

PEERS = {
    "CatBoost": table_data.catboost,
    "LightGBM": table_data.lightgbm,
    "scikit-learn MLP": table_data.sklearn_mlp,
}
NEURAL_PEERS = {
    "RealMLP": partial(table_data.pytabkit, "RealMLP_TD"),
    "TabM": partial(table_data.pytabkit, "TabM_D"),
}


def _each(encodings=None, **changes):
    return lambda candidates: [
        replace(each, **changes, encodings=replace(each.encodings, **(encodings or {})))
        for each in candidates
    ]


# Each turns the recipe's candidates into the same without one ingredient.
WITHOUT = {
    "the piecewise-linear embedding": _each({"numeric": "robust"}),
    "averaging several members": _each(members=1),
    "the second contender": lambda candidates: candidates[:1],
    "category statistics": _each({"level_statistics": False}),
    "the temperature": _each(calibrate=False),
    "the best epoch": _each(keep_best=False),
}

load_split = cache(table_data.load_split)


def plainnet(split, seed=0, effort="normal"):
    return (MLPRegressor if split.regression else MLPClassifier)(effort=effort, random_state=seed)


class Results:
    def __init__(self, fresh):
        self.saved = json.loads(SAVED.read_text()) if SAVED.exists() and not fresh else {}

    def measure(self, label, name, build, context=nullcontext):
        """(error, seconds)."""
        key = f"{label}/{name}"
        if key not in self.saved:
            split = load_split(name)
            model = build(split)
            with warnings.catch_warnings(action="ignore"), context():
                taken = seconds(lambda: model.fit(split.X, split.y))
                self.saved[key] = (split.error(model), taken)
            RESULTS.mkdir(exist_ok=True)
            SAVED.write_text(json.dumps(self.saved, indent=0))
        return self.saved[key]

    def peer(self, label, names):
        return {name: self.measure(label, name, (PEERS | NEURAL_PEERS)[label]) for name in names}

    def ours(self, names, effort="normal", seeds=SEEDS):
        """The mean error and the median time over the seeds."""
        figures = {}
        for name in names:
            runs = [
                self.measure(f"plainnet {effort} {seed}", name, partial(plainnet, seed=seed, effort=effort))
                for seed in seeds
            ]
            figures[name] = statistics.mean(run[0] for run in runs), statistics.median(run[1] for run in runs)
        return figures

    def without(self, ingredient, names):
        def changed(*arguments):
            return WITHOUT[ingredient](choose_settings(*arguments))

        context = partial(mock.patch, "plainnet.training.fitting.choose_settings", changed)
        return {
            name: self.measure(f"plainnet without {ingredient}", name, plainnet, context) for name in names
        }


def ratios(figures, reference, part=0):
    return {name: figures[name][part] / reference[name][part] for name in figures}


def total_seconds(figures):
    return sum(taken for name, (_, taken) in figures.items() if name != TEXT_TABLE)


def print_targets(ours, catboost):
    errors, times = ratios(ours, catboost), ratios(ours, catboost, 1)
    worst, slowest = max(errors, key=errors.get), max(times, key=times.get)
    targets = [
        ("error, geometric mean", statistics.geometric_mean(errors.values()), 0.97),
        ("error, median", statistics.median(errors.values()), 1.00),
        (f"error, worst table ({worst})", errors[worst], 1.12),
        (f"time, in total ({TEXT_TABLE} aside)", total_seconds(ours) / total_seconds(catboost), 1 / 3),
        (f"time, worst table ({slowest})", times[slowest], 1.00),
    ]
    rows = [(label, f"{value:.3f}", f"{most:.2f}", verdict(value <= most)) for label, value, most in targets]
    print_table(("over CatBoost's", "measured", "at most", ""), rows)


def print_by_table(models, catboost, names):
    def cell(figures, name):
        return f"{figures[name][0] / catboost[name][0]:.3f} ({figures[name][1]:.1f} s)"

    rows = [
        (
            name,
            f"{catboost[name][0]:.5g} ({catboost[name][1]:.1f} s)",
            *(cell(each, name) for each in models.values()),
        )
        for name in names
    ]
    print_table(("table", "CatBoost's error", *models), rows)


def print_summary(models, catboost):
    rows = []
    for label, figures in models.items():
        errors = ratios(figures, catboost).values()
        summary = (statistics.geometric_mean(errors), statistics.median(errors), max(errors))
        rows.append((label, *(f"{value:.3f}" for value in summary), f"{total_seconds(figures):.0f}"))
    print_table(("error over CatBoost's", "geometric mean", "median", "worst", "seconds"), rows)


def print_ingredients(results, names):
    whole, rows = results.ours(names, seeds=SEEDS[:1]), []
    for ingredient in WITHOUT:
        errors = ratios(results.without(ingredient, names), whole)
        most = max(errors, key=errors.get)
        steady = [error for name, error in errors.items() if len(load_split(name).y_test) >= 100]
        rows.append(
            (
                ingredient,
                *(f"{statistics.geometric_mean(each) - 1:+.1%}" for each in (errors.values(), steady)),
                f"{errors[most] - 1:+.0%} on {most}",
            )
        )
    print_table(("without", "all tables", "those with 100 test rows or more", "at most"), rows)


def plot(models, catboost, path):
    from plainnet.report.style import new_figure, save_png

    with new_figure(width=7, height=4.2) as (figure, axes):
        for label, figures in (models | {"CatBoost": catboost}).items():
            point = total_seconds(figures), statistics.median(ratios(figures, catboost).values())
            axes.scatter(*point, s=50, color="C0" if label.startswith("plainnet") else "0.45")
            axes.annotate(label, point, xytext=(0, 8), textcoords="offset points", ha="center")
        axes.set(xscale="log", xlabel="seconds to fit 17 tables", ylabel="median error over CatBoost's")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        save_png(figure, path)


def main():
    parts = ("targets", "peers", "neural", "ingredients")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--fresh", action="store_true")
    arguments = parser.parse_args()
    results, names = Results(arguments.fresh), table_data.table_names()
    warm = load_split(TEXT_TABLE)
    plainnet(warm).fit(warm.X[:50], warm.y[:50])
    print(machine())

    if "targets" in arguments.only:
        print_targets(results.ours(names), results.peer("CatBoost", names))
    if "peers" in arguments.only:
        catboost, models = results.peer("CatBoost", names), {"plainnet": results.ours(names)}
        models |= {label: results.peer(label, names) for label in PEERS if label != "CatBoost"}
        print_by_table(models, catboost, names)
        models |= {
            f"plainnet, {effort}": results.ours(names, effort, SEEDS[:1]) for effort in ("quick", "best")
        }
        print_summary(models, catboost)
        plot(models, catboost, ROOT / "docs" / "images" / "error-against-time.png")
    if "neural" in arguments.only:
        few = NEURAL_PEER_TABLES
        models = {"plainnet": results.ours(few)} | {label: results.peer(label, few) for label in NEURAL_PEERS}
        print_by_table(models, results.peer("CatBoost", few), few)
    if "ingredients" in arguments.only:
        print_ingredients(results, names)


if __name__ == "__main__":
    main()
