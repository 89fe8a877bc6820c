"""`decide` and `predict_set` on test rows: precision, coverage, sets beside MAPIE's, and new intents."""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks import table_data
from benchmarks.common import FASHION, SHARED_DATA, manifest, print_table, verdict
from plainnet import LogisticRegression, MLPClassifier
from plainnet.model.reliability import Reliability, fit_reliability
from plainnet.support.errors import PlainnetWarning
from plainnet.teaching.experiments.fashion import read_part

SETS = ("banking77", "letter", "adult", "uit_vsfc", "fashion")
LEVELS, MARGIN = (0.9, 0.97), 0.015
DRAWS, LEFT_OUT, LEAST_AUC = range(5), 10, 0.88
MODELS = {"mlp": lambda: MLPClassifier(random_state=0), "linear": LogisticRegression}
FASHION_ROWS = 10_000


def load(name):
    """X, y, X_test and y_test."""
    if name == "fashion":
        (X, y), (X_test, y_test) = (read_part(FASHION, part) for part in ("train", "t10k"))
        return X[:FASHION_ROWS], y[:FASHION_ROWS], X_test, y_test
    entry = manifest()[name]
    if entry["kind"] != "text":
        split = table_data.load_split(name)
        return split.X, split.y, split.X_test, split.y_test
    train, test = (pd.read_csv(SHARED_DATA / "text" / f"{name}_{part}.csv.gz") for part in ("train", "test"))
    texts, target = entry["text"], entry["target"]
    return train[texts], train[target].to_numpy(), test[texts], test[target].to_numpy()


def shuffled(X, y, X_test, y_test):
    """The same rows, dealt afresh, so that the test rows are like the training rows."""
    join = pd.concat if isinstance(X, pd.DataFrame) else np.concatenate
    parts = train_test_split(join([X, X_test]), np.append(y, y_test), test_size=len(y_test), random_state=0)
    return parts[0], parts[2], parts[1], parts[3]


class Given(ClassifierMixin, BaseEstimator):
    """Shows MAPIE probabilities that are already made: they are its X."""

    def fit(self, X, y=None):
        self.classes_, self.n_features_in_ = np.arange(X.shape[1]), X.shape[1]
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


def mapie_sets(held_out, truth, probabilities, coverage):
    """By its default score, which gives its smallest sets."""
    from mapie.classification import SplitConformalClassifier

    conformal = SplitConformalClassifier(Given().fit(held_out), confidence_level=coverage, prefit=True)
    with warnings.catch_warnings(action="ignore"):
        return conformal.conformalize(held_out, truth).predict_set(probabilities)[1][..., 0]


def fit_keeping_held_out(model, X, y):
    """The held-out probabilities and true classes that the model's summary was made from."""
    with mock.patch("plainnet.training.decisions.fit_reliability", wraps=fit_reliability) as summarise:
        model.fit(X, y)
    probabilities, _, truth, *_ = summarise.call_args.args
    return probabilities, truth


def file_growth(model):
    """The share by which the summaries enlarge the model's file."""
    whole, sizes = model.model_, []
    with tempfile.TemporaryDirectory() as folder:
        for model.model_ in (replace(whole, reliability=Reliability(), prototypes=None), whole):
            model.save(path := Path(folder, "model.plainnet"))
            sizes.append(path.stat().st_size)
    return sizes[1] / sizes[0] - 1


def precision_row(name, model, X, y, level):
    answers = model.decide(X, precision=level)["prediction"]
    answered = answers.is_not_null().to_numpy()
    precision = np.mean(answers.drop_nulls().to_numpy() == y[answered])
    # A model that is right more often than was asked has nothing to abstain on.
    met = abs(precision - level) <= MARGIN or (answered.all() and precision > level)
    return name, level, f"{precision:.1%}", f"{answered.mean():.1%}", verdict(met)


def coverage_row(name, model, X, y, level, held_out):
    truth, probabilities = np.searchsorted(model.classes_, y), model.predict_proba(X)

    def coverage_and_size(sets):
        return sets[np.arange(len(truth)), truth].mean(), sets.sum(axis=1).mean()

    coverage, size = coverage_and_size(model.predict_set(X, level))
    their_coverage, their_size = coverage_and_size(mapie_sets(*held_out, probabilities, level))
    # The least that MAPIE's sets can be, if it is shown the test rows and told to cover as many of them.
    levelled = coverage_and_size(mapie_sets(probabilities, truth, probabilities, coverage))[1]
    ours, theirs = (f"{coverage:.1%}", f"{size:.3f}"), (f"{their_coverage:.1%}", f"{their_size:.3f}")
    met = verdict(abs(coverage - level) <= MARGIN), verdict(size <= levelled)
    return name, level, *ours, *theirs, f"{levelled:.3f}", *met


def promises(new_model, names, shuffle):
    precisions, coverages, facts = [], [], []
    for name in names:
        (X, y, X_test, y_test), model = load(name), new_model()
        if shuffle:
            X, y, X_test, y_test = shuffled(X, y, X_test, y_test)
        held_out = fit_keeping_held_out(model, X, y)
        precisions += [precision_row(name, model, X_test, y_test, level) for level in LEVELS]
        coverages += [coverage_row(name, model, X_test, y_test, level, held_out) for level in LEVELS]
        accuracies = np.mean(held_out[0].argmax(axis=1) == held_out[1]), model.score(X_test, y_test)
        counts = len(held_out[1]), len(y_test)
        facts.append((name, *counts, *(f"{share:.1%}" for share in accuracies), f"{file_growth(model):+.1%}"))
    print_table(("set", "asked", "precision", "answered", "within 1.5 points"), precisions)
    header = ("set", "asked", "coverage", "size", "MAPIE's coverage", "its size", "its size at our coverage")
    print_table((*header, "within 1.5 points", "no larger"), coverages)
    print_table(
        ("set", "held-out rows", "test rows", "held-out accuracy", "test accuracy", "the file grows"), facts
    )


def unfamiliar_tickets(new_model):
    (X, y, X_test, y_test), aucs = load("banking77"), []
    for draw in DRAWS:
        left_out = np.random.default_rng(draw).choice(np.unique(y), LEFT_OUT, replace=False)
        kept, is_new = ~np.isin(y, left_out), np.isin(y_test, left_out)
        decided = new_model().fit(X[kept], y[kept]).decide(X_test)
        aucs.append(
            [roc_auc_score(is_new, score) for score in (decided["unfamiliar"], -decided["confidence"])]
        )
    ours, top = means = np.mean(aucs, axis=0)
    rows = [(name, *(f"{auc:.3f}" for auc in row)) for name, row in (*enumerate(aucs, 1), ("mean", means))]
    print_table(("draw", "AUC of unfamiliar", "of the top probability"), rows)
    print(
        f"A mean of {LEAST_AUC}, and above the top probability's: {verdict(ours >= LEAST_AUC and ours > top)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="mlp")
    parser.add_argument("--sets", nargs="*", default=SETS)
    parser.add_argument("--shuffle", action="store_true", help="in place of the usual test split")
    arguments = parser.parse_known_args()[0]
    warnings.simplefilter("ignore", PlainnetWarning)
    promises(MODELS[arguments.model], arguments.sets, arguments.shuffle)
    if "banking77" in arguments.sets and not arguments.shuffle:
        unfamiliar_tickets(MODELS[arguments.model])


if __name__ == "__main__":
    main()
