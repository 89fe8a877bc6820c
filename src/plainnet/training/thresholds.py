"""Choosing a classifier's threshold on held-out predictions, for the user's goal."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy

from plainnet.model.target import Target
from plainnet.parameters.checks import Goal
from plainnet.support.errors import InputError, notice, warn
from plainnet.support.wording import counted, listed, option
from plainnet.training.features import Features

_FEW_POSITIVES = 20
_USUAL_THRESHOLD = 0.5
# Held-out rows with one of several labels, and without. To catch fewer, a goal would flag nearly every row.
_FEWEST_FOR_A_LABEL = 5


def require_rows_for_goal(target: Target, goal: Goal, features: Features) -> None:
    """Refuse, before any training, a goal that the held-out rows could not judge."""
    held_out_targets = set[float]()
    for index in range(len(features.shards)):
        shard = features.read(index)
        examples = shard.validation or shard.examples
        rows = np.concatenate([fold.validation for fold in shard.folds])
        rows = rows if examples.weights is None else rows[examples.weights[rows] > 0]
        held_out_targets.update(np.unique(examples.targets[rows, 0]).tolist())
        if len(held_out_targets) >= (2 if target.is_binary else 1):
            return
    name = target.output_names[target.positive_class if target.is_binary else 0]
    raise InputError(
        f"{option('threshold', str(goal))} is met on held-out rows, and those must include some with "
        f"{name!r} and some without. Use more rows, or give a number."
    )


def meeting_goal(
    target: Target, goal: Goal, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> Target:
    """The target with the thresholds that meet the goal on these held-out rows."""
    if target.is_binary:
        side = target.positive_class
        truth, predicted, names = (truth == side)[:, None], predicted[:, [side]], [target.output_names[side]]
    else:
        names = target.output_names
    wanted, thresholds, unjudged = option("threshold", str(goal)), [], []
    fewest = 1 if target.is_binary else _FEWEST_FOR_A_LABEL
    for name, answers, chances in zip(names, truth.T, predicted.T, strict=True):
        known = (answers == answers) & (weights > 0)
        is_positive = answers[known] > 0
        if min(is_positive.sum(), (~is_positive).sum()) >= fewest:
            thresholds.append(_threshold(goal, name, is_positive, chances[known], weights[known]))
            if target.is_binary:
                _tell_shortfall(goal, is_positive, chances[known] >= thresholds[-1], weights[known])
        else:
            thresholds.append(_USUAL_THRESHOLD)
            unjudged.append(name)
    if unjudged:
        warn(
            f"{wanted} cannot be judged for {listed(unjudged)}: that takes {fewest} held-out rows with a "
            f"label, and {fewest} without. Their threshold is {_USUAL_THRESHOLD}."
        )
    return replace(cast(Any, target), thresholds=tuple(thresholds))


def lower_bound(share: float, rows: float) -> float:
    """What a share of so many rows may fall to on new ones, 1 time in 20 (Clopper and Pearson's bound)."""
    hits = share * rows
    return float(scipy.special.betaincinv(hits, rows - hits + 1, 0.05)) if hits else 0.0


def _tell_shortfall(goal: Goal, answers: np.ndarray, flagged: np.ndarray, weights: np.ndarray) -> None:
    """Recall is a share of the rows of the class, and precision of those that are flagged."""
    among = answers if goal.score == "recall" else flagged
    if goal.level is None or not among.any():
        return
    share = float(np.average((answers & flagged)[among], weights=weights[among]))
    rows = weights[among].sum() ** 2 / np.square(weights[among]).sum()  # fewer, if their weights differ
    notice(
        f"The threshold gives a {goal.score} of {share:.1%} on {counted(int(among.sum()), 'held-out row')}. "
        f"On new rows like those, it may be as low as {lower_bound(share, rows):.1%}."
    )


def counts_by_threshold(
    answers: np.ndarray, chances: np.ndarray, weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct probability, highest first, and the weight of the rows caught and falsely flagged."""
    cuts, places = np.unique(-chances, return_inverse=True)
    caught, flagged = (np.bincount(places, weights * side).cumsum() for side in (answers, ~answers))
    return -cuts, caught, flagged


def _threshold(goal: Goal, name: str, answers: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> float:
    wanted = option("threshold", str(goal))
    if (positives := answers.sum()) < _FEW_POSITIVES:
        warn(f"{wanted} rests on only {positives} held-out rows of {name!r}, so new rows may miss it widely.")
    cuts, caught, flagged = counts_by_threshold(answers, chances, weights)
    recall, precision = caught / caught[-1], caught / (caught + flagged)
    if goal.level is None:
        f1, balanced = caught / (caught + flagged + caught[-1]), recall - flagged / flagged[-1]
        best = np.argmax(f1 if goal.score == "f1" else balanced)
    elif goal.score == "recall":
        best = np.argmax(recall >= goal.level - 1e-12)
    elif len(enough := np.flatnonzero(precision >= goal.level - 1e-12)):
        best = enough[-1]
    else:
        best = np.argmax(precision)
        warn(
            f"No threshold meets {wanted} for {name!r}. The one chosen gives {precision[best]:.1%} on "
            "held-out rows."
        )
    return float((cuts[best] + (cuts[best + 1] if best + 1 < len(cuts) else 0)) / 2)  # halfway to the next
