"""Members may differ in plan, layers and share, and everything that takes a model still works."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scale_data import shop_table

from plainnet import MLPClassifier, load
from plainnet.columns.inputs import conform_table
from plainnet.export.onnx.check import feeds

X, Y = shop_table(300).drop("sales", "grade"), shop_table(300)["grade"]


@pytest.fixture(scope="module")
def parts():
    shared = {"members": 1, "epochs": 3, "random_state": 0}
    return [
        MLPClassifier((8, 4), **shared).fit(X, Y),
        MLPClassifier((5,), "tanh", recipe="textbook", **shared).fit(X, Y),
    ]


@pytest.fixture(scope="module")
def mixed(parts):
    model = MLPClassifier()
    members = tuple(
        replace(part.model_.leader, share=share) for part, share in zip(parts, (3, 1), strict=True)
    )
    model.model_ = replace(parts[0].model_, members=members)
    return model


def test_it_predicts_the_weighted_mean_and_so_do_its_file_and_its_exports(parts, mixed, tmp_path):
    import onnxruntime

    expected = 0.75 * parts[0].predict_proba(X) + 0.25 * parts[1].predict_proba(X)
    mixed.save(tmp_path / "model")
    mixed.to_onnx(tmp_path / "graph")
    module, inputs = mixed.to_torch(), feeds(mixed.model_, conform_table(X, mixed.model_.schema))
    for found in (
        mixed.predict_proba(X),
        load(tmp_path / "model").predict_proba(X),
        module(**module.encode(X)).detach(),
        onnxruntime.InferenceSession(tmp_path / "graph").run(["probabilities"], inputs)[0],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_is_explained_and_reported(mixed, tmp_path):
    chances = np.sort(mixed.predict_proba(X[:9]))
    np.testing.assert_allclose(
        mixed.explain(X[:9]).sum_horizontal(), np.log(chances[:, -1] / chances[:, -2]), atol=1e-5
    )
    mixed.report(X, Y, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "one-hot" in page and "embedded" in page


def test_rows_are_predicted_alike_in_blocks(mixed, monkeypatch):
    expected = mixed.predict_proba(X)
    monkeypatch.setattr("plainnet.model.ensemble._OUTPUTS_A_BLOCK", 100)
    np.testing.assert_array_equal(mixed.predict_proba(X), expected)


def test_a_saved_model_runs_in_numpy_alone(mixed, tmp_path):
    mixed.save(tmp_path / "model")
    script = (
        "import sys, plainnet; model = plainnet.Predictor('model');"
        f"print(model.predict_proba({X.row(0, named=True)})[0, 0],"
        "*{'numba', 'torch', 'sklearn', 'PIL', 'scipy.special', 'plainnet.io.formats'} & sys.modules.keys())"
    )
    chance, *imported = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split()
    assert (float(chance), imported) == (pytest.approx(mixed.predict_proba(X)[0, 0], abs=1e-6), [])
