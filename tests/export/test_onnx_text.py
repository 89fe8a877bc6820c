"""The recipe for text in docs/onnx.md, taken from the page itself, against `predict`."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plainnet import LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.encoders.terms.tokens import tokenise
from plainnet.support.errors import PlainnetWarning

PAGE = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
RECIPE = {}
exec(next(code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if "def tokens" in code), RECIPE)

TRICKY = "aZß9İǰ'’ .!-_\t\u0301\u200b\u200d\ufe0f\xad中かé😀$"
QUICK = {"epochs": 2, "members": 2, "random_state": 0}


@settings(max_examples=300)
@given(st.text(TRICKY) | st.text(), st.booleans())
@example("x" * 31 + "'" + "y" * 32 + "\u0301z", False)
def test_the_documented_tokeniser_is_the_librarys(text, punctuation):
    assert RECIPE["tokens"](text, punctuation) == tokenise(text, punctuation)


def exported(model, tmp_path):
    with pytest.warns(PlainnetWarning, match="not raw text"):
        model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    encoding = session.get_modelmeta().custom_metadata_map["text_encoding"]
    return session, lambda texts: np.array(RECIPE["text_input"](texts, encoding), dtype=object)


@pytest.mark.parametrize("encoding", ["subword", "tfidf", "counts"])
@pytest.mark.parametrize("name", ["uit_vsfc", "sst2"])
def test_real_sentences(name, encoding, shared_data, manifest, tmp_path):
    entry = manifest[name]
    frame = pl.read_csv(shared_data / entry["files"]["dev"])
    texts, y = frame[entry["text"][0]].to_list(), frame[entry["target"]]
    new = [*texts[400:460], "", "?!", "NO no No no", "好 😀"]
    for model in (MLPClassifier(**QUICK, text_encoding=encoding), LogisticRegression(text_encoding=encoding)):
        session, terms = exported(model.fit(texts[:400], y[:400]), tmp_path)
        for rows in (new, [""]):
            found = session.run(["probabilities"], {"text": terms(rows)})[0]
            np.testing.assert_allclose(found, model.predict_proba(rows), rtol=1e-4)


def test_the_default_with_its_svm(shared_data, manifest, tmp_path):
    frame = pl.read_csv(shared_data / manifest["uit_vsfc"]["files"]["dev"])
    texts, y = frame[manifest["uit_vsfc"]["text"][0]].to_list(), frame[manifest["uit_vsfc"]["target"]]
    model = MLPClassifier(effort="quick", random_state=0).fit(texts[:300], y[:300])
    assert not all(member.network.hidden for member in model.model_.members)
    (session, terms), new = exported(model, tmp_path), [*texts[300:340], ""]
    found = session.run(["probabilities"], {"text": terms(new)})[0]
    np.testing.assert_allclose(found, model.predict_proba(new), rtol=1e-4)


def test_several_texts_among_other_columns(tmp_path):
    rng = np.random.default_rng(0)
    texts = [
        " ".join(rng.choice(["fine", "thin", "bright", "flat"], rng.integers(1, 12))) for _ in range(200)
    ]
    X = pl.DataFrame(
        {"a": texts, "kind": rng.choice(["p", "q"], 200), "b": texts[::-1], "empty": [" "] * 200}
    )
    types = dict.fromkeys(["a", "b", "empty"], "text")
    model = MLPRegressor(**QUICK, categorical_encoding="onehot", column_types=types)
    session, terms = exported(model.fit(X, 50 + rng.normal(size=200)), tmp_path)
    inputs = {name: terms(X[name]) for name in types} | {"kind": X["kind"].to_numpy()}
    np.testing.assert_allclose(session.run(None, inputs)[0], model.predict(X), rtol=1e-6)
    with pytest.raises(Exception, match="Invalid rank"):  # raw text cannot be passed by mistake
        session.run(None, inputs | {"a": X["a"].to_numpy()})
