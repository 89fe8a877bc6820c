"""Whole-process times: the first run, a warm fit on a small table, `--help`, and a read-only install."""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import ROOT, SHARED_DATA, machine, manifest, print_table, seconds, verdict

NOTICE = "Compiling plainnet's kernels"
PEER = "import sklearn.neural_network, pandas"


def install(folder: Path) -> None:
    """A copy of the package with its bytecode, as pip leaves it, and then no write permission."""
    shutil.copytree(
        ROOT / "src" / "plainnet", folder / "plainnet", ignore=shutil.ignore_patterns("__pycache__")
    )
    compileall.compile_dir(folder, quiet=1)
    for path in [*folder.rglob("*"), folder]:
        path.chmod(0o555 if path.is_dir() else 0o444)


def listing(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def run(python: str, arguments: list[str], site: Path, cache: Path) -> tuple[float, str]:
    """Seconds, and standard error. A failure raises."""
    environment = os.environ | {"PYTHONPATH": str(site), "PLAINNET_CACHE_DIR": str(cache)}
    command = [python, "-m", "plainnet", *arguments]
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, done.stderr


def against_peer(what: str, taken: float, peer: float, most: float) -> list[str]:
    """A row of the table, for a time that may be `most` times the peer's."""
    return [what, f"{taken:.2f} s, {taken / peer:.2f}× that", f"{most}× that", verdict(taken <= most * peer)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--python", default=sys.executable, help="that of another environment, such as one with no extras"
    )
    options = parser.parse_args()
    python, repeats = options.python, options.repeats
    entry = manifest()["penguins"]
    fit = ["fit", str(SHARED_DATA / entry["file"]), "--target", entry["target"]]
    with tempfile.TemporaryDirectory() as name:
        site, rounds, told = Path(name) / "site", [], True
        install(site)
        before = listing(site)
        for number in range(repeats):  # in turns, so that a slow spell of the machine falls on all alike
            cache = Path(name) / f"cache{number}"
            (first, first_said), (warm, warm_said) = (run(python, fit, site, cache) for _ in range(2))
            importing = seconds(partial(subprocess.run, [python, "-c", PEER], check=True))
            rounds.append((first, warm, importing, run(python, ["--help"], site, cache)[0]))
            told = told and NOTICE in first_said and NOTICE not in warm_said
        untouched = listing(site) == before  # permissions alone would not stop root

    first, warm, importing, helping = map(statistics.median, zip(*rounds, strict=True))
    print(f"{machine()}. `plainnet fit` on penguins, as medians of {repeats}.\n")
    print_table(
        ["what", "measured", "target", "verdict"],
        [
            [f"`{PEER}`", f"{importing:.2f} s", "", ""],
            against_peer("the first fit, whole process", first, importing, 3),
            ["only the first says that it compiles", "yes" if told else "no", "yes", verdict(told)],
            against_peer("a warm fit, whole process", warm, importing, 1.2),
            ["`--help`", f"{helping:.2f} s", "0.3 s", verdict(helping <= 0.3)],
            ["ran read-only, install unchanged", "yes" if untouched else "no", "yes", verdict(untouched)],
        ],
    )


if __name__ == "__main__":
    main()
