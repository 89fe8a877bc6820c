"""The jobs behind `fit` and `evaluate`: set rows aside, train on the rest, and score."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from plainnet.datasets.copies import with_copies
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.files import load_dataset, load_for_scoring, should_stream
from plainnet.datasets.labelling import Expected
from plainnet.datasets.scan import open_scan, scan_dataset, scan_for_scoring
from plainnet.datasets.splits import check_given_split, split_off_test, stream_side
from plainnet.engines.fused.predictor import fused_forward
from plainnet.estimators.networks import MLPClassifier, MLPRegressor
from plainnet.evaluation.scored import Scoring, constant_guess, expected_by, score_dataset
from plainnet.io.options import NO_ROLES, ColumnChoices, ReadOptions, Roles, SplitBy, Streaming
from plainnet.pretrained.features import encoding_job
from plainnet.support.devices import thread_count
from plainnet.support.errors import require, warn
from plainnet.support.launch import joined_ranks
from plainnet.support.wording import option
from plainnet.training.checkpoints import CheckpointFile, begun_revision

_DISTINCT_SHARE = 0.98
_FLAGS = {"monotonic_cst": "--increasing or --decreasing", "pos_label": "--positive"}


@dataclass(frozen=True)
class Split:
    train: Dataset
    test: Dataset
    shown: Dataset  # the rows of the training file, or their sample
    everything: Dataset | None  # for a refit


@dataclass(frozen=True)
class Fitted:
    estimator: Any  # the one to keep
    rows: int  # that it was trained on
    seconds: float  # in training, a refit included
    scoring: Scoring  # of the model that never saw the test rows


def open_split(
    path: Path,
    test: Path | float,
    targets: Sequence[str | None],
    reading: ReadOptions,
    streaming: Streaming,
    *,
    choices: ColumnChoices = (),
    task: str | None = None,
    by: SplitBy | None = None,
    refit: bool = False,
    seed: int = 0,
    checkpoint: Path | None = None,
    roles: Roles = NO_ROLES,
    whole_photos: bool = False,
) -> Split:
    """Training and test rows, loaded or streamed. `test` is a file, or a share of the rows."""
    paths = [path, test] if isinstance(test, Path) else [path]
    require(by is None or not streaming.wanted, f"{by} needs all the rows at once, so it cannot stream.")
    if by is not None or not should_stream(streaming, *paths):
        data = load_dataset(path, targets, reading, choices, task, by, roles, whole_photos)
        if not isinstance(test, Path):
            found = with_copies(data) if begun_revision(checkpoint) > 1 else data
            return Split(*split_off_test(found, test, seed), data, data if refit else None)
        check_given_split(data, given := load_for_scoring(test, reading, Expected.like(data)))
        return Split(data, given, data, data.joined(given) if refit else None)

    scans = [open_scan([each], reading, streaming.chunk_rows) for each in paths]
    if isinstance(test, Path):
        scans[1].names()  # so that an unreadable file is refused before the long pass
    else:
        scans = [
            replace(scans[0], select=partial(stream_side, fraction=test, seed=seed, test=side))
            for side in (False, True)
        ]
    train, everything = scan_dataset(scans[0], targets, choices, task, seed, roles), None
    held_out = scan_for_scoring(scans[1], train)
    copies = None if isinstance(test, Path) else with_copies(train).copies
    if copies is not None and copies.max() + 1 < _DISTINCT_SHARE * len(copies):
        warn(
            "Many rows are copies of others, and a stream cannot keep them on one side of the split, so the "
            f"scores may be too good. Remove the copies, or give {option('test')} a file of other rows."
        )
    if refit:
        task = task or ("classification" if train.classification else "regression")
        everything = scan_dataset(
            open_scan(paths, reading, streaming.chunk_rows), train.target_names, choices, task, seed, roles
        )
    return Split(train, held_out, train, everything)


def new_estimator(model: str, data: Dataset, settings: Mapping[str, Any], seed: int, verbose: bool) -> Any:
    """The estimator for the data's task. `settings` are the user's, and every one of them must apply."""
    estimator = _estimator_class(model, data)()
    known = estimator.get_params()
    for setting in settings:
        require(
            setting in known,
            f"{_FLAGS.get(setting) or option(setting)} does not apply to {type(estimator).__name__}.",
        )
    time_by = data.keys.by.name if data.keys and data.keys.by.kind == "time" else None
    general = {"random_state": seed, "verbose": verbose, "time_by": time_by}
    return replace(estimator, **{key: value for key, value in general.items() if key in known}, **settings)


def _estimator_class(model: str, data: Dataset) -> Any:
    if model == "mlp":  # without scikit-learn, which the others need in any case
        return MLPClassifier if data.classification else MLPRegressor
    from plainnet.estimators import blend, linear, logistic

    if model == "blend":
        return blend.BlendClassifier if data.classification else blend.BlendRegressor
    if not data.classification:
        return linear.LinearRegression
    two_classes = data.classes is None or len(data.classes) == 2
    return logistic.LogisticRegression if two_classes else logistic.SoftmaxRegression


def fit_and_score(estimator: Any, split: Split) -> Fitted | None:
    """Under torchrun only the first rank has a result. The others help it to score only a stream."""
    start, kept = time.perf_counter(), estimator.fit(split.train, None)
    if split.everything:
        kept = replace(estimator)  # unfitted
        if folder := getattr(kept, "checkpoint", None):
            kept.checkpoint = CheckpointFile(Path(folder).expanduser(), "refit")
        kept.fit(split.everything, None)
    seconds = time.perf_counter() - start
    is_first = not ((ranks := joined_ranks.get()) and ranks.rank)
    if not (is_first or split.test.stream):
        return None
    scoring = _score(estimator, split.test, constant_guess(estimator.model_.target, split.train), keep=True)
    return Fitted(kept, (split.everything or split.train).rows, seconds, scoring) if is_first else None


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
        return _score(estimator, scan_for_scoring(open_scan([path], reading, streaming.chunk_rows), expected))
    return _score(estimator, load_for_scoring(path, reading, expected))


def _score(estimator: Any, data: Dataset, guess: np.ndarray | None = None, keep: bool = False) -> Scoring:
    with encoding_job(n_jobs := getattr(estimator, "n_jobs", None), keep):
        return score_dataset(estimator.model_, data, fused_forward(thread_count(n_jobs)), guess)
