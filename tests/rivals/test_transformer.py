"""Fine-tuning a small real model of each kind."""

import os

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from plainnet.rivals import Transformer
from plainnet.support.errors import InputError

BERT, GPT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
SEEN = (["great", "wonderful", "excellent", "lovely"], ["bad", "awful", "terrible", "boring"])
UNSEEN = (["fantastic", "superb", "beautiful", "brilliant"], ["horrible", "dreadful", "stupid", "worst"])


def downloaded(name):
    try:
        return snapshot_download(
            name, allow_patterns=["*config.json", "model.safetensors", "vocab.*", "merges.txt"]
        )
    except OSError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} from the Hugging Face hub")


def reviews(words, things):
    rows = [
        (f"the {thing} was {word}", label) for thing in things for label in (0, 1) for word in words[label]
    ]
    return [text for text, _ in rows], np.array(["liked", "disliked"])[[label for _, label in rows]]


@pytest.mark.parametrize(("name", "epochs", "by_folder"), [(BERT, 10, False), (GPT, 2, True)])
def test_pretraining_carries_over_to_words_never_trained_on(name, epochs, by_folder):
    folder = downloaded(name)
    X, y = reviews(SEEN, ["film", "meal", "book", "hotel", "show"])
    X_new, y_new = reviews(UNSEEN, ["film", "trip"])
    model = Transformer(folder if by_folder else name, epochs=epochs).fit(X, y)
    assert (model.predict(X_new) == y_new).mean() >= 0.8

    texts = ["", None, "fine", "a much longer text, which the others are padded to match"]
    alone = np.vstack([model.predict_proba([{"text": text}]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-4)


def test_regression_on_texts_longer_than_the_model_reads():
    X, labels = reviews(SEEN, ["film", "meal", "book", "hotel", "show"])
    model = Transformer(downloaded(BERT), epochs=10).fit(X, np.where(labels == "liked", 900.5, 100.5))
    liked, disliked, long = model.predict(["the film was great", "the film was awful", "word " * 2000])
    assert liked > 600 > 400 > disliked
    assert np.isfinite(long)


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=f"Cannot load the pretrained model.*{tmp_path.name}"):
        Transformer(tmp_path).fit(*reviews(SEEN, ["film"]))
