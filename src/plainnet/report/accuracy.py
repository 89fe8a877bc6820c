"""Panels on how good the predictions are."""

import numpy as np
from markupsafe import Markup

from plainnet.evaluation.confidence import measure_confidence
from plainnet.evaluation.periods import MODEL, Periods
from plainnet.evaluation.scored import Scored, class_scores
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Grid, Matrix, Panel, Picture, clipped, percent, quoted
from plainnet.support.wording import number
from plainnet.training.thresholds import counts_by_threshold

_MOST_TARGETS = 3
_WORST_PERIODS = 5
_MOST_MATRIX_CLASSES, _MOST_HEAT_MAP_CLASSES = 12, 300
_MOST_LISTED_CLASSES, _MOST_CURVES, _MOST_CONFUSIONS = 300, 100, 10


def accuracy_panels(scored: Scored) -> list[Panel]:
    if scored.target.is_regression:
        return [
            panel for index in range(len(scored.outputs))[:_MOST_TARGETS] for panel in _errors(scored, index)
        ]
    confusion = _confusion(scored) if scored.target.one_class_a_row else []
    return [*confusion, _class_table(scored), *_ranking_panels(scored), _calibration(scored)]


def _errors(scored: Scored, index: int) -> list[Panel]:
    if not (known := ~np.isnan(scored.truth[:, index])).any():
        return []
    actual, predicted = scored.truth[known, index], scored.predicted[known, index]
    of = f": {clipped(scored.outputs[index])}" if len(scored.outputs) > 1 else ""
    half, most = np.quantile(np.abs(actual - predicted), [0.5, 0.9])
    shown = charts.drawn_rows(actual, predicted)
    sample = (
        f" {len(shown):,} of the {len(actual):,} rows are drawn: a sample, "
        f"and the {charts.KEPT_EXTREMES} largest errors."
    )
    sample *= len(shown) < len(actual)
    return [
        *[_by_tenths(actual, predicted, of)] * (scored.target.error == "deviance"),
        Picture(
            title=f"Predicted against actual{of}",
            note="A perfect model would put every row on the line." + sample,
            svg=inline_svg(charts.predicted_against_actual(actual[shown], predicted[shown])),
        ),
        Picture(
            title=f"Residuals{of}",
            note="A bend shows something missed; a funnel, errors that grow with the value." + sample,
            svg=inline_svg(charts.residuals(actual[shown], predicted[shown])),
        ),
        Picture(
            title=f"Sizes of the errors{of}",
            note=f"Half are within {number(half, 3)}, and nine in ten within {number(most, 3)}. "
            "The largest 1% are counted in the end bars.",
            svg=inline_svg(charts.error_histogram(actual - predicted)),
        ),
    ]


def _by_tenths(actual: np.ndarray, predicted: np.ndarray, of: str) -> Panel:
    """One count is mostly chance, so it is groups' means that can be right or wrong."""
    groups = np.array_split(np.argsort(predicted), min(10, len(actual)))
    means = np.array([[values[group].mean() for group in groups] for values in (predicted, actual)])
    return Picture(
        title=f"Predicted and actual means{of}",
        note="Rows are sorted by their prediction into groups of equal size. The lines should agree, and the "
        "steeper they are, the better the model tells rows apart.",
        svg=inline_svg(
            charts.lines("group, from the lowest predictions", "mean", range(1, len(groups) + 1), means)
        ),
        legend=list(zip(charts.SERIES_COLOURS, ("predicted", "actual"), strict=False)),
    )


def period_panels(scored: Scored, periods: Periods | None) -> list[Panel]:
    if periods is None:
        return []
    error = "mean absolute error" if scored.target.is_regression else "log loss"
    note = "; ".join(f"{label} {number(each)}" for label, each in periods.overall.items())
    note = (
        f"By {quoted(periods.column)}, from {periods.between(0, -1)}. Over all: {note}. The numbers mark "
        "the worst periods. An error that climbs says how soon to train again."
    )
    if scored.target.is_regression and not periods.guess:
        note += " A naive guess needs the training rows, so only the report of a fit has one."
    worst = periods.worst(min(_WORST_PERIODS, len(periods.starts) // 2))
    figure = charts.lines("", error, periods.starts, np.array(list(periods.errors.values())), periods.dates)
    charts.number_points(figure, worst)
    legend = list(zip(charts.SERIES_COLOURS, periods.errors, strict=False)) if periods.guess else []
    rows = [
        [str(rank), periods.between(at, at), f"{periods.rows[at]:,}"]
        + [number(errors[at]) for errors in periods.errors.values()]
        for rank, at in enumerate(worst, 1)
    ]
    return [
        Picture(title="Error by period", note=note, svg=inline_svg(figure), legend=legend, width="half"),
        Grid(
            title="The worst periods",
            note=f"The {error} in each, where that of all the periods is {number(periods.overall[MODEL])}.",
            headings=["no.", clipped(periods.column), "rows", *periods.errors],
            rows=rows,
            right=[2, 3, 4],
            width="half",
        ),
    ]


def _confusion(scored: Scored) -> list[Panel]:
    labels, count = [clipped(label) for label in scored.outputs], len(scored.outputs)
    cells, tallies = np.unique(
        scored.truth * count + scored.target.decisions(scored.predicted), return_counts=True
    )
    actual, guessed = np.divmod(cells, count)
    panels: list[Panel] = []
    if count <= _MOST_HEAT_MAP_CLASSES:
        counts = np.zeros((count, count), np.int64)
        counts[actual, guessed] = tallies
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        title = "Confusion matrix"
        if count <= _MOST_MATRIX_CLASSES:
            note = "Blue is right, and orange wrong."
            return [
                Matrix(
                    title=title,
                    note=note,
                    labels=labels,
                    counts=counts.tolist(),
                    shares=shares.round(3).tolist(),
                    width="half",
                )
            ]
        note = "Marks off the diagonal are mistakes. Classes are numbered as in the table of scores."
        panels.append(Picture(title=title, note=note, svg=inline_svg(charts.heat_map(shares))))
    wrong = [cell for cell in np.argsort(-tallies, kind="stable") if actual[cell] != guessed[cell]]
    rows = [
        [labels[actual[cell]], labels[guessed[cell]], f"{tallies[cell]:,}"]
        for cell in wrong[:_MOST_CONFUSIONS]
    ]
    if rows:
        headings = ["actual", "predicted", "rows"]
        panels.append(Grid(title="Commonest mistakes", headings=headings, rows=rows, right=[2]))
    return panels


def _class_table(scored: Scored) -> Panel:
    scores, many = class_scores(scored), len(scored.outputs) > _MOST_MATRIX_CLASSES
    own_thresholds = scored.target.thresholds if scored.target.is_multilabel else ()
    order = np.argsort(scores.f1, kind="stable") if many else np.arange(len(scored.outputs))
    rows = [
        [
            *[str(index + 1)] * many,
            clipped(scored.outputs[index]),
            f"{scores.rows[index]:,}",
            *(percent(values[index]) for values in (scores.precision, scores.recall, scores.f1)),
            *(f"{each:.3g}" for each in own_thresholds[index : index + 1]),
        ]
        for index in order[:_MOST_LISTED_CLASSES]
    ]
    note = (
        "Precision is the share of a class's predictions that are right; recall, of its rows that are found."
    )
    return Grid(
        title="Scores by class",
        note=note
        + " The lowest F1 comes first." * many
        + f" Only {len(rows)} are listed." * (len(rows) < len(order)),
        headings=[
            *["no."] * many,
            "class",
            "rows",
            "precision",
            "recall",
            "F1",
            *["threshold"] * bool(own_thresholds),
        ],
        rows=rows,
        right=[0, 2, 3, 4, 5, 6] if many else [1, 2, 3, 4, 5],
        width="whole" if many else "half",
    )


def ranking_curves(answers: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The ROC curve and that of precision by recall, each as (2, points), and the average precision."""
    _, caught, flagged = counts_by_threshold(answers, chances)
    recall, precision = np.append(0, caught / caught[-1]), np.append(1, caught / (caught + flagged))
    roc = np.array([np.append(0, flagged / (flagged[-1] or 1)), recall])
    return roc, np.array([recall, precision]), float(np.diff(recall) @ precision[1:])


def _ranking_panels(scored: Scored) -> list[Panel]:
    actual, binary = scored.actual, scored.target.is_binary
    drawn = np.flatnonzero(actual.any(axis=0) & ~actual.all(axis=0))[:_MOST_CURVES]
    positive, known = scored.sought, scored.known
    pairs = [
        (actual[known[:, at], at], scored.predicted[known[:, at], at])
        for at in drawn
        if at == positive or not binary
    ]
    if not pairs:
        return []
    about = (
        f"For {quoted(scored.outputs[positive])}."
        if binary
        else "Faint lines are classes, and the dark one their mean."
    )
    rocs, recalls, precisions = map(list, zip(*(ranking_curves(*pair) for pair in pairs), strict=True))
    precision = np.mean(precisions)
    share = float(np.mean([marks.mean() for marks, _ in pairs]))

    def drawing(x: str, y: str, curves: list, chance: tuple[float, float]) -> Markup:
        if len(curves) == 1:
            return inline_svg(charts.unit_square(x, y, curves[0], [], chance))
        grid = np.linspace(0, 1, 201)
        mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
        return inline_svg(charts.unit_square(x, y, (grid, mean), curves, chance))

    return [
        Picture(
            title="ROC curve",
            note=f"{about} The AUC is {number(scored.scores['auc'], 3)}; guessing, dashed, gives 0.5.",
            svg=drawing("false positive rate", "true positive rate", rocs, (0, 1)),
        ),
        Picture(
            title="Precision and recall",
            note=f"{about} Average precision is {precision:.3f}; guessing gives {share:.3f}.",
            svg=drawing("recall", "precision", recalls, (share, share)),
        ),
    ]


def _calibration(scored: Scored) -> Panel:
    found, of = (
        measure_confidence(scored),
        "each label" if scored.target.is_multilabel else "the predicted class",
    )
    of = quoted(scored.outputs[scored.sought]) if scored.target.is_binary else of
    return Picture(
        title="Calibration",
        note=f"{found.sentence} The points are the probability of {of}, in groups of equal size, and are "
        f"{100 * np.abs(found.stated - found.happened).mean():.1f} points from the dashed line on average.",
        svg=inline_svg(
            charts.unit_square(
                "stated probability", "share that came true", (found.stated, found.happened), [], (0, 1)
            )
        ),
    )
