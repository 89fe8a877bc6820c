"""Scores added up over chunks equal those of all the rows at once."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from plainnet.datasets.arguments import read_dataset
from plainnet.evaluation.metrics import Answers, Scorer, score
from plainnet.training.targets import fit_target


@pytest.mark.parametrize(
    ("task", "outputs"),
    [("regression", 1), ("regression", 3), ("binary", 2), ("multiclass", 5), ("multilabel", 3)],
)
def test_sorted_chunks_of_any_size(task, outputs):
    signal, noise = np.random.default_rng(0).normal(size=(2, 2000, outputs))
    if task == "regression":
        truth, predicted = 1e8 + signal + noise, 1e8 + signal
    elif task == "multilabel":
        truth, predicted = (signal + noise > 0).astype(int), expit(signal)
    else:
        truth, predicted = (signal + noise).argmax(axis=1), softmax(signal, axis=1)
    running = Scorer.of(target := fit_target(read_dataset(signal, truth, task != "regression")))
    for rows in np.split(np.argsort(truth.reshape(2000, -1)[:, 0]), [1, 2, 700, 1999]):
        running.add(Answers.of(target, truth[rows], predicted[rows]))
    expected = score(target, truth, predicted)
    found = running.scores()
    for binned in ("average_precision", "ks", "gini"):
        assert found.pop(binned, 0) == pytest.approx(expected.pop(binned, 0), rel=1e-3)
    assert found == pytest.approx(expected, rel=1e-5)
