"""Reading and typing a clean CSV, beside `polars.read_csv`.

Run as `python -m benchmarks.reading [ROWS]`.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import machine, median_seconds, print_table, verdict
from plainnet import read_table

MOST_OVER_POLARS, MOST_FOR_TEN_TIMES = 4, 12


def write_table(path: Path, rows: int) -> None:
    """Ten decimals, four whole numbers (one with gaps), five categories and a date."""
    random = np.random.default_rng(0)
    columns = {f"amount_{n}": pl.Series(random.normal(0, 10 ** (n % 4), rows).round(4)) for n in range(10)}
    columns |= {f"count_{n}": pl.Series(random.integers(0, 10 ** (n + 1), rows)) for n in range(4)}
    columns["count_3"] = columns["count_3"].scatter(np.arange(5, rows, 20), None)
    for levels in (2, 5, 20, 100, 1000):
        names = pl.Series([f"level {n}" for n in range(levels)])
        columns[f"kind_{levels}"] = names.gather(random.integers(0, levels, rows))
    columns["day"] = pl.Series(np.datetime64("2020-01-01") + random.integers(0, 1500, rows))
    pl.DataFrame(columns).write_csv(path)


def main(rows: int = 1_000_000) -> None:
    ours, theirs = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (rows // 10, rows):
            path = Path(folder) / f"{count}.csv"
            write_table(path, count)
            assert read_table(path).equals(pl.read_csv(path, try_parse_dates=True))
            theirs[count] = median_seconds(partial(pl.read_csv, path))
            ours[count] = median_seconds(partial(read_table, path))
    print(f"{machine()}. 20 columns; medians of 5 runs.\n")
    print_table(
        ["rows", "read_table (s)", "polars.read_csv (s)"],
        [[f"{count:,}", f"{ours[count]:.3f}", f"{theirs[count]:.3f}"] for count in ours],
    )
    ratios = {
        "time over Polars'": (ours[rows] / theirs[rows], MOST_OVER_POLARS),
        "time for ten times the rows": (ours[rows] / ours[rows // 10], MOST_FOR_TEN_TIMES),
    }
    print_table(
        ["measure", "measured", "target", ""],
        [
            [name, f"{ratio:.1f}×", f"≤ {most}×", verdict(ratio <= most)]
            for name, (ratio, most) in ratios.items()
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
