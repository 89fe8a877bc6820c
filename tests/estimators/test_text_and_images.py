"""Text, sparse matrices and images, from raw input to a reloaded model."""

import json
import tracemalloc
import unicodedata

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy import sparse
from typer.testing import CliRunner

from plainnet import MLPClassifier, MLPRegressor, load
from plainnet.cli.app import app
from plainnet.io.images.reading import read_pixels

TOPICS = ["nhiệt tình", "नमस्ते", "手机", "😀"]


def reviews(count, seed, labels=None):
    """Random words, with each topic that the row's indicator names somewhere among them."""
    rng = np.random.default_rng(seed)
    labels = np.eye(4, dtype=int)[rng.integers(0, 4, count)] if labels is None else labels
    rows = [
        [f"w{word}" for word in rng.integers(0, 200, 8)] + list(np.compress(row, TOPICS)) for row in labels
    ]
    return [" ".join(rng.permutation(words)) for words in rows], labels


def squares(count, seed):
    """Noisy colour images, in which the class is the channel that has a bright square."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 120, (count, 12, 12, 3), np.uint8), np.arange(count) % 3
    for image, label, (top, left) in zip(images, labels, rng.integers(1, 5, (count, 2)), strict=True):
        image[top : top + 7, left : left + 7, label] += 130
    return images, labels


def reloaded(model, folder):
    model.save(folder / "model.plainnet")
    return load(folder / "model.plainnet")


@pytest.mark.parametrize(
    "settings", [{}, {"text_encoding": "counts"}, {"text_encoding": "tfidf"}, {"recipe": "textbook"}], ids=str
)
def test_texts_in_any_script_are_learnt_and_reloaded(settings, tmp_path):
    (X, y), (X_new, y_new) = reviews(400, 0), reviews(100, 1)
    model = MLPClassifier(random_state=0, **settings).fit(X, y.argmax(axis=1))
    assert model.score(X_new, y_new.argmax(axis=1)) >= 0.9
    decomposed = [unicodedata.normalize("NFD", text) for text in X_new]
    np.testing.assert_array_equal(
        reloaded(model, tmp_path).predict_proba(decomposed), model.predict_proba(X_new)
    )
    np.testing.assert_allclose(model.predict_proba(["", "never seen"]).sum(axis=1), 1, rtol=1e-6)
    content = (tmp_path / "model.plainnet").read_bytes()
    assert not any(text.encode() in content for text in X)


def test_the_textbook_keeps_exact_tfidf_and_the_dense_rule():
    X, y = reviews(40, 0)
    settings = MLPClassifier(recipe="textbook", epochs=1).fit(X, y.argmax(axis=1)).settings_
    assert (settings["text_encoding"], settings["lazy_sparse"], settings["term_rate"]) == ("tfidf", False, 0)


def test_a_few_dozen_texts_are_enough():
    (X, y), (X_new, y_new) = reviews(32, 0), reviews(100, 1)
    assert MLPClassifier(random_state=0).fit(X, y.argmax(axis=1)).score(X_new, y_new.argmax(axis=1)) >= 0.9


def test_texts_with_no_words_give_the_class_shares():
    model = MLPClassifier(column_types={"text": "text"}, random_state=0)
    model.fit(pl.DataFrame({"text": ["\u200b"] * 40}), [0, 0, 0, 1] * 10)
    np.testing.assert_allclose(model.predict_proba([{"text": "new"}]), [[0.75, 0.25]], atol=0.03)


def test_several_labels_a_row():
    labels = np.random.default_rng(0).integers(0, 2, (500, 4))
    X, _ = reviews(500, 1, labels)
    model = MLPClassifier(random_state=0).fit(X[:400], labels[:400])
    assert (model.predict(X[400:]) == labels[400:]).mean(axis=0).min() >= 0.9


@pytest.mark.parametrize("with_price", [False, True])
def test_free_text_is_recognised_and_used_beside_numbers(with_price):
    X, topics = reviews(700, 0)
    price = np.random.default_rng(1).normal(size=700) * with_price
    y = topics @ [0, 1, 2, 3] + price
    frame = pl.DataFrame({"review": X} | ({"price": price} if with_price else {}))
    model = MLPRegressor(random_state=0).fit(frame[:600], y[:600])
    assert model.model_.schema.names("text") == ["review"]
    assert model.score(frame[600:], y[600:]) > 0.9  # either column alone explains about half


def test_real_questions_are_classified_about_as_well_as_by_a_linear_svm(shared_data):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    frame = pl.read_csv(shared_data / "text" / "trec6_train.csv.gz")
    X, y = frame["text"].to_list(), frame["label"].to_numpy()
    peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC()).fit(X[:2000], y[:2000])
    model = MLPClassifier(random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > peer.score(X[2000:], y[2000:]) - 0.01


@pytest.mark.parametrize("width", [50, 100_000])
def test_a_sparse_matrix_is_learnt_and_never_made_dense(width):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 3000)
    columns = np.column_stack([y, rng.integers(3, width, (3000, 4))])
    X = sparse.coo_matrix(
        (np.full(15_000, 7), (np.arange(15_000) // 5, columns.ravel())), (3000, width)
    ).tocsc()
    MLPClassifier(epochs=1).fit(X[:50, :50], y[:50])  # imports and kernels
    tracemalloc.start()
    model = MLPClassifier(random_state=0, epochs=4, members=1).fit(X[:2800], y[:2800])
    accuracy, peak = model.score(X[2800:], y[2800:]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy >= 0.98 and peak < 300e6  # the wide one would take 1.1 GB as float32


@pytest.mark.parametrize("recipe", ["auto", "textbook"])
def test_images_are_learnt_and_reloaded(recipe, tmp_path):
    (X, y), (X_new, y_new) = squares(36 if recipe == "auto" else 900, 0), squares(60, 1)
    model = MLPClassifier(recipe=recipe, random_state=0).fit(X, y)
    assert model.score(X_new, y_new) >= 0.95
    np.testing.assert_array_equal(
        reloaded(model, tmp_path).predict_proba(X_new / 255), model.predict_proba(X_new)
    )


def test_a_number_is_read_from_images():
    rng = np.random.default_rng(0)
    heights = rng.integers(1, 10, 300)
    X = (np.arange(10)[:, None] < heights[:, None, None]) * 150 + rng.integers(0, 99, (300, 10, 10))
    assert MLPRegressor(random_state=0).fit(X[:250], heights[:250]).score(X[250:], heights[250:]) > 0.95


def test_the_default_beats_softmax_regression_on_grey_images(fashion_mnist):
    found = read_pixels(fashion_mnist / "train-images-idx3-ubyte.gz")
    X, y = found.images[:6000, ..., 0], found.labels[:6000]
    softmax = MLPClassifier((), recipe="textbook", random_state=0).fit(X[:3000], y[:3000])
    model = MLPClassifier(random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > max(0.82, softmax.score(X[3000:], y[3000:]))


def test_folders_of_photos_on_the_command_line(tmp_path):
    def write(folder, images, names):
        for row, (image, name) in enumerate(zip(images, names, strict=True)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).resize((20 + row % 7, 24)).save(folder / name)
        (folder / ".DS_Store").write_bytes(b"\0")

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        return result.stdout

    colours, (X, y), (X_new, y_new) = np.array(["red", "green", "blue"]), squares(45, 0), squares(6, 1)
    names = [f"new{row}.jpg" for row in range(6)]
    write(tmp_path / "photos", X, [f"{colour}/{row}.png" for row, colour in enumerate(colours[y])])
    write(tmp_path / "new", X_new, names)
    model, out = tmp_path / "model.plainnet", tmp_path / "out.csv"
    assert json.loads(run("fit", tmp_path / "photos", "--out", model, "--json"))["metrics"]["accuracy"] == 1
    run("predict", model, tmp_path / "new", "--out", out)
    assert pl.read_csv(out).select("file", "prediction").rows() == list(
        zip(names, colours[y_new], strict=True)
    )


def test_text_typed_without_accents_is_still_understood(shared_data):
    train, test = (pl.read_csv(shared_data / f"text/uit_vsfc_{part}.csv.gz") for part in ("train", "dev"))
    model = MLPClassifier(random_state=0).fit(train["sentence"][:3000], train["sentiment"][:3000])
    decomposed = (unicodedata.normalize("NFD", text.replace("đ", "d")) for text in test["sentence"])
    bare = ["".join(each for each in text if not unicodedata.combining(each)) for text in decomposed]
    with_them, without = (model.score(texts, test["sentiment"]) for texts in (test["sentence"], bare))
    assert with_them > 0.88 and without > with_them - 0.02


def test_an_accent_that_changes_the_meaning_still_counts():
    texts = [f"{word} {filler}" for word in ("má", "mà", "ma") for filler in "abcdefghij"]
    model = MLPClassifier(random_state=0).fit(texts, np.repeat([0, 1, 2], 10))
    assert model.predict(["má z", "mà z", "ma z"]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ["text", "images"])
def test_labels_that_are_noise_get_no_confident_probability(kind):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 256, (900, 8, 8), np.uint8)
    X = X if kind == "images" else [" ".join(f"w{each}" for each in image[0]) for image in X]
    model = MLPClassifier(random_state=0).fit(X[:600], rng.integers(2, size=600))
    assert model.predict_proba(X[600:]).max(axis=1).mean() < 0.62


@pytest.mark.parametrize("by_side", [True, False])
def test_images_are_mirrored_only_where_held_out_rows_allow(by_side):
    rng = np.random.default_rng(0)
    images, y = rng.integers(0, 90, (160, 16, 16), np.uint8), np.arange(160) % 2
    for image, label, top, left in zip(images, y, *rng.integers(1, 11, (2, 160)), strict=True):
        if by_side:
            image[top : top + 3, 9 * label + left // 3 :][:, :3] = 255
        else:
            image[top : top + (1, 5)[label], left : left + (5, 1)[label]] = 255
    found = MLPClassifier(random_state=0).fit(images, y).candidates_
    weights, losses = (dict(found.select("name", each).rows()) for each in ("weight", "loss"))
    assert weights["mirrored"] == 0 if by_side else losses["mirrored"] < losses["plain"]
