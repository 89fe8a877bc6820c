"""Generated tables of 30 columns: how time and memory grow, and a million rows against CatBoost.

Every measurement has a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from benchmarks import table_data
from benchmarks.common import machine, print_table, seconds, verdict
from plainnet import MLPRegressor

COLUMNS, LEVELS = 30, (2, 3, 8, 20, 60, 1000)
MIB = 2**20


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB


def mixed_table(rows, seed):
    """24 numbers and 6 categories. The target has steps, curves, interactions and noise of 1."""
    rng, truth = np.random.default_rng(seed), np.random.default_rng(0)
    x = rng.standard_normal((COLUMNS - len(LEVELS), rows), np.float32)
    codes = [(count * rng.random(rows) ** 2).astype(np.int32) for count in LEVELS]
    effects = [truth.normal(0, 0.5, count)[each] for count, each in zip(LEVELS, codes, strict=True)]
    y = sum(effects) + effects[3] * x[0] + codes[0] * x[1] + rng.standard_normal(rows)
    y += np.sin(2 * x[2]) + 0.5 * x[3] * x[4] + np.abs(x[5]) + 0.3 * x[6:10].sum(axis=0)
    for first, second, low, high in zip(
        *truth.integers(0, 16, (2, 20)), *truth.normal(0, 0.7, (2, 20)), strict=True
    ):
        y += truth.normal(0, 0.7) * ((x[first] > low) & (x[second] < high))
    x[::5] = np.exp(x[::5])  # skewed
    x[1::8][rng.random(x[1::8].shape) < 0.05] = np.nan
    columns = {f"number{index}": values for index, values in enumerate(x)}
    for index, (count, each) in enumerate(zip(LEVELS, codes, strict=True)):
        columns[f"category{index}"] = pd.Categorical.from_codes(
            each, [f"level {level}" for level in range(count)]
        )
    return pd.DataFrame(columns, copy=False), y


def fit_million(contender):
    (X, y), (X_test, y_test) = mixed_table(1_000_000, 1), mixed_table(100_000, 2)
    split = table_data.Split("generated", True, [], X, X_test, y, y_test)
    MLPRegressor(epochs=1).fit(X[:100], y[:100])
    model = MLPRegressor(random_state=0) if contender == "plainnet" else table_data.catboost(split)
    taken = seconds(lambda: model.fit(X, y))
    return taken, split.error(model), peak_bytes()


def fit_numbers(rows):
    """Seconds an epoch, as the difference that one more makes; and the peak memory, the table included."""
    X = np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32)
    y = X[:, 0] * X[:, 1]

    def fit(epochs, rows=rows):
        return seconds(lambda: MLPRegressor(epochs=epochs, random_state=0).fit(X[:rows], y[:rows]))

    fit(1, 100)
    return statistics.median(fit(2) - fit(1) for _ in range(3)), peak_bytes()


def alone(job, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def print_growth():
    sizes = (100_000, 1_000_000)
    (small_time, small_peak), (large_time, large_peak) = (alone(fit_numbers, rows) for rows in sizes)
    growth, tables = (
        large_time / small_time,
        (large_peak - small_peak) / ((sizes[1] - sizes[0]) * COLUMNS * 4),
    )
    peaks = (f"{small_peak / MIB:.0f}", f"{large_peak / MIB:.0f}")
    rows = [
        (
            "seconds an epoch",
            f"{small_time:.2f}",
            f"{large_time:.2f}",
            f"{growth:.1f}×",
            "12×",
            verdict(growth <= 12),
        ),
        ("peak MiB", *peaks, f"{tables:.2f}× the added float32 rows", "3×", verdict(tables <= 3)),
    ]
    print_table(("", "100,000 rows", "1,000,000 rows", "growth", "at most", ""), rows)


def print_million():
    (time, error, peak), (their_time, their_error, their_peak) = (
        alone(fit_million, each) for each in ("plainnet", "CatBoost")
    )
    rows = [
        ("seconds", f"{time:.0f}", f"{their_time:.0f}", "less", verdict(time < their_time)),
        (
            "test RMSE (the noise is 1)",
            f"{error:.4f}",
            f"{their_error:.4f}",
            "no higher",
            verdict(error <= their_error),
        ),
        ("peak MiB", f"{peak / MIB:.0f}", f"{their_peak / MIB:.0f}", "2,048", verdict(peak <= 2048 * MIB)),
    ]
    print_table(("1,000,000 mixed rows", "plainnet", "CatBoost", "target", ""), rows)


def main():
    parts = {"growth": print_growth, "million": print_million}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    print(machine())
    for part in parser.parse_args().only:
        parts[part]()


if __name__ == "__main__":
    main()
