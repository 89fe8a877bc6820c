"""Photos as people have them: folders, lists of paths or images, and a table's column of paths."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from report_pages import titles
from tiny_encoders import photo_folder, photos

from plainnet import LogisticRegression, MLPClassifier, compare, read_images, read_table
from plainnet.support.errors import InputError


def test_every_form_of_the_same_photos_gives_the_same_model(tmp_path):
    paths, labels = photo_folder(tmp_path, 24)
    files, images = [tmp_path / path for path in paths], photos(24)[0]
    frame = read_images(tmp_path)
    assert sorted(frame.rows()) == sorted(zip(map(str, files), labels, strict=True))
    forms = [
        files,
        list(map(str, files)),
        images,
        np.array(list(map(str, files))),
        pd.Series(files),
        pd.DataFrame({"file": images}),
        pl.DataFrame({"file": list(map(str, files))}),
    ]
    models = [MLPClassifier(epochs=20, members=2, random_state=0).fit(each, labels) for each in forms]
    assert models[0].predict(photos(8, seed=1)[0]).tolist() == labels[:8]
    for model, form in zip(models, forms[::-1], strict=True):
        np.testing.assert_array_equal(model.predict_proba(form), models[0].predict_proba(files))


def test_the_folders_name_in_a_path_is_not_learnt(tmp_path):
    images, _ = photos(160)
    labels = np.random.default_rng(0).choice(["cat", "dog"], 160).tolist()
    for label in set(labels):
        (tmp_path / label).mkdir()
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        image.save(tmp_path / label / f"{number}.png")
    frame = read_images(tmp_path).sample(fraction=1, shuffle=True, seed=0)
    assert MLPClassifier(epochs=5, random_state=0).fit(frame[:100], "label").score(frame[100:], "label") < 0.7


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_paths_are_relative_to_their_tables_file(plainnet, tmp_path, slash, view):  # noqa: F811
    paths, labels = photo_folder(tmp_path / "data", 60)
    table = pl.DataFrame({"picture": [path.replace("/", slash) for path in paths], "colour": labels})
    table.write_csv(tmp_path / "data" / "t.csv")
    assert read_table("data/t.csv")["picture"].to_list() == [str(tmp_path / "data" / path) for path in paths]
    flags = "--target", "colour", "--effort", "quick", "--out", "m", "--report", "r.html", "--json"
    fitted = plainnet("fit", "data/t.csv", *flags)
    assert fitted.json["metrics"]["accuracy"] == 1
    assert {"The classes", "First-layer weights"} <= titles(view(tmp_path / "r.html"))
    assert pl.read_csv(plainnet("predict", "m", "data/t.csv").out.encode())["prediction"].to_list() == labels
    (tmp_path / "data" / paths[7]).unlink()
    assert "007.png does not exist" in plainnet("predict", "m", "data/t.csv").err


def test_paths_that_lead_nowhere_are_refused():
    X = pl.DataFrame(
        {"photo": [f"{'ab'[row % 2]}/{row}.jpg" for row in range(30)], "size": np.arange(30.0) % 7}
    )
    for given in (X, X["photo"].to_list(), X.with_columns(photo="my own photos/" + pl.col("photo"))):
        with pytest.raises(InputError, match=r"names image files, but .* do not exist"):
            MLPClassifier(epochs=1).fit(given, np.arange(30) % 2)
    MLPClassifier(epochs=1, column_types={"photo": "text"}).fit(X, np.arange(30) % 2)
    with pytest.raises(InputError, match="does not exist"):
        MLPClassifier(epochs=1, column_types={"photo": "image"}).fit(X, np.arange(30) % 2)


def test_held_out_rows_say_whether_pixels_help_a_table():
    images, colours = photos(200)
    X = pd.DataFrame({"photo": images, "size": np.random.default_rng(0).normal(size=200)})
    for y, winner in ((np.array(colours), "pixels"), (X["size"].to_numpy() > 0, "columns")):
        model = MLPClassifier(random_state=0).fit(X[:150], y[:150])
        assert model.candidates_.sort("weight")["name"][-1] == winner
        assert model.score(X[150:], y[150:]) > 0.9


def test_linear_models_rivals_and_drift_read_a_column_of_photos():
    images, labels = photos(60)
    model = LogisticRegression().fit(images[:40], labels[:40])
    assert model.predict(images[40:]).tolist() == labels[40:]
    dark = [image.point(lambda value: value // 3) for image in images]
    assert [model.drift(each)["drifted"][0] for each in (images[40:], dark)] == [False, True]
    ranking = compare(images, labels, models=["mlp", "cnn"])
    assert ranking["accuracy"].to_list() == [1, 1]
