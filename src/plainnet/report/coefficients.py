"""Panels for a linear model: its coefficients with their uncertainty, and whether those can be trusted."""

import numpy as np
import polars as pl

from plainnet.evaluation.residuals import Residuals, check_residuals
from plainnet.evaluation.scored import Scored
from plainnet.evaluation.summary import summarise
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Grid, Panel, Picture, clipped, quoted, signed
from plainnet.support.wording import number, option

_MOST_LISTED, _INFLATED = 300, 10


def coefficient_panels(scored: Scored) -> list[Panel]:
    """None for images, whose weights are drawn."""
    model, target = scored.model, scored.target
    if not model.record.linear or model.schema.image_shape:
        return []
    summary = summarise(model, model.record.linear)
    table, several = summary._table, summary.coefficients["output"].n_unique() > 1
    if len(table) > _MOST_LISTED:
        size = pl.coalesce(pl.col("t"), pl.col("coefficient")).abs()
        table = table.with_row_index().top_k(_MOST_LISTED, by=size).sort("index")
    has_errors, names = (
        table["std_error"].null_count() < len(table),
        dict(zip(target.output_names, scored.outputs, strict=False)),
    )

    def cells(row: dict) -> list[str]:
        uncertain = ["–"] * 3
        if row["std_error"] is not None:
            p = "–" if row["p"] is None else "< 0.001" if row["p"] < 0.001 else f"{row['p']:.3f}"
            uncertain = [
                number(row["std_error"], 3),
                f"{number(row['ci_low'], 3)} to {number(row['ci_high'], 3)}",
                p,
            ]
        return [
            *[clipped(names.get(row["output"], row["output"]))] * several,
            clipped(row["name"]),
            signed(row["coefficient"], 4),
            *uncertain * has_errors,
            *[number(row["ratio"])] * bool(summary._ratio),
        ]

    headings = [
        *["for"] * several,
        "term",
        "estimate",
        *["standard error", "95% interval", "p"] * has_errors,
        *filter(None, [summary._ratio]),
    ]
    outcome = quoted(scored.outputs[target.positive_class]) if target.is_binary else "the label"
    moved = {
        "identity": "the prediction",
        "exp": "the log of the prediction",
        "softmax": "the class's logit",
    }.get(target.objective.link, f"the log-odds of {outcome}")
    note = f"An estimate is what one more unit of its term adds to {moved}, with the others held fixed. "
    note += "An interval that holds 0 leaves the direction in doubt. " * has_errors
    note += f"These are the {len(table)} strongest of {len(summary.coefficients):,}. " * (
        len(table) < len(summary.coefficients)
    )
    fit = {
        "R², or the share of the loss explained": summary.r2,
        "adjusted R²": summary.adjusted_r2,
        "log-likelihood": summary.log_likelihood,
        "AIC": summary.aic,
        "BIC": summary.bic,
        "p, that every slope is 0": summary.test_p,
    }
    figures = [
        [name, "; ".join(map(number, np.ravel(each)[:5]))]
        for name, each in fit.items()
        if not np.isnan(each).all()
    ]
    return [
        Grid(
            title="Coefficients",
            note=note + " ".join(summary._notes),
            headings=headings,
            rows=[cells(row) for row in table.iter_rows(named=True)],
            right=range(1 + several, len(headings)),
            shown=25,
            width="whole",
        ),
        Grid(title="The fit, on the training rows", headings=["", "value"], rows=figures, right=[1]),
        *_checks(scored, summary.inflation),
    ]


def _checks(scored: Scored, inflation: pl.DataFrame) -> list[Panel]:
    rows, pictures = [], list[Panel]()
    if len(known := inflation.drop_nulls()):
        name, worst = known.sort("vif").row(-1)
        advice = (
            "Its estimate and those of the terms like it are unstable."
            if worst > _INFLATED
            else "That is no concern."
        )
        rows.append(
            [
                "Terms that overlap",
                f"The largest variance inflation is {number(worst, 3)}, for {quoted(name)}. {advice}",
            ]
        )
    if residuals := check_residuals(scored):
        rows += _residual_checks(residuals)
        note = "Normal errors would follow the line. Ends that leave it are outliers, or a long tail."
        svg = inline_svg(charts.normal_quantiles(residuals.errors))
        pictures.append(Picture(title="Are the errors normal?", note=note, svg=svg))
    table = Grid(title="Can the estimates be trusted?", headings=["check", "finding"], rows=rows)
    return [*[table] * bool(rows), *pictures]


def _residual_checks(residuals: Residuals) -> list[list[str]]:
    far, robust = residuals.far, residuals.robust
    remedy = (
        "The standard errors allow for that." if robust else f"Use {option('standard_errors', 'robust')}."
    )
    return [
        [
            "A straight line",
            "The residuals bend, so a line misses something. A network may do better."
            if residuals.bend
            else "The residuals show no bend.",
        ],
        [
            "Errors of one size",
            f"Their size changes with the prediction. {remedy}"
            if residuals.funnel
            else "Their size does not follow the prediction.",
        ],
        [
            "Outliers",
            f"{far:.1%} of the errors are over three typical deviations, where normal ones would give 0.3%."
            + f" Prediction intervals may be off, and {option('loss', 'huber')} would resist them."
            * (far > 0.02),
        ],
    ]
