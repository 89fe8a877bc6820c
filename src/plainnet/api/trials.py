"""Fitted models' answers for the same rows. Plainnet's own models need no scikit-learn for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from plainnet.api.dividing import Source
from plainnet.api.pairing import (
    predicts,
    require_alike,
    require_one_target,
    respelt,
    typed_like,
    warn_of_another_target,
    with_positive_of,
)
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.files import load_for_scoring, should_stream
from plainnet.datasets.labels import for_scoring
from plainnet.datasets.missing_codes import require_no_missing_codes
from plainnet.datasets.scan import open_scan
from plainnet.datasets.scanned import scan_for_scoring
from plainnet.estimators.saved import SavedModel
from plainnet.evaluation.scored import expected_by, require_a_known_label
from plainnet.evaluation.trial import Entry, Trial, enter
from plainnet.io.options import ReadOptions, Roles, Streaming
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.target import Target
from plainnet.prediction.predictor import GrowingForward
from plainnet.pretrained.features import encoding_job


class Entrant(Protocol):
    """A fitted model, of any library."""

    def target_for(self, data: Dataset) -> Target: ...

    def enter(self, target: Target, data: Dataset) -> Entry:
        """Its answers for the rows. `target` is its own, perhaps with another class as the positive one."""


@dataclass(frozen=True)
class OwnModel:
    """One of plainnet's, as an `Entrant`."""

    model: Ensemble
    forward: Forward
    n_jobs: int | None

    def target_for(self, data: Dataset) -> Target:
        return self.model.target

    def enter(self, target: Target, data: Dataset) -> Entry:
        model = replace(self.model, target=target)
        with encoding_job(self.n_jobs, False):
            entry = enter(model, data, self.forward)[0]
        require_no_missing_codes(None, data, model.usual_range)  # last, so that a stream is read once
        return entry


def trial_on_file(
    saved: Mapping[str, SavedModel],
    path: Path,
    targets: Sequence[str],
    reading: ReadOptions,
    streaming: Streaming,
    roles: Roles,
    by: Sequence[str],
) -> Trial:
    """Each model reads the file as it read its own training data. The first names the target."""
    require_alike(list(saved), len({predicts(each.model.target) for each in saved.values()}) == 1)
    if not targets:
        require_one_target({name: each.model.target for name, each in saved.items()})
    streams, datasets = should_stream(streaming, path), []
    for each in saved.values():
        expected = expected_by(each.model, targets, roles)
        targets = [name for name in expected.targets if name]
        if streams:
            datasets.append(scan_for_scoring(open_scan([path], reading, streaming.chunk_rows), expected))
        else:
            datasets.append(load_for_scoring(path, reading, expected))
    source = Source.in_file(datasets[0], path, reading)
    groups = source.groups(roles.by.name) if roles.by else None
    segments = source.named_segments(by)  # before the scoring, so that a wrong name is refused at once
    models = {
        name: OwnModel(each.model, GrowingForward(), getattr(each.parameters, "n_jobs", None))
        for name, each in saved.items()
    }
    return replace(trial_of(models, datasets, from_file=True), groups=groups, by=segments)


def trial_of(models: Mapping[str, Entrant], datasets: Sequence[Dataset], from_file: bool) -> Trial:
    """`datasets` has the same rows as each model reads them."""
    entries: dict[str, Entry] = {}
    first, rows = None, datasets[0].sample
    for (name, model), data in zip(models.items(), datasets, strict=True):
        target = model.target_for(data)
        require_alike(list(models), predicts(target) == predicts(first or target))
        warn_of_another_target(name, target, data.target_names)
        if target.one_class_a_row and not from_file:  # a file's reader has done this
            target = typed_like(target, data.y) if isinstance(model, OwnModel) else target
            data = for_scoring(target.classes, data)
        if first is None:
            first, rows = target, data.sample
        else:
            target = with_positive_of(first, target)
        require_alike(list(models), np.array_equal(data.sample.row_ids, rows.row_ids))
        entry = model.enter(target, data)
        require_a_known_label(target, entry.answers.truth, data.sample.y)
        entries[name] = replace(entry, answers=replace(entry.answers, target=respelt(target, first.labels)))
    return Trial(entries, rows)
