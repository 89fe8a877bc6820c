"""The jobs behind `fit` and `evaluate`: set rows aside, train on the rest, and score."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.files import load_dataset, load_for_scoring, should_stream
from plainnet.datasets.missing_codes import require_no_missing_codes
from plainnet.datasets.reader import Expected
from plainnet.datasets.resampling import check_given_split, split_off_test
from plainnet.datasets.scan import open_scan
from plainnet.datasets.scanned import scan_dataset, scan_for_scoring
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.scored import Scoring, constant_guess, expected_by, score_dataset
from plainnet.io.options import NO_ROLES, ColumnChoices, ReadOptions, Roles, Streaming
from plainnet.model.ensemble import Ensemble
from plainnet.parameters.declaring import Parameters, declared
from plainnet.parameters.table import BY_MODEL, flag_of
from plainnet.pretrained.features import encoding_job
from plainnet.support.devices import thread_count
from plainnet.support.errors import require
from plainnet.support.team import current_team
from plainnet.training.checkpoints import Checkpoint
from plainnet.training.requests import fit_by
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


@dataclass(frozen=True)
class Fitted:
    scored: Ensemble  # which never saw the test rows
    scoring: Scoring
    kept: Ensemble  # the same, or the one that was then trained on every row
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
    guess = constant_guess(scored.target, split.train)
    scoring = _score(scored, split.test, getattr(parameters, "n_jobs", None), guess, keep=True)
    return Fitted(scored, scoring, kept, (everything or split.train).rows, seconds) if is_first else None


def score_file(
    estimator: Any,
    path: Path,
    targets: Sequence[str],
    reading: ReadOptions,
    streaming: Streaming,
    roles: Roles = NO_ROLES,
) -> Scoring:
    expected = expected_by(estimator.model_, targets, roles)
    if should_stream(streaming, path):
        data = scan_for_scoring(open_scan([path], reading, streaming.chunk_rows), expected)
    else:
        data = load_for_scoring(path, reading, expected)
    scoring = _score(estimator.model_, data, getattr(estimator, "n_jobs", None))
    require_no_missing_codes(None, data, estimator.model_.usual_range)  # last, so that a stream is read once
    return scoring


def _score(
    model: Ensemble, data: Dataset, n_jobs: int | None, guess: np.ndarray | None = None, keep: bool = False
) -> Scoring:
    with encoding_job(n_jobs, keep):
        return score_dataset(model, data, fused_forward(thread_count(n_jobs)), guess)
