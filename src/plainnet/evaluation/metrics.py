"""Scores for predictions, and for the constant guess that any model should beat."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score, root_mean_squared_error

from plainnet.support.errors import require

# None stands for a score that the rows do not define, such as the AUC of a single class.
Scores = dict[str, float | None]

SMALLEST_PROBABILITY = 1e-15


def score(task: str, y_true: ArrayLike, predicted: ArrayLike, classes: ArrayLike | None = None) -> Scores:
    """`rmse`, `mae` and `r2`, or `accuracy`, `balanced_accuracy`, `log_loss` and `auc`.

    `predicted` holds values for "regression", and otherwise probabilities, one column for each of `classes`
    (for "binary", the second class's column alone will do). Without `classes`, `y_true` holds column numbers.
    A label that is not among the classes counts as a miss. Several targets or labels are averaged, except
    that a "multilabel" row is accurate only if all its labels are right.
    """
    truth = np.asarray(y_true)
    require(len(truth) > 0, "There are no rows to score.")
    outputs = np.asarray(predicted, dtype=np.float64).reshape(len(truth), -1)
    if task == "regression":
        return _regression_scores(truth.astype(np.float64).reshape(outputs.shape), outputs)
    if task == "multilabel":
        return _multilabel_scores(truth.astype(np.int64), outputs)
    if task == "binary" and outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs, outputs])
    return _class_scores(class_numbers(truth, classes), outputs)


def baseline_score(
    task: str, y_train: ArrayLike, y_true: ArrayLike, classes: ArrayLike | None = None
) -> Scores:
    """The scores on `y_true` of always guessing the mean, or the class shares, of `y_train`."""
    seen, truth = np.asarray(y_train), np.asarray(y_true)
    if task in ("regression", "multilabel"):
        guess = np.atleast_1d(seen.astype(np.float64).mean(axis=0))
    else:
        classes = np.unique(seen) if classes is None else np.asarray(classes)
        guess = np.bincount(class_numbers(seen, classes), minlength=len(classes)) / len(seen)
    return score(task, truth, np.broadcast_to(guess, (len(truth), len(guess))), classes)


def class_numbers(labels: np.ndarray, classes: ArrayLike | None) -> np.ndarray:
    """Each label's position in `classes`. Labels that are not there get the numbers after the last."""
    if classes is None:
        return labels.ravel().astype(np.int64)
    positions = {label: position for position, label in enumerate(np.asarray(classes).tolist())}
    return np.array([positions.setdefault(label, len(positions)) for label in labels.ravel().tolist()])


def _regression_scores(truth: np.ndarray, values: np.ndarray) -> Scores:
    varies = np.ptp(truth, axis=0).all()
    return {
        "rmse": float(root_mean_squared_error(truth, values)),
        "mae": float(mean_absolute_error(truth, values)),
        "r2": float(r2_score(truth, values)) if varies else None,
    }


def _class_scores(truth: np.ndarray, probabilities: np.ndarray) -> Scores:
    rows, known = probabilities.shape
    right = probabilities.argmax(axis=1) == truth
    given_to_truth = np.where(truth < known, probabilities[np.arange(rows), truth.clip(max=known - 1)], 0)
    counts = np.bincount(truth)
    present = np.flatnonzero(counts)
    ranked = present[present < known] if len(present) > 1 else []
    areas = [roc_auc_score(truth == label, probabilities[:, label]) for label in ranked]
    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean(np.bincount(truth, weights=right)[present] / counts[present])),
        "log_loss": float(-np.log(given_to_truth.clip(min=SMALLEST_PROBABILITY)).mean()),
        "auc": float(np.mean(areas)) if areas else None,
    }


def _multilabel_scores(truth: np.ndarray, probabilities: np.ndarray) -> Scores:
    by_label = [
        _class_scores(labels, np.column_stack([1 - chances, chances]))
        for labels, chances in zip(truth.T, probabilities.T, strict=True)
    ]
    return mean_over_labels(float(((probabilities > 0.5) == truth).all(axis=1).mean()), by_label)


def mean_over_labels(accuracy: float, by_label: list[Scores]) -> Scores:
    scores: Scores = {"accuracy": accuracy}
    for name in ("balanced_accuracy", "log_loss", "auc"):
        defined = [value for label in by_label if (value := label[name]) is not None]
        scores[name] = float(np.mean(defined)) if defined else None
    return scores
