"""The linear SVM: its solver against liblinear, and its place in a text classifier."""

import warnings

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array, random_array
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from plainnet import MLPClassifier, MLPRegressor, load, scan_table
from plainnet.encoders.rows import Examples, Rows
from plainnet.model.objectives import BinaryCrossEntropy, cross_entropy
from plainnet.training import combiner
from plainnet.training.svm.solver import Machine

ROWS, TERMS, COST = 120, 40, 0.7
MATRIX = csr_array(random_array((ROWS, TERMS), density=0.2, dtype=np.float32, rng=0))
EMPHASIS = np.random.default_rng(0).uniform(0.3, 2, TERMS).astype(np.float32)


def solved(objective, targets, weights=None, shards=1):
    """(1 + terms, outputs), with the bias first."""
    machine, parts = Machine(objective, COST, EMPHASIS, seed=0), np.array_split(np.arange(ROWS), shards)
    examples = [
        Examples(
            Rows(len(rows), sparse=MATRIX[rows]),
            targets[rows].astype(np.float32),
            None if weights is None else weights[rows],
        )
        for rows in parts
    ]
    for _ in range(400):
        for shard, part in enumerate(examples):
            machine.train(shard, part, np.arange(part.rows.length))
    return np.vstack([machine.bias, machine.weights])


def by_liblinear(y, weights=None, rows=slice(None)):
    """Scaling a feature by s divides its weight's penalty by s²."""
    scales = np.sqrt(EMPHASIS)
    svm = LinearSVC(C=COST, tol=1e-9).fit((MATRIX.toarray() * scales)[rows], y[rows], weights)
    return np.vstack([svm.intercept_, (svm.coef_ * scales).T])


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("classes", [2, 3, 9])
def test_it_finds_liblinears_optimum(classes, shards):
    rng = np.random.default_rng(classes)
    y, weights = rng.integers(0, classes, ROWS), rng.choice([0, 0.5, 1, 3], ROWS).astype(np.float32)
    found = solved(cross_entropy(classes), y[:, None], weights, shards)
    np.testing.assert_allclose(found, by_liblinear(y, weights), atol=2e-3)


@pytest.mark.parametrize("labels", [6, 83])
def test_a_label_is_solved_alike_among_any_number_of_others(labels):
    """These fill every width of block that the kernel has."""
    targets = np.random.default_rng(0).integers(0, 2, (ROWS, labels)).astype(float)
    together = solved(BinaryCrossEntropy(labels), targets)
    for label in range(labels - 1, -1, -5):
        np.testing.assert_allclose(together[:, [label]], by_liblinear(targets[:, label]), atol=2e-3)


def test_each_label_is_solved_on_the_rows_that_have_it():
    labels = np.random.default_rng(0).integers(0, 2, (ROWS, 2)).astype(float)
    labels[:30, 1] = np.nan
    expected = np.hstack([by_liblinear(labels[:, 0]), by_liblinear(labels[:, 1], rows=slice(30, None))])
    np.testing.assert_allclose(solved(BinaryCrossEntropy(2), labels), expected, atol=2e-3)


def comments(count, seed, wrong=0.0):
    """Eight random words and two that tell the class. A share of the labels is then drawn at random."""
    rng = np.random.default_rng(seed)
    words = [
        "".join(letters) for letters in np.random.default_rng(0).choice(list("aeioubdkmnprst"), (3000, 6))
    ]
    y = rng.integers(0, 3, count)
    texts = [
        " ".join(words[word] for word in rng.permutation([*rng.integers(30, 3000, 8), *telling]))
        for telling in 10 * y[:, None] + rng.integers(0, 10, (count, 2))
    ]
    return texts, np.where(rng.random(count) < wrong, rng.integers(0, 3, count), y)


NOISY, NEW = comments(500, 1, wrong=0.5), comments(500, 2)


def svm_of(model):
    return next(each for each in model.model_.record.candidates if each.name == "linear SVM")


@pytest.fixture(scope="module")
def model():
    return MLPClassifier(random_state=0, n_jobs=1).fit(*NOISY)


def test_noisy_labels_are_learnt_as_well_as_by_an_svm_on_tfidf(model):
    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    peer = make_pipeline(terms, LinearSVC(C=0.5)).fit(*NOISY)
    assert model.score(*NEW) >= peer.score(*NEW)


def test_held_out_rows_lower_the_cost_only_for_noisy_labels(model):
    clean = MLPClassifier(random_state=0, effort="quick").fit(*comments(300, 1))
    assert svm_of(model).settings["cost"] < svm_of(clean).settings["cost"]


def test_the_probabilities_are_calibrated(model):
    texts, y = comments(2000, 3, wrong=0.5)
    assert model.predict_proba(texts).max(axis=1).mean() == pytest.approx(model.score(texts, y), abs=0.06)


def test_its_one_member_counts_as_much_as_its_candidate(model):
    (member,) = [member for member in model.model_.members if not member.network.hidden]
    assert member.share / model.model_.total_share == pytest.approx(svm_of(model).weight)


def test_it_is_saved_explained_and_trained_further(model, tmp_path):
    model.save(tmp_path / "model.plainnet")
    loaded, texts = load(tmp_path / "model.plainnet"), NEW[0][:20]
    probabilities = model.predict_proba(texts)
    np.testing.assert_array_equal(loaded.predict_proba(texts), probabilities)
    runner_up, best = np.sort(probabilities, axis=1)[:, -2:].T
    np.testing.assert_allclose(loaded.explain(texts).sum_horizontal(), np.log(best / runner_up), atol=1e-3)
    loaded.partial_fit(*comments(100, 4))
    assert len(loaded.model_.members) == len(model.model_.members)
    assert loaded.score(*NEW) >= model.score(*NEW)


def test_pytorch_gives_the_same_probabilities(model):
    pytest.importorskip("torch")
    module, texts = model.to_torch(), NEW[0][:20]
    np.testing.assert_allclose(module(**module.encode(texts)).detach(), model.predict_proba(texts), atol=1e-5)


def test_its_weights_are_too_coarse_to_tell_the_rows_apart(model):
    """Exactly, each row would have a weight of its own, on all the terms that it alone has."""
    (member,) = [member for member in model.model_.members if not member.network.hidden]
    (encoder,) = member.plan.encoders
    rare = member.weights["sparse"][encoder.readable_words : encoder.word_count]
    assert len(rare) > 5 * len(NOISY[0])
    assert len(np.unique(rare)) < len(NOISY[0]) / 10


def test_threads_and_checkpoints_change_nothing(model, tmp_path):
    for _ in range(2):  # the second continues from the finished checkpoint
        other = MLPClassifier(random_state=0, n_jobs=2, checkpoint=tmp_path / "run").fit(*NOISY)
        np.testing.assert_allclose(other.predict_proba(NEW[0]), model.predict_proba(NEW[0]), atol=1e-4)


def test_a_stream_trains_it_on_every_shard(model, tmp_path):
    pl.DataFrame({"text": NOISY[0], "label": NOISY[1]}).write_parquet(tmp_path / "rows.parquet")
    streamed = MLPClassifier(random_state=0, effort="quick")
    streamed.fit(scan_table(tmp_path / "rows.parquet", chunk_rows=170), "label")
    assert svm_of(streamed).loss == pytest.approx(svm_of(model).loss, rel=0.04)


def test_the_networks_keep_some_weight_so_that_rows_have_vectors(monkeypatch):
    monkeypatch.setattr(combiner, "weigh", lambda *_: np.array([0.0, 1.0]))
    model = MLPClassifier(random_state=0, effort="quick").fit(*NOISY)
    assert model.embed(NEW[0][:2]).shape == (2, 64)


@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier(members=1, effort="quick"),
        MLPClassifier(hidden_layer_sizes=(8,), effort="quick"),
        MLPClassifier(epochs=2),
        MLPClassifier(validation_fraction=0, effort="quick"),
        MLPRegressor(effort="quick"),
    ],
    ids=str,
)
def test_other_models_go_without_it_and_say_nothing_of_it(estimator):
    with warnings.catch_warnings(action="error"):
        members = estimator.fit(NOISY[0][:200], NOISY[1][:200]).model_.members
    assert all(member.network.hidden for member in members)


def test_texts_with_no_terms_give_the_class_shares():
    model = MLPClassifier(column_types={"text": "text"}, random_state=0)
    model.fit(pl.DataFrame({"text": ["\u200b"] * 240}), [0, 0, 0, 1] * 60)
    np.testing.assert_allclose(model.predict_proba([{"text": "new"}]), [[0.75, 0.25]], atol=0.03)
