"""Choosing the candidates for tables, and what that choice is worth on tables that took no part in it.

Each candidate of the pool is trained once on each table, with the members that winning a race adds, and its
held-out and test outputs are kept. A portfolio is then chosen greedily on all but one group of tables, and
scored on that group. As in the recipe, the first candidate tells whether a table is noisy, and noisy tables
have further candidates of their own.
"""

import argparse
import statistics
import time
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from joblib import Parallel, delayed

from benchmarks import table_data
from benchmarks.cache import kept, scores
from benchmarks.common import machine, manifest, print_table
from plainnet.datasets.arguments import read_dataset
from plainnet.engines.fused.predictor import fused_forward
from plainnet.model.ensemble import Group
from plainnet.model.target import Target
from plainnet.training.calibration import calibrated, confidence_for
from plainnet.training.combiner import weigh
from plainnet.training.features import Features
from plainnet.training.held_out import HeldOut
from plainnet.training.network_choices import NetworkChoices
from plainnet.training.recipes.blend import TREES, linear_candidate, trees_candidate
from plainnet.training.recipes.portfolios import CLOSE, STEADY
from plainnet.training.recipes.tables import muon_candidate, sharp_network, smooth_network
from plainnet.training.runs import Runs, shows_noise
from plainnet.training.runtime import Runtime
from plainnet.training.screening import screened
from plainnet.training.settings import changed

GROUPS, FIRST = 5, next(iter(CLOSE.usual))

# The pool: both portfolios, and others to try beside them.
_MUON = [
    *({"name": name, **own} for portfolio in (CLOSE, STEADY) for name, own in portfolio.usual.items()),
    *(own for portfolio in (CLOSE, STEADY) for own in portfolio.for_noise.values()),
    {"name": "longest", **CLOSE.usual["long"], "length": 4},
    {"name": "lightly masked", "swap_rate": 0.08, "level_dropout": 0.8},
    {"name": "dropped", "length": 0.5, "dropout": (0.3, 0.15, 0.1), "bin_rate": 0.03, "weight_decay": 0.4},
]
NETWORKS = {own["name"]: partial(muon_candidate, **own) for own in _MUON} | {
    "smooth": lambda problem: smooth_network(problem).first,
    "sharp": lambda problem: sharp_network(problem).changed(keep_best=problem.rows >= 10_000).first,
}
COMPANIONS = {name: partial(trees_candidate, name=name) for name in TREES} | {
    "linear": lambda problem: linear_candidate(problem, NETWORKS[FIRST](problem))
}
CANDIDATES = NETWORKS | COMPANIONS


@dataclass
class Trained:
    target: Target
    held: HeldOut  # with the temperature applied
    predicted: np.ndarray  # for the test rows
    truth: np.ndarray
    seconds: float  # of one core
    noisy: bool
    alone: bool  # the recipe trains no second network on so wide a table


def train(candidate, split):
    data = read_dataset(split.X, split.y, not split.regression)
    test = read_dataset(split.X_test, split.y_test, not split.regression, schema=data.table.schema)
    choices = NetworkChoices(seed=0)
    task = choices.task(data, None)
    target, runtime = task.target, Runtime()
    recipe = screened(choices.recipe(data, task, None), data, task, runtime)
    features = Features.fit(data, task, choices.folds(data, recipe, None), recipe.preparation, recipe.seed)
    spec = CANDIDATES[candidate](choices.problem(data, task, None))
    start = time.process_time()
    run = changed(spec, {"seed": list(CANDIDATES).index(candidate)}).fit(task, features, runtime, None)
    runs = Runs((run,)).refitted(np.ones(1), recipe, task, features, runtime, lambda _: None)
    seconds = time.process_time() - start
    noisy = not spec.auxiliary and shows_noise(run, features, recipe.if_noisy)
    held, factor = calibrated(target, run.held_out)
    outputs = np.concatenate([_outputs(member, test.table) for member in runs.finished[0].members])
    predicted = target.decode(outputs * confidence_for(factor, len(outputs)))
    return Trained(
        target,
        held,
        np.average(predicted, axis=0, weights=[member.share for member in runs.finished[0].members]),
        target.truth(test.y),
        seconds,
        noisy,
        len(recipe.candidates) == 1,
    )


def _outputs(member, table):
    """(1, rows, outputs)."""
    group = Group(member.plan, member.network, [member.weights], np.ones((1, 1, 1)))
    return fused_forward()(group, member.plan.encode(table))


@cache
def trained(candidate, name, number):
    if candidate in NETWORKS.keys() - {FIRST} and (first := trained(FIRST, name, number)).alone:
        return first
    return kept("plainnet", f"candidate {candidate}", name, number, partial(train, candidate))


def numbers(name):
    """Every fold of a small table, and one split of a larger one."""
    return range(5 if manifest()[name]["rows"] < table_data.FEW_ROWS else 1)


def runs_of(candidates, name, number):
    return list({id(run): run for run in (trained(each, name, number) for each in candidates)}.values())


@cache
def error(candidates, name, number):
    runs = runs_of(sorted(candidates), name, number)
    target = runs[0].target
    predicted = np.tensordot(weigh(target, [run.held for run in runs]), [run.predicted for run in runs], 1)
    found = target.error_from(target.row_losses(runs[0].truth, predicted).mean())
    return found if target.is_regression else found + 0.01


def applied(portfolio, name, number):
    """A portfolio is two lists with the same first candidate: the usual one, and that for a noisy table."""
    return frozenset(portfolio[bool(trained(portfolio[0][0], name, number).noisy)])


@cache
def peer_error(name):
    return sum(scores("catboost", "default", name, each, table_data.catboost).error for each in numbers(name))


def ratio(portfolio, name):
    """A portfolio's error on a table, over CatBoost's."""
    return sum(error(applied(portfolio, name, each), name, each) for each in numbers(name)) / peer_error(name)


def cost(portfolio, names):
    return sum(
        run.seconds
        for name in names
        for number in numbers(name)
        for run in runs_of(applied(portfolio, name, number), name, number)
    )


def choose(names, count):
    """Add to each list the network that most lowers the geometric mean, until they have `count`."""

    def best(options):
        return min(options, key=lambda each: np.mean([np.log(ratio(each, name)) for name in names]))

    usual, for_noise = best([((each,), (each,)) for each in NETWORKS])
    for _ in range(count - 1):
        usual = best([((*usual, each), for_noise) for each in NETWORKS if each not in usual])[0]
        for_noise = best([(usual, (*for_noise, each)) for each in NETWORKS if each not in for_noise])[1]
    return usual, for_noise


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
        (each, *summary([ratio(alone, name) for name in names]), f"{cost(alone, names):.0f}")
        for each in CANDIDATES
        for alone in [((each,), (each,))]
    ]
    print_table(("alone", "median", "geometric mean", "worst", "core seconds"), rows)
    rows, groups = [], [names[first::GROUPS] for first in range(GROUPS)]
    for count, companions in ((1, ()), (3, ()), (6, ()), (4, COMPANIONS)):
        left_out = {}
        for group in groups:
            chosen = choose([name for name in names if name not in group], count)
            left_out |= {name: ratio([(*each, *companions) for each in chosen], name) for name in group}
        rows.append(
            (
                f"{count}{', with trees and a linear model' * bool(companions)}",
                *summary(left_out.values()),
                max(left_out, key=left_out.get),
                sum(each < 1 for each in left_out.values()),
                "; if noisy, ".join(map(", ".join, choose(names, count))),
            )
        )
    header = ("networks", "median, left out", "geometric mean", "worst", "which", "ahead on", "chosen on all")
    print_table(header, rows)


if __name__ == "__main__":
    from benchmarks import portfolio  # by its own name, so that what is kept can be read from elsewhere

    portfolio.main()
