"""`MLPClassifier()` on labelled texts, from raw strings.

peers   On the five shared sets, against three peers. A time is that of fitting plus predicting the test
        split, featurising included: the median over the seeds, of which an accuracy is the mean.
        scikit-learn's MLP runs once, on word TF-IDF (its smallest input) and for at most SKLEARN_EPOCHS of
        its default 200, so the speed-up over it is a lower bound.
time    Only the first two of those, by turns, in about a minute.
svm     Against the linear SVM alone, on every set in `benchmarks.text_sets`, whole and cut to 2,000 training
        rows. Each seed draws another 2,000, which both get.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import neural_network
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.common import machine, print_table, verdict
from benchmarks.text_sets import CHOSEN_ON, FROM_TABLES, LEFT_OUT, SHARED, load
from plainnet import MLPClassifier
from plainnet.support.devices import usable_cores

SEEDS, SKLEARN_EPOCHS, SMALL_SAMPLE = 3, 20, 2_000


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


def sampled(data, rows, seed):
    """With only so many of the training rows, unless that is None."""
    if rows is None:
        return data
    X, X_test, y, y_test = data
    kept = np.random.default_rng(seed).permutation(len(X))[:rows]
    return [X[row] for row in kept], X_test, y[kept], y_test


def measure_once(contender, data, seed, rows):
    """Accuracy in percent, and seconds."""
    X, X_test, y, y_test = sampled(data, rows, seed)
    start = time.perf_counter()
    predicted = contender(X, y, X_test, seed)
    return 100 * np.mean(predicted == y_test), time.perf_counter() - start


def measure(contender, data, seeds, rows=None):
    """(seeds, 2): `measure_once` with each."""
    return np.array([measure_once(contender, data, seed, rows) for seed in range(seeds)])


def against_the_svm(names, corpora, seeds, most_rows):
    """A line for each set and size, with the lead's standard deviation over the seeds."""
    left_out, lines = [reader.__name__ for reader in LEFT_OUT], []
    for name in names:
        data = load(name, corpora)
        whole = len(data[0])
        for rows in [most_rows] if most_rows else [None, SMALL_SAMPLE][: 1 + (whole > SMALL_SAMPLE)]:
            ours = measure(plainnet, data, seeds, rows)[:, 0]
            svm = measure(linear_svc, data, seeds if rows else 1, rows)[:, 0]  # its optimum needs no seed
            lead, noise = np.mean(ours - svm), np.std(ours - svm, ddof=int(seeds > 1))
            sizes = f"{min(rows or whole, whole):,}", f"{len(data[1]):,}"
            figures = f"{ours.mean():.1f}", f"{svm.mean():.1f}", f"{lead:+.1f} ± {noise:.1f}"
            lines.append((name, "yes" * (name in left_out), *sizes, *figures, verdict(lead >= -noise)))
    print_table(
        ("set", "left out", "rows", "test rows", "plainnet", "SVM", "lead", "within the noise"), lines
    )


def time_against_the_svm(seeds, rows):
    lines, totals = [], np.zeros(2)
    for name in SHARED:
        data = load(name)
        # (seeds, contenders, 2). They take turns, so that a change in the machine's speed slows both.
        found = np.array(
            [
                [measure_once(each, data, seed, rows) for each in (plainnet, linear_svc)]
                for seed in range(seeds)
            ]
        )
        accuracies, times = found[..., 0].mean(axis=0), np.median(found[..., 1], axis=0)
        lines.append((name, *(f"{each:.1f}" for each in accuracies), *(f"{each:.2f}" for each in times)))
        totals += times
    lines.append(("all", "", "", *(f"{each:.2f}" for each in totals)))
    print_table(("set", "accuracy", "LinearSVC's", "seconds", "LinearSVC's"), lines)
    share = totals[0] / totals[1]
    print_table(
        ("target", "measured", ""), [("half of LinearSVC's time", f"{share:.2f}", verdict(share <= 0.5))]
    )


def against_the_peers(seeds, rows):
    contenders = {
        "plainnet": (plainnet, seeds),
        "word and character TF-IDF + LinearSVC": (linear_svc, seeds),
        "fastText": (fast_text, seeds),
        f"word TF-IDF + scikit-learn's MLP, {SKLEARN_EPOCHS} epochs": (sklearn_mlp, 1),
    }
    results = np.empty((len(contenders), len(SHARED), 2))
    for column, name in enumerate(SHARED):
        data = load(name)
        for row, (contender, count) in enumerate(contenders.values()):
            by_seed = measure(contender, data, count, rows)
            results[row, column] = by_seed[:, 0].mean(), np.median(by_seed[:, 1])
    accuracies, totals = results[..., 0], results[..., 1].sum(axis=1)

    print_table(
        ("test accuracy, %", *SHARED, "mean", "total seconds"),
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
            ("half of LinearSVC's time", f"{over_svc:.1f}× as fast", verdict(over_svc >= 2)),
            ("above fastText on each set", f"{least_lead:+.2f} points at least", verdict(least_lead > 0)),
            ("5× as fast as scikit-learn's MLP", f"{over_mlp:.1f}× at least", verdict(over_mlp >= 5)),
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=("peers", "time", "svm"))
    parser.add_argument("--corpora", type=Path, help="the folder that benchmarks/text_sets.py describes")
    parser.add_argument("--sets", nargs="+", help="compare with the SVM on only these")
    parser.add_argument("--rows", type=int, help="train on this many rows, once, to check the script")
    given = parser.parse_args()
    seeds = 1 if given.rows else SEEDS
    others = [reader.__name__ for reader in (*CHOSEN_ON, *LEFT_OUT)] if given.corpora else FROM_TABLES

    plainnet([f"text {row}" for row in range(200)], [1, 0] * 100, ["text"], 0)  # loads the compiled kernels
    print(machine())
    if given.only == "time":
        time_against_the_svm(seeds, given.rows)
    if given.only in (None, "peers"):
        against_the_peers(seeds, given.rows)
    if given.only in (None, "svm"):
        against_the_svm(given.sets or (*SHARED, *others), given.corpora, seeds, given.rows)


if __name__ == "__main__":
    main()
