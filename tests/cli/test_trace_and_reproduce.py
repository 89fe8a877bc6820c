# ruff: noqa: F811  (the fixture is imported, then named as an argument)

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from PIL import Image

from plainnet import load
from plainnet.teaching.experiments import california


@pytest.fixture
def flats(plainnet):
    rng = np.random.default_rng(0)
    area, town = rng.uniform(30, 120, 80).round(1), rng.choice(["Bath", "Ely"], 80)
    columns = {"rent": area * 9 + rng.normal(0, 20, 80), "let": rng.choice(["yes", "no"], 80)}
    pl.DataFrame({"area": area, "town": town, "band": rng.choice(list("ABC"), 80), **columns}).write_csv(
        "flats.csv"
    )
    return pl.read_csv("flats.csv")


def number_under(label, text):
    return float(re.search(rf"^{re.escape(label)}.*\n\s*(\S+)", text, re.MULTILINE)[1])


def test_the_default_trace_shows_each_formula_and_checks_itself(plainnet):
    out = plainnet("trace").out
    for formula in ["z¹ = W¹x + b¹", "a¹ = ReLU(z¹)", "2(ŷ − y)", "W²ᵀδ² ⊙ ReLU′(z¹)", "W¹ ← W¹ − η ∂L/∂W¹"]:
        assert formula in out
    assert number_under("δ²", out) == pytest.approx(2 * (number_under("ŷ", out) - 1), abs=2e-6)
    assert out.count(" yes") == 4


def test_flags_shape_the_traced_network(plainnet):
    shape = ["--x", "-0.5,1,2", "--y", 2, "--classes", 3, "--activation", "tanh"]
    assert "3 → 12 tanh → 2 tanh → 3" in plainnet("trace", *shape, "--hidden-layer-sizes", "12,2").out
    assert "network 3 → 3." in plainnet("trace", *shape, "--hidden-layer-sizes", "").out
    assert "overshot" in plainnet("trace", "--learning-rate", 5).out


@pytest.mark.parametrize(
    ("target", "kind"),
    [("rent", "LinearRegression"), ("let", "LogisticRegression"), ("band", "SoftmaxRegression")],
)
def test_fit_picks_the_linear_model_and_trace_opens_it(plainnet, flats, target, kind):
    assert (
        plainnet("fit", "flats.csv", "--target", target, "--model", "linear", "--out", "m.plainnet").code == 0
    )
    model, out = load("m.plainnet"), plainnet("trace", "m.plainnet", "flats.csv", "--row", 7).out
    assert type(model).__name__ == kind
    expected = (
        model.predict(flats)[6] if target == "rent" else model.predict_proba(flats)[6, int(target == "let")]
    )
    assert number_under("ŷ", out) == pytest.approx(expected, rel=1e-4)
    assert "has 80 with a target" in plainnet("trace", "m.plainnet", "flats.csv", "--row", 81).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trace", "--x", "a,b"], "--x takes numbers"),
        (["trace", "--x", "nan"], "finite"),
        (["trace", "--x", "1e30,1e30"], "overflow"),
        (["trace", "--classes", 3, "--y", 3], "from 0 to 2"),
        (["trace", "--activation", "step"], "must be one of"),
        (["trace", "--hidden-layer-sizes", "0"], "at least one unit"),
        (["trace", "--learning-rate", 0], "positive"),
        (["trace", "--row", 2], "need MODEL and DATA"),
        (["trace", "m.plainnet"], "needs a row"),
        (["trace", "m.plainnet", "flats.csv", "--x", 1], "do not go with MODEL"),
        (["reproduce", "linear", "--data", "flats.csv"], "generates its own data"),
        (["reproduce", "linear", "--out", "flats.csv"], "Cannot make the folder"),
        (["reproduce", "california", "--data", "flats.csv"], "no numeric MedInc"),
    ],
)
def test_bad_input_names_its_cause(plainnet, flats, arguments, cause):
    result = plainnet(*arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_reproduce_linear(plainnet):
    out = plainnet("reproduce", "linear", "--out", "new/pictures").out
    rows = np.array(re.findall(r"(\d\.\d{8}) +(\d\.\d{8})", out), dtype=float)
    assert rows[:4, 1].tolist() == [4.21509616, 2.77011339, 4.21509616, 9.75532293]
    assert len(rows) == 10
    np.testing.assert_allclose(rows[:, 1], rows[:, 0], rtol=0.02)
    for name in ["linear-fit.png", "linear-descents.png"]:
        with Image.open(Path("new/pictures") / name) as picture:
            assert len(picture.convert("L").getcolors()) > 50


def test_reproduce_california(shared_data):
    result = california.run(shared_data / "tables" / "california.csv.gz")
    measured = {row.name: row.measured for row in result.measurements}
    assert measured["validation MSE, median of 5"] <= 0.31
    assert measured["validation MAE, median of 5"] <= 0.39
    assert "13,209 training, 3,303 validation and 4,128 test rows" in result.description
    for figure, name in [("loss", "validation MSE"), ("mae", "validation MAE")]:
        training, validation = (line.get_ydata() for line in result.figures[figure].axes[0].lines)
        assert (len(training), len(validation), validation[-1]) == (50, 50, measured[name])


def test_a_failed_download_points_to_the_flag(plainnet, monkeypatch):
    def offline(**_):
        raise OSError("no network")

    monkeypatch.setattr(california, "fetch_california_housing", offline)
    result = plainnet("reproduce", "california")
    assert result.code == 2
    assert "--data PATH" in result.err
