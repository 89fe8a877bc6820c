"""Streaming's memory, speed and accuracy, and two ranks against one process.

Every figure comes from a whole `plainnet fit` command. The run needs 7 GB in the temporary folder.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks import table_data
from benchmarks.common import machine, print_table, verdict
from benchmarks.large_table import MIB, alone, mixed_table

SMALL, LARGE, PIECE = 2_000_000, 20_000_000, 500_000
FOR_RANKS = 5_000_000
SEEDS, ROUNDS = (0, 1, 2), 3
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1")


@dataclass
class Fit:
    result: dict
    messages: str
    seconds: float
    peak: float  # MiB


def fit(*arguments, launcher=(), environment=None):
    command = [sys.executable, *launcher, "-m", "plainnet", "fit", *arguments, "--device", "cpu", "--json"]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, env=environment) as process:
            _, status, usage = os.wait4(process.pid, 0)
        taken = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if status:
            sys.exit(err.read())
        return Fit(json.load(out), err.read(), taken, usage.ru_maxrss * 1024 / MIB)


def write_generated(path, rows):
    def piece(seed):
        X, y = mixed_table(min(PIECE, rows), seed)
        return pa.Table.from_pandas(X.assign(y=y), preserve_index=False)

    first = piece(1)
    schema = pa.schema(
        field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field
        for field in first.schema
    )
    with (parquet.ParquetWriter if path.suffix == ".parquet" else csv.CSVWriter)(path, schema) as writer:
        for seed in range(1, 1 + max(1, rows // PIECE)):
            writer.write_table(piece(seed).cast(schema))


def generated(folder, rows, suffix="parquet"):
    path = folder / f"{rows}.{suffix}"
    if not path.exists():
        alone(write_generated, path, rows)  # apart, since a command inherits its parent's peak memory
    return path, "--target", "y"


def print_size(folder):
    runs = {
        "2,000,000, Parquet, loaded": fit(*generated(folder, SMALL), "--no-stream"),
        "2,000,000, Parquet, streamed": fit(*generated(folder, SMALL), "--stream"),
        "2,000,000, CSV, streamed": fit(*generated(folder, SMALL, "csv"), "--stream"),
        "20,000,000, Parquet, streamed": fit(*generated(folder, LARGE)),
    }
    rows = [
        (label, f"{run.seconds:.0f}", f"{run.peak:,.0f}", f"{run.result['metrics']['rmse']:.4f}")
        for label, run in runs.items()
    ]
    print_table(("rows", "seconds", "peak MiB", "test RMSE"), rows)
    loaded, streamed, _, large = runs.values()
    growth, speed = large.peak / streamed.peak, loaded.seconds / streamed.seconds
    rows = [
        ("peak at 20,000,000 rows", f"{large.peak:,.0f} MiB", "under 1,536", verdict(large.peak < 1536)),
        ("over the peak at 2,000,000", f"{growth:.2f}×", "under 1.25×", verdict(growth < 1.25)),
        ("rows a second, streamed over loaded", f"{speed:.0%}", "at least 70%", verdict(speed >= 0.7)),
    ]
    print_table(("", "measured", "target", ""), rows)


def print_sorted(folder):
    rows = []
    for name, metric in (("adult", "log_loss"), ("diamonds", "rmse")):
        split, train, test = table_data.load_split(name), folder / "train.csv", folder / "test.csv"
        split.X.assign(answer=split.y).sort_values("answer").to_csv(train, index=False)
        split.X_test.assign(answer=split.y_test).to_csv(test, index=False)
        command = (train, "--target", "answer", "--test", test)
        loaded, streamed = (
            statistics.mean(fit(*command, *flags, "--seed", seed).result["metrics"][metric] for seed in SEEDS)
            for flags in ((), ("--chunk-rows", 1000))
        )
        gap = streamed / loaded - 1
        rows.append((name, metric, f"{loaded:.4g}", f"{streamed:.4g}", f"{gap:+.1%}", verdict(gap <= 0.02)))
    print_table(("sorted table", "error", "loaded", "streamed", "difference", "within 2%"), rows)


def print_real(folder):
    """The same command, loaded and streamed. Each table is larger than the survey's sample."""
    rows = []
    for name in ("give_me_credit", "rain_australia"):
        split, train, test = table_data.load_split(name), folder / "train.csv", folder / "test.csv"
        split.X.assign(answer=split.y).sort_index().to_csv(train, index=False)
        split.X_test.assign(answer=split.y_test).to_csv(test, index=False)
        errors, times = [], []
        for flag in ("--no-stream", "--stream"):
            runs = [fit(train, "--target", "answer", "--test", test, flag, "--seed", seed) for seed in SEEDS]
            errors.append(statistics.mean(run.result["metrics"]["log_loss"] for run in runs))
            times.append(statistics.median(run.seconds for run in runs))
        gap = errors[1] / errors[0] - 1
        figures = [*map("{:.4f}".format, errors), f"{gap:+.2%}", verdict(gap <= 0.01)]
        rows.append((name, *figures, *map("{:.0f}".format, times)))
    header = (
        "table",
        "log loss, loaded",
        "streamed",
        "difference",
        "within 1%",
        "seconds, loaded",
        "streamed",
    )
    print_table(header, rows)


def print_ranks(folder):
    """The default recipe on a stream. Every process has one thread, in Polars too."""
    single = os.environ | dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    command = (*generated(folder, FOR_RANKS), "--stream", "--n-jobs")
    runs = {
        "one process": fit(*command, 1, environment=single),
        "two ranks": fit(*command, 1, launcher=TORCHRUN, environment=single),
        "one process with two threads, for scale": fit(*command, 2),
    }
    one, two, _ = runs.values()
    rows = [
        (label, f"{run.seconds:.0f}", f"{run.result['seconds']:.0f}", f"{run.result['metrics']['rmse']:.6f}")
        for label, run in runs.items()
    ]
    print_table((f"{FOR_RANKS:,} rows", "the command, s", "training, s", "test RMSE"), rows)
    gain = one.seconds / two.seconds
    print(f"Two ranks are {gain:.2f}× as fast, of 1.6× wanted: {verdict(gain >= 1.6)}.\n")


def print_slices(folder):
    """One member, so that the ranks can only share its batches."""
    command = (*generated(folder, 50_000), "--recipe", "textbook", "--hidden-layer-sizes", "2048,2048")
    command += ("--batch-size", 4096, "--epochs", 2)
    rounds = [(fit(*command), fit(*command, "--engine", "torch", launcher=TORCHRUN)) for _ in range(ROUNDS)]
    times = [statistics.median(run.result["seconds"] for run in each) for each in zip(*rounds, strict=True)]
    print_table(("one fused process, s", "two ranks that share each batch, s"), [map("{:.1f}".format, times)])


def main():
    parts = {
        "size": print_size,
        "sorted": print_sorted,
        "real": print_real,
        "ranks": print_ranks,
        "slices": print_slices,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        fit(*generated(Path(folder), 1000))  # compiles the kernels
        for part in parser.parse_args().only:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
