"""Least squares on 1,000,000 × 50 beside scikit-learn, and both libraries' correct digits on NIST's problems.

python -m benchmarks.least_squares [--rows N]
"""

import argparse
import resource
import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from sklearn import linear_model

import plainnet
from benchmarks.common import SHARED_DATA, machine, print_table, seconds, verdict
from tests.nist import PROBLEMS, correct_digits, read_problem

COLUMNS = 50
REPEATS = 5
LIBRARIES = {"plainnet": plainnet.LinearRegression, "scikit-learn": linear_model.LinearRegression}
# How much of the second column is its own: little enough, and XᵀX is too ill-conditioned to factor.
CASES = {"independent columns": 1.0, "two nearly collinear columns": 1e-5}


def make_data(rows: int, own_share: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS))
    X[:, 1] = own_share * X[:, 1] + (1 - own_share) * X[:, 0]
    return X, X @ rng.standard_normal(COLUMNS) + rng.standard_normal(rows)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def extra_memory(library: str, rows: int, own_share: float) -> float:
    """How far one fit raises a new process's peak resident memory, as a share of X."""
    LIBRARIES[library]().fit(*make_data(1000, own_share))  # imports and kernels are not the fit's
    X, y = make_data(rows, own_share)
    before = peak_bytes()
    LIBRARIES[library]().fit(X, y)
    return (peak_bytes() - before) / X.nbytes


def speed_and_memory(rows: int) -> None:
    # Memory first, while this process is small: on Linux a child inherits its parent's peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        memory = {
            (case, library): pool.submit(extra_memory, library, rows, share).result()
            for case, share in CASES.items()
            for library in LIBRARIES
        }
    table = []
    for case, share in CASES.items():
        X, y = make_data(rows, share)
        jobs = [partial(kind().fit, X, y) for kind in LIBRARIES.values()]
        ours, theirs = (job() for job in jobs)  # also the warm-up
        np.testing.assert_allclose(ours.predict(X[:1000]), theirs.predict(X[:1000]), atol=0.05)
        rounds = [[seconds(job) for job in jobs] for _ in range(REPEATS)]
        fast, slow = map(statistics.median, zip(*rounds, strict=True))
        small, large = (memory[case, library] for library in LIBRARIES)
        table += [
            [
                case,
                "seconds",
                f"{fast:.2f}",
                f"{slow:.2f}",
                f"2× faster (is {slow / fast:.1f}×)",
                verdict(slow >= 2 * fast),
            ],
            [case, "extra memory ÷ X", f"{small:.2f}", f"{large:.2f}", "under 1", verdict(small < 1)],
        ]
    print_table([f"{rows:,} × {COLUMNS}", "measure", *LIBRARIES, "target", ""], table)


def digits() -> None:
    table = []
    for name in PROBLEMS:
        problem, found = read_problem(SHARED_DATA / "nist", name), []
        for kind in (
            LIBRARIES["plainnet"],
            partial(plainnet.LinearRegression, "normal"),
            LIBRARIES["scikit-learn"],
        ):
            with warnings.catch_warnings(action="ignore"):
                model = kind(fit_intercept=problem.intercept).fit(problem.X, problem.y)
            theta = np.append([model.intercept_] * problem.intercept, model.coef_)
            found.append(max(0.0, correct_digits(theta, problem.theta)))
        target = 7 if name == "Filip" else 12
        table.append([name, *(f"{count:.1f}" for count in found), target, verdict(found[0] >= target)])
    print_table(["correct digits", "plainnet", 'plainnet, "normal"', "scikit-learn", "target", ""], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    print(machine() + "\n")
    speed_and_memory(parser.parse_args().rows)
    digits()
