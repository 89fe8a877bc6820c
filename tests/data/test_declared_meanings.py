"""What a file declares of its cells reaches the model, from the command line and through `read_table`."""

import itertools

import numpy as np
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from command_line import plainnet  # noqa: F401
from sklearn.linear_model import LinearRegression as Oracle

from plainnet import LinearRegression, load, read_table

SHARES = [step / 100 for step in range(1, 60)]


def percents(form, shares):
    """A file with the column `rate` in this form, and a target of 100 times the share."""
    if form != "workbook":
        rates = [f"{100 * share:g}%" if form == "text" else share for share in shares]
        pl.DataFrame({"rate": rates, "y": [100 * share for share in shares]}).write_csv(
            path := f"{len(shares)}.csv"
        )
        return path
    with xlsxwriter.Workbook(path := f"{len(shares)}.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["rate", "y"])
        sheet.write_column("A2", shares, book.add_format({"num_format": "0%"}))
        sheet.write_column("B2", [100 * share for share in shares])
    return path


@pytest.fixture(params=itertools.product(["command", "Python"], repeat=2), ids="-".join)
def fit_and_predict(request, plainnet):  # noqa: F811
    trainer, predictor = request.param

    def run(training, later):
        if trainer == "command":
            command = (
                "fit",
                training,
                "--target",
                "y",
                "--task",
                "regression",
                "--model",
                "linear",
                "--refit",
            )
            assert plainnet(*command, "--out", "m.plainnet").code == 0
        else:
            LinearRegression().fit(read_table(training), "y").save("m.plainnet")
        if predictor == "command":
            return list(map(float, plainnet("predict", "m.plainnet", later).out.split()[1:]))
        return load("m.plainnet").predict(read_table(later).drop("y"))

    return run


@pytest.mark.parametrize(
    ("training", "later"),
    [
        ("text", "workbook"),
        ("workbook", "text"),
        ("workbook", "shares"),
        ("shares", "workbook"),
        ("workbook", "workbook"),
    ],
)
def test_a_percent_is_what_it_shows(fit_and_predict, training, later):
    np.testing.assert_allclose(
        fit_and_predict(percents(training, SHARES), percents(later, [0.25, 0.5])), [25, 50]
    )


@pytest.mark.parametrize(
    ("labels", "later"),
    [({1: "low", 2: "middling", 3: "high"}, [2, 4]), ({1: "low", 4: "high"}, [1, 4])],
    ids=["labels then codes", "codes then labels"],
)
@pytest.mark.parametrize("suffix", ["sav", "csv"])
def test_a_code_and_its_label_are_one_value(fit_and_predict, labels, later, suffix):
    def survey(path, codes):
        frame = pl.DataFrame({"q": np.array(codes, float), "y": 10.0 * np.array(codes)})
        if path.endswith("csv"):
            frame.write_csv(path)
        else:
            pyreadstat.write_sav(frame, path, variable_value_labels={"q": labels})
        return path

    predicted = fit_and_predict(survey("train.sav", [1, 2, 3, 4] * 20), survey(f"later.{suffix}", later))
    np.testing.assert_allclose(predicted, 10 * np.array(later))


def arff(path, pattern, rows):
    with open(path, "w", encoding="utf-8") as file:  # noqa: PTH123
        file.write(
            f'@relation r\n@attribute day date "{pattern}"\n@attribute y real\n@data\n' + "\n".join(rows)
        )
    return path


def test_an_arff_files_dates_and_weights_are_trainings(fit_and_predict):
    days, weights = np.arange(1, 13).repeat(3), np.arange(1, 37) ** 2
    y = days + np.random.default_rng(0).normal(size=36)
    rows = [
        f"03.{day:02}.2010,{target},{{{weight}}}"
        for day, target, weight in zip(days, y, weights, strict=True)
    ]
    pl.DataFrame({"day": ["2010-03-04"], "y": [0]}).write_csv("later.csv")
    right = Oracle().fit(days[:, None], y, weights).predict([[4]])
    np.testing.assert_allclose(fit_and_predict(arff("a.arff", "MM.dd.yyyy", rows), "later.csv"), right, 1e-6)
    np.testing.assert_allclose(load("m.plainnet").predict({"day": "03.04.2010"}), right, 1e-6)


@pytest.mark.parametrize(
    ("labels", "later"), [({1: "low", 2: "middling", 3: "high"}, [2, 4]), ({1: "low", 4: "high"}, [1, 4])]
)
def test_so_are_they_in_the_target(plainnet, labels, later):  # noqa: F811
    for path, codes in (("train.sav", [1, 2, 3, 4] * 20), ("later.sav", later * 5)):
        frame = pl.DataFrame({"x": [f"x{code}" for code in codes], "y": np.array(codes, float)})
        pyreadstat.write_sav(frame, path, variable_value_labels={"y": labels})
    assert plainnet("fit", "train.sav", "--target", "y", "--model", "linear", "--out", "m.plainnet").code == 0
    assert plainnet("evaluate", "m.plainnet", "later.sav", "--json").json["metrics"]["accuracy"] == 1
