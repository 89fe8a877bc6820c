"""A linear model's coefficients by name, with their standard errors, tests and confidence intervals."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from rich.cells import cell_len
from scipy import stats

from plainnet.encoders.categories import CategoryEncoder
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import LinearStatistics
from plainnet.model.target import Target
from plainnet.support.wording import listed

_COVERAGE = 0.95
_MOST_LINES = 300


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Prints as a table.

    Attributes
    ----------
    coefficients : polars.DataFrame
        A row for each output and coefficient: `output`, `name`, `coefficient`, `std_error`, `t`, `p`,
        `ci_low` and `ci_high` (95%). What cannot be estimated is null. For a classifier, `t` is Wald's z.
    r2 : float, or an array with several targets
        On the training rows. For a classifier, McFadden's.
    """

    coefficients: pl.DataFrame
    r2: float | np.ndarray
    _heading: str
    _statistic: str
    _notes: tuple[str, ...]

    def __repr__(self) -> str:
        frame, notes = self.coefficients, list(self._notes)
        if len(frame) > _MOST_LINES:
            notes.append(f"These are the {_MOST_LINES} largest of the {len(frame):,} in `coefficients`.")
            largest = np.argsort(-np.abs(frame["coefficient"].to_numpy()), kind="stable")[:_MOST_LINES]
            frame = frame[np.sort(largest)]
        headings = ["output", "name", "coefficient", "std error", self._statistic, "p", "95% low", "95% high"]
        formats = ["", "", ".9g", ".6g", ".2f", ".2g", ".6g", ".6g"]
        several = self.coefficients["output"].n_unique() > 1
        columns = []
        for heading, spec, values in zip(headings, formats, frame, strict=True):
            if values.null_count() < len(values) and (several or heading != "output"):
                cells = [heading, *("-" if v is None else _printable(format(v, spec)) for v in values)]
                gaps = [max(map(cell_len, cells)) - cell_len(cell) for cell in cells]
                columns.append(
                    [" " * n + c if spec else c + " " * n for c, n in zip(cells, gaps, strict=True)]
                )
        lines = ["  ".join(cells) for cells in zip(*columns, strict=True)]
        return "\n".join([_printable(self._heading), "", *lines, *([""] if notes else []), *notes])


def summarise(model: Ensemble, statistics: LinearStatistics) -> Summary:
    outputs = _output_names(model.target)
    shown = np.append(0, 1 + model.leader.plan.coefficient_order)[int(not statistics.fit_intercept) :]
    theta = model.coefficients[shown].T.ravel()
    errors = np.full(len(theta), np.nan) if statistics.errors is None else statistics.errors[shown].T.ravel()
    freedom = statistics.degrees_of_freedom
    distribution = stats.norm() if freedom is None else stats.t(freedom)
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has errors of 0
        ratios = theta / errors
    margins = distribution.ppf((1 + _COVERAGE) / 2) * errors
    names = pl.Series(["intercept", *model.leader.plan.feature_names()]).gather(shown)
    coefficients = pl.DataFrame(
        {
            "output": pl.Series(outputs).gather(np.repeat(np.arange(len(outputs)), len(names))),
            "name": pl.concat([names] * len(outputs)),
            "coefficient": theta,
            "std_error": errors,
            "t": ratios,
            "p": 2 * distribution.sf(np.abs(ratios)),
            "ci_low": theta - margins,
            "ci_high": theta + margins,
        }
    ).fill_nan(None)

    r2 = statistics.r2
    scores = ", ".join("undefined" if np.isnan(value) else f"{value:.6f}" for value in r2)
    regression = model.target.is_regression
    if regression:
        heading = f"Linear regression on {statistics.rows:,} rows: R² {scores}"
        heading += "" if freedom is None else f", {freedom:,} residual degrees of freedom"
    else:
        kind = "Softmax regression" if model.target.is_multiclass else "Logistic regression"
        kind += f" for class {outputs[0]!r}" if model.target.is_binary else ""
        heading = f"{kind} on {statistics.rows:,} rows: log loss {model.record.history['train_loss'][-1]:.6f}"
        heading += f", McFadden's R² {scores}"
    overall = float(r2[0]) if len(r2) == 1 else r2
    return Summary(coefficients, overall, heading, "t" if regression else "z", _notes(model, statistics))


def _output_names(target: Target) -> list[str]:
    """The targets, or the classes that have a logit."""
    if target.one_class_a_row:
        return target.output_names[-target.outputs :]
    return list(target.names) or (["y"] if target.is_vector else [f"y{k}" for k in range(target.width)])


def _notes(model: Ensemble, statistics: LinearStatistics) -> tuple[str, ...]:
    errors, notes = statistics.errors, []
    if errors is None:
        notes.append(
            "There are no standard errors: they need more rows than coefficients, a moderate number of "
            "coefficients, and a fit that converged."
        )
    elif statistics.penalty:
        off = "alpha=0" if model.target.is_regression else 'C=float("inf")'
        notes.append(f"The penalty shrinks the coefficients, so tests are approximate; {off} turns it off.")
    if errors is not None and np.isnan(errors).any():
        notes.append("A dash marks a coefficient that collinear columns leave undetermined.")
    encoders = model.leader.plan.of_type(CategoryEncoder)
    categories = [pair for each in encoders for pair in zip(each.columns, each.levels, strict=True)]
    if references := [f"{name}={encoder.labels[0]}" for name, encoder in categories if encoder.labels]:
        notes.append(f"Categories are measured from {listed(references, 100)}.")
    if model.target.is_multiclass:
        notes.append("Each coefficient is relative to its mean over the classes.")
    if model.target.is_regression and not statistics.fit_intercept:
        notes.append("With no intercept, R² is measured against predicting 0.")
    return tuple(notes)


def _printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)
