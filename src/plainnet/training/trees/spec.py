"""Boosted trees as a candidate, which LightGBM grows on the same rows and folds as the networks have."""

import time
from dataclasses import dataclass

from plainnet.engines.fused.trees import CompiledTrees
from plainnet.model.ensemble import Member
from plainnet.training.candidate import Candidate, Run
from plainnet.training.features import Features
from plainnet.training.held_out import averaged
from plainnet.training.progress import MemberProgress, Progress
from plainnet.training.run_files import RunFile
from plainnet.training.runtime import Runtime
from plainnet.training.task import Task

_PARTS_OF_THE_TIME = 3  # under a time limit, trees get one of these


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
        from plainnet.training.trees.boosting import Boosting  # which needs LightGBM

        shard, plan, threads = features.read(0), features.plan, runtime.threads
        parameters = dict(self.parameters) | {"learning_rate": self.learning_rate}
        boosting = Boosting(
            plan, task.target.objective, parameters, self.epochs, self.patience, self.signs(plan)
        )
        deadline = runtime.with_part_of_the_time(_PARTS_OF_THE_TIME).deadline
        waves = -(-len(shard.folds) // threads)  # of members that grow at once

        def grow(number: int) -> tuple[Member, int]:
            now, waves_left = time.monotonic(), waves - number // threads
            own_deadline = deadline and now + (deadline - now) / waves_left
            return boosting.grow(shard, shard.folds[number], self.seed + number, own_deadline)

        members, rounds = zip(*boosting.on_threads(grow, len(shard.folds), threads), strict=True)
        held_out = []
        for member, fold in zip(members, shard.folds, strict=True):
            rows = shard.validation_examples.rows.take(fold.validation)
            outputs = CompiledTrees(member.network, [member.weights]).outputs(rows)[0]
            held_out.append(shard.held_out(fold.validation, outputs))
        progress = Progress([MemberProgress(kept_epoch=kept) for kept in rounds], max(rounds))
        return Run(self, members, averaged(held_out, task.target.objective), progress)
