"""NIST's certified linear least-squares problems."""

import re
from dataclasses import dataclass

import numpy as np

PROBLEMS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"] + [
    f"Wampler{i}" for i in range(1, 6)
]


@dataclass
class Certified:
    X: np.ndarray
    y: np.ndarray
    intercept: bool
    theta: np.ndarray
    errors: np.ndarray
    r2: float


def read_problem(folder, name):
    lines = (folder / f"{name}.dat").read_text(encoding="ascii").splitlines()
    certified = [line.split() for line in lines[30:60] if re.match(r"\s*B\d+\s", line)]
    theta, errors = np.array([row[1:] for row in certified], dtype=float).T
    r2 = next(float(line.split()[-1]) for line in lines[30:60] if "R-Squared" in line)
    data = np.loadtxt(lines[60:])
    intercept = certified[0][0] == "B0"
    X = data[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(theta) + 1 - intercept)
    return Certified(X, data[:, 0], intercept, theta, errors, r2)


def correct_digits(found, certified):
    """The fewest correct digits of any value; NIST certifies 15."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(-np.log10(max(np.max(error), 1e-15)))
