"""Learning a `Layout` from the training rows: each column's type and role, and the frequency."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainnet.columns.identifiers import reason_to_ignore
from plainnet.columns.inference import Typed
from plainnet.columns.inputs import type_frame
from plainnet.columns.schema import Column
from plainnet.datasets.reading import Cells
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.forecasting.clock import on_the_timeline, wall_clock
from plainnet.forecasting.frequency import Frequency, find_frequency, find_open_slots, find_season
from plainnet.forecasting.history import History
from plainnet.forecasting.layout import Layout, Roles
from plainnet.forecasting.panel import Values
from plainnet.forecasting.records import Records
from plainnet.forecasting.timeline import Timeline
from plainnet.io.limits import check_columns
from plainnet.io.names import find_name, match_names
from plainnet.parameters.words import Skipped
from plainnet.support.errors import notice, require
from plainnet.support.wording import listed, option

_MOST_INTERVALS = 200_000  # that the frequency is found from
_FEWEST_TO_SHOW_A_FREQUENCY = 10  # intervals
_FEWEST_NEIGHBOURS = 0.05  # the share of the rows that must follow another by one step


def training_history(cells: Cells, roles: Roles, horizon: int, skipped: Skipped | None) -> History:
    """The training rows, with the layout that they show. If `skipped` is None, the user has not said."""
    roles, columns, records = _type_records(cells, roles)
    history = History.of(records, _learn_layout(records, roles, columns, horizon, skipped))
    # Only now are codes such as -9999 gone from the values.
    return relearnt(history) if history.values is not records.columns[roles.target] else history


def relearnt(history: History) -> History:
    """The history with a layout that is learnt from its own rows alone, and has the same steps."""
    layout = history.layout
    series, known = (tuple(column.name for column in columns) for columns in (layout.series, layout.known))
    roles = Roles(layout.time.name, layout.target.name, series, known)
    columns = {column.name: column for column in (layout.time, layout.target, *layout.inputs)}
    learnt = _learn_layout(history.records, roles, columns, layout.horizon, layout.skipped, layout.frequency)
    return history.read_by(learnt)


def _type_records(cells: Cells, roles: Roles) -> tuple[Roles, dict[str, Column], Records]:
    """The roles under the data's own names, each usable column's description, and the rows."""
    names = cells.frame.names
    check_columns(len(names))
    roles = Roles(
        find_name(roles.time, names),
        find_name(roles.target, names),
        tuple(match_names(roles.series, names)),
        tuple(match_names(roles.known, names)),
    )
    named = [roles.time, roles.target, *roles.series, *roles.known]
    twice = sorted({name for name in named if named.count(name) > 1})
    require(
        not twice,
        f"The time, the target, series and known need different columns, not {listed(twice)} twice.",
    )
    wanted = {roles.target: "number"} | dict.fromkeys(roles.series, "category")
    # As if it had no names, so that no column that the user has given a role is taken for an id.
    typed = type_frame(replace(cells.frame, named=False), wanted, cells.formats, roles.time)
    time = typed[roles.time][0]
    require(
        time.type in ("date", "number"),
        f"Column {time.name!r} must hold dates or numbers, not "
        f"{listed(typed[time.name][1].drop_nulls().head(3).to_list())}. If these are dates, name their "
        f"format with {option('date_format', of='read_table')}.",
    )
    for name in roles.known:
        if typed[name][0].type == "text":  # the names of holidays or of campaigns may be several words long
            typed[name] = type_frame(
                cells.frame.without(set(names) - {name}), {name: "category"}, cells.formats
            )[name]
        require(
            typed[name][0].type in ("number", "category"),
            f"The known column {name!r} must hold numbers or categories.",
        )
    usable = {name: pair for name, pair in typed.items() if name in named or _is_usable(pair)}
    values = {name: values for name, (_, values) in usable.items()}
    # A declared order would name every level in the file, however rare.
    columns = {name: replace(column, level_order=()) for name, (column, _) in usable.items()}
    return roles, columns, Records.of(cells, values, time, roles.series)


def _is_usable(typed: Typed) -> bool:
    column, values = typed
    reason = reason_to_ignore(column, values)
    if column.type not in ("number", "category"):
        reason = "holds neither numbers nor categories"
    if reason:
        notice(f"Column {column.name!r} {reason}, so it is ignored.")
    return not reason


def _learn_layout(
    records: Records,
    roles: Roles,
    columns: Mapping[str, Column],
    horizon: int,
    skipped: Skipped | None,
    frequency: Frequency | None = None,
) -> Layout:
    """`columns` describe those that are usable. Without a `frequency`, it is found from the times."""
    values = np.asarray(records.columns[roles.target])
    require(not np.isnan(values).all(), f"The target {roles.target!r} has only gaps.")
    frequency = frequency or _learn_frequency(records, columns[roles.time], skipped)
    named = {roles.time, roles.target, *roles.series, *roles.known}
    others = [name for name in columns if name not in named and _varies(records.columns[name])]
    static = [name for name in others if _is_constant_in_series(records, records.columns[name])]
    # A level that one series alone has would let a network learn that series by heart.
    shared = [name for name in roles.series if 1 < records.keys[name].n_unique() < records.keys.height]

    def described(names: Sequence[str]) -> tuple[Column, ...]:
        return tuple(columns[name] for name in names)

    return Layout(
        time=columns[roles.time],
        target=columns[roles.target],
        series=described(roles.series),
        known=described(roles.known),
        past=described([name for name in others if name not in static]),
        static=described([*shared, *static]),
        frequency=_with_season(frequency, records, values),
        horizon=horizon,
        skipped=skipped,
        may_be_empty=tuple(name for name in roles.known if _as_series(records.columns[name]).has_nulls()),
        is_never_negative=not (values < 0).any(),
        is_whole=not (values % 1 > 0).any(),
    )


def without_rare_levels(records: Records) -> Records:
    """With a gap for each level that too few rows have. Windows would repeat it, and the file name it."""
    columns = dict(records.columns)
    for name, cells in records.columns.items():
        if isinstance(cells, pl.Series):
            counts = cells.alias("level").value_counts()
            rare = counts.filter(pl.col("count") < FEWEST_ROWS_TO_NAME)["level"].drop_nulls()
            columns[name] = cells.replace(rare, None) if len(rare) else cells
    keys = []
    for key in records.keys:
        rows = pl.DataFrame({"level": key, "rows": np.diff(records.starts)})
        is_common = pl.col("rows").sum().over("level") >= FEWEST_ROWS_TO_NAME
        keys.append(rows.select(pl.when(is_common).then("level")).to_series().alias(key.name))
    return replace(records, keys=pl.DataFrame(keys), columns=columns)


def _as_series(values: Values) -> pl.Series:
    return values if isinstance(values, pl.Series) else pl.Series(values, nan_to_null=True)


def _varies(values: Values) -> bool:
    cells = _as_series(values)
    return bool(cells.ne_missing(cells[0]).any())


def _is_constant_in_series(records: Records, values: Values) -> bool:
    """Whether each series has one value at most. A number may have gaps; a category's gap is a level."""
    cells, series = _as_series(values), records.series
    if isinstance(values, np.ndarray):
        cells, series = cells.drop_nulls(), series[~np.isnan(values)]
    changes = cells[1:].ne_missing(cells[:-1]).to_numpy()
    return len(records.starts) > 2 and not (changes & (series[1:] == series[:-1])).any()


def require_same_frequency(records: Records, layout: Layout) -> None:
    """Refuse a later history whose rows clearly come at other intervals than training's."""
    pairs, trained = _consecutive_rows(records), layout.frequency
    if len(pairs) < _FEWEST_TO_SHOW_A_FREQUENCY or layout.skipped == "zero":
        return
    shown = _shown_frequency(records, pairs, layout.time)
    require(
        (shown.unit, shown.size) == (trained.unit, trained.size),
        f"The forecaster has a step {trained}, and this history has one {shown}. Give it rows as in "
        "training, or fit another.",
    )


def _consecutive_rows(records: Records) -> np.ndarray:
    """All or some of the rows that a later row of their series follows."""
    pairs = np.flatnonzero(records.follows & (records.times[1:] > records.times[:-1]))
    if len(pairs) <= _MOST_INTERVALS:
        return pairs
    return np.sort(np.random.default_rng(0).choice(pairs, _MOST_INTERVALS))


def _shown_frequency(records: Records, pairs: np.ndarray, time: Column) -> Frequency:
    earlier, later = (wall_clock(records.times[rows], time.zone) for rows in (pairs, pairs + 1))
    is_later = later > earlier  # which a clock change can undo
    return find_frequency(earlier[is_later], later[is_later], time.type == "date", time.name)


def _require_no_year_weeks(times: np.ndarray, name: str) -> None:
    """As plain numbers, they would skip from week 52 to 101."""
    if 1900_01 <= times.min() <= times.max() <= 2200_53:
        weeks = times % 100
        require(
            not (weeks.min() >= 1 and weeks.max() <= 53),
            f"Column {name!r} seems to hold years with weeks, such as {times[-1]}. Write them as "
            f"{times[-1] // 100}-W{weeks[-1]:02}, or give each week's date.",
        )


def _learn_frequency(records: Records, time: Column, skipped: Skipped | None) -> Frequency:
    if time.type == "number":
        _require_no_year_weeks(records.times, time.name)
    pairs = _consecutive_rows(records)
    frequency = _shown_frequency(records, pairs, time)

    def steps_of(times: np.ndarray) -> np.ndarray:
        return Timeline.of(frequency, records.series, times).steps(records.series, times)[0]

    if frequency.slots_a_week:
        slots = find_open_slots(steps_of(wall_clock(records.times, time.zone)), frequency.slots_a_week)
        frequency = replace(frequency, open_slots=slots)
    steps = steps_of(on_the_timeline(records.times, time, frequency))
    require(
        skipped == "zero" or np.mean(steps[pairs + 1] - steps[pairs] <= 1) >= _FEWEST_NEIGHBOURS,
        f"The times in {time.name!r} are not evenly spaced. Sum the rows by period, or number the "
        f"periods 1, 2, 3 and so on. If no row means 0, pass {option('skipped', 'zero')}.",
    )
    return frequency


def _with_season(frequency: Frequency, records: Records, values: np.ndarray) -> Frequency:
    """Numbered steps get the season that their values show, unless the numbers are years."""
    if frequency.unit != "number" or 1800 <= records.times.min() <= records.times.max() <= 2200:
        return frequency
    return replace(
        frequency, numbered_season=find_season(records.series, records.times // frequency.size, values)
    )
