"""`plainnet forecast`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from plainnet.cli.options import Data, reading_flags, with_flags
from plainnet.cli.output import show_csv, show_evaluation, tell
from plainnet.cli.reporting import Report, report_flag
from plainnet.io.options import ReadOptions
from plainnet.parameters.checks import parse_numbers
from plainnet.support.errors import InputError, require
from plainnet.support.files import check_output, require_distinct_outputs
from plainnet.support.wording import counted, option

if TYPE_CHECKING:
    import polars as pl

    from plainnet.estimators.forecaster import Forecaster
    from plainnet.forecasting.history import History


def fitting_flags(
    target: Annotated[str | None, Option(metavar="COL", help="The column to forecast.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The column of dates, or of numbers that count the periods.")
    ] = None,
    horizon: Annotated[int | None, Option(metavar="N", help="How many steps to forecast.")] = None,
    series: Annotated[
        list[str] | None, Option(metavar="COL", help="A column that tells the series apart. Repeatable.")
    ] = None,
    known: Annotated[
        list[str] | None, Option(metavar="COL", help="A column whose future is known. Repeatable.")
    ] = None,
    skipped: Annotated[
        str | None, Option(metavar="WORD", help="What a date with no row means: missing or zero.")
    ] = None,
    effort: Annotated[str | None, Option(metavar="NAME", help="quick, normal or best.")] = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="By which each fit ends.")] = None,
    seed: Annotated[
        int | None, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds the training; 0 by default.")
    ] = None,
) -> dict[str, Any]:
    """Those that were given, by name."""
    return {name: value for name, value in locals().items() if value is not None}


@with_flags(fitting=fitting_flags, report=report_flag, reading=reading_flags)
def forecast(
    data: Data,
    *,
    future: Annotated[
        Path | None, Option(metavar="FILE", help="The rows to forecast, with the --known columns.")
    ] = None,
    future_rows: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the rows of --future, for you to fill in.")
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Add bounds that hold this share of values, as in 0.8.")
    ] = None,
    quantiles: Annotated[
        str | None, Option(metavar="Q,Q", help="Add these quantiles, as in 0.1,0.9.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .tsv or .parquet file. Without it, CSV is printed.")
    ] = None,
    backtest: Annotated[
        int | None,
        Option(
            min=0, metavar="N", help="Score forecasts of the last N horizons. 1 by default with --report."
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the backtest as one JSON object.")] = False,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Save the forecaster.")] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use a saved forecaster, and fit none.")
    ] = None,
    n_jobs: Annotated[int | None, Option(metavar="N", help="Threads; by default one for each core.")] = None,
    fitting: dict[str, Any],
    report: Report | None,
    reading: ReadOptions,
) -> None:
    """Forecast the next steps of each series in a history."""
    from plainnet.datasets.files import load_cells
    from plainnet.forecasting.descriptions import describe
    from plainnet.forecasting.model import checked_levels
    from plainnet.forecasting.questions import future_frame, has_future, questions_for
    from plainnet.forecasting.results import write_report

    levels = parse_numbers("--quantiles", quantiles, float, "0.1,0.9") if quantiles else ()
    checked_levels(interval, levels)
    require(not as_json or backtest, "--json prints a backtest, so it needs --backtest.")
    require(not (model and save), "Give --save or --model, not both.")
    require(
        not (future_rows and (out or save or report or backtest)),
        "--future-rows only writes those rows, so it does not go with --out, --save, --report or --backtest.",
    )
    _check_outputs([data, future, model], out or future_rows, save, report)

    start = time.monotonic()
    forecaster, history = (
        _opened(model, fitting, data, reading) if model else _unfitted(fitting, data, reading)
    )
    forecaster.n_jobs, forecaster.verbose = n_jobs, sys.stderr.isatty()
    tell(describe(history))
    if future_rows:
        _write(future_frame(history), future_rows, "row")
        return
    # A backtest or a saved model needs no future. Otherwise a fault in it is named before any training.
    can_do_without = (backtest or save) and not out
    questions = None
    if future or has_future(history) or not can_do_without:
        questions = questions_for(history, future and load_cells(future, reading))
    seconds_spent = time.monotonic() - start

    wants_backtest = backtest or (report and backtest is None and _allows_a_window(history))
    scores = forecaster._backtest(history, backtest or 1) if wants_backtest else None
    if not model and (questions or save):
        forecaster._fit(history, start=time.monotonic() - seconds_spent)
    if save:
        forecaster.save(save)
        tell(f"Saved the forecaster to {save}.")

    prints_forecast = questions and not (out or as_json)
    if questions:
        table = forecaster.model_.forecast(history, questions, interval, levels, forecaster._threads)
        if out:
            _write(table, out, "forecast")
        elif prints_forecast:
            show_csv([table])
    else:
        tell("There is no forecast, since the known columns need --future.")
    if scores and backtest and prints_forecast:
        tell(str(scores))  # standard output is a CSV file
    elif scores and backtest:
        show_evaluation(scores, as_json)
    if report:
        fitted = getattr(forecaster, "model_", None)
        write_report(
            history, report.path, model=fitted, questions=questions, backtest=scores, command=report.command
        )
        report.announce()


def _check_outputs(
    inputs: list[Path | None], table: Path | None, save: Path | None, report: Report | None
) -> None:
    from plainnet.io.writing import check_table_name

    outputs = {"--out": table, "--save": save, "--report": report.path if report else None}
    require_distinct_outputs(outputs)
    for path in filter(None, outputs.values()):
        check_output(path, inputs)
    if table:
        check_table_name(table)


def _write(table: "pl.DataFrame", path: Path, noun: str) -> None:
    from plainnet.io.writing import write_table

    tell(f"Wrote {counted(write_table([table], path), noun)} to {path}.")


def _unfitted(fitting: dict[str, Any], data: Path, reading: ReadOptions) -> tuple["Forecaster", "History"]:
    from plainnet.datasets.reading import read_cells
    from plainnet.estimators.forecaster import Forecaster

    lacking = [option(name) for name in ("target", "time", "horizon") if name not in fitting]
    require(not lacking, f"A forecast needs {' and '.join(lacking)}, or a saved --model.")
    parameters = {name: value for name, value in fitting.items() if name not in ("target", "seed")}
    forecaster = Forecaster(**parameters, random_state=fitting.get("seed", 0))
    forecaster._checked()  # before the file is read
    return forecaster, forecaster._training_history(read_cells(data, reading), fitting["target"])


def _opened(
    model: Path, fitting: dict[str, Any], data: Path, reading: ReadOptions
) -> tuple["Forecaster", "History"]:
    """The columns and the horizon may be given again, as long as they are the model's own."""
    from plainnet.datasets.files import load_cells
    from plainnet.estimators.forecaster import Forecaster
    from plainnet.forecasting.records import as_cells
    from plainnet.model.file import OpenedFile

    forecaster = Forecaster._from_file(OpenedFile(model))
    layout = forecaster.model_.layout
    saved = {
        "target": layout.target.name,
        "time": layout.time.name,
        "horizon": layout.horizon,
        "skipped": layout.skipped or "missing",
    }
    saved |= {
        "series": [column.name for column in layout.series],
        "known": [column.name for column in layout.known],
    }
    for name, value in fitting.items():
        if name not in saved:
            raise InputError(f"{option(name)} is for fitting, so it does not go with --model.")
        require(
            value == saved[name],
            f"{model} was fitted with {option(name)} {saved[name]!r}. Leave that flag out.",
        )
    return forecaster, forecaster.model_.read_history(as_cells(load_cells(data, reading), "history"))


def _allows_a_window(history: "History") -> bool:
    first_steps = history.steps[history.records.starts[:-1]]
    return bool((history.own_ends - first_steps).max() > 2 * history.layout.horizon + 2)
