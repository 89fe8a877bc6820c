"""Every encoder keeps one contract: alone, in a model on both engines and in NumPy, in a file and in ONNX.

A new one needs an entry in `CASES` whose plan has it.
"""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array, issparse
from scout_findings import FINDINGS
from tiny_encoders import tiny

from plainnet import MLPRegressor, load
from plainnet.columns.inputs import conform_table
from plainnet.columns.schema import Column, Schema
from plainnet.encoders.base import Encoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.series.earlier import EarlierSeriesEncoder
from plainnet.export.onnx.check import feeds
from plainnet.support.errors import InputError, InvariantError

ROW = np.arange(240)
Y = np.sin(ROW) + ROW % 3
TABLE = {
    "size": np.where(ROW % 7, np.sin(ROW), np.nan),
    "flag": ROW % 2 + 0.5,
    "day": [None if row % 9 == 0 else f"202{row % 3}-0{1 + row % 9}-{13 + row % 15}" for row in ROW],
    "shop": [f"s{row % 37}" if row % 11 else None for row in ROW],
    "item": [f"i{row % 41}" for row in ROW],
    "note": [["quick and kind", "slow, très slow", None][row % 3] for row in ROW],
}
# X, and the estimator's parameters.
CASES = {
    "auto": (pl.DataFrame(TABLE), {"column_types": {"note": "text"}}),
    "textbook": (pl.DataFrame(TABLE), {"column_types": {"note": "text"}, "recipe": "textbook"}),
    "pretrained": (TABLE["note"], {"pretrained": tiny}),
    "exposed": (pl.DataFrame(TABLE).drop("note"), {"exposure": "flag"}),
    "additive": (pl.DataFrame(TABLE).drop("note"), {"hidden_layer_sizes": ()}),
    "later": (
        pl.DataFrame({"shop": ROW % 3, "day": np.datetime64("2020-01-04") + ROW // 3 * 7}),
        {"time_by": "day"},
    ),
    "no series": (pl.DataFrame({"day": np.datetime64("2020-01-04") + ROW // 3 * 7}), {"time_by": "day"}),
    "screened": (
        pl.DataFrame(TABLE).drop("note").with_columns(till=pl.Series(ROW % 43).cast(str) + "t", cost=ROW / 7),
        {},
    ),
    "images": ((ROW[:, None, None] * np.arange(12).reshape(3, 4) % 256).astype(np.uint8), {}),
    "sparse": (csr_array((ROW[:, None] % np.arange(2, 9) == 0) * 3.0), {}),
}


@cache
def fitted(name, engine="fused"):
    X, parameters = CASES[name]
    parameters = {key: value() if callable(value) else value for key, value in parameters.items()}
    model = MLPRegressor((8,), epochs=2, members=2, random_state=0, engine=engine, device="cpu")
    with pytest.MonkeyPatch.context() as patch:
        if name == "screened":  # so few rows would show the scout nothing
            patch.setattr("plainnet.training.fitting.screened", lambda recipe, *_: recipe.changed(**FINDINGS))
        return model.set_params(**parameters).fit(X, Y)


# No new fit has the kinds of earlier releases, which the saved models and checkpoints hold instead.
@pytest.fixture(params=[kind for kind in Encoder.variants() if kind not in EarlierSeriesEncoder.variants()])
def case(request, in_float32):
    for name, (X, _) in CASES.items():
        plan = fitted(name).model_.leader.plan
        if found := [encoder for encoder in plan.encoders if encoder.kind == request.param]:
            return name, X, plan, found[0]
    pytest.fail(f"No plan in CASES has a {request.param} encoder.")


def dense(matrix):
    return matrix.toarray() if issparse(matrix) else matrix


def test_it_names_each_feature_and_describes_each_column(case):
    _, X, plan, encoder = case
    table = conform_table(X, plan.schema)
    matrix = encoder.encode(plan.encode(table) if encoder.derived else table)
    assert matrix.shape == (len(ROW), encoder.width) == (len(ROW), len(encoder.features()))
    assert np.isfinite(dense(matrix)).all()
    assert len({feature.name for feature in encoder.features()}) == encoder.width
    assert all(encoder.describe(column) for column in encoder.columns)


def test_a_row_is_encoded_alike_alone_and_among_others(case):
    _, X, plan, encoder = case
    table = conform_table(X, plan.schema)
    whole = dense(plan.encode(table).parts[encoder.part])
    for rows in (ROW[:0], ROW[:1], ROW[::-7]):
        np.testing.assert_array_equal(dense(plan.encode(table.take(rows)).parts[encoder.part]), whole[rows])


def test_it_refuses_a_schema_without_its_columns(case):
    *_, encoder = case
    with pytest.raises(InvariantError, match="do not match"):
        Plan(Schema("frame", (Column("other", "number"),)), (encoder,))


def test_its_model_predicts_alike_everywhere(case, tmp_path):
    name, X, plan, _ = case
    model, expected = fitted(name), fitted(name).predict(X)
    model.save(tmp_path / "model")
    module = model.to_torch()
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), expected)
    np.testing.assert_allclose(model.model_.predict(conform_table(X, plan.schema))[:, 0], expected, atol=1e-5)
    np.testing.assert_allclose(module(**module.encode(X)).detach(), expected, atol=1e-5)
    np.testing.assert_allclose(fitted(name, "torch").predict(X), expected, atol=1e-3)
    np.testing.assert_allclose(model.explain(X[:5]).sum_horizontal(), expected[:5], atol=1e-4)


@pytest.mark.filterwarnings("ignore:ONNX has no standard tokeniser")
def test_its_onnx_form_agrees_on_the_training_rows(case, tmp_path):
    import onnxruntime

    name, X, plan, _ = case
    if name == "pretrained":
        with pytest.raises(InputError, match=r"cannot .* hold a pretrained encoder"):
            fitted(name).to_onnx(tmp_path / "graph")
        return
    fitted(name).to_onnx(tmp_path / "graph")
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    (found,) = session.run(["prediction"], feeds(fitted(name).model_, conform_table(X, plan.schema)))
    np.testing.assert_allclose(found, fitted(name).predict(X), atol=1e-4)
