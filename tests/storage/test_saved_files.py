"""Files saved by earlier releases still open, and predict what they did then.

Never regenerate a folder of saved/. For a new format version, run this file as a script to add one.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import plainnet
from plainnet.storage.model_file import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
ROW = np.arange(80)
TABLE = [
    {
        "price": f"€{row % 17},50" if row % 11 else None,
        "shop": f"shop{row % 40}",
        "kind": "abc"[row % 3],
        "day": f"{13 + row % 15}/0{1 + row % 9}/202{row % 3}",
        "note": ["quick and kind", "slow, très slow", "kind but slow"][row % 3],
    }
    for row in range(80)
]
INPUTS = {
    "table": TABLE,
    "images": (ROW[:, None, None] * np.arange(12).reshape(3, 4) % 256).astype(np.uint8),
    "sparse": csr_array((ROW[:, None] % np.arange(2, 9) == 0) * 3.0),
}


def answers(model, X):
    found = {"predict": model.predict(X)}
    if hasattr(model, "predict_proba"):
        found["predict_proba"] = model.predict_proba(X)
    if getattr(model, "quantiles", None):
        found |= {
            "predict_quantiles": model.predict_quantiles(X),
            "predict_interval": model.predict_interval(X),
        }
    return {name: values[:6].tolist() for name, values in found.items()}


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.plainnet")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_file_predicts_as_it_did(path):
    expected = json.loads(path.with_name("expected.json").read_text(encoding="utf-8"))[path.stem]
    model = plainnet.load(path)
    assert type(model).__name__ == path.stem.split("-")[1]
    found = answers(model, INPUTS[path.stem.split("-")[0]])
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-6)
        else:
            assert found[name] == values


def test_every_format_version_has_saved_files():
    assert {int(path.parent.name) for path in SAVED.glob("*/*.plainnet")} == set(range(1, FORMAT_VERSION + 1))


if __name__ == "__main__":
    text = {"column_types": {"note": "text"}}
    small = {"hidden_layer_sizes": (4,), "members": 2, "epochs": 20, "random_state": 0}
    number, label = ROW % 17 + 5.0 * (ROW % 3), np.array(["x", "y", "é"])[ROW % 3]
    jobs = [
        ("table", plainnet.MLPRegressor(**small, **text, quantiles=(0.2, 0.8)), number),
        ("table", plainnet.MLPClassifier(**small, **text, recipe="textbook"), label),
        ("table", plainnet.LinearRegression(**text, alpha=1.0), number),
        ("table", plainnet.SoftmaxRegression(**text), label),
        ("images", plainnet.MLPClassifier(**small), ROW > 30),
        ("sparse", plainnet.MLPClassifier(**small), np.column_stack([ROW % 2, ROW % 3 == 0])),
        ("sparse", plainnet.LogisticRegression(), ROW % 2),
    ]
    folder, expected = SAVED / str(FORMAT_VERSION), {}
    folder.mkdir(parents=True)
    for kind, model, y in jobs:
        name = f"{kind}-{type(model).__name__}"
        model.fit(INPUTS[kind], y).save(folder / f"{name}.plainnet")
        expected[name] = answers(model, INPUTS[kind])
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
