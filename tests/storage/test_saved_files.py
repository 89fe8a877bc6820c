"""Files saved by earlier releases still open, and predict what they did then.

Never regenerate a file of saved/. Run as a script, this adds those that the present format version lacks.
"""

import ast
import json
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from scout_findings import FINDINGS
from tiny_encoders import MINI, photos

import plainnet
from plainnet.encoders.base import Encoder
from plainnet.model.file import FORMAT_VERSION
from plainnet.model.layers import Layer
from plainnet.model.objectives import Objective
from plainnet.model.target import Target
from plainnet.training import fitting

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
# Two categories of many levels, so that a network gets their statistics and those of their pairs.
SALES = [
    {
        "shop": f"s{row % 37}",
        "item": f"i{row % 41}",
        "size": row % 13 + 0.5,
        "day": f"2024-01-{1 + row % 28:02}",
    }
    | ({"day": None} if row % 9 == 0 else {})
    for row in range(80)
]
# Three series of 30 months, each named by a number.
MONTHS = [{"shop": row % 3, "day": date(2021, 1, 15) + timedelta(30.44 * (row // 3))} for row in range(90)]
POLICIES = [{"age": 18 + row % 50, "years": 0.25 + row % 4, "region": "nsw"[row % 3]} for row in range(80)]
INPUTS = {
    "months": MONTHS,
    "policies": POLICIES,
    "table": TABLE,
    "sales": SALES,
    "tills": [sale | {"till": f"t{row % 43}", "cost": row / 7} for row, sale in enumerate(SALES)],
    "array": np.column_stack([np.sin(ROW), np.where(ROW % 7, ROW % 5, np.nan), ROW % 2]),
    "strings": [row["note"] + " day" * (index % 4) for index, row in enumerate(TABLE)],
    "images": (ROW[:, None, None] * np.arange(12).reshape(3, 4) % 256).astype(np.uint8),
    "photos": photos(80)[0],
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
    if model.model_.normal_intervals is not None:
        found["predict_interval"] = model.predict_interval(X)
    found["explain"] = model.explain(X).to_numpy()
    if hasattr(model, "summary"):
        found["summary"] = model.summary().coefficients.select("coefficient", "std_error").to_numpy()
    if getattr(model, "members", None) == 1:
        found["coefs"] = np.concatenate([layer.ravel() for layer in (*model.intercepts_, *model.coefs_)])
    found["train_loss"] = np.array(model.history_["train_loss"])
    settings = {"settings": repr(model.settings_)} if hasattr(model, "settings_") else {}
    return {name: values[:6].tolist() for name, values in found.items()} | settings


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.plainnet")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_file_predicts_as_it_did(path):
    expected = json.loads(path.with_name("expected.json").read_text(encoding="utf-8"))[path.stem]
    model = plainnet.load(path, download=True)
    assert type(model).__name__ == path.stem.split("-")[-1]
    found = answers(model, INPUTS[path.stem.split("-")[0]])
    for name, values in expected.items():
        if isinstance(np.array(values, object).flat[0], float):  # rows of tags differ in length
            atol = 1e-4 if name == "explain" else 1e-6  # its terms are differences of float32 outputs
            atol = 0.02 if "pretrained" in path.stem else atol  # each processor rounds to 8 bits in its way
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=atol, err_msg=name)
        elif name == "settings":  # later releases add to them
            assert ast.literal_eval(found[name]).items() >= ast.literal_eval(values).items()
        else:
            assert found[name] == values


def test_every_format_version_has_saved_files():
    assert {int(path.parent.name) for path in SAVED.glob("*/*.plainnet")} == set(range(1, FORMAT_VERSION + 1))


def classes_in(part):
    found = {type(part)}
    if is_dataclass(part):
        part = [getattr(part, field.name) for field in fields(part)]
    return found.union(*map(classes_in, part)) if isinstance(part, list | tuple) else found


def test_every_kind_that_a_file_can_name_is_in_a_saved_file():
    saved = classes_in([plainnet.load(path).model_ for path in SAVED.glob("*/*.plainnet")])
    families = (Encoder, Layer, Objective, Target)
    kinds = {each for family in families for each in family.variants().values()}
    assert {each for each in kinds - saved if each.__module__.startswith("plainnet.")} == set()


if __name__ == "__main__":
    text = {"column_types": {"note": "text"}}
    small = {"hidden_layer_sizes": (4,), "members": 2, "epochs": 20, "random_state": 0}
    single = small | {"members": 1}
    number, label = ROW % 17 + 5.0 * (ROW % 3), np.array(["x", "y", "é"])[ROW % 3]
    numbers, labels = np.column_stack([number, ROW % 4]), np.column_stack([ROW % 2, ROW % 3 == 0])
    sharp = (ROW % 50 > 9) ^ (ROW % 4 > 1)  # so that a blend keeps its trees
    jobs = [
        ("table", plainnet.MLPRegressor(**small, **text, quantiles=(0.2, 0.8)), number),
        ("table", plainnet.MLPClassifier(**small, **text, recipe="textbook"), label),
        ("table-additive", plainnet.MLPRegressor(**small | {"hidden_layer_sizes": ()}, **text), number),
        ("table", plainnet.LinearRegression(**text, alpha=1.0), number),
        ("table", plainnet.SoftmaxRegression(**text), label),
        ("images", plainnet.MLPClassifier(**small), ROW > 30),
        ("images", plainnet.SoftmaxRegression(), label),
        ("images", plainnet.MLPRegressor(**single, recipe="textbook", activation="sigmoid"), number),
        ("sparse", plainnet.MLPClassifier(**small), labels),
        ("sparse", plainnet.LogisticRegression(), ROW % 2),
        ("sparse", plainnet.MLPRegressor(**single, recipe="textbook", activation="leaky_relu"), number),
        ("sales", plainnet.MLPClassifier(**small, activation="silu"), label),
        ("sales", plainnet.MLPRegressor(**single, categorical_encoding="onehot"), number),
        ("sales", plainnet.LogisticRegression(), labels),
        ("tills", plainnet.MLPRegressor(**small), number),
        ("array", plainnet.MLPRegressor(**small, numeric_encoding="robust", activation="tanh"), numbers),
        ("array", plainnet.MLPClassifier(**single | {"hidden_layer_sizes": ()}), ROW % 2),
        ("array", plainnet.LinearRegression(fit_intercept=False), numbers),
        ("strings", plainnet.MLPClassifier(**small), label),
        ("strings", plainnet.LinearRegression(alpha=0.1, text_encoding="counts"), number),
        ("strings-accents", plainnet.MLPClassifier(**small), label),
        ("strings-pretrained", plainnet.MLPClassifier(**small, pretrained=MINI), label),
        ("photos", plainnet.MLPClassifier(**single), ROW % 2),
        ("months", plainnet.MLPRegressor(**small, time_by="day"), np.arange(90) % 3 * 9 + np.arange(90) % 36),
        (
            "months-baselines",
            plainnet.MLPRegressor(**small, time_by="day"),
            np.arange(90) % 3 * 9 + np.arange(90) // 3 % 12,
        ),
        ("policies", plainnet.MLPRegressor(**small, loss="poisson", exposure="years"), ROW % 3),
        ("policies-wide", plainnet.MLPRegressor(**small, quantiles=(0.2, 0.8)), 2.0**number),
        ("policies", plainnet.MLPClassifier(**small, monotonic_cst={"age": 1}, threshold=0.3), ROW % 50 > 30),
        ("policies", plainnet.BlendClassifier(effort="quick", random_state=0), sharp),
        ("policies", plainnet.LinearRegression(), number),
        ("policies-robust", plainnet.LinearRegression(standard_errors="robust"), number),
        ("policies-gamma", plainnet.LinearRegression(loss="gamma"), 1 + number),
        ("policies-tweedie", plainnet.LinearRegression(loss="tweedie", power=1.3), number),
        ("policies-huber", plainnet.LinearRegression(loss="huber"), number),
        ("policies-median", plainnet.LinearRegression(loss="absolute_error"), number),
        ("policies-tags", plainnet.LogisticRegression(), [["a", "é"][: row % 3] for row in range(80)]),
    ]
    fitting.screened = lambda recipe, data, *_: (
        recipe.changed(**FINDINGS) if "till" in data.table.schema.places else recipe
    )
    folder = SAVED / str(FORMAT_VERSION)
    folder.mkdir(exist_ok=True)
    record = folder / "expected.json"
    expected = json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}
    for job, model, y in jobs:
        name, kind = f"{job}-{type(model).__name__}", job.split("-")[0]
        if not (path := folder / f"{name}.plainnet").exists():
            model.fit(INPUTS[kind], y).save(path)
        expected[name] = answers(plainnet.load(path), INPUTS[kind]) | expected.get(name, {})
    record.write_text(json.dumps(expected) + "\n", encoding="utf-8")
