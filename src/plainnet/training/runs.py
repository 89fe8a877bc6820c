"""The stage of a fit that trains the candidates, and the later one that gives the chosen ones every row."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plainnet.model.ensemble import Member
from plainnet.support.errors import DivergenceError, notice, warn
from plainnet.support.wording import option
from plainnet.training.candidate import Candidate, Run
from plainnet.training.features import Features
from plainnet.training.recipe import NoisyTable, Recipe
from plainnet.training.run_files import RunFile
from plainnet.training.runtime import Runtime
from plainnet.training.settings import changed, flat
from plainnet.training.task import Task

_MOST_HURRY = 2  # a further candidate may run through its schedule this many times as fast
_WINNING_WEIGHT = 0.45  # of an equal weight: a candidate with less gets no added members
_SHARE_OF_ADDED = 0.7  # of their candidate's weight: they have seen more rows than its other members
_OWN_SEEDS = 1000  # added to a candidate's seed, so that added members do not start as the others did

RunFiles = Callable[
    [str], RunFile | None
]  # from a run's name to its place in the checkpoint, if there is one
# From a run's number, a spec and a runtime to that spec's members, trained on every row.
_Refit = Callable[[int, Candidate, Runtime], Run]


@dataclass(frozen=True)
class Runs:
    finished: tuple[Run, ...]
    diverged: tuple[Candidate, ...] = ()

    @classmethod
    def fit(cls, recipe: Recipe, task: Task, features: Features, runtime: Runtime, files: RunFiles) -> "Runs":
        """Train, in order, the candidates that there is time and reason for."""
        refit_share = recipe.holdout.continued_share or 1  # of this round's time
        runtime = runtime.with_part_of_the_time(1 + refit_share if recipe.refits else 1)
        finished, errors = list[Run](), dict[Candidate, DivergenceError]()
        for number in range(len(recipe.candidates)):
            main_runs = _main_runs(finished)
            candidate = _candidates_after(main_runs, recipe, features)[number]
            # Without held-out rows nothing could weigh a second candidate.
            if (main_runs or candidate.auxiliary) and not features.validates:
                continue
            if main_runs and not _has_time_for(candidate, main_runs, task, features, runtime):
                break
            try:
                finished.append(_timed_fit(candidate, task, features, runtime, files(str(number + 1))))
            except DivergenceError as error:
                errors[candidate] = error
        if not _main_runs(finished):
            raise next(error for candidate, error in errors.items() if not candidate.auxiliary)
        for candidate, failure in errors.items():
            notice(f"The model goes without the candidate {candidate.name!r}. {failure}")
        _warn_of_lost_kinds(recipe, finished, errors, features.validates)
        return cls(tuple(finished), tuple(errors))

    def refitted(
        self,
        weights: np.ndarray,
        recipe: Recipe,
        task: Task,
        features: Features,
        runtime: Runtime,
        files: RunFiles,
    ) -> "Runs":
        """The runs after those with weight have trained on every row, if the recipe asks for that.

        The new members either join those that held rows out, as on a table, or replace them. They replace
        them where every row is needed: the latest rows say most about the future, and a few texts or images
        cannot be spared.
        """
        holdout = recipe.holdout
        every_row = features.for_refit(holdout.added_members or holdout.final_members or features.members)

        def refit(number: int, spec: Candidate, runtime: Runtime) -> Run:
            starts = self.finished[number].members if holdout.continued_share else ()
            if starts:
                spec = changed(spec, {"epochs": math.ceil(holdout.continued_share * flat(spec)["epochs"])})
            return _timed_fit(spec, task, every_row, runtime, files(f"final-{number + 1}"), starts)

        if holdout.added_members and features.validates:
            return self._with_added_members(weights, refit, runtime)
        if recipe.refits and (features.validates or holdout.final_members):
            return self._with_replaced_members(weights, refit, runtime)
        return self

    def _with_replaced_members(self, weights: np.ndarray, refit: _Refit, runtime: Runtime) -> "Runs":
        """Each run that has weight gets new members in place of its own. They share the time equally."""
        finished, chosen = list(self.finished), np.flatnonzero(weights).tolist()
        for done, number in enumerate(chosen):
            run, own_time = finished[number], runtime.with_part_of_the_time(len(chosen) - done)
            again = refit(number, run.candidate.for_refit(run), own_time)
            finished[number] = replace(run, members=again.members, seconds=run.seconds + again.seconds)
        return replace(self, finished=tuple(finished))

    def _with_added_members(self, weights: np.ndarray, refit: _Refit, runtime: Runtime) -> "Runs":
        """Each run that has won enough weight gets more members. The heaviest come first."""
        finished = list(self.finished)
        for number in np.argsort(-weights, kind="stable").tolist():
            run = finished[number]
            if weights[number] < _WINNING_WEIGHT / len(weights):
                break
            if runtime.deadline and time.monotonic() + run.seconds > runtime.deadline:
                continue
            spec = changed(run.candidate.for_refit(run), {"seed": run.candidate.seed + _OWN_SEEDS})
            with suppress(DivergenceError):  # the members that it has already make a whole model
                finished[number] = run.joined_by(refit(number, spec, runtime), _SHARE_OF_ADDED)
        return replace(self, finished=tuple(finished))


def _warn_of_lost_kinds(
    recipe: Recipe, finished: Sequence[Run], errors: Mapping[Candidate, DivergenceError], validates: bool
) -> None:
    """Say so if a blend is left with no trees, or with no linear model."""
    kinds = {type(run.candidate) for run in finished if run.candidate.auxiliary}
    lost = list[Candidate]()
    for candidate in recipe.candidates:
        if candidate.auxiliary and not candidate.unasked and type(candidate) not in kinds:
            kinds.add(type(candidate))
            lost.append(candidate)
    for candidate in lost:
        if candidate in errors:
            cause = str(errors[candidate])
        elif validates:
            cause = f"{option('time_limit')} left no time."
        else:
            cause = "No rows are held out, so nothing could weigh one kind of member against another."
        warn(f"The blend goes without its {candidate.name!r} members. {cause}")


def _main_runs(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if not run.candidate.auxiliary]


def _candidates_after(main_runs: Sequence[Run], recipe: Recipe, features: Features) -> Sequence[Candidate]:
    """The recipe's candidates, or those for a noisy table if a run has shown it to be one."""
    test = recipe.if_noisy
    if test and test.judge < len(main_runs) and shows_noise(main_runs[test.judge], features, test):
        return test.candidates
    return recipe.candidates


def _timed_fit(
    candidate: Candidate,
    task: Task,
    features: Features,
    runtime: Runtime,
    file: RunFile | None,
    starts: Sequence[Member] = (),
) -> Run:
    start = time.monotonic()
    fit = partial(candidate.fit_from, starts) if starts else candidate.fit
    run = fit(task, features.without(candidate.unread), runtime, file)
    return replace(run, seconds=time.monotonic() - start)


def unexplained(run: Run, features: Features) -> float:
    """The members' best held-out loss, over a constant guess's."""
    examples, objective = features.read(0).examples, run.members[0].network.objective
    constant_loss = objective.constant_loss(examples.targets, examples.weights)
    return float(np.mean([member.best_loss for member in run.progress.members])) / (constant_loss or np.inf)


def shows_noise(run: Run, features: Features, test: NoisyTable) -> bool:
    """Whether the run peaked early, and left most of the loss unexplained."""
    best_epoch = np.mean([member.best_epoch for member in run.progress.members])
    return (
        best_epoch / flat(run.candidate)["epochs"] < test.early_peak
        and unexplained(run, features) > test.unexplained
    )


def _has_time_for(
    candidate: Candidate, runs: Sequence[Run], task: Task, features: Features, runtime: Runtime
) -> bool:
    """By how long the arithmetic of the runs so far took."""
    if runtime.deadline is None:
        return True
    work_done = sum(run.candidate.work(task, features, run.progress.epochs) for run in runs)
    seconds = candidate.work(task, features) * sum(run.seconds for run in runs) / work_done
    return seconds < _MOST_HURRY * (runtime.deadline - time.monotonic())
