"""`MLPClassifier()` on five text sets, from raw strings, against three peers.

A time is that of fitting plus predicting the test split, featurising included: the median over the seeds,
of which an accuracy is the mean. scikit-learn's MLP runs once, on word TF-IDF (its smallest input) and for
at most SKLEARN_EPOCHS of its default 200, so the speed-up over it is a lower bound.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import neural_network
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.common import SHARED_DATA, machine, manifest, print_table, verdict
from plainnet import MLPClassifier
from plainnet.support.devices import usable_cores

SETS = ("sst2", "banking77", "sms_spam", "uit_vsfc", "trec6")
SEEDS, SKLEARN_EPOCHS = 3, 20


def load(entry, rows=None):
    """Training texts, test texts, and the labels of each as numbers."""

    def read(file):
        frame = pl.read_csv(SHARED_DATA / file)
        return frame[entry["text"][0]].to_list(), frame[entry["target"]].to_list()

    if "files" in entry:
        (X, y), (X_test, y_test) = read(entry["files"]["train"]), read(entry["files"]["test"])
    else:
        X, X_test, y, y_test = train_test_split(*read(entry["file"]), test_size=0.2, random_state=42)
    labels = np.unique(y + y_test, return_inverse=True)[1]
    step = len(X) // rows if rows else 1
    return X[::step], X_test, labels[: len(y) : step], labels[len(y) :]


def plainnet(X, y, X_test, seed):
    return MLPClassifier(random_state=seed).fit(X, y).predict(X_test)


def linear_svc(X, y, X_test, seed):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC(C=0.5, random_state=seed))
    return model.fit(X, y).predict(X_test)


def fast_text(X, y, X_test, seed):
    import fasttext

    def line(text):
        return " ".join(text.lower().split())

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        order = np.random.default_rng(seed).permutation(len(X))  # fastText reads rows in the file's order
        path.write_text("".join(f"__label__{y[row]} {line(X[row])}\n" for row in order), encoding="utf-8")
        model = fasttext.train_supervised(
            str(path), epoch=25, lr=0.5, wordNgrams=2, seed=seed, thread=usable_cores(), verbose=0
        )
    labels, _ = model.predict([line(text) for text in X_test])
    return np.array([int(best.removeprefix("__label__")) for (best,) in labels])


def sklearn_mlp(X, y, X_test, seed):
    network = neural_network.MLPClassifier(max_iter=SKLEARN_EPOCHS, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        return make_pipeline(TfidfVectorizer(), network).fit(X, y).predict(X_test)


def measure(contender, data, seeds):
    """Accuracy in percent, and seconds."""
    X, X_test, y, y_test = data
    accuracies, times = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        predicted = contender(X, y, X_test, seed)
        times.append(time.perf_counter() - start)
        accuracies.append(100 * np.mean(predicted == y_test))
    return statistics.mean(accuracies), statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="train on about this many rows, once, to check the script")
    rows = parser.parse_args().rows
    seeds = 1 if rows else SEEDS
    contenders = {
        "plainnet": (plainnet, seeds),
        "word and character TF-IDF + LinearSVC": (linear_svc, seeds),
        "fastText": (fast_text, seeds),
        f"word TF-IDF + scikit-learn's MLP, {SKLEARN_EPOCHS} epochs": (sklearn_mlp, 1),
    }
    plainnet(["good", "bad"] * 9, [1, 0] * 9, ["good"], 0)  # loads the compiled kernels
    results = np.empty((len(contenders), len(SETS), 2))
    for column, name in enumerate(SETS):
        data = load(manifest()[name], rows)
        results[:, column] = [measure(contender, data, count) for contender, count in contenders.values()]
    accuracies, totals = results[..., 0], results[..., 1].sum(axis=1)

    print(machine())
    print_table(
        ("test accuracy, %", *SETS, "mean", "total seconds"),
        [
            (name, *(f"{each:.1f}" for each in row), f"{row.mean():.2f}", f"{total:.1f}")
            for name, row, total in zip(contenders, accuracies, totals, strict=True)
        ],
    )
    lead, least_lead = (accuracies[0] - accuracies[1]).mean(), (accuracies[0] - accuracies[2]).min()
    _, over_svc, _, over_mlp = totals / totals[0]
    print_table(
        ("target", "measured", ""),
        [
            ("mean accuracy at least LinearSVC's", f"{lead:+.2f} points", verdict(lead >= 0)),
            ("no more time than LinearSVC", f"{over_svc:.1f}× as fast", verdict(over_svc >= 1)),
            ("above fastText on each set", f"{least_lead:+.2f} points at least", verdict(least_lead > 0)),
            ("5× as fast as scikit-learn's MLP", f"{over_mlp:.1f}× at least", verdict(over_mlp >= 5)),
        ],
    )


if __name__ == "__main__":
    main()
