"""A report has no cell of a column that the model does not use, unless that column is asked for."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401

from plainnet import LinearRegression, scan_table
from plainnet.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Skipped")

RNG = np.random.default_rng(0)
SIZE = RNG.normal(size=120)
PAY = np.where(np.arange(120) == 77, 30, SIZE + RNG.normal(size=120))
ROWS = pl.DataFrame(
    {
        "customer_id": [f"secretC{row}" for row in range(120)],
        "national_id": [f"secretN{row}" for row in range(120)],
        "size": SIZE,
        "pay": np.where(np.arange(120) < 5, np.nan, PAY),  # so that rows are skipped
    }
)


def secrets(html):
    return re.findall(r"secret\w+", html)


def test_in_python(tmp_path):
    model = LinearRegression(column_types={"national_id": "ignored"}).fit(ROWS, "pay")
    ROWS.write_csv(tmp_path / "rows.csv")
    assert not secrets(model.report(ROWS, "pay").html)
    shown = secrets(model.report(ROWS, "pay", id_column="national_id").html)
    assert (shown[0], len(shown)) == ("secretN77", 10)
    scan = scan_table(tmp_path / "rows.csv", chunk_rows=50)
    assert secrets(model.report(scan, "pay", id_column="national_id").html) == shown
    with pytest.raises(InputError, match="passport"):
        model.report(ROWS, "pay", id_column="passport")


def test_on_the_command_line(plainnet):  # noqa: F811
    def shown(*arguments):
        assert plainnet(*arguments, "--report", "r.html").code == 0
        return secrets(Path("r.html").read_text("utf-8"))

    ROWS.write_csv("rows.csv")
    fit = "fit", "rows.csv", "--target", "pay", "--model", "linear", "--drop", "national_id", "--out", "m"
    assert not shown(*fit)
    assert len(shown(*fit, "--stream", "--id-column", "national_id")) == 10
    assert shown("evaluate", "m", "rows.csv", "--id-column", "customer_id")[0] == "secretC77"
    assert "needs --report" in plainnet(*fit, "--id-column", "national_id").err
