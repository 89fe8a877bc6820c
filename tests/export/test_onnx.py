"""Exported graphs in ONNX Runtime, fed as the documentation says, against `predict`."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from conftest import SHARED_DATA
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor, read_table
from plainnet.encoders.statistics import StatisticsEncoder
from plainnet.export.onnx import export
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

QUICK = {"hidden_layer_sizes": (16, 8), "epochs": 3, "members": 2, "random_state": 0}
MANIFEST = SHARED_DATA / "manifest.json"
ENTRIES = json.loads(MANIFEST.read_text(encoding="utf-8")) if MANIFEST.exists() else []
TABLES = [each["name"] for each in ENTRIES if each["kind"] == "table" and not each.get("text")]


@pytest.fixture
def exported(tmp_path):
    def session_for(model):
        model.to_onnx(tmp_path / "model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(tmp_path / "model.onnx", options)

    return session_for


def inputs_for(session, frame):
    inputs = {}
    for each in session.get_inputs():
        column = frame[each.name]
        assert each.shape == ["n"]
        if each.type == "tensor(string)":
            inputs[each.name] = column.cast(pl.String).fill_null("").to_numpy()
        elif column.dtype.is_temporal():
            inputs[each.name] = (column.dt.epoch("ms") / 1000).to_numpy()
        else:
            inputs[each.name] = column.cast(pl.Float64).to_numpy()
    return inputs


def assert_agrees(session, inputs, model, X):
    answers = dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))
    expected = model.predict(X)
    assert answers["prediction"].shape == expected.shape
    if is_classifier(model):
        assert list(answers) == ["prediction", "probabilities"]
        np.testing.assert_allclose(answers["probabilities"], model.predict_proba(X), rtol=1e-4, atol=1e-12)
        np.testing.assert_array_equal(answers["prediction"], expected)
    else:
        assert list(answers) == ["prediction"]
        # Near zero a relative error has no meaning.
        np.testing.assert_allclose(
            answers["prediction"], expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max()
        )


def with_gaps_and_new_categories(frame, categories):
    rng = np.random.default_rng(0)
    columns = []
    for column in frame:
        draw = pl.Series(rng.random(len(frame)))
        if column.name in categories:
            column = column.cast(pl.String).clone().scatter((draw > 0.9).arg_true(), "never seen")
        columns.append(column.clone().scatter((draw < 0.1).arg_true(), None))
    return pl.DataFrame(columns)


@pytest.mark.parametrize("name", TABLES)
def test_every_shared_table(name, shared_data, manifest, exported):
    entry = manifest[name]
    frame = read_table(shared_data / entry["file"], skip_bad_rows=True).drop_nulls(entry["target"])
    frame = frame.sample(min(len(frame), 1500), shuffle=True, seed=0)
    X, y = frame.drop(entry["target"], *entry["drop"], strict=False), frame[entry["target"]]
    types = {name: "category" for name in X.columns if X[name].dtype == pl.String}
    types |= dict.fromkeys(entry.get("categorical", ()), "category")
    regression, split = entry["task"] == "regression", len(frame) * 2 // 3
    new = pl.concat([X[split:], with_gaps_and_new_categories(X[split:], types)], how="vertical_relaxed")
    network = (MLPRegressor if regression else MLPClassifier)(epochs=2, members=2, random_state=0)
    for model in (network, LinearRegression() if regression else LogisticRegression()):
        session = exported(model.set_params(column_types=types).fit(X[:split], y[:split]))
        assert_agrees(session, inputs_for(session, new), model, new)


def test_there_are_shared_tables(shared_data):
    assert len(TABLES) >= 15


def awkward_frame(rows=300):
    rng = np.random.default_rng(0)
    start = np.datetime64("1965-01-01T00:00:00", "ms")
    return pl.DataFrame(
        {
            "huge": 1.7e9 + rng.normal(size=rows),  # constant, in float32
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.exponential(size=rows)),
            "two": rng.integers(2, size=rows),
            "when": start + (1000 * rng.integers(0, 3e8, rows)).astype("timedelta64[ms]"),
            "thành phố": rng.choice(["Huế", "Đà Nẵng", "北京", None], rows).tolist(),
            "_1": rng.choice(["007", "012", "300"], rows),
            "member": rng.choice(["true", "false"], rows),
        }
    )


def amounts(X):
    return X["huge"].to_numpy() - 1.7e9 + X["two"].to_numpy() + (X["_1"] == "007").to_numpy()


MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    MLPRegressor(recipe="textbook", epochs=2, random_state=0),
    MLPRegressor(**QUICK | {"hidden_layer_sizes": ()}),
    MLPRegressor(**QUICK, numeric_encoding="robust", categorical_encoding="onehot"),
    *(
        MLPRegressor(**QUICK, activation=each)
        for each in ("relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity")
    ),
]


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_every_activation_and_encoding(model, exported):
    X = awkward_frame()
    model = clone(model).fit(X, amounts(X))
    session = exported(model)
    assert [each.name for each in session.get_inputs()] == X.columns
    new = with_gaps_and_new_categories(X, ["thành phố", "_1", "member"])
    new = new.with_columns(new["gappy"].scatter([0, 1], [np.inf, -np.inf]))
    for rows in (new, new[:1]):
        assert_agrees(session, inputs_for(session, rows), model, rows)
    assert session.run(None, inputs_for(session, new[:0]))[0].shape == (0,)


def test_categories_as_people_write_them(exported):
    X = awkward_frame()
    model = MLPRegressor(**QUICK).fit(X, amounts(X))
    new = X[:5].with_columns(
        pl.Series("thành phố", [" Huế", "Hue\u0302\u0301", "?", "N/A", "Đà\xa0Nẵng"]),
        pl.Series("_1", ["7", "12.0", "007", "300 ", "8"]),
        pl.Series("member", ["True", "FALSE", "1", "no", "maybe"]),
    )
    session = exported(model)
    assert_agrees(session, inputs_for(session, new), model, new)


@pytest.mark.parametrize("linear", [True, False])
def test_every_kind_of_target(linear, exported):
    X = awkward_frame()
    y = amounts(X)
    kinds = np.digitize(y, [0, 1.5])
    classifier = LogisticRegression() if linear else MLPClassifier(**QUICK)
    regressor = LinearRegression() if linear else MLPRegressor(**QUICK)
    for model, target in (
        (classifier, y > 1),
        (classifier, kinds * 10),
        (classifier, kinds.astype(float)),
        (classifier, np.array(["kém", "<b>", "好"])[kinds]),
        (classifier, np.column_stack([y > 0, y > 2]).astype(int)),
        (regressor, y[:, None]),
        (regressor, np.column_stack([y, 1e6 * y**2])),
    ):
        session = exported(model.fit(X, target))
        assert_agrees(session, inputs_for(session, X), model, X)
        if is_classifier(model) and target.ndim == 1:
            assert (
                json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()
            )


@pytest.mark.parametrize("model", [LogisticRegression(), MLPClassifier(**QUICK)], ids=["linear", "mlp"])
def test_images_arrays_and_sparse_matrices(model, exported):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=80)
    for shape in ((5, 6), (5, 6, 3)):
        images = rng.integers(0, 256, (80, *shape), dtype=np.uint8)
        assert_agrees(exported(model.fit(images, y)), {"image": images}, model, images)
    X = rng.normal(size=(80, 2))
    assert_agrees(exported(model.fit(X, y)), {"x0": X[:, 0], "x1": X[:, 1]}, model, X)
    indices, values = rng.integers(40, size=(80, 3)), 9 * rng.normal(size=(80, 3))
    X = csr_array((values.ravel(), (np.repeat(np.arange(80), 3), indices.ravel())), shape=(80, 40))
    assert_agrees(exported(model.fit(X, y)), {"indices": indices, "values": values}, model, X)


def test_quantiles_in_the_order_given(exported):
    X = awkward_frame()
    model = MLPRegressor(**QUICK, quantiles=[0.9, 0.1, 0.5, 0.51]).fit(X, 20 + amounts(X))
    session = exported(model)
    prediction, quantiles = session.run(["prediction", "quantiles"], inputs_for(session, X))
    np.testing.assert_allclose(prediction, model.predict(X), rtol=1e-5)
    np.testing.assert_allclose(quantiles, model.predict_quantiles(X), rtol=1e-5)


@pytest.mark.parametrize("numbers", [0, 1])
def test_statistics_of_many_levels_and_their_pairs(numbers, exported):
    rng = np.random.default_rng(0)
    shops, items = rng.integers(40, size=(2, 1500))
    X = pl.DataFrame({"shop": [f"s{k}" for k in shops], "item": [f"i{k}" for k in items], "size": shops / 7})
    X = X[:, : 2 + numbers]
    model = MLPClassifier(**QUICK).fit(X[:1000], (shops + items)[:1000] % 3)
    assert len(model.model_.leader.plan.of_type(StatisticsEncoder)[0].crossings) == 3
    session, new = exported(model), with_gaps_and_new_categories(X, ["shop", "item"])
    assert_agrees(session, inputs_for(session, new), model, new)


def test_a_column_named_like_an_output_is_renamed_aloud(exported):
    X = pl.DataFrame({"prediction": [1.0, 2.0, 4.0]})
    with pytest.warns(PlainnetWarning, match="'prediction_2'"):
        session = exported(LinearRegression().fit(X, [2, 4, 8]))
    assert session.run(["prediction"], {"prediction_2": np.array([3.0])})[0] == pytest.approx([6])


def a_little_off(model):
    member = model.leader
    return replace(model, members=(replace(member, weights=member.network.scaled(member.weights, 1.001)),))


def test_a_graph_that_differs_is_never_written(tmp_path, monkeypatch):
    X = awkward_frame()
    model = LinearRegression().fit(X.drop("huge"), amounts(X))
    build = export.build_graph
    monkeypatch.setattr(export, "build_graph", lambda fitted, interval: build(a_little_off(fitted)))
    (path := tmp_path / "model.onnx").write_text("the earlier export")
    with pytest.raises(InputError, match="differs from predict"):
        model.to_onnx(path)
    assert path.read_text() == "the earlier export"


def test_the_command_needs_no_torch_and_uses_only_standard_operators(plainnet):  # noqa: F811
    X = awkward_frame()
    MLPRegressor(**QUICK).fit(X, amounts(X)).save("m.plainnet")
    assert plainnet("export", "m.plainnet", "--out", "m.plainnet").code == 2
    code = "import sys, plainnet.cli\ntry: plainnet.cli.main()\nfinally: assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "export", "m.plainnet", "--out", "m.onnx"], check=True)
    graph = onnx.load("m.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {"", "ai.onnx.ml"}
