#!/usr/bin/env python3
"""Install plainnet on other systems, Pythons and versions of its dependencies, and do users' jobs there.

    .ci/matrix.py                                  list the parts
    .ci/matrix.py windows 'python-*'               run some
    .ci/matrix.py windows --only main,serve        with only these jobs of jobs.py, or these files of tests

Environments are kept in MATRIX_CACHE, or else in ~/.cache/plainnet-matrix. Every run installs the checkout
afresh, and the newest dependencies unless the part wants the lowest.
"""

import argparse
import atexit
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from systems import System, arm64, call, native, uv, windows

CHECKOUT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

CORE_JOBS = ("main", "linear", "report", "formats", "text", "images", "stream", "resume", "forecast")
# What each extra is for. Those of developers, `dev` and `benchmarks`, are left to `make`.
EXTRAS_JOBS = {
    "blend": ("blend", "compare"),
    "serve": ("serve",),
    "onnx": ("onnx",),
    "pretrained": ("pretrained",),
    "readstat": ("readstat",),
    "torch": ("torch",),
    "rivals": ("rivals", "transformer"),
    "docs": ("docs",),
}
LIGHT_EXTRAS = ("blend", "serve", "onnx", "pretrained", "readstat")  # PyTorch for Linux is several GB
USERS_EXTRAS = (*LIGHT_EXTRAS, "torch", "rivals")

TEST_TOOLS = ("pytest", "pytest-xdist", "hypothesis", "playwright")  # without which no test starts
ORACLES = ("httpx", "pandas", "pyarrow", "statsmodels")
ENGINE_TESTS = (
    "tests/contracts/test_layers.py",
    "tests/engines/test_fused_against_torch.py",
    "tests/engines/test_fused_engine.py",
    "tests/engines/test_products.py",
)


@dataclass(frozen=True)
class Part:
    """An environment, and either jobs or tests to run in it."""

    system: Callable[[], System]
    extras: Sequence[str] = ()
    jobs: Sequence[str] = ()
    tests: Sequence[str] = ()
    also: Sequence[str] = ()  # further packages
    lowest: bool = False
    from_git: bool = False  # and by pip, as users install it. That takes the last commit, without later edits

    def run(self, only: Sequence[str]) -> bool:
        system, wanted = self.system(), requirements(self.extras)
        system.install([*wanted, *self.also, *([] if self.from_git else [str(wheel())])], self.lowest)
        if self.from_git:
            pip = [sys.executable, "-m", "pip", "--python", *system.python, "--quiet"]
            call(*pip, "install", "--no-compile", f"git+{CHECKOUT.as_uri()}")
        if self.tests:
            flags = ["-q", "--tb=short", "-p", "no:cacheprovider"]
            return system.run("-m", "pytest", *flags, *(only or self.tests), folder=CHECKOUT)
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return system.run(CHECKOUT / ".ci/jobs.py", *(only or self.jobs), folder=Path(folder))


def requirements(extras: Sequence[str]) -> list[str]:
    """As pyproject.toml declares them, for plainnet with these extras and those that they include."""
    found = list(PROJECT["dependencies"])
    for extra in extras:
        for each in PROJECT["optional-dependencies"][extra]:
            included = re.fullmatch(r"plainnet\[(.*)\]", each)
            found += requirements(included[1].split(",")) if included else [each]
    return list(dict.fromkeys(found))


@cache
def wheel() -> Path:
    folder = Path(mkdtemp())
    atexit.register(shutil.rmtree, folder)
    uv("build", "--quiet", "--wheel", "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def quick_tests() -> list[str]:
    """The files of `make quick`."""
    recipe = (CHECKOUT / "Makefile").read_text(encoding="utf-8").partition("\nquick:")[2].partition("\n\n")[0]
    return re.findall(r"tests/\S+", recipe) or sys.exit("The Makefile's target `quick` names no tests.")


def every_job(system: Callable[[], System], extras: Sequence[str], also: Sequence[str] = ()) -> Part:
    jobs = [*CORE_JOBS, *(job for extra in extras for job in EXTRAS_JOBS[extra])]
    return Part(system, extras, jobs, also=also)


def beside_the_tests() -> System:
    """The newest versions, with the kernels that the tests compile. `install-lowest` starts with none."""
    return replace(native("newest"), variables={})


def all_parts() -> dict[str, Part]:
    # Parts share an environment, and so its compiled kernels. Each removes what it has not asked for.
    newest, lowest, here = (partial(native, name) for name in ("newest", "lowest", "here"))
    for_tests = (*TEST_TOOLS, *ORACLES)
    # Without psutil, joblib ends a process by a flag that Wine's taskkill lacks.
    for_wine = (*for_tests, "psutil")
    # This is the last PyTorch whose wheel for ARM64 comes without CUDA.
    for_arm64 = (*TEST_TOOLS, "onnx", "torch==2.9.1")
    parts = {
        "install-wheel": Part(beside_the_tests, jobs=["package", "demo", "adult"]),
        "install-pretrained": Part(beside_the_tests, ["pretrained"], ["pretrained"]),
        "install-git": Part(beside_the_tests, jobs=["package", "adult"], from_git=True),
        "install-lowest": Part(lowest, jobs=["demo", "adult"], lowest=True),
        "here": every_job(here, USERS_EXTRAS, for_tests),
        "here-tests": Part(here, USERS_EXTRAS, tests=quick_tests(), also=for_tests),
        "windows": every_job(windows, USERS_EXTRAS, for_wine),
        "windows-tests": Part(windows, USERS_EXTRAS, tests=quick_tests(), also=for_wine),
        "arm64": Part(arm64, jobs=["small"], also=for_arm64),
        "arm64-tests": Part(arm64, tests=ENGINE_TESTS, also=for_arm64),
    }
    for version in ("3.11", "3.12", "3.13", "3.14"):
        parts[f"python-{version}"] = every_job(partial(native, version, version), LIGHT_EXTRAS)
    for name, system in [("newest", newest), ("lowest", lowest)]:
        parts[f"{name}-core"] = Part(system, jobs=[*CORE_JOBS, "bare"], lowest=system is lowest)
        for extra, jobs in EXTRAS_JOBS.items():
            parts[f"{name}-{extra}"] = Part(system, [extra], jobs, lowest=system is lowest)
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PART", help="a part's name, in which * is anything")
    parser.add_argument("--only", metavar="A,B", type=lambda names: names.split(","), default=[])
    arguments, parts = parser.parse_args(), all_parts()
    if not arguments.patterns:
        for name, part in parts.items():
            print(f"{name:20}", *part.jobs, *part.tests)
    chosen: list[str] = []
    for pattern in arguments.patterns:
        chosen += [name for name in parts if fnmatch(name, pattern)] or parser.error(f"no part is {pattern}")

    summary, all_passed = [], True
    for name in dict.fromkeys(chosen):
        print(f"== {name}", flush=True)
        start = time.monotonic()
        try:
            passed = parts[name].run(arguments.only)
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            print(f"It could not be set up: {error}")
            passed = False
        summary.append(f"{name:20} {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s")
        all_passed &= passed
    print("", *summary, sep="\n")
    sys.exit(not all_passed)


if __name__ == "__main__":
    main()
