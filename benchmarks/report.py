"""What `--report` adds to `plainnet fit`, on a usual table, a wide one, many classes, and images."""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import FASHION, SHARED_DATA, machine, manifest, print_table, seconds, verdict

MOST_SECONDS, MOST_MEGABYTES = 5, 2


def jobs() -> dict[str, list]:
    entries, found = manifest(), {"Fashion-MNIST": [FASHION / "train-images-idx3-ubyte.gz"]}
    for name in ("adult", "qsar_androgen", "letter", "banking77"):
        entry = entries[name]
        found[name] = [
            SHARED_DATA / (entry.get("file") or entry["files"]["train"]),
            "--target",
            entry["target"],
        ]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats, rows = parser.parse_args().repeats, []

    def fit(*arguments: str | Path) -> float:
        command = [sys.executable, "-m", "plainnet", "fit", *arguments]
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    with TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        fit(*jobs()["banking77"], "--report", page)  # fills the caches of Numba and Matplotlib
        for name, job in jobs().items():
            pairs = [(fit(*job), fit(*job, "--report", page)) for _ in range(repeats)]
            added = statistics.median(reported - plain for plain, reported in pairs)
            alone, megabytes = statistics.median(plain for plain, _ in pairs), page.stat().st_size / 1e6
            met = added <= max(alone, MOST_SECONDS) and megabytes < MOST_MEGABYTES
            rows.append([name, f"{alone:.1f}", f"{added:.1f}", f"{megabytes:.2f}", verdict(met)])
    print(f"{machine()}. Whole processes, median of {repeats} pairs.\n")
    target = f"adds at most the fit's time or {MOST_SECONDS} s, and under {MOST_MEGABYTES} MB"
    print_table(["data", "fit, s", "the report adds, s", "MB", target], rows)


if __name__ == "__main__":
    main()
