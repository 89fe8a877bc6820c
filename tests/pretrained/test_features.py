"""Frozen encoders against transformers, and how their features are found, shared and kept."""

import json
import logging
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_encoders import MINI, WORDS, photos, tiny
from tokenizers import Tokenizer

from plainnet import MLPClassifier, Predictor, load
from plainnet.io.images.files import Photo
from plainnet.io.images.tones import Tones
from plainnet.pretrained import features, store, whereabouts
from plainnet.pretrained.architectures import ARCHITECTURES
from plainnet.pretrained.batches import run_batches
from plainnet.pretrained.photos import PhotoModel
from plainnet.pretrained.source import find_source
from plainnet.pretrained.texts import TextModel
from plainnet.support.errors import InputError

RNG = np.random.default_rng(0)
TEXTS = [" ".join(RNG.choice(WORDS, length)) for length in (1, 3, 3, 7, 3, 40, 150)]
X, Y = ["good film", "the good day", "bad film", "the bad day"] * 5, [1, 1, 0, 0] * 5


def of_modality(modality):
    return pytest.mark.parametrize(
        "kind", [k for k, own in ARCHITECTURES.items() if own.modality == modality]
    )


def run(model, cells):
    found = np.empty((len(cells), model.width), np.float32)
    for rows, vectors in run_batches(list(model.batches(cells)), 2):
        found[list(rows)] = vectors
    return found


def by_transformers(folder, texts):
    model = transformers.AutoModel.from_pretrained(folder).eval()
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    tokenizer.no_padding()
    with torch.no_grad():
        states = (model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state for text in texts)
        return np.array([each[0].mean(0).numpy() for each in states])


@of_modality("text")
def test_a_texts_features_are_those_of_transformers(kind):
    expected, source = by_transformers(tiny(kind), TEXTS), find_source(tiny(kind))
    np.testing.assert_allclose(run(TextModel(source, 256, quantised=False), TEXTS), expected, atol=2e-5)
    np.testing.assert_allclose(run(TextModel(source, 256), TEXTS), expected, atol=0.1)


@of_modality("image")
def test_a_photos_features_are_those_of_transformers(kind):
    pixels = RNG.integers(0, 256, (7, 224, 224, 3), np.uint8)
    values = (pixels / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.25]
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(tiny(kind)).eval()
        states = model(torch.tensor(values).float().permute(0, 3, 1, 2)).last_hidden_state
    expected = torch.hstack([states[:, 0], states[:, 1:].mean(1)]).numpy()
    cells, source = [Photo(Image.fromarray(each)) for each in pixels], find_source(tiny(kind))
    np.testing.assert_allclose(
        run(PhotoModel(source, 224, Tones(), quantised=False), cells), expected, atol=5e-5
    )
    np.testing.assert_allclose(run(PhotoModel(source, 224, Tones()), cells), expected, atol=0.2)


def test_eight_bits_keep_a_real_encoders_features():
    texts, source = (
        ["My card was stolen.", "What a dull, overlong film!", "Où est la gare ?"],
        find_source(MINI),
    )
    found, expected = run(TextModel(source, 256), texts), by_transformers(source.folder, texts)
    cosines = (found * expected).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)
    assert cosines.min() > 0.98


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The texts that reach a model, which starts with nothing kept."""
    seen, batches = [], TextModel.batches
    monkeypatch.setattr(store, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(TextModel, "batches", lambda self, texts: seen.extend(texts) or batches(self, texts))
    features._recent.clear()
    return seen


def fit(pretrained, X=X, y=Y):
    return MLPClassifier(pretrained=pretrained, epochs=3, random_state=0).fit(X, y)


def test_each_text_is_encoded_once_and_only_training_rows_are_kept_on_disk(encoded, tmp_path):
    expected = fit(tiny()).predict_proba([*X, "kind day"])
    assert sorted(encoded) == sorted({*X, "kind day"})
    features._recent.clear()
    encoded.clear()
    np.testing.assert_array_equal(fit(tiny()).predict_proba([*X, "kind day"]), expected)
    assert encoded == ["kind day"]
    assert b"film" not in (tmp_path / "features.sqlite").read_bytes()
    fit(tiny(seed=1))  # other weights under the same name
    assert sorted(encoded) == sorted({*X, "kind day"})


def test_a_damaged_store_is_done_without(encoded, tmp_path):
    expected = fit(tiny()).predict_proba(X)
    features._recent.clear()
    (tmp_path / "features.sqlite").write_bytes(b"no database" * 100)
    np.testing.assert_array_equal(fit(tiny()).predict_proba(X), expected)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE features SET vector = zeroblob(length(vector))",
        "UPDATE features SET vector = 'text'",
        "UPDATE features SET (vector, checksum) = (SELECT vector, checksum FROM features LIMIT 1)",
        "ALTER TABLE features DROP COLUMN checksum",
    ],
)
def test_a_vector_that_fails_its_checksum_is_made_again(encoded, tmp_path, damage):
    expected = fit(tiny()).predict_proba(X)
    with closing(sqlite3.connect(tmp_path / "features.sqlite")) as database, database:
        database.execute(damage)
    for is_mended in (False, True):
        features._recent.clear()
        encoded.clear()
        np.testing.assert_array_equal(fit(tiny()).predict_proba(X), expected)
        assert bool(encoded) != is_mended


def test_the_store_can_be_switched_off(encoded, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAINNET_FEATURE_STORE", "off")
    fit(tiny())
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("PLAINNET_FEATURE_STORE", "never")
    with pytest.raises(InputError, match="must be on or off"):
        fit(tiny())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_the_store_is_private_even_if_it_was_not(encoded, tmp_path):
    path = tmp_path / "features.sqlite"
    for _ in range(2):
        fit(tiny())
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o644)


def test_a_full_store_drops_its_oldest(encoded, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 200_000)
    keys = [number.to_bytes(4) for number in range(400)]
    for key in keys:
        store.store({key: np.ones(500, np.float32)})
    assert 50 < len(kept := store.stored(keys)) <= 100
    assert kept.keys() == set(keys[-len(kept) :])


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A model's file, its encoder's folder, and its answers."""
    monkeypatch.setattr(whereabouts, "cache_root", lambda: tmp_path)
    folder = Path(shutil.copytree(tiny(), tmp_path / "mine"))
    (model := fit(folder)).save(tmp_path / "model")
    expected = model.predict_proba(X)
    features._model.cache_clear()
    return tmp_path / "model", folder, expected


def test_a_moved_encoder_is_missed_and_then_found(saved, tmp_path, monkeypatch):
    path, folder, expected = saved
    (tmp_path / "shelf").mkdir()
    folder.rename(tmp_path / "shelf" / "mine")
    with pytest.raises(InputError, match=r"mine, which does not exist.*PLAINNET_ENCODERS"):
        load(path).predict(X)
    monkeypatch.setenv("PLAINNET_ENCODERS", str(tmp_path / "shelf"))
    np.testing.assert_allclose(Predictor(path).predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_changed_encoder_is_refused(saved, file):
    path, folder, _ = saved
    other = Path(tiny(seed=1), file).read_bytes()
    (folder / file).write_bytes(other if file.endswith("safetensors") else other + b" ")
    with pytest.raises(InputError, match=r"is not the .* that the model was trained on: its checksum"):
        load(path).predict(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model_type": "own"}, "is a 'own' model"), ({"hidden_act": "relu"}, "hidden_act = 'relu'")],
)
def test_a_model_that_needs_other_code_is_refused(tmp_path, change, message):
    config = Path(shutil.copytree(tiny(), tmp_path / "mine"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        fit(config.parent)


def test_a_choice_that_does_not_fit_the_data_names_the_cause(tmp_path):
    for choice, data, message in [
        ("auto", np.eye(20), "the data has neither"),
        (True, X, 'must be "auto"'),
        (tiny("vit"), X, "reads images, and the data has none"),
        (tiny(), photos(20)[0], "reads texts, and the data has none"),
        ({"body": tiny()}, X, "body"),
        (tmp_path, X, "has no config.json"),
        ("./no/such/folder", X, "neither a folder nor a name"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(choice, data)


def test_without_being_asked_it_fetches_nothing_and_says_when_an_encoder_would_help(caplog, monkeypatch):
    monkeypatch.setattr("plainnet.pretrained.source._require_packages", pytest.fail)
    unique = [f"w{number} x{number}" for number in range(60)]
    for data, helps in ((unique, True), (X * 3, False), (RNG.random((60, 3)), False)):
        caplog.clear()
        with caplog.at_level(logging.INFO, "plainnet"):
            MLPClassifier(random_state=0).fit(data, Y * 3)
        assert sum("pretrained='auto'" in line.replace('"', "'") for line in caplog.messages) == helps
