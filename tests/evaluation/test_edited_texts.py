"""Explanations that share a text's sums among its copies give what predicting each copy gives."""

import numpy as np
import polars as pl
import pytest

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.encoders.terms.tokens import WRITTEN_WORD
from plainnet.encoders.text import fit_text
from plainnet.evaluation import words

# With marks that compose, characters that vanish, and ideographs whose loss joins their neighbours.
BITS = [*"aabée好か\u3099\u0301\u200d,'ß", "fine", "dull", "café", "x" * 20, *" " * 9]


def texts(count, seed, longest=25):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(BITS, rng.integers(0, longest))) for _ in range(count)]


@pytest.mark.parametrize("encoding", ["subword", "tfidf", "counts"])
def test_any_edit_of_one_stretch_is_encoded_as_the_edited_text_is(encoding):
    encoder, _ = fit_text(texts(200, 0), encoding, unaccented=True, private=True)
    rng, originals = np.random.default_rng(1), [*texts(100, 1), "a a a a a", None]
    sources, copies = rng.integers(len(originals), size=1500), []
    for source, added in zip(sources, texts(1500, 2, longest=3), strict=True):
        text = originals[source] or ""
        start, end = sorted(rng.integers(len(text) + 1, size=2))
        copies.append(text[:start] + added + text[end:])
    edits, expected = (
        encoder.encode_edits(originals, copies, sources),
        encoder.encode_texts(copies).toarray(),
    )
    np.testing.assert_allclose((edits.factors @ edits.parts).toarray(), expected, atol=1e-5)
    moved = np.abs(expected - encoder.encode_texts(originals).toarray()[sources]).max(axis=1)
    assert not edits.is_changed.all() and (moved[~edits.is_changed] < 1e-6).all()


def table(count, seed):
    rng = np.random.default_rng(seed)
    columns = {"title": texts(count, seed), "body": texts(count, seed + 1), "size": rng.random(count)}
    return pl.DataFrame(columns | {"shop": rng.choice([f"s{number}" for number in range(80)], count)})


X, NEW = table(400, 3), table(12, 5)
Y = np.array([body.count("fine") - title.count("dull") for title, body in X["title", "body"].rows()])
TYPES = {"title": "text", "body": "text"}
CASES = {
    "networks and an SVM": (MLPClassifier(column_types={"body": "text"}, random_state=0), ["body"], Y > 0),
    "a table": (MLPRegressor(column_types=TYPES, epochs=3, members=2, random_state=0), X.columns, Y),
    "one-hot levels first": (LinearRegression(column_types=TYPES, alpha=1.0), X.columns, Y),
    "three classes": (LogisticRegression(column_types=TYPES), ["title", "body"], np.sign(Y)),
}


def without_word(text, word):
    """The text without this word, whatever marks stand around it; and how often it had the word."""

    def is_repeat(other):
        return (other.strip(",'") or other).casefold() == (word.strip(",'") or word).casefold()

    rest = WRITTEN_WORD.sub(lambda found: "" if is_repeat(found[0]) else found[0], text)
    return rest, sum(map(is_repeat, WRITTEN_WORD.findall(text)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_a_words_contribution_is_what_the_prediction_loses_without_it(case, monkeypatch):
    model, columns, y = CASES[case]
    model.fit(X[columns], y)
    owners, copies, repeats = [], [], []
    for number, row in enumerate(NEW[columns].iter_rows(named=True)):
        for name in (name for name in columns if name in TYPES):
            for word in WRITTEN_WORD.findall(row[name]):
                rest, count = without_word(row[name], word)
                owners.append(number)
                copies.append(row | {name: rest})
                repeats.append(count)
    if hasattr(model, "classes_"):
        whole, without = (
            model.predict_log_proba(NEW[columns])[owners],
            model.predict_log_proba(pl.DataFrame(copies)),
        )
        pair = np.argsort(-whole)[:, :2] if whole.shape[1] > 2 else np.array([[1, 0]])
        expected = np.take_along_axis(whole - without, pair, axis=1) @ [1, -1]
    else:
        expected = model.predict(NEW[columns])[owners] - model.predict(pl.DataFrame(copies))

    monkeypatch.setattr(words, "_WORTH_SHARING", 0)
    monkeypatch.setattr(words, "_CHARACTERS_A_BLOCK", 5_000)
    found = model.explain(NEW[columns], words=True)
    assert found["row"].to_list() == owners and np.abs(expected).max() > 0.1 and max(repeats) > 1
    np.testing.assert_allclose(found["contribution"], expected / repeats, atol=1e-4)
    unseen = model.explain(NEW[columns][:1].with_columns(body=pl.lit("\u200d fine")), words=True)
    assert unseen.filter(column="body")["contribution"][0] == 0
