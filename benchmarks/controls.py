"""Losses, constraints, thresholds, several labels and the lasso, on real tables and beside their peers."""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn import linear_model, metrics
from sklearn.model_selection import train_test_split

from benchmarks import table_data
from benchmarks.common import SHARED_DATA, machine, manifest, median_seconds, print_table
from plainnet import BlendClassifier, BlendRegressor, LinearRegression, MLPClassifier, MLPRegressor

LATE = (
    "NumberOfTime30-59DaysPastDueNotWorse",
    "NumberOfTime60-89DaysPastDueNotWorse",
    "NumberOfTimes90DaysLate",
)


def counts():
    split, rows = table_data.load_split("fremtpl2"), []
    years, test_years = split.X["Exposure"].to_numpy(), split.X_test["Exposure"].to_numpy()
    peer = table_data.lightgbm(split, objective="poisson")
    peer.fit_arguments["sample_weight"] = years  # on rates, which is the same as an offset
    predictions = {
        "LightGBM": peer.fit(split.X.drop(columns="Exposure"), split.y / years).predict(
            split.X_test.drop(columns="Exposure")
        )
        * test_years,
        "constant rate": test_years * split.y.sum() / years.sum(),
    }
    for kind in (MLPRegressor, BlendRegressor, LinearRegression):
        model = kind(loss="poisson", exposure="Exposure", random_state=0)
        predictions[kind.__name__] = model.fit(split.X, split.y).predict(split.X_test)
    for name, predicted in predictions.items():
        deviance = metrics.mean_poisson_deviance(split.y_test, predicted)
        rows.append((name, f"{deviance:.5f}", f"{predicted.sum() / split.y_test.sum():.3f}"))
    print_table(("fremtpl2", "Poisson deviance", "predicted claims over true"), rows)


def constraints():
    split = table_data.load_split("give_me_credit")
    signs = [int(name in LATE) for name in split.X]
    assert sum(signs) == len(LATE)
    models = {
        "LightGBM": table_data.lightgbm(split, monotone_constraints=signs),
        "MLPClassifier, unconstrained": MLPClassifier(random_state=0),
    }
    models |= {
        kind.__name__: kind(monotonic_cst=signs, random_state=0) for kind in (MLPClassifier, BlendClassifier)
    }
    rows = []
    for name, model in models.items():
        chances = model.fit(split.X, split.y).predict_proba(split.X_test)[:, 1]
        rows.append((name, f"{metrics.roc_auc_score(split.y_test, chances):.4f}"))
    print_table(("give_me_credit", "AUC"), rows)


def thresholds():
    """The positive class is the rarer one."""
    rows = []
    for name, entry in manifest().items():
        if (
            entry["task"] != "binary"
            or entry["kind"] not in ("table", "large")
            or entry.get("messy")
            or entry["rows"] < 3000
        ):
            continue
        recalls = []
        for number in range(3):
            split = table_data.load_split(name, number)
            (positive, _), *_ = pd.Series(split.y).value_counts(ascending=True).items()
            if (positives := split.y_test == positive).sum() >= 300:
                model = MLPClassifier(threshold="recall=0.8", pos_label=positive, random_state=0)
                recalls.append(
                    (model.fit(split.X, split.y).predict(split.X_test[positives]) == positive).mean()
                )
        if recalls:
            rows.append((name, f"{np.mean(recalls):.1%}", ", ".join(f"{each:.1%}" for each in recalls)))
    print_table(("recall=0.8", "mean test recall", "by split"), rows)


def labels():
    entry = manifest()["yeast_multilabel"]
    frame, rows = pd.read_csv(SHARED_DATA / entry["file"]), []
    targets = [name for name in frame if name.startswith("Class")]
    train, test = train_test_split(frame, test_size=0.2, random_state=42)
    X, X_test = train.drop(columns=targets), test.drop(columns=targets)
    chances = [
        lightgbm.LGBMClassifier(verbose=-1).fit(X, train[name]).predict_proba(X_test)[:, 1]
        for name in targets
    ]
    rows.append(
        (
            "a LightGBM for each label",
            f"{metrics.log_loss(test[targets].to_numpy().T.ravel(), np.ravel(chances)):.4f}",
        )
    )
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        command = [sys.executable, "-m", "plainnet", "fit", "train.csv", "--test", "test.csv", "--json"]
        for model in ("mlp", "blend"):
            own = [*command, "--model", model, *(f"--target={name}" for name in targets)]
            printed = subprocess.run(own, cwd=folder, check=True, capture_output=True).stdout
            rows.append(
                (f"plainnet fit --model {model}", f"{json.loads(printed)['metrics']['log_loss']:.4f}")
            )
    print_table(("yeast_multilabel", "log loss"), rows)


def lasso():
    """Each is a path of 100 penalties. Ours and LassoCV run it on five folds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 200)) + 0.5 * rng.normal(size=(100_000, 1))
    y = X[:, :20] @ rng.normal(size=20) + 3 * rng.normal(size=len(X))
    jobs = {
        'LinearRegression(alpha="auto", l1_ratio=1)': lambda: LinearRegression(alpha="auto", l1_ratio=1).fit(
            X, y
        ),
        "scikit-learn's LassoCV": lambda: linear_model.LassoCV().fit(X, y),
        "scikit-learn's lasso_path, on no folds": lambda: linear_model.lasso_path(X, y),
    }
    print_table(
        ("100,000 × 200", "seconds"), [(name, f"{median_seconds(job, 3):.2f}") for name, job in jobs.items()]
    )


def main():
    parts = {each.__name__: each for each in (counts, constraints, thresholds, labels, lasso)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    print(machine())
    warnings.simplefilter("ignore")
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
