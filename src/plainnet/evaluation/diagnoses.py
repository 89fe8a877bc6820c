"""What may be wrong with a model, and what to try."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plainnet.evaluation.confidence import measure_confidence
from plainnet.evaluation.metrics import ERROR_NAMES, Scores
from plainnet.evaluation.periods import Periods
from plainnet.evaluation.residuals import check_residuals
from plainnet.evaluation.scored import Scored, class_scores
from plainnet.model.record import History
from plainnet.support.wording import either, listed, number, option
from plainnet.training.leaks import find_leaks
from plainnet.training.recipes.tables import PLAIN, PORTFOLIO

_FEW_ROWS = 50
_VALIDATION_RISE, _VALIDATION_RISE_IF_UNDONE = 1.1, 1.5  # the last validation loss over the lowest
_NEGLIGIBLE = 0.05  # of the first epoch's loss: near zero, a loss can double by chance
_ERROR_RATIO, _ACCURACY_GAP = 2.0, 0.2  # the scored rows against the last epoch's training rows
_RELAPSE = 0.5  # the share of the first epoch's loss by which the last may exceed the lowest
_RAREST_OVER_COMMONEST = 0.15
_CLEAR_LEAD = _OVERCONFIDENT = 0.05
_LEAST_RECALL = 0.7
_DEAD_SHARE = 0.6
_FIRST_OVER_LAST_GRADIENT = 1e-3


@dataclass(frozen=True)
class Diagnosis:
    name: str
    finding: str
    advice: str


def diagnose(
    scored: Scored, constant: Scores, linear: Scores | None, periods: Periods | None = None
) -> list[Diagnosis]:
    """The gravest first."""
    history = scored.model.record.history
    return [
        *_leaks(scored),
        *_divergence(history),
        *_weakness(scored, constant, linear),
        *_beaten_by_the_past(periods),
        *_overfitting(scored),
        *_odd_residuals(scored),
        *_vanishing_gradients(history),
        *_dead_units(history),
        *_imbalance(scored),
        *_overconfidence(scored),
        *_coverage(scored),
    ]


def checks_made(scored: Scored) -> list[str]:
    """What `diagnose` looks for in this kind of model."""
    checks = ["a leak", "an equally good simpler model", "overfitting"]
    checks += ["bent or uneven residuals"] * bool(check_residuals(scored))
    checks += ["missed or rare classes"] * scored.target.one_class_a_row + ["overconfidence"] * (
        not scored.target.is_regression
    )
    return checks + ["divergence", "dead units", "vanishing gradients"] * (not scored.model.record.linear)


def by_layer(history: History, name: str) -> list[list[float]]:
    """The curves `name_1`, `name_2` and so on."""
    return [values for key, values in history.items() if key.rpartition("_")[0] == name]


def _leaks(scored: Scored) -> Iterator[Diagnosis]:
    truth = scored.truth.ravel() if scored.target.width == 1 else scored.truth
    if columns := find_leaks(scored.table, truth, scored.target.is_regression):
        yield Diagnosis(
            "A likely leak",
            f"The target is all but fixed by {listed(columns)} alone.",
            "If that will not be known when you predict, these scores are too good. Leave it "
            f"out{either('', ' (--drop)')} and fit again.",
        )


def _divergence(history: History) -> Iterator[Diagnosis]:
    losses = history["train_loss"]
    if losses[-1] - min(losses) > _RELAPSE * losses[0]:
        yield Diagnosis(
            "Divergence",
            f"The training loss rose from {number(min(losses), 3)} in epoch {np.argmin(losses) + 1} to "
            f"{number(losses[-1], 3)} in the last.",
            f"Try a tenth of the {option('learning_rate')}, or {option('schedule', 'linear')}.",
        )


def _weakness(scored: Scored, constant: Scores, linear: Scores | None) -> Iterator[Diagnosis]:
    name = ERROR_NAMES[key := scored.target.error]
    own, guess, simple = (scores[key] or 0.0 for scores in (scored.scores, constant, linear or constant))

    def lead(name: str, other: Scores) -> float:
        """Class weights and overconfidence both spoil the log loss of a model that still sorts rows well."""
        return (scored.scores.get(name) or 0.0) - (other.get(name) or 0.0)

    if own >= guess and lead("balanced_accuracy", constant) < _CLEAR_LEAD:
        yield Diagnosis(
            "No better than a constant guess",
            f"The {name} is {number(own)}, against {number(guess)} for a guess that ignores the inputs.",
            "Check that the rows line up with their targets and resemble the training rows. If they do, the "
            "inputs may say little about the target, or the model may need more rows or epochs.",
        )
    elif linear and own > simple and max(lead("accuracy", linear), lead("balanced_accuracy", linear)) <= 0:
        advice = (
            f"Consider a linear model{either('', ' (--model linear)')}, whose coefficients can be read, or "
        )
        if scored.model.record.settings.get("pretrained"):
            advice = "The pretrained encoder does nearly all the work. Try a larger one, or "
        yield Diagnosis(
            "A linear model does as well",
            f"The {name} is {number(own)}, against {number(simple)} for a linear model.",
            advice + "find more rows.",
        )


def _beaten_by_the_past(periods: Periods | None) -> Iterator[Diagnosis]:
    if periods and len(periods.overall) > 1:
        (_, own), (label, naive) = periods.overall.items()
        if naive <= own:
            yield Diagnosis(
                "A naive guess does as well",
                f"The mean absolute error is {number(own)}, against {number(naive)} for {label}.",
                f"Try {option('loss', 'absolute_error')}, and leave out columns that only drift with time.",
            )


def _odd_residuals(scored: Scored) -> Iterator[Diagnosis]:
    if (found := check_residuals(scored)) and found.bend:
        yield Diagnosis(
            "A straight line misses something",
            "The residuals bend: they lean one way for middling predictions, and the other at the ends.",
            "Add a square or a logarithm of a column, or see whether a network does better.",
        )
    if found and found.funnel and not found.robust:
        yield Diagnosis(
            "Errors of uneven size",
            "Their size changes with the prediction, so the standard errors and intervals may be wrong.",
            f"Fit with {option('standard_errors', 'robust')}.",
        )


def _overconfidence(scored: Scored) -> Iterator[Diagnosis]:
    if not scored.target.is_regression and (found := measure_confidence(scored)).excess > _OVERCONFIDENT:
        yield Diagnosis(
            "Too confident",
            found.sentence,
            "Use them to rank rows, and not as chances. Class weights do this; without them, more rows or "
            "fewer epochs would help.",
        )


def _worse_than_held_out(scored: Scored) -> Iterator[Diagnosis]:
    """A portfolio's candidates are meant to train past their best, so their curves say nothing of a fault."""
    losses = [each.loss for each in scored.model.record.candidates if each.loss is not None]
    here, margin = scored.scores[scored.target.error] or 0.0, 0 if scored.target.is_regression else 0.05
    if losses and scored.table.length >= _FEW_ROWS and here > _ERROR_RATIO * min(losses) + margin:
        yield Diagnosis(
            "Overfitting",
            f"The error is {number(here, 3)} on these rows, but was {number(min(losses), 3)} on the training "
            "rows that were held out.",
            "If rows belong together, or later ones differ from earlier ones, train with "
            f"{either('groups or time_by', '--group-by or --time-by')}.",
        )


def _overfitting(scored: Scored) -> Iterator[Diagnosis]:
    model, history = scored.model, scored.model.record.history
    # A temperature undoes the rise in the loss of a classifier that is meant to train to the end.
    settings = model.record.settings
    tempered = settings.get("calibrate") and not settings.get("keep_best") and history.get("val_accuracy")
    if tempered or any(each.name in (*PORTFOLIO, PLAIN) for each in model.record.candidates):
        yield from _worse_than_held_out(scored)
        return
    if not model.record.linear:
        advice = f"Try fewer epochs, more dropout or {option('weight_decay')}, smaller layers, or more rows."
        if losses := history.get("val_loss"):
            undone, best = bool(settings.get("keep_best")), int(np.argmin(losses))
            rise = _VALIDATION_RISE_IF_UNDONE if undone else _VALIDATION_RISE
            risen = losses[-1] > max(rise * losses[best], losses[best] + _NEGLIGIBLE * losses[0])
            if risen and history["train_loss"][-1] < history["train_loss"][best]:
                finding = (
                    f"The validation loss rose from {number(losses[best], 3)} in epoch {best + 1} to "
                    f"{number(losses[-1], 3)} while the training loss fell."
                )
                undoing = " The model keeps the weights of its best epoch, which limits the harm." * undone
                yield Diagnosis("Overfitting", finding + undoing, advice)
            return  # a gap between training and new rows does no harm while the validation loss holds
    else:
        penalty = f"larger {option('alpha')}" if scored.target.is_regression else f"smaller {option('C')}"
        advice = f"Try a {penalty}, fewer columns, or more rows."
    if scored.table.length < _FEW_ROWS or scored.target.is_multilabel or scored.target.exposure:
        return
    if scored.target.is_regression:
        trained, here = history["train_mae"][-1], scored.scores["mae"] or 0.0
        if here > _ERROR_RATIO * trained and (scored.scores["r2"] or 0.0) < 0.99:
            finding = (
                f"The mean absolute error is {number(here, 3)} on these rows, "
                f"but was {number(trained, 3)} in training."
            )
            yield Diagnosis("Overfitting", finding, advice)
    elif (trained := history["train_accuracy"][-1]) - (
        here := scored.scores["accuracy"] or 0.0
    ) > _ACCURACY_GAP:
        yield Diagnosis(
            "Overfitting", f"Accuracy is {here:.1%} on these rows, but was {trained:.1%} in training.", advice
        )


def _vanishing_gradients(history: History) -> Iterator[Diagnosis]:
    norms = [float(np.median(values)) for values in by_layer(history, "gradient_norm")]
    if len(norms) > 2 and norms[0] < _FIRST_OVER_LAST_GRADIENT * norms[-1]:
        yield Diagnosis(
            "Vanishing gradients",
            f"The first layer's gradient was typically {norms[0]:.2g}, against {norms[-1]:.2g} in the "
            "last, so the early layers barely learnt.",
            f"Try fewer layers, or {option('activation', 'relu')}.",
        )


def _dead_units(history: History) -> Iterator[Diagnosis]:
    shares = [values[-1] for values in by_layer(history, "dead_units")]
    if shares and max(shares) > _DEAD_SHARE:
        yield Diagnosis(
            "Dead units",
            f"No gradient reached {max(shares):.0%} of the units in hidden layer {np.argmax(shares) + 1} "
            "during the last epoch, so they had stopped learning.",
            f"Try a lower {option('learning_rate')}, or {option('activation', 'leaky_relu')}.",
        )


def _imbalance(scored: Scored) -> Iterator[Diagnosis]:
    if not scored.target.one_class_a_row:
        return
    classes = class_scores(scored)
    counts = classes.rows[: scored.predicted.shape[1]]
    rarest = int(np.where(counts > 0, counts, np.inf).argmin())
    rare = counts[rarest] < _RAREST_OVER_COMMONEST * counts.max()
    missed = scored.target.is_binary and classes.recall[scored.sought] < _LEAST_RECALL
    if (rare or missed) and not scored.target.thresholds:  # with one, the user has weighed the misses already
        rarest = rarest if rare else scored.sought
        finding = (
            f"The class {listed([scored.outputs[rarest]])} makes up "
            f"{counts[rarest] / scored.table.length:.1%} of the rows, "
            f"and the model finds {classes.recall[rarest]:.0%} of those."
        )
        must_name = scored.target.positive_is_presumed or rarest != scored.target.positive_class
        naming = f" and name it in {either('pos_label', '--positive')}" if must_name else ""
        advice = (
            "To find more, at the cost of more false alarms, lower the threshold, or fit with "
            f"{option('threshold', 'recall=0.8')}{naming}."
            if scored.target.is_binary
            else f"To find more of a rare class, fit with {option('class_weight', 'balanced')}."
        )
        yield Diagnosis(
            "Imbalance" if rare else "Many are missed",
            finding,
            f"Judge by recall and precision, not accuracy. {advice}",
        )


def _coverage(scored: Scored) -> Iterator[Diagnosis]:
    if new := scored.outputs[scored.predicted.shape[1] :]:
        yield Diagnosis(
            "Classes that the model never saw",
            f"Training had no {listed(new)}, so those rows all count as misses.",
            "Check the labels' spelling, or fit again with examples of them.",
        )
    if scored.table.length < _FEW_ROWS:
        yield Diagnosis(
            "Few rows",
            f"With only {scored.table.length} scored, chance could move every figure here a long way.",
            "Score more rows, or cross-validate.",
        )
