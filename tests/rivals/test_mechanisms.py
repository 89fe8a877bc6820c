"""Each neural rival learns a task that its mechanism is for."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from plainnet.rivals import CNN, LSTM, RNN, TabNet, TabTransformer

FILLERS = ["the", "old", "very", "then", "once", "here", "again", "so"]


def who_bites_whom(count, gap, seed):
    """Both classes have the same words. Only the order of "dog" and "man", `gap` words apart, differs."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    texts = []
    for label in labels:
        first, second = ("dog", "man") if label else ("man", "dog")
        before, between, after = (
            rng.choice(FILLERS, size) for size in (rng.integers(3), gap, rng.integers(3))
        )
        texts.append(" ".join([*before, first, *between, second, *after]))
    return texts, labels


@pytest.mark.parametrize(("rival", "gap"), [(CNN, 1), (LSTM, 5), (RNN, 1)])
def test_word_order_is_learned_where_a_bag_of_words_cannot(rival, gap):
    (X, y), (X_new, y_new) = who_bites_whom(500, gap, 0), who_bites_whom(300, gap, 1)
    assert make_pipeline(CountVectorizer(), LogisticRegression()).fit(X, y).score(X_new, y_new) < 0.6
    assert (rival(epochs=8).fit(X, y).predict(X_new) == y_new).mean() > 0.95


def test_text_rivals_read_the_other_columns_too():
    texts, order = who_bites_whom(600, 0, 0)
    amount = np.random.default_rng(1).normal(size=600)
    X, y = pl.DataFrame({"note": texts, "amount": amount}), 2.0 * order + amount
    model = CNN(epochs=10, column_types={"note": "text"}).fit(X[:500], y[:500])
    assert np.std(model.predict(X[500:]) - y[500:]) < 0.5  # either column alone leaves 1


def test_tabnet_masks_find_the_useful_columns_among_noise():
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 12)), schema=list("abcdefghijkl"))
    y = (X["c"] + X["h"].abs() > 0.8).to_numpy()
    model = TabNet(epochs=20).fit(X[:2500], y[:2500])
    masks = model.masks(X[2500:])
    assert (model.predict(X[2500:]) == y[2500:]).mean() > 0.93
    assert masks.columns == X.columns
    np.testing.assert_allclose(masks.sum_horizontal(), 1, rtol=1e-5)
    shares = masks.mean().row(0, named=True)
    assert set(sorted(shares, key=shares.get)[-2:]) == {"c", "h"}
    assert shares["c"] + shares["h"] > 0.6  # an even spread would give them 0.17
    assert (masks.to_numpy() == 0).mean() > 0.2


def test_tabtransformer_learns_categories_that_mean_nothing_alone():
    left, right = np.random.default_rng(0).integers(4, size=(2, 1200))
    X = pl.DataFrame({"left": [f"l{code}" for code in left], "right": [f"r{code}" for code in right]})
    y = (left + right) % 2
    model = TabTransformer(epochs=6).fit(X[:1000], y[:1000])
    assert (model.predict(X[1000:]) == y[1000:]).mean() > 0.98


def test_the_image_cnn_finds_a_shape_wherever_it_stands():
    rng = np.random.default_rng(0)
    images, upright = rng.integers(60, size=(500, 12, 12), dtype=np.uint8), rng.integers(2, size=500)
    for image, label in zip(images, upright, strict=True):
        row, column = rng.integers(9, size=2)
        (image if label else image.T)[row : row + 3, column] = 255
    flat = images.reshape(500, -1) / 255
    assert LogisticRegression().fit(flat[:400], upright[:400]).score(flat[400:], upright[400:]) < 0.8
    model = CNN(epochs=6).fit(images[:400], upright[:400])
    assert (model.predict(images[400:]) == upright[400:]).mean() > 0.95
