"""A backtest's scores, with intervals. Each is a ratio of two sums over the rows, or the root of one."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import stdtrit

from plainnet.forecasting.backtest import FORECASTER, NAIVE

_SERIES_TO_STAND_ALONE = 10  # with fewer, each window of a series counts as a separate draw
_COMPARED = ("mase", "mae", "pinball")
_RANGES = {"bias": (None, None), "relative_bias": (None, None), "coverage": (0, 1)}  # any other is from 0 up


def _ratios() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """Each metric's numerator and denominator for a row. The median is judged by its absolute error."""
    actual, one = pl.col("actual"), pl.col("actual").is_not_null().cast(pl.Float64)
    miss, excess = (pl.col("median") - actual).abs(), pl.col("prediction") - actual
    return {
        "mase": (miss / pl.col("scale") * pl.col("share"), pl.col("share")),
        "mae": (miss, one),
        "rmse": (excess**2, one),
        "bias": (excess, one),
        "relative_bias": (excess, actual.abs()),
        "coverage": (actual.is_between(pl.col("lower"), pl.col("upper")).cast(pl.Float64), one),
        "pinball": (pl.col("pinball"), one),
    }


def scores_by(rows: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """`model`, the columns `by`, `rows`, `metric`, `value`, `low` and `high`, from the rows of a `Replay`."""
    keys = ["model", *by]
    scores = _estimates(_sums(rows, by), keys)
    figures = pl.col("value", "low", "high")
    parts = []
    for metric in _ratios():
        part = scores.filter(metric=metric).with_columns(figures.clip(*_RANGES.get(metric, (0, None))))
        parts.append(part.with_columns(figures.sqrt()) if metric == "rmse" else part)
    return pl.concat(parts).sort([*by, "model"], maintain_order=True)


def differences(rows: pl.DataFrame) -> pl.DataFrame:
    """The forecaster's errors less seasonal naive's, on the same rows, with a verdict."""
    sums = _sums(rows, ()).filter(pl.col("metric").is_in(_COMPARED))
    ours, naive = sums.filter(model=FORECASTER), sums.filter(model=NAIVE)
    paired = ours.with_columns(numerator=ours["numerator"] - naive["numerator"])
    verdict = (
        pl.when(pl.col("high") < 0)
        .then(pl.lit("better"))
        .when(pl.col("low") > 0)
        .then(pl.lit("worse"))
        .when(pl.col("low").is_not_null())
        .then(pl.lit("tied"))
    )
    return _estimates(paired, ["model"]).with_columns(against=pl.lit(NAIVE), verdict=verdict)


def _sums(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """For each model, segment, metric and separate draw: `rows`, `numerator` and `denominator`.

    Errors within a series go together, so a draw is a whole series, or else one window of it.
    """
    rows = rows.drop_nulls("actual")
    has_many_series = "series" not in by and rows["series"].n_unique() >= _SERIES_TO_STAND_ALONE
    keys = list(dict.fromkeys(["model", *by, "series", *([] if has_many_series else ["window"])]))
    # In MASE every series counts alike, however many values it has.
    has_scale = pl.col("scale").is_not_null()
    share = pl.when(has_scale).then(1 / has_scale.sum().over(list(dict.fromkeys(["model", *by, "series"]))))
    groups = rows.with_columns(share=share).group_by(keys, maintain_order=True)
    return pl.concat(
        groups.agg(rows=pl.len(), numerator=above.sum(), denominator=below.sum()).with_columns(
            metric=pl.lit(name)
        )
        for name, (above, below) in _ratios().items()
    )


def _estimates(sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Each ratio, with a 95% interval from how the draws differ. Fewer than three draws give none."""
    above, below = pl.col("numerator"), pl.col("denominator")
    ratio, draws = above.sum() / below.sum(), (below > 0).sum()
    variance = ((above - ratio * below) ** 2).sum() / below.sum() ** 2 * draws / (draws.cast(pl.Float64) - 1)
    totals = sums.group_by(*keys, "metric", maintain_order=True).agg(
        pl.col("rows").sum(), value=ratio, error=variance.sqrt(), draws=draws
    )
    counts = totals["draws"].to_numpy().astype(np.float64)
    margins = totals["error"] * np.where(counts >= 3, stdtrit(np.maximum(counts - 1, 1), 0.975), np.nan)
    value = pl.col("value")
    return (
        totals.with_columns(low=value - margins, high=value + margins).drop("error", "draws").fill_nan(None)
    )
