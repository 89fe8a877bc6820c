"""A linear SVM as a candidate. Its member is a network with no hidden layer, whose outputs are logits."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Self, cast

import numpy as np
from scipy.sparse import csr_array

from plainnet.datasets.folds import AllRows, Fold
from plainnet.model.ensemble import Member
from plainnet.model.network import perceptron
from plainnet.support.threads import side_by_side
from plainnet.training.calibration import fit_confidence
from plainnet.training.candidate import Candidate, Run
from plainnet.training.features import Features
from plainnet.training.held_out import HeldOut, averaged
from plainnet.training.networks.term_rates import term_emphasis, terms_of
from plainnet.training.progress import MemberProgress, Progress
from plainnet.training.run_files import RunFile
from plainnet.training.runtime import Runtime
from plainnet.training.svm.solver import Machine
from plainnet.training.task import Task

_COST_STEP, _MOST_COSTS = 3, 4  # each cost that is tried is this many times lower than the last
_TOLERANCE = 0.05  # it has converged once a pass moves a row's margins by less than this, squared and summed
_STEPS_A_TYPICAL_WEIGHT = 4
_ENOUGH_HELD_OUT_ROWS = 50_000  # no further shard is read


@dataclass(frozen=True)
class SvmSpec(Candidate):
    """See `Candidate` for the last two fields."""

    kind, auxiliary, unasked = "svm", True, True

    cost: float = 0.9  # of a row inside the margin, against the weights' size. Noisy labels need a low one
    logit_scale: float = 5.0  # the logit of a score of 1
    emphasis_power: float = 0.5  # as in `term_emphasis`; 0 for a plain SVM
    epochs: int = 20  # the most
    # How `partial_fit` goes on with its member, which it trains as it does any network.
    hidden_layer_sizes: tuple[int, ...] = ()
    lazy_sparse: bool = True

    name: str = "linear SVM"
    seed: int = 0

    def fit(self, task: Task, features: Features, runtime: Runtime, file: RunFile | None) -> Run:
        """The cost falls while held-out rows gain by it. The run's candidate has the best, with its scale.

        It is quick and repeatable, so a checkpoint keeps nothing of it.
        """
        if isinstance(features.folds, AllRows):  # members on the same rows would find the same optimum
            features = features.for_member(0)
        first = features.read(0)
        emphases = side_by_side(
            lambda fold: term_emphasis(
                features.objective, first.examples, fold.training, self.emphasis_power
            ),
            first.folds,
            runtime.threads,
        )
        best = self._trial(features, emphases, runtime)
        for step in range(1, _MOST_COSTS):
            if not features.validates or _is_late(runtime):
                break
            softer = replace(self, cost=self.cost / _COST_STEP**step)._trial(features, emphases, runtime)
            if softer.loss >= best.loss:
                break
            best = softer
        member_of = partial(_member, scale=best.spec.logit_scale, features=features)
        members = tuple(side_by_side(member_of, best.machines, runtime.threads))
        progress = Progress([MemberProgress(kept_epoch=best.epochs) for _ in members], best.epochs)
        return Run(best.spec, members, best.held_out, progress)

    def for_refit(self, run: Run) -> Self:
        return cast(Self, run.candidate)

    def _trial(self, features: Features, emphases: Sequence[np.ndarray], runtime: Runtime) -> "_Trial":
        objective = features.objective
        machines = [Machine(objective, self.cost, each.astype(np.float32), self.seed) for each in emphases]
        epochs = self._solve(machines, features, runtime)
        scores = averaged(list(_held_out_scores(machines, features, runtime.threads)), objective)
        factor, loss = fit_confidence(
            objective, self.logit_scale * scores.outputs, scores.targets, scores.weights
        )
        scale = self.logit_scale * factor
        held_out = replace(scores, outputs=scale * scores.outputs)
        return _Trial(replace(self, logit_scale=scale), machines, epochs, held_out, loss)

    def _solve(self, machines: Sequence[Machine], features: Features, runtime: Runtime) -> int:
        """Train each on its fold, on one thread, so `n_jobs` changes nothing. Returns the epochs taken."""
        enough = _TOLERANCE * features.sizes[..., 0].sum()
        with ThreadPoolExecutor(runtime.threads) as pool:
            for epoch in range(1, self.epochs + 1):
                moved = 0.0
                for index in range(len(features.shards)):
                    shard = features.read(index)
                    rows = [fold.training for fold in shard.folds]
                    moves = pool.map(Machine.train, machines, repeat(index), repeat(shard.examples), rows)
                    moved += sum(moves)
                    if _is_late(runtime):
                        return epoch
                if moved <= enough:
                    return epoch
        return self.epochs


@dataclass(frozen=True)
class _Trial:
    """The machines at one cost."""

    spec: SvmSpec  # with the scale that suits the held-out rows
    machines: list[Machine]
    epochs: int
    held_out: HeldOut  # their scores, times that scale
    loss: float  # the log loss of those


def _is_late(runtime: Runtime) -> bool:
    return runtime.deadline is not None and time.monotonic() > runtime.deadline


def _held_out_scores(machines: Sequence[Machine], features: Features, threads: int) -> Iterator[HeldOut]:
    """A part for each shard and machine."""
    rows_before = taken = 0
    for index in range(len(features.shards) if features.validates else 0):
        shard = features.read(index)
        rows = shard.validation_examples.rows
        score = partial(_scores, terms_of(rows))
        all_scores = side_by_side(score, list(zip(machines, shard.folds, strict=True)), threads)
        for fold, scores in zip(shard.folds, all_scores, strict=True):
            yield shard.held_out(fold.validation, scores, rows_before)
        rows_before += rows.length
        taken += len(shard.folds[0].validation)
        if taken >= _ENOUGH_HELD_OUT_ROWS:
            return


def _scores(terms: csr_array, machine_and_fold: tuple[Machine, Fold]) -> np.ndarray:
    machine, fold = machine_and_fold
    return machine.scores(terms[fold.validation])


def _member(machine: Machine, scale: float, features: Features) -> Member:
    network = perceptron(features.plan.inputs, (), features.objective)
    matrix = np.vstack([machine.bias, rounded(machine.weights)]) * np.float32(scale)
    return Member(features.plan, network, network.dense[0].from_matrix(matrix))


def rounded(weights: np.ndarray) -> np.ndarray:
    """In steps of a quarter of a typical weight, which is far less than a weight's own uncertainty.

    An exact weight is the sum of the duals of the rows that have the term. Those sums could be taken apart,
    and so show which terms one row had.
    """
    sizes = np.abs(weights)
    step = sizes.sum() / max(1, np.count_nonzero(sizes)) / _STEPS_A_TYPICAL_WEIGHT
    return np.rint(weights / np.float32(step)) * np.float32(step) if step else weights
