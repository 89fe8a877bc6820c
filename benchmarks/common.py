"""What the benchmarks share: where the data is, how to time, and how to print."""

import json
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from plainnet.support.devices import usable_cores

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")
RESULTS = ROOT / "benchmarks" / "results"  # not committed


def manifest() -> dict[str, dict]:
    entries = json.loads((SHARED_DATA / "manifest.json").read_text(encoding="utf-8"))
    return {entry["name"]: entry for entry in entries}


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def median_seconds(job: Callable[[], object], repeats: int = 5, warm_up: bool = True) -> float:
    if warm_up:
        job()
    return statistics.median(seconds(job) for _ in range(repeats))


def calibration_error(probabilities: np.ndarray, classes: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equally full bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == classes
    bins = np.array_split(np.argsort(confidence), 10)
    return float(np.mean([abs(confidence[rows].mean() - right[rows].mean()) for rows in bins]))


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor()
    )
    return f"{name}, {usable_cores()} cores, Python {platform.python_version()}"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
