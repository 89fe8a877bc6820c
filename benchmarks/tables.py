"""The defaults against CatBoost and other peers, on every clean table.

Results are kept under benchmarks/results, by the version of the code or the peer. A time is that of a warm
`fit`, preprocessing included.
"""

import argparse
import resource
import statistics
import time
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.model_selection import train_test_split

from benchmarks import table_data
from benchmarks.cache import fit_seconds, scores
from benchmarks.common import ROOT, SHARED_DATA, machine, manifest, print_table
from benchmarks.fresh_tables import FRESH_TABLES
from plainnet import BlendClassifier, BlendRegressor, MLPClassifier, MLPRegressor

NEURAL_PEER_TABLES = ("credit_g", "abalone", "wine_quality")
SEARCHED_TABLES = (
    "california",
    "abalone",
    "bike_sharing",
    "phoneme",
    "magic",
    "power_plant",
    "credit_default",
    "protein",
)
# Default CatBoost takes 26 minutes on the last.
LARGE_TABLES = {"give_me_credit": "CatBoost", "rain_australia": "CatBoost", "diabetes130": "LightGBM"}


def plainnet(split, effort="normal"):
    return (MLPRegressor if split.regression else MLPClassifier)(effort=effort, random_state=0)


def blend(split):
    return (BlendRegressor if split.regression else BlendClassifier)(random_state=0)


class SearchedCatBoost:
    """Random settings, stopped early on a fifth of the rows, for as long as leaves time for a last fit."""

    def __init__(self, split, seconds):
        self.split, self.seconds, self.peer = split, seconds, table_data.catboost(split)

    @classmethod
    def like_best(cls, split):
        return cls(split, fit_seconds("plainnet", "best", split.name, 1, MODELS["best"][2]))

    def fit(self, X, y):
        start, rng, trials = time.perf_counter(), np.random.default_rng(0), []
        rows, held, answers, held_answers = train_test_split(
            self.peer.preparation.fit_transform(X), y, test_size=0.2, random_state=0
        )
        settings = {}  # the defaults first
        while not trials or (time.perf_counter() - start) * (1 + 2 / len(trials)) < self.seconds:
            model = table_data.catboost(self.split).model.set_params(**settings)
            model.fit(rows, answers, eval_set=(held, held_answers), early_stopping_rounds=50)
            found = {"iterations": int(1.1 * model.tree_count_), "learning_rate": model.learning_rate_}
            trials.append((min(model.best_score_["validation"].values()), settings | found))
            settings = {
                "depth": int(rng.integers(4, 10)),
                "learning_rate": 10 ** rng.uniform(-1.6, -0.7),
                "l2_leaf_reg": 10 ** rng.uniform(0, 1),
                "random_strength": 10 ** rng.uniform(-0.5, 1),
            }
        self.peer.model.set_params(**min(trials, key=lambda trial: trial[0])[1])
        self.peer.fit(X, y)

    def __getattr__(self, name):
        return getattr(self.peer, name)


def later_rows():
    """walmart_sales, stores 1 to 6 as the file has them: the last 26 weeks, from those before."""
    frame = pd.read_csv(SHARED_DATA / manifest()["walmart_sales"]["file"]).query("Store <= 6")
    y, days = frame.pop("Weekly_Sales"), pd.to_datetime(frame["Date"])
    late = days >= np.sort(days.unique())[-26]
    before = pd.Series(y.to_numpy(), [frame["Store"], frame["Dept"], days + pd.Timedelta(weeks=52)])
    numbers = frame.drop(columns=["Date", "Type"]).assign(
        week=days.dt.isocalendar().week.astype(int), year=days.dt.year
    )
    predictions = {
        "the same week a year before, or 0": before.reindex(
            pd.MultiIndex.from_arrays([frame["Store"], frame["Dept"], days])[late]
        ).fillna(0),
        "LightGBM, 1,000 trees": LGBMRegressor(n_estimators=1000, verbose=-1)
        .fit(numbers[~late], y[~late])
        .predict(numbers[late]),
        "plainnet": MLPRegressor(time_by="Date", random_state=0)
        .fit(frame[~late], y[~late])
        .predict(frame[late]),
    }
    errors = {name: np.abs(np.asarray(each) - y[late]).mean() for name, each in predictions.items()}
    print_table(
        ("walmart_sales", "mean absolute error"), [(name, f"{each:,.0f}") for name, each in errors.items()]
    )


def later_series():
    """Each set's last dates, from those before, with the quick effort."""
    rows = []
    for name, horizon in (("orange_juice", 8), ("nn5_daily", 56), ("car_parts", 12)):
        frame = pd.read_csv(SHARED_DATA / "series" / f"{name}.csv.gz", parse_dates=["date"])
        frame = frame.dropna(subset="value")
        y, late = frame.pop("value"), frame["date"] >= np.sort(frame["date"].unique())[-horizon]
        model = MLPRegressor(time_by="date", effort="quick", random_state=0).fit(frame[~late], y[~late])
        predicted, truth = model.predict(frame[late]), y[late].to_numpy()
        lower, upper = np.transpose(model.predict_interval(frame[late], coverage=0.8))
        error, bias = np.abs(predicted - truth).mean(), predicted.sum() / truth.sum() - 1
        covered = np.mean((lower <= truth) & (truth <= upper))
        rows.append((name, f"{error:,.4g}", f"{bias:+.0%}", f"{covered:.0%}"))
    print_table(("set", "mean absolute error", "total", "in the 80% interval"), rows)


# Each one's package, its label there, and how it is built.
MODELS = {
    "CatBoost": ("catboost", "default", table_data.catboost),
    "plainnet": ("plainnet", "normal", plainnet),
    "quick": ("plainnet", "quick", partial(plainnet, effort="quick")),
    "best": ("plainnet", "best", partial(plainnet, effort="best")),
    "blend": ("plainnet", "blend", blend),
    "LightGBM": ("lightgbm", "default", table_data.lightgbm),
    "scikit-learn": ("scikit-learn", "MLP", table_data.sklearn_mlp),
    "CatBoost, searched": ("catboost", "searched", SearchedCatBoost.like_best),
    "CatBoost, bagged": ("catboost", "bag", table_data.BaggedCatBoost),
    "RealMLP": ("pytabkit", "RealMLP", partial(table_data.pytabkit, "RealMLP_TD")),
    "TabM": ("pytabkit", "TabM", partial(table_data.pytabkit, "TabM_D")),
}


def numbers(name, splits):
    """A small table's five folds, or these splits of a larger one."""
    return range(5) if table_data.is_small(name) else splits


def mean_scores(model, name, numbers):
    package, label, build = MODELS[model]
    return table_data.Scores(
        *np.mean([scores(package, label, name, each, build) for each in numbers], axis=0)
    )


def seconds_on(model, name, number):
    package, label, build = MODELS[model]
    return fit_seconds(package, label, name, number, build)


def summary(ratios):
    """The median, the geometric mean and the worst of some errors over a peer's, and how many are under 1."""
    figures = (statistics.median(ratios), statistics.geometric_mean(ratios), max(ratios))
    return (*(f"{each:.3f}" for each in figures), f"{sum(each < 1 for each in ratios)} of {len(ratios)}")


def print_comparison(models, names, splits, peer="CatBoost"):
    """Returns each model's total seconds and median error over the peer's. Times are of the first split."""
    everyone = (peer, *models)
    seconds = {model: [seconds_on(model, name, splits[0]) for name in names] for model in everyone}
    # (tables, 2): the error, and the ranking error
    errors = {
        model: np.array([mean_scores(model, name, numbers(name, splits)) for name in names])
        for model in everyone
    }
    ratios = {model: errors[model] / np.maximum(errors[peer], 1e-300) for model in everyone}
    rows = [
        (
            name,
            f"{errors[peer][at, 0]:.5g} ({seconds[peer][at]:.1f} s)",
            *(f"{ratios[model][at, 0]:.3f} ({seconds[model][at]:.1f} s)" for model in models),
        )
        for at, name in enumerate(names)
    ]
    print_table(("table", f"{peer}'s error", *models), rows)
    rows = [
        (
            model,
            *summary(ratios[model][:, 0]),
            f"{np.median(ratios[model][:, 1]):.3f}",
            f"{sum(seconds[model]) / sum(seconds[peer]):.2f}",
            f"{max(np.divide(seconds[model], seconds[peer])):.1f}",
        )
        for model in models
    ]
    header = ("median", "geometric mean", "worst", "ahead on", "median by AUC", "total time", "worst time")
    print_table((f"over {peer}'s", *header), rows)
    return {model: (sum(seconds[model]), np.median(ratios[model][:, 0])) for model in everyone}


def print_against_the_bag(models, names):
    """On each table's first split or fold, since the bag takes many times as long as one CatBoost."""
    bag = np.array([mean_scores("CatBoost, bagged", name, [0]) for name in names])
    rows = []
    for model in models:
        ratios = np.array([mean_scores(model, name, [0]) for name in names]) / np.maximum(bag, 1e-300)
        rows.append((model, *summary(ratios[:, 0]), f"{np.median(ratios[:, 1]):.3f}"))
    print_table(("over the bag's", "median", "geometric mean", "worst", "ahead on", "median by AUC"), rows)


def plot(points, tables, path):
    from plainnet.report.style import new_figure, save_png

    with new_figure(width=7, height=4.2) as (figure, axes):
        for model, point in points.items():
            ours = MODELS[model][0] == "plainnet"
            axes.scatter(*point, s=50, color="C0" if ours else "0.45")
            label = f"plainnet, {model}" if ours and model != "plainnet" else model
            above = -16 if model == "blend" else 8  # the blend lies next to the best effort
            axes.annotate(label, point, xytext=(0, above), textcoords="offset points", ha="center")
        axes.set(
            xscale="log", xlabel=f"seconds to fit {tables} tables", ylabel="median error over CatBoost's"
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        save_png(figure, path)


def main():
    parts = ("clean", "fresh", "bag", "text", "large", "later", "search", "neural")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--models", choices=list(MODELS)[1:], nargs="+", default=list(MODELS)[1:7])
    parser.add_argument(
        "--splits", type=int, nargs="+", default=[0, 1, 2], help="of tables that are not small"
    )
    clean = table_data.table_names(with_text=False)
    parser.add_argument("--tables", choices=clean, nargs="+", default=clean, help="for clean and bag")
    arguments = parser.parse_args()
    names = arguments.tables
    warm = table_data.load_split("coffee_reviews")
    plainnet(warm).fit(warm.X[:50], warm.y[:50])
    print(machine())
    if "clean" in arguments.only:
        points = print_comparison(arguments.models, names, arguments.splits)
        if len(points) > 3 and names == clean:
            plot(points, len(names), ROOT / "docs" / "images" / "error-against-time.png")
    if "fresh" in arguments.only:
        print_comparison(arguments.models, list(FRESH_TABLES), arguments.splits)
    if "bag" in arguments.only:
        print_against_the_bag(["CatBoost", *arguments.models], names)
    if "text" in arguments.only:  # apart, since CatBoost is so slow on text that it would flatter our time
        with_text = [name for name in table_data.table_names() if name not in clean]
        print_comparison(["plainnet"], with_text, arguments.splits)
    if "large" in arguments.only:
        for name, peer in LARGE_TABLES.items():
            print_comparison(["plainnet"], [name], [0], peer)
            print(
                "Peak memory of this process so far: "
                f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MiB\n"
            )
    if "later" in arguments.only:
        later_rows()
        later_series()
    if "search" in arguments.only:
        print_comparison(["best", "CatBoost, searched"], SEARCHED_TABLES, [1])
    if "neural" in arguments.only:
        print_comparison(["plainnet", "RealMLP", "TabM"], NEURAL_PEER_TABLES, [0])


if __name__ == "__main__":
    main()
