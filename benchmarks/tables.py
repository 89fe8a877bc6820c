"""The defaults against CatBoost and other peers, on every clean table.

Results are kept under benchmarks/results, by the version of the code or the peer. A time is that of a warm
`fit`, preprocessing included.
"""

import argparse
import statistics
from functools import partial

import numpy as np

from benchmarks import table_data
from benchmarks.cache import measured
from benchmarks.common import ROOT, machine, manifest, print_table
from plainnet import BlendClassifier, BlendRegressor, MLPClassifier, MLPRegressor

NEURAL_PEER_TABLES = ("credit_g", "abalone", "wine_quality")
# Default CatBoost takes 26 minutes on the last.
LARGE_TABLES = {"give_me_credit": "CatBoost", "rain_australia": "CatBoost", "diabetes130": "LightGBM"}


def plainnet(split, effort="normal"):
    return (MLPRegressor if split.regression else MLPClassifier)(effort=effort, random_state=0)


def blend(split):
    return (BlendRegressor if split.regression else BlendClassifier)(random_state=0)


# Each one's package, its label there, and how it is built.
MODELS = {
    "CatBoost": ("catboost", "default", table_data.catboost),
    "plainnet": ("plainnet", "normal", plainnet),
    "quick": ("plainnet", "quick", partial(plainnet, effort="quick")),
    "best": ("plainnet", "best", partial(plainnet, effort="best")),
    "blend": ("plainnet", "blend", blend),
    "LightGBM": ("lightgbm", "default", table_data.lightgbm),
    "scikit-learn": ("scikit-learn", "MLP", table_data.sklearn_mlp),
    "RealMLP": ("pytabkit", "RealMLP", partial(table_data.pytabkit, "RealMLP_TD")),
    "TabM": ("pytabkit", "TabM", partial(table_data.pytabkit, "TabM_D")),
}


def figures(model, name, splits):
    """The mean error and seconds over a small table's five folds, or over these splits of a larger one."""
    package, label, build = MODELS[model]
    numbers = range(5) if manifest()[name]["rows"] < table_data.FEW_ROWS else splits
    return np.mean([measured(package, label, name, number, build) for number in numbers], axis=0)


def print_comparison(models, names, splits, peer="CatBoost"):
    """Returns each model's total seconds and median error over the peer's."""
    found = {name: {model: figures(model, name, splits) for model in (peer, *models)} for name in names}
    rows = [
        (
            name,
            "{:.5g} ({:.1f} s)".format(*own[peer]),
            *(f"{own[model][0] / own[peer][0]:.3f} ({own[model][1]:.1f} s)" for model in models),
        )
        for name, own in found.items()
    ]
    print_table(("table", f"{peer}'s error", *models), rows)
    rows, points = [], {}
    for model in (peer, *models):
        ratios = [own[model][0] / own[peer][0] for own in found.values()]
        points[model] = sum(own[model][1] for own in found.values()), statistics.median(ratios)
        summary = (points[model][1], statistics.geometric_mean(ratios), max(ratios))
        ahead = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
        rows.append((model, *(f"{each:.3f}" for each in summary), ahead, f"{points[model][0]:.0f}"))
    print_table((f"error over {peer}'s", "median", "geometric mean", "worst", "ahead on", "seconds"), rows)
    return points


def plot(points, tables, path):
    from plainnet.report.style import new_figure, save_png

    with new_figure(width=7, height=4.2) as (figure, axes):
        for model, point in points.items():
            ours = MODELS[model][0] == "plainnet"
            axes.scatter(*point, s=50, color="C0" if ours else "0.45")
            label = f"plainnet, {model}" if ours and model != "plainnet" else model
            axes.annotate(label, point, xytext=(0, 8), textcoords="offset points", ha="center")
        axes.set(
            xscale="log", xlabel=f"seconds to fit {tables} tables", ylabel="median error over CatBoost's"
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        save_png(figure, path)


def main():
    parts = ("clean", "text", "large", "neural")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--models", choices=list(MODELS)[1:], nargs="+", default=list(MODELS)[1:7])
    parser.add_argument(
        "--splits", type=int, nargs="+", default=[0, 1, 2], help="of tables that are not small"
    )
    arguments, names = parser.parse_args(), table_data.table_names(with_text=False)
    warm = table_data.load_split("coffee_reviews")
    plainnet(warm).fit(warm.X[:50], warm.y[:50])
    print(machine())
    if "clean" in arguments.only:
        points = print_comparison(arguments.models, names, arguments.splits)
        plot(points, len(names), ROOT / "docs" / "images" / "error-against-time.png")
    if "text" in arguments.only:  # apart, since CatBoost is so slow on text that it would flatter our time
        with_text = [name for name in table_data.table_names() if name not in names]
        print_comparison(["plainnet"], with_text, arguments.splits)
    if "large" in arguments.only:
        for name, peer in LARGE_TABLES.items():
            print_comparison(["plainnet"], [name], [0], peer)
    if "neural" in arguments.only:
        print_comparison(["plainnet", "RealMLP", "TabM"], NEURAL_PEER_TABLES, [0])


if __name__ == "__main__":
    main()
