"""Choosing the candidates for tables, and what that choice is worth on tables that took no part in it.

Each candidate of the pool is trained once on each table, and its held-out and test outputs are kept. A
portfolio is then chosen greedily on all but one group of tables, and scored on that group.
"""

import argparse
import statistics
import time
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from joblib import Parallel, delayed

from benchmarks import table_data
from benchmarks.cache import kept, measured
from benchmarks.common import machine, manifest, print_table
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.copies import with_copies
from plainnet.datasets.splits import member_folds
from plainnet.encoders.base import REVISION
from plainnet.engines.fused.predictor import CompiledNetworks
from plainnet.model.target import Target
from plainnet.training.calibration import confidence_for, fit_confidence
from plainnet.training.engine_choice import Runtime
from plainnet.training.held_out import HeldOut
from plainnet.training.members import train_members
from plainnet.training.portfolio import PRIOR_STRENGTH, weigh
from plainnet.training.recipes.tables import PORTFOLIO, WAVES, muon_setting, sharp_setting, smooth_setting
from plainnet.training.settings import Problem
from plainnet.training.shards import Shards, encode_dataset
from plainnet.training.targets import fit_target, rescaled

GROUPS, MEMBERS = 5, 4

_NOISY = {"weight_decay": 0.6, "category_dropout": 0.15, "bin_rate": 0.05}
_LONG = {"length": 2, "bin_rate": 0.3, "wave_start": 0.5}
# Tried, and not chosen.
_OTHERS = {
    "short waves": WAVES,
    "shorter waves": {"length": 0.5, **WAVES},
    "wide waves": {
        "length": 0.75, "width": 8, "hidden_layer_sizes": (128, 128, 64), "dropout": (0.1,), **WAVES,
    },
    "dropped waves": {
        "weight_decay": 0.4, "matrix_rate": 1.5, "dropout": (0.2, 0.05, 0.0), "bin_rate": 0.05,
        "wave_start": 0.5, "wave_frequency": 0.2, "slope_start": 1.5,
    },
    "long": {**_LONG, "dropout": (0.0,)},
    "long and decayed": {
        **_LONG, "weight_decay": 0.4, "wave_frequency": 0.5, "dropout": (0.1, 0.05, 0.0), "keep_best": True,
        "keep_slack": 0.08, "keep_margin": 4.0,
    },
    "short": {"length": 0.3, "dropout": (0.25, 0.15, 0.05), **_NOISY},
    "gentle": {"length": 0.5, "activation": "silu", "wave_start": 0.5, "wave_frequency": 0.15, **_NOISY},
}  # fmt: skip
CANDIDATES = {
    name: partial(muon_setting, name=name, **own) for name, own in (PORTFOLIO | _OTHERS).items()
} | {
    "smooth": smooth_setting,
    "sharp": lambda problem: replace(sharp_setting(problem), keep_best=problem.rows >= 10_000),
}


@dataclass
class Trained:
    target: Target
    held: HeldOut  # with the temperature applied
    predicted: np.ndarray  # for the test rows
    truth: np.ndarray
    seconds: float  # of one core


def train(candidate, split):
    data = read_dataset(split.X, split.y, not split.regression)
    test = read_dataset(split.X_test, split.y_test, not split.regression, schema=data.table.schema)
    target = fit_target(data, standardise=True)
    target = rescaled(target, data) if split.regression else target
    settings, data = CANDIDATES[candidate](Problem(data.table, target)), with_copies(data)
    settings = replace(settings, members=MEMBERS, encodings=replace(settings.encodings, revision=REVISION))
    with encode_dataset(data, target, settings.encodings) as encoded:
        shards = Shards(encoded, member_folds(data, MEMBERS, settings.validation_fraction, 0))
        start = time.process_time()
        run = train_members(target, settings, shards, 0, Runtime())
        seconds = time.process_time() - start
    held, factor = run.held_out, 1.0
    if not split.regression:
        factor = fit_confidence(target.objective, held.outputs, held.targets, held.weights)[0]
    networks = CompiledNetworks(run.members[0].network, [member.weights for member in run.members])
    outputs = networks.outputs(encoded.plan.encode(test.table)) * confidence_for(factor, MEMBERS)
    held = replace(held, outputs=held.outputs * factor)
    return Trained(target, held, target.decode(outputs).mean(axis=0), target.truth(test.y), seconds)


@cache
def trained(candidate, name, number):
    return kept("plainnet", f"candidate {candidate}", name, number, partial(train, candidate))


def numbers(name):
    """Every fold of a small table, and one split of a larger one."""
    return range(5 if manifest()[name]["rows"] < table_data.FEW_ROWS else 1)


@cache
def ratio(portfolio, name, prior=PRIOR_STRENGTH):
    """A portfolio's error on a table, over CatBoost's."""
    ours = theirs = 0.0
    for number in numbers(name):
        runs = [trained(candidate, name, number) for candidate in portfolio]
        target = runs[0].target
        weights = weigh(target, [run.held for run in runs], prior)
        predicted = np.tensordot(weights, [run.predicted for run in runs], 1)
        error = target.error_from(target.row_losses(runs[0].truth, predicted).mean())
        ours += error if target.is_regression else error + 0.01
        theirs += measured("catboost", "default", name, number, table_data.catboost)[0]
    return ours / theirs


def cost(portfolio, names):
    return sum(
        trained(each, name, number).seconds
        for each in portfolio
        for name in names
        for number in numbers(name)
    )


def choose(names, count):
    """Add the candidate that most lowers the geometric mean, `count` times."""
    chosen = ()
    for _ in range(count):
        options = [(*chosen, each) for each in CANDIDATES if each not in chosen]
        chosen = min(
            options, key=lambda each: np.mean([np.log(ratio(tuple(sorted(each)), name)) for name in names])
        )
    return chosen


def summary(ratios):
    figures = (statistics.median(ratios), statistics.geometric_mean(ratios), max(ratios))
    return [f"{each:.3f}" for each in figures]


def train_all(name):
    for number in numbers(name):
        for candidate in CANDIDATES:
            trained(candidate, name, number)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    names = table_data.table_names(with_text=False)
    print(machine())
    Parallel(-1)(delayed(train_all)(name) for name in names)
    rows = [
        (each, *summary([ratio((each,), name) for name in names]), f"{cost((each,), names):.0f}")
        for each in CANDIDATES
    ]
    print_table(("alone", "median", "geometric mean", "worst", "core seconds"), rows)
    rows = []
    for count in range(1, 6):
        left_out = []
        for group in (names[first::GROUPS] for first in range(GROUPS)):
            chosen = tuple(sorted(choose([name for name in names if name not in group], count)))
            left_out += [ratio(chosen, name) for name in group]
        chosen = choose(names, count)
        rows.append(
            (
                count,
                *summary(left_out),
                sum(each < 1 for each in left_out),
                ", ".join(chosen),
                f"{cost(chosen, names):.0f}",
            )
        )
    header = (
        "candidates",
        "median, left out",
        "geometric mean",
        "worst",
        "ahead on",
        "chosen on all",
        "core seconds",
    )
    print_table(header, rows)


if __name__ == "__main__":
    from benchmarks import portfolio  # by its own name, so that what is kept can be read from elsewhere

    portfolio.main()
