"""Whether the predictions as a whole have changed since training: their mean, or their spread."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from plainnet.model.ensemble import Ensemble
from plainnet.model.record import PredictionSummary
from plainnet.model.target import Target
from plainnet.support.wording import listed, number

_LEAST_MOVE = 0.2  # of the mean prediction, in deviations
# The predictions' deviation must change by this factor, and by this share of the target's.
_LEAST_FACTOR, _LEAST_CHANGE = 1.25, 0.1
_MOST_OVERFITTING = 4.0
_ASSUMED_KURTOSIS = 40.0  # for a file that records none


@dataclass(frozen=True)
class Move:
    """Of the mean prediction, in the output where it is clearest."""

    output: int
    distance: float  # from the mean in training, with its sign
    sentence: str


def moved_predictions(model: Ensemble, now: PredictionSummary | None, false_alarm: float) -> Move | None:
    """The move of the mean prediction, if it is large enough to matter and too large for chance.

    Held-out predictions come from other members, and perhaps only from the latest rows. Those of the training
    rows are too confident. Unchanged rows may be like either, so a move must pass both.
    """
    record, target = model.record, model.target
    if now is None or now.rows < 2 or record.predictions is None:
        return None
    summaries = list(filter(None, [record.predictions, record.training_predictions]))
    # How many standard errors chance reaches, in any of the outputs.
    errors = stats.t.isf(false_alarm / 2 / len(now.means), now.rows - 1)
    lows, highs = [], []
    for before in summaries:
        standard_error = np.maximum(before.deviations, now.deviations) * np.sqrt(
            1 / now.rows + 1 / before.rows
        )
        margins = errors * standard_error, _LEAST_MOVE * before.deviations, _least_margin(model, before)
        margin = np.max(margins, axis=0)
        lows.append(before.means - margin)
        highs.append(before.means + margin)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    excess = np.maximum(low - now.means, now.means - high) / (high - low)
    at = target.positive_class if target.is_binary else int(excess.argmax())
    if not excess[at] > 0:
        return None
    usual = summaries[-1]
    return Move(at, now.means[at] - usual.means[at], _mean_sentence(target, at, now, usual))


def usual_predictions(model: Ensemble) -> PredictionSummary | None:
    """Those with which new ones are set side by side: the finished model's, for its training rows."""
    return model.record.training_predictions or model.record.predictions


def steady_mean(model: Ensemble, now: PredictionSummary | None) -> str:
    """How the mean prediction has moved, in the output where it moved most, when that is not drift."""
    target, usual = model.target, usual_predictions(model)
    if now is None:
        return "The new rows could not be predicted, so it is not known how the predictions have moved."
    if usual is None:
        return "This model has no summary of its predictions in training, so their move is not known."
    at = most_moved(model, usual, now)
    return (
        f"{_mean_sentence(target, at, now, usual)} That move is too small to matter, or to tell from chance."
    )


def most_moved(model: Ensemble, usual: PredictionSummary, now: PredictionSummary) -> int:
    """The output whose mean has moved by most deviations. Of two classes, the positive one."""
    if model.target.is_binary:
        return model.target.positive_class
    return int(np.argmax(np.abs(now.means - usual.means) / np.where(usual.deviations, usual.deviations, 1)))


def _mean_sentence(target: Target, output: int, now: PredictionSummary, usual: PredictionSummary) -> str:
    what = "prediction for" if target.is_regression else "probability of"
    return (
        f"The mean {what} {listed([target.output_names[output]])} is {number(now.means[output], 3)}, "
        f"against {number(usual.means[output], 3)} in training."
    )


def _least_margin(model: Ensemble, before: PredictionSummary) -> np.ndarray:
    """(outputs,): how far the mean may lie from the summary's, even if every row has the same prediction."""
    record, spread = model.record, _target_spread(model, before)
    rounding = 1e-4 * spread + 1e-9 * np.abs(before.means) + 1e-300
    if record.linear or record.training_predictions:
        return rounding
    # Members that learnt from other rows differ from the finished model by the error of the target's mean.
    return rounding + 3 * spread / np.sqrt(before.rows)


def _target_spread(model: Ensemble, before: PredictionSummary) -> np.ndarray:
    """(outputs,): the target's deviation in training, as far as the model knows it."""
    if not (target := model.target).is_regression:
        return np.sqrt((before.means * (1 - before.means)).clip(min=0))
    return before.deviations if target.scale is None else target.scale


def changed_spread(model: Ensemble, now: PredictionSummary | None, false_alarm: float) -> str | None:
    """How the predictions have narrowed or widened, if by enough to matter and by too much for chance.

    As a move must, it has to pass both the held-out predictions and those of the training rows.
    """
    record, target = model.record, model.target
    if now is None or record.predictions is None:
        return None
    summaries = list(filter(None, [record.predictions, record.training_predictions]))
    (narrower, wider), limit = _overfitting(model), false_alarm / 2 / len(now.means)
    narrowed, widened = np.ones((2, len(now.means)), bool)
    for before in summaries:
        spread = _target_spread(model, before)
        margin = _LEAST_CHANGE * spread + 1e-9 * np.abs(before.means)
        narrowed &= _is_narrower(now, before, _LEAST_FACTOR * narrower, margin, limit)
        widened &= _is_narrower(before, now, _LEAST_FACTOR * wider, margin, limit)
    if not (changed := narrowed | widened).any():
        return None
    usual = summaries[-1].deviations
    at = (
        target.positive_class
        if target.is_binary
        else int(np.argmax(changed * np.abs(now.deviations - usual)))
    )
    what = "predictions for" if target.is_regression else "probabilities of"
    return (
        f"The {what} {listed([target.output_names[at]])} vary {'less' if narrowed[at] else 'more'} than in "
        f"training: their deviation is {number(_without_rounding(now.deviations[at], usual[at]), 3)}, "
        f"against {number(usual[at], 3)}."
    )


def _without_rounding(deviation: float, usual: float) -> float:
    """Equal predictions have a deviation of 0, which arithmetic may miss."""
    return deviation if deviation > 1e-6 * usual else 0.0


def _is_narrower(
    narrow: PredictionSummary, wide: PredictionSummary, factor: float, margin: np.ndarray, limit: float
) -> np.ndarray:
    """(outputs,) bool: by at least this `factor` and `margin`, and with a chance under `limit`."""
    kurtoses = _ASSUMED_KURTOSIS if wide.kurtoses is None else wide.kurtoses
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shortfall = 1 - np.square(narrow.deviations / wide.deviations)
        # A variance is a mean of squares, so this bounds the chance that it falls so short, whatever their
        # distribution (Maurer 2003). A few extreme rows raise the kurtosis, and so prove nothing.
        chance = np.exp(-np.square(shortfall) / (2 * kurtoses * (1 / narrow.rows + 1 / wide.rows)))
        matters = wide.deviations > np.maximum(factor * narrow.deviations, narrow.deviations + margin)
    return matters & (chance < limit)


def _overfitting(model: Ensemble) -> tuple[float, float]:
    """How many times narrower, and wider, new rows' predictions may be than those that the model recorded."""
    record = model.record
    if record.training_predictions:  # so the others were held out
        return 1.0, 1.0
    if record.linear is None:  # a network that memorises is surest of its own rows
        return _MOST_OVERFITTING, _LEAST_FACTOR
    rows_left = 1 - len(record.linear.feature_means) / record.linear.rows  # the share that no slope uses up
    factor = 1 / max(rows_left, 1 / _MOST_OVERFITTING)
    return factor, factor


class RunningPredictions:
    """Sums up the predictions for a few rows of each chunk, which count for the whole chunk."""

    def __init__(self) -> None:
        self._predicted = self._covered = 0
        self._origin: Any = None  # near their mean, so that the powers keep their digits
        self._powers: Any = 0.0  # (4, outputs): the sums of the first four

    def add(self, predicted: np.ndarray, chunk_rows: int) -> None:
        self._origin = predicted.mean(axis=0) if self._origin is None else self._origin
        offsets = (predicted - self._origin).clip(-1e70, 1e70)
        self._powers += chunk_rows * np.array([np.mean(offsets**power, axis=0) for power in (1, 2, 3, 4)])
        self._predicted, self._covered = self._predicted + len(predicted), self._covered + chunk_rows

    def summary(self) -> PredictionSummary | None:
        if not self._covered:
            return None
        mean, second, third, fourth = self._powers / self._covered
        variances = (second - mean**2).clip(0)
        central_fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        kurtoses = (central_fourth / np.square(variances).clip(min=1e-300)).clip(min=1)
        return PredictionSummary(self._predicted, self._origin + mean, np.sqrt(variances), kurtoses)
