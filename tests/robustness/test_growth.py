"""Time and memory grow no faster than the job. Work is counted here, and never timed."""

import json
import threading
import tracemalloc
import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression as Reference

from plainnet import BlendClassifier, LogisticRegression, Predictor, load
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.encoders.rows import Rows
from plainnet.encoders.terms.tokens import tokenise
from plainnet.io import unicode
from plainnet.model import container
from plainnet.model.trees import MAX_DEPTH, Trees
from plainnet.prediction.decisions import expected_costs
from plainnet.support.errors import InputError, InvariantError
from plainnet.training.linear import newton
from plainnet.training.trees import boosting

QUICK = {"effort": "quick", "n_jobs": 1, "random_state": 0}
X = np.random.default_rng(0).normal(size=(400, 3))
RANKS = X[:, 0].argsort().argsort()
# Marks of several classes, letters that are or hide marks, jamo, and two halves of a vowel.
AWKWARD = (
    "ae \u0301\u0323\u0344\u0f73\uff9e\uff76é\u1100\u1161\u11a8가\u3161\u09c7\u09be\ufdfa\U0001d15e\U00011099"
)


@settings(deadline=None, max_examples=300)
@given(st.text(AWKWARD, max_size=40), st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]), st.integers(1, 4))
def test_a_text_normalised_in_pieces_is_as_the_standard_library_has_it(text, form, piece):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unicode, "_CHARACTERS_A_PIECE", piece)
        assert unicode.normalised(form, text) == unicodedata.normalize(form, text)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "cells", [["a", "b"], ["1.5", "2"], ["08:15", "09:00"], ["3 May 2024", "4 May 2024"]]
)
def test_no_reader_has_the_standard_library_sort_a_long_run_of_marks(monkeypatch, cells):
    normalize, unsorted = unicodedata.normalize, []

    def counting(form, text):
        classes = map(unicodedata.combining, text)
        unsorted.append(sum(first > second > 0 for first, second in pairwise(classes)))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", counting)
    cell = "a" + "\u0301\u0323" * 2_000
    tokenise(cell)
    schema = infer_table(pl.DataFrame({cell: [*cells * 50, cell]})).schema
    conform_table([{cell: each} for each in (*cells * 50, cell)], schema)
    assert 0 < max(unsorted) <= 256


def chain(splits, roots):
    """Trees over one number, whose splits all lie on one path."""
    children = np.column_stack([np.full(splits, -1), np.append(np.arange(1, splits), -1)]).astype(np.int32)
    zeros, roots = np.zeros(splits, np.int32), np.array(roots, np.int32)
    arrays = roots, np.zeros_like(roots), zeros, zeros.astype(np.float32), children, np.ones(1, np.float32)
    return Trees(1, (), 0, 1, np.zeros(0, np.float32), *arrays)


def test_trees_share_no_split_and_have_a_bounded_depth():
    assert chain(MAX_DEPTH, [0]).forward(None, Rows(1, numbers=np.ones((1, 1), np.float32))) == 1
    for roots in ([0, 0], [0, 5]):
        with pytest.raises(InvariantError, match="share a split"):
            chain(10, roots)
    with pytest.raises(InputError, match="splits deep"):
        chain(MAX_DEPTH + 1, [0])


def test_trees_with_many_outputs_take_memory_for_those_and_not_their_square():
    outputs = np.arange(3_000, dtype=np.int32)
    stumps = {"roots": ~outputs, "targets": outputs[::-1], "leaves": outputs.astype(np.float32)}
    trees = replace(chain(1, [0]), outputs=len(outputs), **stumps)
    tracemalloc.start()
    sums = trees.forward(None, Rows(2, numbers=np.ones((2, 1), np.float32)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sums.tolist() == [outputs[::-1].tolist()] * 2
    assert peak < 1e6


def test_expected_costs_are_those_of_the_whole_matrix():
    chances, matrix = np.random.default_rng(0).dirichlet(np.ones(5), 20), 1 - np.eye(5)
    np.testing.assert_allclose(expected_costs(chances, {}), chances @ matrix)
    costs = {(0, 3): 7.0, (3, 3): -2.0, (4, 1): 0.0}
    for place, cost in costs.items():
        matrix[place] = cost
    np.testing.assert_allclose(expected_costs(chances, costs), chances @ matrix)


@pytest.fixture(scope="module")
def blend(tmp_path_factory):
    """The file of a model with trees."""
    path = tmp_path_factory.mktemp("growth") / "m"
    BlendClassifier(**QUICK).fit(X, (X[:, 0] > 0) ^ (X[:, 1] > 0.5)).save(path)
    assert any(member.network.trees for member in Predictor(path)._model.members)
    return path


def rewrite(path, copy, change):
    """Save a copy whose document is changed, and whose checksum is right."""
    with safetensors.safe_open(path, "numpy") as file:
        header = file.metadata()
    arrays, document = safetensors.numpy.load_file(path), json.loads(header["document"])
    change(document["model"])
    text = json.dumps(document)
    safetensors.numpy.save_file(
        arrays, copy, header | {"document": text, "sha256": container._digest(text, arrays)}
    )
    return copy


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["members"].append(model["members"][0]), "share an array"),
        (lambda model: model["networks"].append(model["networks"][0]), "share an array"),
        (lambda model: model["members"][1].update(network=0), "share trees"),
        (lambda model: model["plans"].extend([{"encoders": [], "precision": "float32"}] * 99), "many plans"),
    ],
)
def test_a_file_cannot_multiply_its_work_by_repeating_a_part(blend, tmp_path, change, message):
    Predictor(rewrite(blend, tmp_path / "same", lambda _: None))
    with pytest.raises(InputError, match=message):
        Predictor(rewrite(blend, tmp_path / "made up", change))


def test_a_model_too_large_for_the_header_saves_and_is_checked(blend, tmp_path, monkeypatch):
    monkeypatch.setattr(container, "_LONGEST_IN_HEADER", 100)
    (model := load(blend)).save(path := tmp_path / "m")
    with safetensors.safe_open(path, "numpy") as file:
        assert "document" not in file.metadata()
    np.testing.assert_array_equal(load(path).predict_proba(X), model.predict_proba(X))
    path.write_bytes(path.read_bytes().replace(b"BlendClassifier", b"BlandClassifier"))
    with pytest.raises(InputError, match="checksum"):
        load(path)


@pytest.fixture
def rounds(monkeypatch):
    """Gets an entry for each round of boosting, in any member."""
    grown, after_a_round = [], boosting._Stopping.__call__
    monkeypatch.setattr(
        boosting._Stopping, "__call__", lambda *given: grown.append(1) or after_a_round(*given)
    )
    return grown


@pytest.mark.filterwarnings("ignore")
def test_past_the_time_limit_a_member_of_many_classes_grows_one_round(rounds, monkeypatch):
    members, grow = [], boosting.Boosting.grow
    monkeypatch.setattr(boosting.Boosting, "grow", lambda *given: members.append(1) or grow(*given))
    BlendClassifier(time_limit=1e-6, **QUICK).fit(X, RANKS // 10)
    assert len(rounds) == len(members) > 0


@pytest.mark.filterwarnings("ignore")
def test_past_the_time_limit_most_of_many_labels_get_their_share_of_rows(rounds, monkeypatch):
    members, grow = [], boosting.Boosting.grow
    monkeypatch.setattr(boosting.Boosting, "grow", lambda *given: members.append(grow(*given)) or members[-1])
    labels = RANKS[:, None] < np.arange(100, 300, 2)
    BlendClassifier(time_limit=1e-6, **QUICK).fit(X, labels.astype(int))
    assert len(rounds) == 20 * len(members)
    logits = np.mean([member.network.trees.leaves[-80:] for member, _ in members], axis=0)
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), labels.mean(axis=0)[-80:], atol=0.05)


def test_after_ctrl_c_no_member_grows_another_round(rounds, monkeypatch):
    grow, begun = boosting.Boosting.grow, threading.Event()

    def grow_after_the_interrupt(self, *given):
        begun.set()
        self.cancelled.wait(10)
        return grow(self, *given)

    def interrupted(*_, **__):
        begun.wait(10)
        raise KeyboardInterrupt

    monkeypatch.setattr(boosting.Boosting, "grow", grow_after_the_interrupt)
    monkeypatch.setattr(boosting, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        BlendClassifier(**QUICK).fit(X, RANKS % 2)
    assert len(rounds) == 1  # that which was under way


@pytest.mark.filterwarnings("ignore:Column .* all but equals")
@pytest.mark.parametrize("columns", [3, 14])  # for which the whole Hessian is inverted at once, and later
def test_many_separable_classes_reach_their_optimum_in_few_products(monkeypatch, columns):
    wide = np.random.default_rng(1).normal(size=(400, columns))
    y, products, solve = wide[:, 0].argsort().argsort() // 20, [], newton._conjugate_gradients

    def counting(*given):
        step, used = solve(*given)
        products.append(used)
        return step, used

    monkeypatch.setattr(newton, "_conjugate_gradients", counting)
    found = LogisticRegression(C=100.0).fit(wide, y).predict_proba(wide)
    expected = Reference(C=100.0, solver="newton-cholesky", tol=1e-10).fit(wide, y).predict_proba(wide)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.mean(products) < 20
