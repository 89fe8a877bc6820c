"""Models on pretrained features, from Python and from the command line."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from report_pages import titles
from sklearn.linear_model import LogisticRegression
from tiny_encoders import MINI, WORDS, photo_folder, photos, tiny

from plainnet import BlendRegressor, MLPClassifier, MLPRegressor, load
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.encoders import pretrained
from plainnet.support.errors import InputError

QUICK = {"effort": "quick", "random_state": 0}


def test_few_labels_go_further_with_an_encoder(shared_data, report):
    train, test = (pl.read_csv(shared_data / f"text/banking77_{part}.csv.gz") for part in ("train", "test"))
    kinds = pl.col("category").is_in(train["category"].unique(maintain_order=True)[::4].to_list())
    train, test = (
        train.filter(kinds).group_by("category", maintain_order=True).head(4),
        test.filter(kinds)[::3],
    )
    plain, model = (
        MLPClassifier(pretrained=each, random_state=0).fit(train, "category") for each in (None, MINI)
    )
    assert model.candidates_["name"].to_list() == ["both", "pretrained", "subwords"]
    assert model.score(test, "category") > plain.score(test, "category") + 0.08

    (encoder,) = model.model_.leader.plan.of_type(pretrained.PretrainedEncoder)
    seen, unseen = (encoder.extractor.features(each["text"].to_list()) for each in (train, test))
    linear = LogisticRegression().fit(seen, train["category"]).score(unseen, test["category"])
    assert model.score(test, "category") > linear - 0.02
    page = report(model, test, "category")
    assert "with the same pretrained features" in page.inner_text("body")
    assert "validation loss rose" not in page.inner_text("body")
    assert "Words that weigh most in “text”" in titles(page)


def test_an_encoder_also_learns_the_texts_without_their_accents():
    """The tiny encoder knows only "très", so to it "tres" is the same as any other unknown word."""
    texts = [f"{word} {filler}" for word in ("très", "bad") for filler in WORDS[5:] * 3]
    model = MLPClassifier(pretrained=tiny(), random_state=0).fit(texts, [text[0] for text in texts]).model_
    (alone, *_) = (
        each for each in model.members if len(each.plan.encoders) == 1 and each.plan.inputs.numbers
    )
    chances = replace(model, members=(alone,)).predict(
        conform_table(["tres film", "très film"], model.schema)
    )
    assert chances[:, 1].min() > 0.95


def test_auto_takes_a_multilingual_encoder_only_for_other_languages(manifest, shared_data):
    for name in ("sst2", "banking77", "trec6", "sms_spam", "uit_vsfc"):
        entry = manifest[name]
        texts = pl.read_csv(shared_data / entry.get("file", entry.get("files", {}).get("train")))[
            entry["text"][0]
        ]
        for some in (texts, texts[:: len(texts) // 40]):
            ((_, chosen),) = pretrained.choose_encoders("auto", infer_table(some.to_list()))
            assert chosen == (pretrained.MULTILINGUAL if name == "uit_vsfc" else pretrained.ENGLISH)


@pytest.mark.parametrize("kind", [MLPRegressor, BlendRegressor])
def test_texts_and_photos_beside_a_tables_columns(kind, tmp_path, report):
    paths, colours = photo_folder(tmp_path, 120)
    rng = np.random.default_rng(0)
    size, good = rng.random(120), rng.random(120) < 0.5
    X = pl.DataFrame(
        {
            "size": size,
            "photo": [None, *(str(tmp_path / path) for path in paths[1:])],
            "note": ["the good film" if each else "bad and slow day" for each in good],
        }
    )
    y = 3 * size + good + 2 * (np.array(colours) == "red")
    model = kind(pretrained={"photo": tiny("dinov2"), 2: tiny()}, column_types={"note": "text"}, **QUICK).fit(
        X[:90], y[:90]
    )
    assert model.score(X[90:], y[90:]) > 0.9
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), predicted := model.predict(X))
    np.testing.assert_allclose(model.explain(X[:9]).sum_horizontal(), predicted[:9], atol=1e-4)
    assert not model.drift(X[90:])["drifted"].any()
    assert "Importance of each column" in titles(report(model, X[90:], y[90:]))
    with pytest.raises(InputError, match="plainnet serve"):
        model.to_onnx(tmp_path / "graph")


def test_an_array_of_pixels_may_go_through_an_encoder(report):
    images, labels = photos(40)
    X = np.array([each.resize((16, 16)) for each in images])
    model = MLPClassifier(pretrained=tiny("vit"), **QUICK).fit(X[:30], labels[:30])
    assert model.predict(X[30:]).tolist() == labels[30:]
    assert model.explain(X[:2]).columns == ["image", "baseline"]
    assert "First-layer weights" not in titles(report(model, X, labels[::-1]))


def test_a_folder_of_photos_from_the_command_line(plainnet, tmp_path, view):  # noqa: F811
    photo_folder(tmp_path / "old", 60)
    paths, labels = photo_folder(tmp_path / "new", 6, seed=1)
    arguments = "fit", "old", "--pretrained", tiny("dinov2"), "--out", "m", "--report", "r.html", "--json"
    assert plainnet(*arguments).json["metrics"]["accuracy"] == 1
    assert "The classes" in titles(view(tmp_path / "r.html"))
    found = pl.read_csv(plainnet("predict", "m", "new").out.encode())
    assert dict(found.select("file", "prediction").rows()) == dict(zip(paths, labels, strict=True))
    assert plainnet("evaluate", "m", "new", "--json").json["metrics"]["accuracy"] == 1
    assert "tiny-dinov2" in plainnet("inspect", "m").out
    assert plainnet("drift", "m", "new", "--fail-on-drift").code == 0
    assert "--pretrained" in plainnet("fit", "old", "--model", "linear", "--pretrained", "auto").err


@pytest.mark.parametrize("more", [[], ["--stream"], ["--checkpoint", "progress"], ["--time-limit", "30"]])
def test_every_way_to_train_takes_an_encoder(plainnet, more):  # noqa: F811
    rows = [
        (f"the {word} film " + "day " * (row % 25), word) for row in range(150) for word in ("good", "bad")
    ]
    pl.DataFrame(rows, ["note", "y"], orient="row").write_csv("notes.csv")
    arguments = "fit", "notes.csv", "--target", "y", "--pretrained", f"note={tiny()}", "--json", *more
    assert (first := plainnet(*arguments).json["metrics"])["accuracy"] > 0.95
    if "--checkpoint" in more:
        assert plainnet(*arguments).json["metrics"] == pytest.approx(first, rel=1e-4)


def test_partial_fit_takes_an_encoder():
    model = MLPClassifier(pretrained=tiny(), random_state=0)
    for _ in range(30):
        model.partial_fit(["good film", "bad day"] * 8, [1, 0] * 8, classes=[0, 1])
    assert model.predict(["good film", "bad day"]).tolist() == [1, 0]
