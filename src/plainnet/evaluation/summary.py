"""A linear model's coefficients by name, with their standard errors, tests and confidence intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy
from rich.cells import cell_len

from plainnet.encoders.one_hot import OneHotEncoder
from plainnet.model.ensemble import Ensemble
from plainnet.model.objectives import AbsoluteError, SquaredError
from plainnet.model.record import GoodnessOfFit, LinearStatistics, Remark
from plainnet.model.target import Target
from plainnet.support.wording import either, listed, option

_COVERAGE = 0.95
_MOST_LINES = 300
_KINDS_OF_ERROR = {
    "robust": "robust (HC3)",
    "cluster": "clustered",
    "quasi": "scaled by the dispersion (quasi-binomial)",
}
_RATIOS = ("ratio", "ratio_low", "ratio_high")


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Prints as a table.

    Attributes
    ----------
    coefficients : polars.DataFrame
        A row for each output and coefficient: `output`, `name`, `coefficient`, `std_error`, `t`, `p`,
        `ci_low` and `ci_high` (95%). A test that would not be valid is null, and the printed notes say why.
        For two classes, the coefficients are those of the positive class.
    inflation : polars.DataFrame
        Each coefficient's `name`, and its variance inflation factor, `vif`.
    ratios : polars.DataFrame or None
        With a log or logit link, exp of each coefficient and its interval, which are rate or odds ratios:
        `output`, `name`, `ratio`, `ratio_low` and `ratio_high`.
    r2 : float, or an array with several targets
        On the training rows. For a classifier, McFadden's; under another loss, the share of it explained.
    adjusted_r2, log_likelihood, aic, bic : likewise; NaN where undefined
    test_statistic, test_p : likewise
        The test that every slope is 0: F for least squares, and otherwise χ².
    """

    _table: pl.DataFrame
    r2: float | np.ndarray
    adjusted_r2: float | np.ndarray
    log_likelihood: float | np.ndarray
    aic: float | np.ndarray
    bic: float | np.ndarray
    test_statistic: float | np.ndarray
    test_p: float | np.ndarray
    _heading: tuple[str, ...]
    _statistic: str
    _ratio: str
    _notes: tuple[str, ...]

    @property
    def coefficients(self) -> pl.DataFrame:
        return self._table.drop("vif", *_RATIOS)

    @property
    def inflation(self) -> pl.DataFrame:
        return self._table.filter(pl.col("output") == pl.col("output").first()).select("name", "vif")

    @property
    def ratios(self) -> pl.DataFrame | None:
        return self._table.select("output", "name", *_RATIOS) if self._ratio else None

    def __repr__(self) -> str:
        frame, notes = self._table, list(self._notes)
        if len(frame) > _MOST_LINES:
            notes.append(f"These are the {_MOST_LINES} largest of the {len(frame):,} in `coefficients`.")
            largest = np.argsort(-np.abs(frame["coefficient"].to_numpy()), kind="stable")[:_MOST_LINES]
            frame = frame[np.sort(largest)]
        headings = ["output", "name", "coefficient", "std error", self._statistic, "p", "95% low", "95% high"]
        headings += ["VIF", self._ratio, "low", "high"]
        formats = ["", "", ".9g", ".6g", ".2f", ".2g", ".6g", ".6g", ".3g", ".4g", ".4g", ".4g"]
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
        return "\n".join([*map(_printable, self._heading), "", *lines, *([""] if notes else []), *notes])


def summarise(model: Ensemble, statistics: LinearStatistics) -> Summary:
    outputs = _output_names(model.target)
    shown = np.append(0, 1 + model.leader.plan.coefficient_order)[int(not statistics.fit_intercept) :]
    theta = model.coefficients[shown].T.ravel()
    if model.target.is_binary and model.target.positive_class == 0:  # the model's logit is the other class's
        theta = 0.0 - theta
    errors = np.full(len(theta), np.nan) if statistics.errors is None else statistics.errors[shown].T.ravel()
    goodness = statistics.goodness or _unknown_goodness(model, statistics)
    freedom = np.resize(goodness.freedom, len(outputs)).repeat(len(shown))
    if statistics.error_freedom is not None:
        freedom = statistics.error_freedom[shown].T.ravel()
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has errors of 0
        ratios = theta / errors
    margins = scipy.special.stdtrit(freedom, (1 + _COVERAGE) / 2) * errors
    names = pl.Series(["intercept", *model.leader.plan.feature_names()]).gather(shown)
    inflation = np.append(
        np.nan,
        statistics.inflation
        if statistics.inflation is not None
        else np.full(len(statistics.feature_means), np.nan),
    )
    ratio = {"exp": "rate ratio", "sigmoid": "odds ratio"}.get(model.target.objective.link, "")
    with np.errstate(over="ignore"):
        grown = (
            np.exp([theta, theta - margins, theta + margins]) if ratio else np.full((3, len(theta)), np.nan)
        )
    coefficients = pl.DataFrame(
        {
            "output": pl.Series(outputs).gather(np.repeat(np.arange(len(outputs)), len(names))),
            "name": pl.concat([names] * len(outputs)),
            "coefficient": theta,
            "std_error": errors,
            "t": ratios,
            "p": 2 * scipy.special.stdtr(freedom, -np.abs(ratios)),
            "ci_low": theta - margins,
            "ci_high": theta + margins,
            "vif": np.tile(inflation[shown], len(outputs)),
            **dict(zip(_RATIOS, grown, strict=True)),
        }
    ).fill_nan(None)

    figures = _figures(model, statistics, goodness)
    overall: list[Any] = [float(each[0]) if len(each) == 1 else each for each in figures]
    heading, statistic = (
        _heading(model, statistics, goodness, figures),
        "t" if np.isfinite(freedom).any() else "z",
    )
    return Summary(coefficients, *overall, heading, statistic, ratio, _notes(model, statistics))  # type: ignore[call-arg]


def _unknown_goodness(model: Ensemble, statistics: LinearStatistics) -> GoodnessOfFit:
    """For older files, and fits without standard errors."""
    unknown = np.full(len(statistics.r2), np.nan)
    freedom = np.full(len(unknown), statistics.degrees_of_freedom or np.inf)
    return GoodnessOfFit(unknown, unknown, unknown, unknown, unknown, freedom)


def _figures(model: Ensemble, statistics: LinearStatistics, fit: GoodnessOfFit) -> list[np.ndarray]:
    """`Summary`'s fields, from `r2` to `test_p`."""
    least_squares = isinstance(model.target.objective, SquaredError)
    with np.errstate(divide="ignore", invalid="ignore"):
        adjusted = 1 - (1 - statistics.r2) * (fit.rows - statistics.fit_intercept) / (
            fit.rows - fit.parameters
        )
    test, tested = np.maximum(fit.test, 0), np.where(fit.test_freedom > 0, fit.test_freedom, np.nan)
    p = (  # `scipy.stats` has these too, but is slow to import
        scipy.special.fdtrc(tested, fit.freedom, test)
        if least_squares
        else scipy.special.chdtrc(tested, test)
    )
    return [
        statistics.r2,
        adjusted if least_squares else np.full(len(statistics.r2), np.nan),
        fit.log_likelihood,
        *(cost * fit.parameters - 2 * fit.log_likelihood for cost in (2, np.log(fit.rows))),
        fit.test,
        p if fit.test_p is None else fit.test_p,
    ]


def _heading(
    model: Ensemble, statistics: LinearStatistics, fit: GoodnessOfFit, figures: list[np.ndarray]
) -> tuple[str, ...]:
    def line(*parts: tuple[str, np.ndarray, str]) -> str:
        return ", ".join(
            f"{name} {', '.join('undefined' if np.isnan(each) else format(each, form) for each in values)}"
            for name, values, form in parts
            if name.endswith("R²") or not np.isnan(values).all()
        )

    target, (r2, adjusted, likelihood, aic, bic, test, p) = model.target, figures
    rows, freedom = f"on {statistics.rows:,} rows", statistics.degrees_of_freedom
    if isinstance(target.objective, SquaredError):
        first = f"Linear regression {rows}: {line(('R²', r2, '.6f'), ('adjusted', adjusted, '.6f'))}"
        first += "" if freedom is None else f", {freedom:,} residual degrees of freedom"
    elif target.is_regression:
        kind = target.objective.kind.replace("absolute_error", "median").capitalize()
        first = f"{kind} regression {rows}: {line(('pseudo R²', r2, '.6f'))}"
    else:
        kind = "Softmax regression" if target.is_multiclass else "Logistic regression"
        kind += f" for class {target.output_names[target.positive_class]!r}" if target.is_binary else ""
        scores = line(("McFadden's R²", r2, ".6f"))
        first = f"{kind} {rows}: log loss {model.record.history['train_loss'][-1]:.6f}, {scores}"
    second = line(("Log-likelihood", likelihood, ",.3f"), ("AIC", aic, ",.3f"), ("BIC", bic, ",.3f"))
    name = "F" if isinstance(target.objective, SquaredError) else "χ²"
    title = f"The test that every slope is 0: {name}"
    third = line(
        (title, test, ".6g"),
        ("slopes", fit.test_freedom, ".0f"),
        ("p", p, ".2g"),
    )
    return tuple(filter(None, (first, second, third * (not np.isnan(test).all()))))


def _output_names(target: Target) -> list[str]:
    """The targets, or the classes that have a logit."""
    if target.is_binary:
        return [target.output_names[target.positive_class]]
    if target.is_multiclass:
        return target.output_names
    return list(target.names) or (["y"] if target.is_vector else [f"y{k}" for k in range(target.width)])


def _notes(model: Ensemble, statistics: LinearStatistics) -> tuple[str, ...]:
    errors, notes = statistics.errors, []
    if statistics.l1_ratio and statistics.penalty:
        notes.append("A lasso chooses its columns by looking at the target, so it has no standard errors.")
    elif isinstance(model.target.objective, AbsoluteError):
        notes.append(f"Median regression has no standard errors. {option('loss', 'huber')} has.")
    elif errors is None and not statistics.remarks:
        notes.append(
            "There are no standard errors: they need more rows than coefficients, a moderate number of "
            "coefficients, and a fit that converged."
        )
    if errors is not None and statistics.standard_errors != "classical":
        notes.append(f"Standard errors are {_KINDS_OF_ERROR[statistics.standard_errors]}.")
    if statistics.remarks is not None:
        notes += [_worded(remark, model.target, statistics) for remark in statistics.remarks]
    elif errors is not None:
        notes.append(
            "The release that saved this model did not check its tests. Fit it again to have that done."
        )
    if model.target.exposure:
        notes.append(f"The model is of the rate for each unit of {_printable(model.target.exposure)}.")
    if references := [name for each in model.leader.plan.of_type(OneHotEncoder) for name in each.references]:
        notes.append(f"Categories are measured from {listed(references, 100)}.")
    if model.target.is_multiclass:
        notes.append("Each coefficient is relative to its mean over the classes.")
    if model.target.is_regression and not statistics.fit_intercept:
        notes.append("With no intercept, R² is measured against predicting 0.")
    return tuple(notes)


def _worded(remark: Remark, target: Target, statistics: LinearStatistics) -> str:
    no_penalty = option("alpha", 0) if target.is_regression else either('C=float("inf")', "--C inf")
    classical = option("standard_errors", "classical")
    column = listed([_printable(statistics.cluster_column)])
    independent = "clusters" if statistics.standard_errors == "cluster" else "rows"
    no_joint_test = "There is no test that every slope is 0"
    return {
        "class weights": "Classical ones would take the class weights for more rows.",
        "weights": "The weights are not the counts of a tally, so each row is one observation.",
        "counts": "The weights are read as counts of observations.",
        "groups": "Rows of one group may be alike, so only the groups are taken as independent.",
        "copies": "Many rows are copies of others, so each set of copies is one cluster.",
        "repeated value": f"Rows with the same {column} do not vary independently, so they are one cluster.",
        "equal inputs": "Observations with the same features do not vary independently, so they are one "
        "cluster. Copied rows cause that, and so does a tally whose rates vary more than chance allows.",
        "over time": "Rows that are close in time have alike residuals, so a coefficient whose feature "
        "changes slowly has no test. If periods such as years are independent, name them in "
        f"{either('groups', '--group-by')}.",
        "batches": "The rows count the classes of batches, so each batch is one cluster.",
        "dispersed tally": "The tally's rates vary more, or less, than the model and chance explain.",
        "small group": "Some group of rows is too small to show that its spread is like the others'.",
        "small group in one pass": "There is no test of a small group's coefficient, nor of all the slopes: "
        f"those need robust errors, and partial_fit sees each row once. Use fit, or {classical}.",
        "dispersion": "The counts vary more, or less, than Poisson's do.",
        "uneven spread": "The residuals' spread differs from row to row.",
        "unchecked": "There are too many coefficients to check the residuals' spread.",
        "corrected": "Tests that rest on few rows or clusters are corrected for that.",
        "collinear": "A dash marks a coefficient that collinear columns leave undetermined.",
        "penalty": "A coefficient that the penalty shrinks by much has no test. For its p-value, fit with "
        f"no penalty: {no_penalty}.",
        "few rows": "A coefficient that only a few rows decide has no test: they cannot show its error. "
        "Skewed residuals need more rows.",
        "few clusters": "A coefficient that only a few clusters decide has no test: they cannot show "
        f"its error. If rows are independent within a group, use {option('standard_errors', 'robust')}.",
        "few events": "A coefficient that rests on only a few events, or rows of a class, has no test.",
        "too large": "There are no standard errors: the rows and coefficients are too many for valid ones. "
        "Drop any text and any category of very many levels, or fit a sample of the rows.",
        "no optimum": "There are no standard errors, since the fit reached no optimum. That happens if "
        "some columns predict the target perfectly.",
        "descent": "There are no standard errors: partial_fit only approaches the optimum. Use fit.",
        "one pass": "There are no standard errors: these rows need other than classical ones, and "
        f"partial_fit sees each only once. Use fit, or {classical}.",
        "untested slope": f"{no_joint_test}, since some slope has no test of its own.",
        "too few for the slopes": f"{no_joint_test}: the {independent} that decide them are too few.",
        "few events for the slopes": f"{no_joint_test}: the events, or rows of a class, are too few.",
    }[remark]


def _printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)
