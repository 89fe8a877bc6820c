"""The forecaster at its defaults, beside statsforecast and LightGBM. Name the parts to run, or run all.

accuracy: the last horizon of the classic sets. known: the two sets with columns that are known in advance.
others: sets that played no part in choosing the recipe. scale: many long series.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from benchmarks.common import SHARED_DATA, machine, print_table
from plainnet import Forecaster
from plainnet.support.devices import usable_cores

SERIES = SHARED_DATA / "series"
PEERS = ("AutoETS", "AutoTheta", "their mean", "seasonal naive")


@dataclass
class Case:
    name: str
    data: pl.DataFrame  # series, date, value, and any other columns
    horizon: int
    season: int
    mase_lag: int
    series: list[str] = field(default_factory=lambda: ["series"])
    known: list[str] = field(default_factory=list)

    def forecaster(self):
        return Forecaster("date", self.horizon, self.series, self.known, random_state=0)

    def split(self):
        """Each series' last horizon, and what precedes it."""
        is_test = pl.col("date").rank(descending=True).over(self.series) <= self.horizon
        return self.data.filter(~is_test), self.data.filter(is_test)


def shared_cases():
    for entry in json.loads((SERIES / "manifest.json").read_text(encoding="utf-8")):
        data = pl.read_csv(SERIES / entry["file"], try_parse_dates=True, infer_schema_length=None)
        yield Case(
            entry["name"], data, *(entry[key] for key in ("horizon", "season", "mase_lag", "series", "known"))
        )


def other_cases():
    """Series within the shared tables and statsmodels' own data."""
    from statsmodels import datasets

    def table(name):
        return pl.read_csv(
            SHARED_DATA / "tables" / f"{name}.csv.gz", infer_schema_length=None, null_values="NA"
        )

    def long(wide):
        return wide.unpivot(index="date", variable_name="series").with_columns(
            pl.col("value").cast(pl.Float64)
        )

    sales = table("walmart_sales").select(
        series=pl.format("{} {}", "Store", "Dept"), date=pl.col("Date").str.to_date(), value="Weekly_Sales"
    )
    complete = sales.filter(pl.len().over("series") == sales["date"].n_unique())
    yield Case("walmart_sales, weekly", complete.filter(pl.col("series").rank("dense") % 10 == 0), 8, 52, 1)
    rides = table("bike_sharing").select(
        "casual", "registered", date=pl.col("dteday").str.to_datetime("%m/%d/%y") + pl.duration(hours="hr")
    )
    yield Case(
        "bike_sharing, hourly",
        long(
            rides.sort("date")
            .upsample("date", every="1h")
            .filter(pl.col("date") < pl.date(2012, 10, 1))
            .fill_null(0)
        ),
        48,
        24,
        24,
    )
    weather = table("rain_australia").select(
        series="Location", date=pl.col("Date").str.to_date(), value="MaxTemp"
    )
    weather = weather.filter(pl.col("date") >= pl.date(2014, 1, 1))
    yield Case("rain_australia, daily highs", weather, 14, 7, 1)
    weather = weather.filter(pl.len().over("series") > 1000)
    months = weather.group_by("series", pl.col("date").dt.truncate("1mo")).agg(pl.col("value").mean())
    yield Case("rain_australia, monthly highs", months, 6, 12, 12)
    macro = pl.from_pandas(datasets.macrodata.load_pandas().data)
    macro = macro.with_columns(date=pl.date("year", 3 * pl.col("quarter") - 2, 1)).drop("year", "quarter")
    yield Case("US macrodata, quarterly", long(macro), 8, 4, 4)
    births = pl.from_pandas(datasets.fertility.load_pandas().data)
    births = births.select(pl.col("Country Code").alias("series"), *map(str, range(1960, 2012))).drop_nulls()
    births = births.unpivot(index="series", variable_name="date").with_columns(
        date=pl.date(pl.col("date").cast(int), 1, 1)
    )
    yield Case("fertility by country, yearly", births, 6, 1, 1)
    sea = pl.from_pandas(datasets.elnino.load_pandas().data).unpivot(index="YEAR")
    date = pl.format("{} {} 1", pl.col("YEAR").cast(int), "variable").str.to_date("%Y %b %d")
    yield Case(
        "sea temperature, one monthly series",
        sea.select(date=date, series=pl.lit("sea"), value="value"),
        12,
        12,
        12,
    )


def mase(case, past, forecasts, column):
    """Each series' mean error over the mean change of its own past. `forecasts` has the true `value` too."""
    change = pl.col("value").diff(case.mase_lag).abs().mean()
    scales = past.sort("date").group_by(case.series).agg(scale=change).filter(pl.col("scale") > 0)
    errors = forecasts.group_by(case.series).agg(error=(pl.col(column) - pl.col("value")).abs().mean())
    return errors.join(scales, on=case.series).select((pl.col("error") / pl.col("scale")).mean()).item()


def coverage(forecasts):
    """The share within the band. With whole numbers, from those strictly inside to those on its ends too."""
    value, rows = pl.col("value"), forecasts.drop_nulls("value")
    inside, with_ends = (
        rows.select(value.is_between("lower", "upper", closed).mean()).item() for closed in ("none", "both")
    )
    return f"{with_ends:.1%}" if with_ends - inside < 0.01 else f"{inside:.1%} to {with_ends:.1%}"


def statistical(case, past):
    """The peers' forecasts by series and step, and the seconds that AutoETS and AutoTheta took."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS, AutoTheta, Naive, SeasonalNaive

    # They take no gaps, so a gap gets the value before it.
    rows = past.sort("series", "date").with_columns(
        pl.col("value").cast(pl.Float64).forward_fill().over("series")
    )
    rows = rows.drop_nulls("value").select(
        unique_id="series", ds=pl.int_range(pl.len()).over("series"), y="value"
    )

    def run(*models):
        engine = StatsForecast(list(models), freq=1, n_jobs=usable_cores(), fallback_model=Naive())
        return engine.forecast(df=rows, h=case.horizon)

    start = time.perf_counter()
    forecasts = run(AutoETS(case.season), AutoTheta(case.season))
    seconds = time.perf_counter() - start
    forecasts = forecasts.join(run(SeasonalNaive(case.season)), on=["unique_id", "ds"]).fill_nan(None)
    return forecasts.select(
        "AutoETS",
        "AutoTheta",
        ((pl.col("AutoETS") + pl.col("AutoTheta")) / 2).alias("their mean"),
        pl.col("SeasonalNaive").alias("seasonal naive"),
        series="unique_id",
        step=pl.col("ds").rank().over("unique_id").cast(int),
    ), seconds


def beside_statistical(cases, with_peers):
    rows, totals = [], np.zeros(2)
    for case in cases:
        past, test = case.split()
        start = time.perf_counter()
        ours = case.forecaster().fit(past, "value").forecast(past, coverage=0.8)
        seconds = time.perf_counter() - start
        test = test.join(ours, on=["series", "date"]).with_columns(
            step=pl.col("date").rank().over("series").cast(int)
        )
        error = mase(case, past, test, "median")
        bias = test.drop_nulls("value").select(pl.col("prediction").sum() / pl.col("value").sum() - 1).item()
        rows.append([case.name, f"{error:.3f}", coverage(test), f"{bias:+.1%}", f"{seconds:.1f}"])
        if with_peers:
            theirs, their_seconds = statistical(case, past)
            errors = [mase(case, past, test.join(theirs, on=["series", "step"]), peer) for peer in PEERS]
            rows[-1] += [
                *(f"{peer:.3f}" for peer in errors),
                f"{error / min(errors):.2f}",
                f"{their_seconds:.1f}",
            ]
            totals += seconds, their_seconds
        print(rows[-1], file=sys.stderr, flush=True)
    header = ["set", "MASE", "80% band", "bias", "seconds"]
    print_table([*header, *PEERS, "ours / best", "their seconds"] if with_peers else header, rows)
    if with_peers:
        print(f"Our time over that of AutoETS and AutoTheta: {totals[0] / totals[1]:.2f}\n")


def lightgbm(case, past, future, loss):
    """Recursive, with lags, rolling means, the calendar and the known columns, on each series' own scale."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean
    from mlforecast.target_transforms import LocalStandardScaler

    is_hourly = case.season == 24

    def named(frame):
        codes = [pl.col(name).cast(pl.Int32) for name in case.series if len(case.series) > 1]
        key = pl.concat_str(case.series, separator=" ")
        return frame.select(*codes, *case.known, unique_id=key, ds="date", y=pl.col("value").cast(pl.Float64))

    engine = MLForecast(
        {
            "LightGBM": LGBMRegressor(
                objective=loss, n_estimators=500, learning_rate=0.05, verbosity=-1, random_state=0
            )
        },
        freq="1h" if is_hourly else "1w",
        lags=[1, 2, 3, 24, 48, 168] if is_hourly else [1, 2, 3, 4, 8],
        lag_transforms={
            1: [RollingMean(24), RollingMean(168)] if is_hourly else [RollingMean(4), RollingMean(13)]
        },
        date_features=["hour", "weekday", "month"] if is_hourly else ["week"],
        target_transforms=[LocalStandardScaler()],
    )
    static = case.series if len(case.series) > 1 else []
    engine.fit(named(past), static_features=static)

    def predict(history, rows):
        known = named(rows).drop("y", *static)
        forecasts = engine.predict(case.horizon, X_df=known, new_df=named(history))
        keyed = rows.with_columns(unique_id=pl.concat_str(case.series, separator=" "), ds="date")
        return keyed.join(forecasts, on=["unique_id", "ds"]).select(
            *case.series, "date", pl.col("LightGBM").clip(0)
        )

    return pl.concat(predict(history, rows) for history, rows in future)


def with_every_date(case):
    """mlforecast takes no skipped dates, so each gets the row before it."""
    grid = case.data.select(case.series).unique().join(case.data.select("date").unique(), how="cross")
    rows = grid.join(case.data, on=[*case.series, "date"], how="left").sort("date")
    return rows.with_columns(pl.col("value", *case.known).forward_fill().over(case.series)).drop_nulls(
        "value"
    )


def beside_lightgbm(cases):
    """The forecaster's own backtest. LightGBM is trained once for each of its windows, or once for twenty."""
    rows = []
    for case in cases:
        windows = 3 if len(case.series) > 1 else 20
        ours = case.forecaster().backtest(case.data, "value", windows).predictions.filter(model="Forecaster")
        ours, full, dates = (
            ours.rename({"actual": "value"}),
            with_every_date(case),
            case.data["date"].unique().sort(),
        )
        cutoffs = dates[-windows * case.horizon :: case.horizon].to_list()
        asked = [
            (
                full.filter(pl.col("date") < cutoff),
                full.filter(pl.col("date") >= cutoff).filter(pl.col("date").rank("dense") <= case.horizon),
            )
            for cutoff in cutoffs
        ]
        past = case.data.filter(pl.col("date") < cutoffs[0])
        errors = [mase(case, past, ours, "median")]
        for loss in ("l2", "l1"):
            groups = [[pair] for pair in asked] if windows <= 3 else [asked]
            theirs = pl.concat(lightgbm(case, group[0][0], group, loss) for group in groups)
            errors.append(mase(case, past, ours.join(theirs, on=[*case.series, "date"]), "LightGBM"))
        bias = ours["prediction"].sum() / ours["value"].sum() - 1
        rows.append(
            [case.name, windows, *(f"{error:.3f}" for error in errors), coverage(ours), f"{bias:+.1%}"]
        )
    print_table(
        ["set", "windows", "MASE", "LightGBM, squared error", "absolute error", "80% band", "bias"], rows
    )


def one_scale(count):
    """Prints the seconds and the peak GiB for so many daily series of three years, with their frame."""
    rng, days = np.random.default_rng(0), np.arange(3 * 365)
    rates = rng.lognormal(2, 1, (count, 1)) * (1 + 0.3 * (days % 7 > 4) + 0.2 * np.sin(days / 58))
    data = pl.DataFrame(
        {
            "series": pl.Series([f"item {number}" for number in range(count)]).gather(
                np.repeat(np.arange(count, dtype=np.uint32), len(days))
            ),
            "date": pl.Series(np.tile(days.astype(np.int32) + 19_000, count)).cast(pl.Date),
            "value": rng.poisson(rates).ravel(),
        }
    )
    del rates
    start = time.perf_counter()
    Forecaster("date", 28, ["series"], random_state=0).fit(data, "value").forecast(data, coverage=0.8)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def scale():
    rows = []
    for count in (3_000, 10_000, 30_000):
        command = [sys.executable, "-c", f"from benchmarks.forecasts import one_scale; one_scale({count})"]
        seconds, memory = map(float, subprocess.check_output(command).split())
        rows.append([f"{count:,}", f"{count * 3 * 365:,}", f"{seconds:.0f}", f"{memory:.1f}"])
    print_table(["series", "rows", "seconds", "peak GiB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "known", "others", "scale"])
    parser.add_argument("--no-peers", action="store_true", help="leave statsforecast out")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    cases = list(shared_cases())
    warm_up = cases[0].data.head(2_000)
    cases[0].forecaster().fit(warm_up, "value").forecast(warm_up)  # which compiles the kernels
    if "accuracy" in arguments.parts:
        beside_statistical([case for case in cases if not case.known], not arguments.no_peers)
    if "known" in arguments.parts:
        beside_lightgbm([case for case in cases if case.known])
    if "others" in arguments.parts:
        beside_statistical(other_cases(), not arguments.no_peers)
    if "scale" in arguments.parts:
        scale()


if __name__ == "__main__":
    main()
