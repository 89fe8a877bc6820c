"""Boosted trees as a candidate, which LightGBM grows on the same rows and folds as the networks have."""

import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

from plainnet.encoders.plan import Plan
from plainnet.engines.fused.trees import CompiledTrees
from plainnet.model.ensemble import Member
from plainnet.model.objectives import Objective
from plainnet.support.errors import InputError
from plainnet.support.processes import call_in_subprocess
from plainnet.training.candidate import Candidate, Run
from plainnet.training.features import Features
from plainnet.training.held_out import averaged
from plainnet.training.progress import MemberProgress, Progress
from plainnet.training.run_files import RunFile
from plainnet.training.runtime import Runtime
from plainnet.training.shards import FoldedShard
from plainnet.training.task import Task

_PARTS_OF_THE_TIME = 3  # under a time limit, trees get one of these
# On macOS, LightGBM and PyTorch each bring an OpenMP runtime, and a process that has both can crash.
_MAY_MEET_TORCH = sys.platform == "darwin" and find_spec("torch") is not None


@dataclass(frozen=True)
class TreesSpec(Candidate):
    """See `Candidate` for the fields from `name` on."""

    kind, auxiliary = "trees", True

    parameters: tuple[tuple[str, float], ...]  # LightGBM's
    learning_rate: float
    epochs: int  # the most rounds, each of which has a tree for each output
    patience: int

    name: str = "trees"
    seed: int = 0
    unread: tuple[str, ...] = ()
    calibrate: bool = True
    monotonic: tuple[tuple[str, int], ...] = ()

    def fit(self, task: Task, features: Features, runtime: Runtime, file: RunFile | None) -> Run:
        """Each member grows on one thread, so `n_jobs` changes nothing.

        Of a stream they see the first shard.
        """
        shard, deadline = features.read(0), runtime.with_part_of_the_time(_PARTS_OF_THE_TIME).deadline
        grow = partial(self._grow, features.plan, task.target.objective, shard, runtime.threads, deadline)
        members, rounds = zip(*(call_in_subprocess(grow) if _MAY_MEET_TORCH else grow()), strict=True)
        held_out = []
        for member, fold in zip(members, shard.folds, strict=True):
            rows = shard.validation_examples.rows.take(fold.validation)
            outputs = CompiledTrees(member.network, [member.weights]).outputs(rows)[0]
            held_out.append(shard.held_out(fold.validation, outputs))
        progress = Progress([MemberProgress(kept_epoch=kept) for kept in rounds], max(rounds))
        return Run(self, members, averaged(held_out, task.target.objective), progress)

    def _grow(
        self, plan: Plan, objective: Objective, shard: FoldedShard, threads: int, deadline: float | None
    ) -> list[tuple[Member, int]]:
        """Each fold's member, with the rounds that it kept. Nothing else loads LightGBM."""
        try:
            from plainnet.training.trees.boosting import Boosting
        except OSError as error:
            raise InputError(
                "LightGBM cannot be loaded. It needs OpenMP: on macOS, run `brew install libomp`, and on "
                f"Debian or Ubuntu, install libgomp1. The system said: {error}"
            ) from error

        parameters = dict(self.parameters) | {"learning_rate": self.learning_rate}
        boosting = Boosting(plan, objective, parameters, self.epochs, self.patience, self.signs(plan))
        waves = -(-len(shard.folds) // threads)  # of members that grow at once

        def grow(number: int) -> tuple[Member, int]:
            now, waves_left = time.monotonic(), waves - number // threads
            own_deadline = deadline and now + (deadline - now) / waves_left
            return boosting.grow(shard, shard.folds[number], self.seed + number, own_deadline)

        return boosting.on_threads(grow, len(shard.folds), threads)
