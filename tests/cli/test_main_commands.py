"""fit, predict, evaluate, inspect and demo, as a user runs them."""
# ruff: noqa: F811  (the fixture is imported, then named as an argument)

import csv
import io
import re
import shlex
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from PIL import Image
from sklearn import metrics

from plainnet import MLPRegressor, load

QUICK = ("--epochs", 8, "--members", 1, "--batch-size", 32)


def houses(count=300, seed=0):
    random = np.random.default_rng(seed)
    size, town = random.uniform(500, 3000, count).round(1), random.choice(["Nîmes", "Lyon", "Pau"], count)
    price = (size + 1500 * (town == "Lyon") + random.normal(0, 200, count)).round(2)
    return pl.DataFrame(
        {
            "house_id": [f"{number:04}" for number in range(count)],
            "size": size,
            "town": town,
            "listed": [date(2024, 1, 1) + timedelta(int(days)) for days in random.integers(0, 360, count)],
            "Sale Price": price,
        }
    )


def sold(count=300, seed=0):
    dear = pl.when(pl.col("Sale Price") > 2300).then(pl.lit("dear")).otherwise(pl.lit("cheap"))
    return houses(count, seed).with_columns(band=dear).drop("Sale Price")


def write_german(table, path):
    grouped = [f"{size:,.1f}".translate(str.maketrans(",.", ".,")) for size in table["size"]]
    text = table.with_columns(size=pl.Series(grouped) + " m²").write_csv(
        separator=";", decimal_comma=True, date_format="%d/%m/%Y", line_terminator="\r\n"
    )
    Path(path).write_bytes(("Häuser\r\n\r\n" + text).encode("cp1252"))


@pytest.fixture
def regressor(plainnet):
    houses().write_csv("houses.csv")
    assert plainnet("fit", "houses.csv", "--target", "saleprice", "--out", "m.plainnet", *QUICK).code == 0
    return "m.plainnet"


@pytest.fixture
def classifier(plainnet):
    sold().write_csv("sold.csv")
    assert plainnet("fit", "sold.csv", "--target", "band", "--out", "c.plainnet", *QUICK).code == 0
    return "c.plainnet"


@pytest.mark.parametrize("model", ["mlp", "linear"])
@pytest.mark.parametrize(
    ("table", "target", "task", "names", "error"),
    [
        (houses(), "Sale Price", "regression", ["rmse", "mae", "r2", "bias", "coverage"], "rmse"),
        (
            sold(),
            "band",
            "binary",
            [
                "accuracy",
                "balanced_accuracy",
                "log_loss",
                "auc",
                "precision",
                "recall",
                "f1",
                "average_precision",
                *("gini", "ks", "false_positive_rate", "false_negative_rate", "flagged", "bias"),
            ],
            "log_loss",
        ),
        (houses(), "town", "multiclass", ["accuracy", "balanced_accuracy", "log_loss", "auc"], "log_loss"),
    ],
    ids=["regression", "binary", "multiclass"],
)
def test_fit_finds_the_task_and_beats_the_constant_guess(plainnet, model, table, target, task, names, error):
    table.write_parquet("data.parquet")
    result = plainnet(
        "fit", "data.parquet", "--target", target, "--model", model, "--json", "--out", "m"
    ).json
    assert (result.pop("positive", None) is not None) == (task == "binary")
    assert set(result) == {
        "task",
        "rows",
        "metrics",
        "baseline",
        "seconds",
        "scores",
        "segments",
        "differences",
    }
    assert (result["task"], result["rows"], list(result["metrics"])) == (task, 300, names)
    assert result["metrics"][error] < 0.8 * result["baseline"][error]
    assert plainnet("evaluate", "m", "data.parquet", "--json").json["task"] == task
    assert plainnet("inspect", "m", "--json").json["targets"] == [target]
    assert len(plainnet("predict", "m", "data.parquet").out.splitlines()) == 301


def test_fit_shows_the_typing_and_the_scores(plainnet):
    houses().write_csv("houses.csv")
    result = plainnet("fit", "houses.csv", "--target", "Sale Price", *QUICK)
    rows = [line.split()[:2] for line in result.out.splitlines()]
    assert all(row in rows for row in (["house_id", "ignored"], ["town", "category"], ["listed", "date"]))
    assert "Trained on 240" in result.out
    assert "constant guess" in result.out
    assert "looks like an id" in result.err
    assert "leak" not in result.err


def test_a_messy_file_gives_the_clean_files_model_and_its_formats_are_kept(plainnet, regressor):
    write_german(houses(), "german.csv")
    plainnet("fit", "german.csv", "--target", "Sale Price", "--out", "german.plainnet", *QUICK)
    clean = plainnet("predict", regressor, "houses.csv").out
    assert plainnet("predict", "german.plainnet", "houses.csv").out == clean
    assert "'size' needs a number, not" in plainnet("predict", regressor, "german.csv").err  # or ft²?
    Path("bare.csv").write_bytes(Path("german.csv").read_bytes().replace(" m²".encode("cp1252"), b""))
    assert plainnet("predict", regressor, "bare.csv").out == clean

    Path("one.csv").write_text("town;size;listed\nLyon;1.250;03/04/2024\n")
    meant = load(regressor).predict({"town": "Lyon", "size": 1250, "listed": date(2024, 4, 3)})
    assert float(plainnet("predict", "german.plainnet", "one.csv").out.split()[1]) == pytest.approx(meant[0])


def test_codes_are_not_retyped_by_a_later_file(plainnet):
    Path("train.csv").write_text("code,y\n" + "007,1.5\nA1,50.5\n2,100.5\n7,200.5\n" * 30)
    plainnet("fit", "train.csv", "--target", "y", "--out", "m.plainnet", "--epochs", 60)
    Path("new.csv").write_text("code\n007\n2.0\n7\n")
    predictions = plainnet("predict", "m.plainnet", "new.csv").out.split()[1:]
    np.testing.assert_allclose(np.array(predictions, float), [1.5, 100.5, 200.5], atol=20)


def test_test_files_refits_and_seeds(plainnet, regressor):
    houses(50, seed=1).write_csv("test.csv")
    command = ("fit", "houses.csv", "--target", "Sale Price", "--json", *QUICK)
    first = plainnet(*command, "--test", "test.csv", "--out", "a.plainnet").json
    again = plainnet("evaluate", "a.plainnet", "test.csv", "--json").json["metrics"]
    assert again == pytest.approx(first["metrics"], rel=1e-5, abs=1e-3)  # NumPy's float32, and the kernel's

    refitted = plainnet(*command, "--test", "test.csv", "--out", "b.plainnet", "--refit").json
    assert refitted["metrics"] == first["metrics"]
    both = pl.concat([houses(), houses(50, seed=1)]).drop("house_id")
    direct = MLPRegressor(epochs=8, members=1, batch_size=32, random_state=0)
    direct.fit(both.drop("Sale Price"), both["Sale Price"])
    np.testing.assert_array_equal(load("b.plainnet").predict(both), direct.predict(both))

    scores = [plainnet(*command, "--seed", seed).json["metrics"] for seed in (0, 0, 1)]
    assert scores[0] == scores[1] != scores[2]


def test_predictions_keep_ids_and_order_and_match_python(plainnet, classifier):
    new = sold(40, seed=2)
    new.write_csv("new.csv")
    for out in ("p.csv", "p.parquet"):
        assert plainnet("predict", classifier, "new.csv", "--keep", "HOUSE ID", "--out", out).code == 0
    written = pl.read_parquet("p.parquet")
    assert written.columns == ["house_id", "prediction", "probability_cheap", "probability_dear"]
    assert written["house_id"].to_list() == new["house_id"].to_list()
    assert written["prediction"].to_list() == load(classifier).predict(new).tolist()
    assert pl.read_csv("p.csv", schema=written.schema).equals(written)

    scores = plainnet("evaluate", classifier, "new.csv", "--json").json["metrics"]
    assert scores["accuracy"] == metrics.accuracy_score(new["band"], written["prediction"])
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(new["band"], written["probability_dear"]))


def test_a_threshold_moves_the_decision(plainnet, classifier):
    printed = plainnet("predict", classifier, "sold.csv", "--positive", "cheap", "--threshold", 0.9).out
    table = pl.read_csv(io.StringIO(printed))
    assert table["probability_cheap"].is_between(0.5, 0.9).any()
    assert ((table["prediction"] == "cheap") == (table["probability_cheap"] >= 0.9)).all()


def test_no_rows_in_no_rows_out(plainnet, classifier):
    sold().clear().write_csv("none.csv")
    assert (
        plainnet("predict", classifier, "none.csv").out == "prediction,probability_cheap,probability_dear\n"
    )


def test_rows_without_a_target_are_counted(plainnet):
    prices = [str(price) for price in houses()["Sale Price"]]
    houses().with_columns(pl.Series("Sale Price", ["", "NA", "ask", "inf", *prices[4:]])).write_csv("h.csv")
    result = plainnet("fit", "h.csv", "--target", "Sale Price", "--json", *QUICK)
    assert result.json["rows"] == 296
    assert "Skipped 4 rows of 300" in result.err


def test_labels_are_matched_across_spellings_and_new_ones_are_misses(plainnet):
    Path("a.csv").write_text("x,y\n" + "".join(f"{n}.5,{int(n > 50)}\n" for n in range(100)))
    plainnet("fit", "a.csv", "--target", "y", "--out", "m.plainnet")
    Path("b.csv").write_text("x,truth\n1,0.0\n99,1.0\n98,1\n97,2\n")
    result = plainnet("evaluate", "m.plainnet", "b.csv", "--target", "truth", "--json")
    assert result.json["metrics"]["accuracy"] == 0.75
    assert "no class '2'" in result.err


def test_a_model_of_several_targets_from_python(plainnet):
    table = houses()
    MLPRegressor(epochs=3).fit(table["town", "listed"], table["size", "Sale Price"]).save("m.plainnet")
    table.write_csv("h.csv")
    assert plainnet("predict", "m.plainnet", "h.csv").out.startswith(
        "prediction_size,prediction_Sale Price\n"
    )
    expected = metrics.mean_absolute_error(table["size", "Sale Price"], load("m.plainnet").predict(table))
    assert plainnet("evaluate", "m.plainnet", "h.csv", "--json").json["metrics"]["mae"] == pytest.approx(
        expected
    )


def test_a_leak_is_flagged(plainnet):
    houses().with_columns(tax=pl.col("Sale Price") * 0.07).write_csv("h.csv")
    assert "'tax' all but equals" in plainnet("fit", "h.csv", "--target", "Sale Price", *QUICK).err
    assert "leak" not in plainnet("fit", "h.csv", "--target", "Sale Price", "--drop", "tax", *QUICK).err


def test_inspect(plainnet, regressor):
    Path("d.csv").write_text("zip,note,n,blank\n10,a,1,\n20,b,?,\n")
    assert plainnet("inspect", "d.csv", "--json", "--categorical", "zip", "--text", "note").json == {
        "rows": 2,
        "columns": [
            {"name": "zip", "type": "category", "missing": 0},
            {"name": "note", "type": "text", "missing": 0},
            {"name": "n", "type": "number", "missing": 1},
            {"name": "blank", "type": "ignored", "missing": 2},
        ],
    }
    shown = plainnet("inspect", regressor).out
    assert all(part in shown for part in ("MLPRegressor", "'Sale Price'", "%Y-%m-%d", "epochs", "train_loss"))


def test_image_folders(plainnet):
    random = np.random.default_rng(0)
    for folder, grey in {"photos/dark": 40, "photos/light": 200}.items():
        Path(folder).mkdir(parents=True)
        for number in range(20):
            Image.fromarray(random.integers(grey, grey + 40, (8, 8), np.uint8)).save(f"{folder}/{number}.png")
    Path("new").mkdir()
    Image.new("RGB", (20, 30), (230, 230, 230)).save("new/snow.jpg")
    assert plainnet("fit", "photos", "--out", "m.plainnet", "--json").json["metrics"]["accuracy"] == 1
    assert plainnet("evaluate", "m.plainnet", "photos", "--json").json["rows"] == 40
    assert plainnet("inspect", "photos", "--json").json["rows"] == 40
    heading, row = plainnet("predict", "m.plainnet", "new").out.splitlines()
    assert heading.startswith("file,prediction,")
    assert row.startswith("snow.jpg,light,")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit sold.csv", "--target"),
        ("fit sold.csv --target bnd", "Did you mean 'band'"),
        ("fit nowhere.csv --target band", "nowhere.csv"),
        ("fit sold.csv --target band --drop twon", "Did you mean 'town'"),
        ("fit sold.csv --target band --drop band", "cannot be dropped"),
        ("fit sold.csv --target band --task regression", "holds no numbers"),
        ("fit sold.csv --target town --task binary", "needs two classes"),
        ("fit sold.csv --target listed", "holds dates"),
        ("fit sold.csv --target house_id", "neither amounts nor classes"),
        ("fit sold.csv --target band --test-fraction 1", "--test-fraction"),
        ("fit sold.csv --target band --activation swish", "activation"),
        ("fit sold.csv --target band --hidden-layer-sizes big", "takes numbers"),
        ("fit sold.csv --target band --model linear --members 2", "--members does not apply"),
        ("fit sold.csv --target size --recipe textbook --learning-rate 1e9", "rate"),
        ("fit sold.csv --target band --out sold.csv", "would overwrite the input"),
        ("fit missing.csv --target band --out no/folder/m", "does not exist"),
        ("predict c.plainnet sold.csv --out ./c.plainnet", "would overwrite the input"),
        ("predict c.plainnet sold.csv --out p.xlsx", ".parquet"),
        ("predict sold.csv c.plainnet", "not a whole plainnet model"),
        ("predict c.plainnet sold.csv --threshold 0.3", "--positive"),
        ("predict c.plainnet sold.csv --positive free", "'cheap', 'dear'"),
        ("evaluate c.plainnet sold.csv --target house_id", "the model's classes are"),
    ],
)
def test_bad_input_exits_2_with_a_message(plainnet, classifier, command, message):
    before = Path("sold.csv").read_bytes()
    result = plainnet(*command.split())
    assert result.code == 2
    assert message in result.err
    assert Path("sold.csv").read_bytes() == before


def test_images_are_refused_by_a_model_of_a_table(plainnet, classifier):
    Path("photos").mkdir()
    Image.new("L", (4, 4)).save("photos/a.png")
    for source in ("photos", "photos/a.png"):
        result = plainnet("predict", classifier, source)
        assert result.code == 2
        assert "trained on a table" in result.err


def test_users_text_stays_text(plainnet):
    labels, name = ["=1+1", "-1"], "[bold]\x1b[31m@name"
    notes = ["=cmd()", "+x", "-1", "-1.5e3", "@a", " =b", "a=b", "-2+3"] * 5
    pl.DataFrame({name: notes, "x": range(40), "y": labels * 20}).write_parquet("d.parquet")
    fitted = plainnet("fit", "d.parquet", "--target", "y", "--out", "m.plainnet", *QUICK)
    assert "[bold]\\x1b[31m@name" in fitted.out
    for result in (fitted, plainnet("inspect", "m.plainnet"), plainnet("fit", "d.parquet", "--target", "z")):
        assert "\x1b" not in result.out + result.err

    for out in ("p.csv", "p.parquet"):
        plainnet("predict", "m.plainnet", "d.parquet", "--keep", name, "--out", out)
    rows = list(csv.reader(Path("p.csv").read_text().splitlines()))[1:]
    assert [row[0] for row in rows[:8]] == ["'=cmd()", "'+x", "-1", "-1.5e3", "'@a", "' =b", "a=b", "'-2+3"]
    assert {row[1] for row in rows} == {"'=1+1", "-1"}
    assert pl.read_parquet("p.parquet")[name].to_list() == notes


def test_names_that_polars_would_take_for_patterns(plainnet):
    Path("d.csv").write_text("^a.*$,*,^y$\n" + "1.5,=x,no\n2.5,b,yes\n" * 20)
    assert plainnet("fit", "d.csv", "--target", "^y$", "--out", "m.plainnet", *QUICK).code == 0
    assert plainnet("evaluate", "m.plainnet", "d.csv", "--json").json["rows"] == 40
    printed = plainnet("predict", "m.plainnet", "d.csv", "--keep", "*", "--keep", "^a.*$").out.splitlines()
    assert printed[0].startswith("*,^a.*$,prediction")
    assert printed[1].startswith("'=x,1.5,")


def test_demo_learns_and_leaves_nothing_behind(plainnet):
    result = plainnet("demo")
    accuracy, *_, constant = next(
        line.split()[1:] for line in result.out.splitlines() if line.startswith("accuracy")
    )
    assert float(accuracy) > 0.9 > float(constant)
    assert "probability_malignant" in result.out
    assert not list(Path().iterdir())


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "plainnet", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "predict" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "sklearn", "numba", "rich"}


def test_every_messy_file_trains(plainnet, shared_data, manifest):
    for entry in (entry for entry in manifest.values() if entry.get("messy")):
        command = (
            "fit",
            shared_data / entry["file"],
            "--target",
            entry["target"],
            "--skip-bad-rows",
            "--json",
        )
        result = plainnet(*command).json
        error = "rmse" if entry["task"] == "regression" else "log_loss"
        assert result["task"] == entry["task"]
        assert result["rows"] >= entry["rows"] - 1  # one row of the fires lacks a comma
        assert result["metrics"][error] < result["baseline"][error], entry["name"]


@pytest.mark.parametrize("name", ["Payment ID", "buyer's $id"])
def test_advice_about_a_column_can_be_pasted_into_a_shell(plainnet, name):
    rows = {
        name: [f"P{number:05}" for number in range(60)],
        "x": np.arange(60) % 7,
        "y": np.arange(60) % 5 / 2,
    }
    pl.DataFrame(rows).write_csv("payments.csv")
    command = ("fit", "payments.csv", "--target", "y", "--model", "linear")
    advice = re.search(r"If it is a feature, pass (.*)\.\n", plainnet(*command).err)[1]
    assert shlex.split(advice) == ["--categorical", name]
    assert "is ignored" not in plainnet(*command, *shlex.split(advice)).err
