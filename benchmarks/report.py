"""What `--report` adds to `plainnet fit` on adult: python -m benchmarks.report"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import SHARED_DATA, machine, manifest, print_table, seconds, verdict

MOST_SECONDS, MOST_MEGABYTES = 5, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    adult = manifest()["adult"]
    command = [
        sys.executable,
        "-m",
        "plainnet",
        "fit",
        SHARED_DATA / adult["file"],
        "--target",
        adult["target"],
    ]

    def fit(*flags: str | Path) -> float:
        return seconds(lambda: subprocess.run([*command, *flags], check=True, capture_output=True))

    with TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        fit("--report", page)  # fills the caches of Numba and Matplotlib
        pairs = [(fit(), fit("--report", page)) for _ in range(repeats)]
        megabytes = page.stat().st_size / 1e6
    added = statistics.median(reported - plain for plain, reported in pairs)
    alone = statistics.median(plain for plain, _ in pairs)
    print(f"{machine()}. Whole processes, median of {repeats} pairs; fit alone took {alone:.1f} s.\n")
    print_table(
        ["report on adult", "measured", "target", ""],
        [
            ["time added", f"{added:.1f} s", f"at most {MOST_SECONDS} s", verdict(added <= MOST_SECONDS)],
            [
                "size",
                f"{megabytes:.2f} MB",
                f"under {MOST_MEGABYTES} MB",
                verdict(megabytes < MOST_MEGABYTES),
            ],
        ],
    )


if __name__ == "__main__":
    main()
