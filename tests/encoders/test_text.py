import dataclasses
import logging
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from plainnet.encoders.terms import tokens, vocabulary
from plainnet.encoders.terms.tokens import tokenise
from plainnet.encoders.text import fit_text
from plainnet.support.errors import InputError, InvariantError

ENCODINGS = ["counts", "tfidf", "subword"]


def by_term(encoder, matrix):
    terms = encoder.terms()
    return [{terms[column]: row[column] for column in np.flatnonzero(row)} for row in matrix.toarray()]


def random_texts(count, seed=0):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcdeé"), rng.integers(1, 8))) for _ in range(2000)]
    return [" ".join(words[rank % 2000] for rank in rng.zipf(1.3, rng.integers(0, 30))) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello,  WORLD!\n42nd", ["hello", "world", "42nd"]),
        ("Straße ΟΔΟΣ οδος", ["strasse", "οδοσ", "οδοσ"]),
        ("don’t 'quote' don't", ["don't", "quote", "don't"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया"]),
        ("我爱iPhone手机。", ["我", "爱", "iphone", "手", "机"]),
        ("안녕 세상", ["안녕", "세상"]),
        ("good👍👍❤️ ❤", ["good", "👍", "👍", "❤", "❤"]),
        ("\ufeffsoft\u00adware\u00a0a\u200bb\x00c\ud800", ["software", "a", "b", "c"]),
        ("x" * 70, ["x" * 32, "x" * 32, "x" * 6]),
        (" \t ", []),
    ],
)
def test_tokens(text, expected):
    assert tokenise(text) == expected


def test_punctuation_can_be_kept():
    assert tokenise("Why? ’Tis rock'n'roll!!", True) == ["why", "?", "'", "tis", "rock'n'roll", "!", "!"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_vietnamese_is_the_same_composed_decomposed_or_in_capitals(encoding):
    texts = ["giảng viên nhiệt tình", "thầy dạy rất dễ hiểu"]
    encoder, matrix = fit_text(texts, encoding)
    decomposed = [unicodedata.normalize("NFD", text) for text in texts]
    assert decomposed != texts and "nhiệt" in encoder.terms()
    for variant in (decomposed, [text.upper() for text in decomposed]):
        np.testing.assert_array_equal(encoder.encode_texts(variant).toarray(), matrix.toarray())
        assert fit_text(variant, encoding)[0].terms() == encoder.terms()


def test_counts_match_scikit_learn():
    texts, new_texts = random_texts(1500), random_texts(100, seed=1)
    encoder, matrix = fit_text(texts, "counts")
    oracle = CountVectorizer(analyzer=str.split).fit(texts)
    assert sorted(encoder.terms()) == sorted(oracle.vocabulary_)
    order = [oracle.vocabulary_[term] for term in encoder.terms()]
    assert (matrix != oracle.transform(texts)[:, order]).nnz == 0
    assert (encoder.encode_texts(new_texts) != oracle.transform(new_texts)[:, order]).nnz == 0


def test_tfidf_is_count_times_log_of_n_over_df():
    encoder, matrix = fit_text(["the cat cat", "the dog", "the cat", "The"], "tfidf")
    assert by_term(encoder, matrix) == [
        {"cat": pytest.approx(2 * np.log(4 / 2))},
        {"dog": pytest.approx(np.log(4 / 1))},
        {"cat": pytest.approx(np.log(4 / 2))},
        {},
    ]


def test_subword_matches_scikit_learns_word_and_character_tfidf():
    def words(text):
        return text.split() + [" ".join(pair) for pair in pairwise(text.split())]

    def pieces(text):
        padded = [f" {word} " for word in text.split()]
        return [f"[{w[i : i + n]}]" for w in padded for n in range(2, 6) for i in range(len(w) - n + 1)]

    texts = random_texts(1500)
    encoder, matrix = fit_text(texts, "subword")
    terms, split = encoder.terms(), encoder.word_count
    for analyzer, part in ((words, slice(split)), (pieces, slice(split, None))):
        oracle = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True)
        expected = oracle.fit_transform(texts)
        assert sorted(terms[part]) == sorted(oracle.vocabulary_)
        assert abs(matrix[:, part] - expected[:, [oracle.vocabulary_[t] for t in terms[part]]]).max() < 1e-6


@given(st.lists(st.none() | st.text(max_size=60), min_size=1, max_size=8), st.sampled_from(ENCODINGS))
def test_any_text_encodes_the_same_alone_in_company_and_decomposed(texts, encoding):
    encoder, matrix = fit_text(texts, encoding)
    matrix.check_format()
    assert (matrix.dtype, matrix.indices.dtype, matrix.indptr.dtype) == (np.float32, np.int32, np.int32)
    assert matrix.shape == (len(texts), len(encoder.terms())) and np.isfinite(matrix.data).all()
    for text, row in zip(texts, matrix.toarray(), strict=True):
        alone = encoder.encode_texts([unicodedata.normalize("NFD", text or "")])
        np.testing.assert_array_equal(alone.toarray()[0], row)


@given(st.text(max_size=80))
def test_counts_are_of_the_tokens(text):
    assert by_term(*fit_text([text], "counts")) == [Counter(tokenise(text))]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_empty_missing_and_unknown_texts_are_rows_of_zeros(encoding):
    encoder, _ = fit_text(pl.Series(["some words", None, "more"]), encoding)
    matrix = encoder.encode_texts(["", None, "  ", "未知"])
    assert matrix.shape == (4, encoder.width) and matrix.nnz == 0
    assert encoder.encode_texts([]).shape == (0, encoder.width)
    assert fit_text(["", None], encoding)[0].encode_texts(["words"]).shape == (1, 0)


def test_the_cap_keeps_the_commonest_terms_and_says_so(caplog):
    texts = random_texts(300)
    with caplog.at_level(logging.INFO, "plainnet"):
        encoder, _ = fit_text(texts, "counts", max_terms=50)
    frequencies = Counter(word for text in texts for word in set(text.split()))
    assert [frequencies[term] for term in encoder.terms()] == [n for _, n in frequencies.most_common(50)]
    assert "50 most common" in caplog.text


def test_a_late_class_keeps_its_words_when_terms_are_too_many_to_count(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_CANDIDATES", 100)
    texts = [f"{'early' if row < 500 else 'late'} id{row}" for row in range(1000)]
    encoder, matrix = fit_text(texts, "tfidf")
    assert encoder.width == 100
    assert by_term(encoder, matrix)[-1]["late"] == pytest.approx(np.log(2))


def test_the_vocabulary_keeps_no_trace_of_word_or_row_order():
    first = fit_text(["my secret is safe", "another row"], "counts")[0]
    second = fit_text(["row another", "safe is secret my"], "counts")[0]
    assert first.vocabulary == second.vocabulary


def test_too_much_text_is_refused(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_CHARACTERS", 10)
    with pytest.raises(InputError, match="12 characters; the limit is 10"):
        fit_text(["six ch", "six ch"], "counts")


def test_an_unknown_encoding_lists_the_known_ones():
    with pytest.raises(InvariantError, match="counts, tfidf, subword"):
        fit_text(["a"], "bert")


@pytest.mark.parametrize(
    "change",
    [
        {"vocabulary": "a\nb\nc\n"},
        {"vocabulary": "a\na\n"},
        {"word_count": 3},
        {"word_count": -1},
        {"weights": np.ones(2)},
        {"weights": np.array([1, np.nan], np.float32)},
    ],
)
def test_an_altered_encoder_is_refused(change):
    encoder, _ = fit_text(["a b"], "counts")
    with pytest.raises((InvariantError, InputError), match="vocabulary"):
        dataclasses.replace(encoder, **change).encode_texts(["a"])
