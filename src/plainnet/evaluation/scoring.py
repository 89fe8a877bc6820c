"""A model's scores on a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.labelling import Expected
from plainnet.evaluation.metrics import Scorer, Scores
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.support.caller import either
from plainnet.support.errors import require


@dataclass(frozen=True)
class Scoring:
    rows: int
    metrics: Scores
    baseline: Scores  # of the constant guess; empty without one
    sample: Dataset  # all the rows, unless they were streamed


def score_dataset(
    model: Ensemble, data: Dataset, forward: Forward, guess: np.ndarray | None = None
) -> Scoring:
    """Score every shard. `guess` is a constant prediction to score beside the model's."""
    ours, constant = Scorer.of(model.target), Scorer.of(model.target)
    for shard in data.shards():
        ours.add(truth := model.target.truth(shard.y), predicted := model.predict(shard.table, forward))
        if guess is not None:
            constant.add(truth, np.broadcast_to(guess, predicted.shape))
    baseline = {} if guess is None else constant.scores()
    return Scoring(ours.rows, ours.scores(), baseline, data.stream.sample() if data.stream else data)


def expected_by(model: Ensemble, targets: Sequence[str] = ()) -> Expected:
    """What labelled rows must hold for this model. `targets` default to the names it was trained with."""
    target, flag = model.target, either("y", "--target")
    names: list[str | None] = list(targets or target.names)
    if target.width == 1:
        require(len(names) <= 1, f"This model has one target, so give {flag} once.")
    else:
        require(len(names) == target.width, f"This model has {target.width} targets. Name each with {flag}.")
    classes = target.classes if target.one_class_a_row else None
    return Expected(model.schema, names or [None], not target.is_regression, classes)
