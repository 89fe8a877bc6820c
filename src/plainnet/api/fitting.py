"""The job behind `plainnet fit`: set rows aside, train on the rest, and score."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from plainnet.api.out_of_fold import fit_fold, folds_of, held_out_rows, out_of_fold
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.files import load_dataset, load_for_scoring, should_stream
from plainnet.datasets.folds import Fold
from plainnet.datasets.missing_codes import require_no_missing_codes
from plainnet.datasets.reader import Expected
from plainnet.datasets.resampling import check_given_split, split_off_test
from plainnet.datasets.scan import open_scan
from plainnet.datasets.scanned import scan_dataset, scan_for_scoring
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.metrics import Scores, score
from plainnet.evaluation.scored import constant_guess, guesses
from plainnet.evaluation.trial import Trial, enter
from plainnet.io.options import NO_ROLES, ColumnChoices, ReadOptions, Roles, Streaming
from plainnet.model.ensemble import Ensemble
from plainnet.parameters.declaring import Parameters, declared
from plainnet.parameters.table import BY_MODEL, flag_of
from plainnet.pretrained.features import encoding_job
from plainnet.support.devices import thread_count
from plainnet.support.errors import require
from plainnet.support.team import current_team
from plainnet.training.advice import already_advised
from plainnet.training.checkpoints import Checkpoint
from plainnet.training.requests import fit_by, runtime_of
from plainnet.training.runtime import Runtime


@dataclass(frozen=True)
class TrainingFile:
    """A path, and how to read it as training data."""

    path: Path
    targets: Sequence[str | None]
    reading: ReadOptions
    streaming: Streaming
    choices: ColumnChoices = ()
    task: str | None = None
    roles: Roles = NO_ROLES
    whole_photos: bool = False  # for a pretrained encoder, and not shrunk to small arrays


@dataclass(frozen=True)
class Split:
    train: Dataset
    test: Dataset
    shown: Dataset  # the rows of the training file or, of a stream, the training rows
    everything: Dataset | None  # for a refit
    folds: Sequence[Fold] = ()  # of `train`, if it is cross-validated. `test` is then all that they hold out


@dataclass(frozen=True)
class Fitted:
    trial: Trial  # of a model that never saw the test rows
    baseline: Scores  # of the constant guess
    kept: Ensemble | None  # that model, or one that was then trained on every row
    rows: int  # that `kept` was trained on
    seconds: float  # in training, a refit included


def open_split(
    file: TrainingFile, test: Path | float, seed: int, refit: bool, checkpoint: Checkpoint
) -> Split:
    """Training and test rows, loaded or streamed. `test` is a file, or a share of the rows."""
    file = replace(file, roles=replace(file.roles, settled=checkpoint.settled()))
    paths = [file.path, test] if isinstance(test, Path) else [file.path]
    goes_on_loaded = file.streaming.wanted is None and checkpoint.was_loaded(file.roles.by is not None)
    streams = not goes_on_loaded and should_stream(file.streaming, *paths)
    if isinstance(test, Path):
        return _streamed_files(file, test, seed, refit) if streams else _loaded_files(file, test, refit)
    data = _streamed(file, paths, seed) if streams else _loaded(file)
    train, held_out = split_off_test(data, checkpoint.testing_fold(data, test, seed))
    return Split(train, held_out, train if streams else data, data if refit else None)


def open_folds(file: TrainingFile, count: int, seed: int) -> Split:
    """All the rows, loaded, to be cross-validated."""
    data = _loaded(file)
    folds = folds_of(data, count, seed)
    return Split(data, held_out_rows(data, folds), data, data, folds)


def _loaded(file: TrainingFile) -> Dataset:
    return load_dataset(
        file.path, file.targets, file.reading, file.choices, file.task, file.roles, file.whole_photos
    )


def _streamed(file: TrainingFile, paths: Sequence[Path], seed: int, what: str = "row") -> Dataset:
    scan = open_scan(paths, file.reading, file.streaming.chunk_rows)
    return scan_dataset(scan, file.targets, file.choices, file.task, file.roles, seed, what)


def _loaded_files(file: TrainingFile, test: Path, refit: bool) -> Split:
    train = _loaded(file)
    held_out = load_for_scoring(test, file.reading, Expected.like(train))
    check_given_split(train, held_out)
    return Split(train, held_out, train, train.joined(held_out) if refit else None)


def _streamed_files(file: TrainingFile, test: Path, seed: int, refit: bool) -> Split:
    test_scan = open_scan([test], file.reading, file.streaming.chunk_rows)
    test_scan.names()  # so that an unreadable file is refused before the long pass
    train = _streamed(file, [file.path], seed, "training row")
    held_out = scan_for_scoring(test_scan, train)
    if train.keys:
        check_given_split(train, held_out.sample)
    if not refit:
        return Split(train, held_out, train, None)
    task = file.task or ("classification" if train.classification else "regression")
    return Split(train, held_out, train, _streamed(replace(file, task=task), [file.path, test], seed))


def new_parameters(
    model: str, data: Dataset, settings: Mapping[str, Any], seed: int, verbose: bool
) -> Parameters:
    """The parameters of `--model` for the data's task.

    `settings` are the user's, and every one must apply.
    """
    for_numbers, for_two_classes, for_more_classes = BY_MODEL[model]
    kind = for_numbers
    if data.classification:
        kind = for_two_classes if data.classes is None or len(data.classes) == 2 else for_more_classes
    known = declared(kind)
    for name in settings:
        require(name in known, f"{flag_of(name)} does not apply to {kind.estimator_name}.")
    if model == "additive":
        for name in ("hidden_layer_sizes", "recipe"):
            require(name not in settings, f"--model additive sets {flag_of(name)} itself, so leave that out.")
        settings = {**settings, "hidden_layer_sizes": ()}
    time_by = data.keys.by.name if data.keys and data.keys.by.kind == "time" else None
    general = {"random_state": seed, "verbose": verbose, "time_by": time_by}
    return kind(**{name: value for name, value in general.items() if name in known}, **settings)


def fit_and_score(
    parameters: Parameters, split: Split, runtime: Runtime, checkpoint: Checkpoint
) -> Fitted | None:
    """In a team, only the first process has a result. The others help it to score only a stream."""
    require_no_missing_codes(split.train, split.test)
    start = time.perf_counter()
    scored = kept = fit_by(parameters, lambda: (split.train, None), runtime, checkpoint).model
    if everything := split.everything:
        kept = fit_by(
            parameters, lambda: (everything, None), runtime, Checkpoint(checkpoint.folder, "refit")
        ).model
    seconds, is_first = time.perf_counter() - start, current_team.get().rank == 0
    if not (is_first or split.test.stream):
        return None
    guess, n_jobs = constant_guess(scored.target, split.train), getattr(parameters, "n_jobs", None)
    with encoding_job(n_jobs, keep=True):
        entry, baseline = enter(scored, split.test, fused_forward(thread_count(n_jobs)), guess)
    trial = Trial({parameters.estimator_name: entry}, split.test.sample, split.test.sample.groups)
    return Fitted(trial, baseline, kept, (everything or split.train).rows, seconds) if is_first else None


def fit_in_folds(parameters: Parameters, split: Split, keep: bool) -> Fitted:
    """Cross-validate. If the model is to be kept, it is then trained on every row."""
    data, start = split.train, time.perf_counter()
    require_no_missing_codes(data)
    trial = out_of_fold(parameters.estimator_name, partial(fit_fold, parameters, data), data, split.folds)
    kept = None
    if keep:
        with already_advised():
            kept = fit_by(parameters, lambda: (data, None), runtime_of(parameters), Checkpoint.at(None)).model
    target, answers = trial.target, trial.first.answers
    guessed = guesses(target, constant_guess(target, trial.data), trial.data.table)
    baseline = score(target, answers.truth, guessed, answers.weights)
    return Fitted(trial, baseline, kept, data.rows, time.perf_counter() - start)
