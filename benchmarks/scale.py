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
SEEDS, ROUNDS = (0, 1, 2), 3
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1")


@dataclass
class Fit:
    result: dict
    messages: str
    seconds: float
    peak: float  # MiB


def fit(*arguments, launcher=()):
    command = [sys.executable, *launcher, "-m", "plainnet", "fit", *arguments, "--device", "cpu", "--json"]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=out, stderr=err) as process:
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


def print_ranks(folder):
    rows = []
    for layers, batch, epochs in (("64,32", 256, 40), ("2048,2048", 4096, 2)):
        command = (*generated(folder, 50_000), "--recipe", "textbook", "--hidden-layer-sizes", layers)
        command += ("--batch-size", batch, "--epochs", epochs)
        rounds = [(fit(*command), fit(*command, launcher=TORCHRUN)) for _ in range(ROUNDS)]
        one, two = (
            statistics.median(run.result["seconds"] for run in each) for each in zip(*rounds, strict=True)
        )
        warning = [line for line in rounds[0][1].messages.splitlines() if "would be faster" in line]
        rows.append(
            (layers, batch, f"{one:.2f}", f"{two:.2f}", f"{two / one:.1f}×", "".join(warning) or "no")
        )
    print_table(("hidden layers", "batch", "one fused process, s", "two ranks, s", "time", "warned"), rows)


def main():
    parts = {"size": print_size, "sorted": print_sorted, "ranks": print_ranks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        fit(*generated(Path(folder), 1000))  # compiles the kernels
        for part in parser.parse_args().only:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
