"""Whether new rows still look like the training rows, column by column.

A column has drifted if a difference is both too large to be chance and large enough to matter: by the share
of the rows that it concerns, or by what it does to the predictions. All the tests of one comparison share one
chance of a false alarm.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from plainnet.columns.table import Table
from plainnet.encoders.numbers import NumberEncoder
from plainnet.evaluation.drift_effects import PROBED_ROWS, ColumnEffects, cuts_of
from plainnet.evaluation.drift_predictions import (
    Move,
    RunningPredictions,
    changed_spread,
    moved_predictions,
    steady_mean,
)
from plainnet.model.encoder_files import open_encoders
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.record import Distributions, PredictionSummary
from plainnet.support.errors import InputError, warn
from plainnet.support.wording import listed, number
from plainnet.training.profile import CELLS, count_cells, levels_of, measured_columns, measures, scattered

PREDICTIONS = "(predictions)"  # stands for a column, where they have moved and no column has

_FALSE_ALARM = 0.01
_TESTS_A_COLUMN = 4
# The least differences that matter, as shares of the rows.
_SHIFT, _RANK_SHIFT, _GAPS, _NEW_LEVELS, _OUT_OF_RANGE = 0.1, 0.06, 0.05, 0.05, 0.005
_LEAST_EFFECT = 0.1  # of a smaller difference: how far it moves a prediction on average, in deviations
_LEAST_BLAME = 1 / 3  # the share of the predictions' move from which later dates count as drift
_RECENT_SHARE = 0.9  # of dates that straddle the end of training, those that must follow its middle
_FAR_OUT = 3  # widths of the training range, beyond which even one value is no chance
_ROWS_THAT_SHOW_A_TAIL = 1_000
_UNCHECKED_SHARE = 0.5  # without a summary, only so gross a change is told from chance
_PREDICTED_ROWS, _WEIGHED_COLUMNS, _WEIGHED_VALUES = 5_000, 100, 20
_SUBJECTS = {"text": "The texts' length", "image": "The brightness", "sparse": "The number of entries"}


@dataclass(frozen=True)
class Finding:
    size: float  # the share of the rows that it concerns
    chance: float  # of so large a difference between two samples of the same rows
    least: float  # the size from which it matters
    sentence: str


@dataclass(frozen=True)
class Share:
    """The rows in which a column has one level, a narrow range of values, or a gap."""

    value: Any  # one that stands for them, or None for a gap
    before: float  # how many training rows, or at most how many
    now: int
    words: str  # what follows "It"
    is_bound: bool = False  # then only a rise can be told
    is_far_out: bool = False  # then it is no chance, however few rows have it


@dataclass
class Seen:
    """One column of the new rows, added up over chunks."""

    counts: np.ndarray
    filled: int = 0
    total: float = 0.0  # of the values less the training mean, like the next
    squares: float = 0.0
    examples: tuple[str, ...] = ()  # of new levels
    by_code: Any = 0  # of a category: (codes,) counts
    cell_totals: np.ndarray = field(default_factory=lambda: np.zeros(CELLS))  # `total`, by cell
    far_ahead: int = 0  # dates that follow the training's by over twice the time that those spanned


@dataclass(frozen=True)
class Drift:
    columns: pl.DataFrame  # a row for each
    rows: int
    predictions: str | None  # how their mean or their spread has changed, if either has
    seen: dict[str, Seen]
    movement: str  # how the predictions have moved, whether or not that is drift
    predicted: PredictionSummary | None  # None if the rows cannot be predicted

    @property
    def table(self) -> pl.DataFrame:
        """As `drift` returns it. Some row has `drifted` whenever a column or the predictions have."""
        if self.predictions is None or self.columns["drifted"].any():
            return self.columns
        row = pl.DataFrame([(PREDICTIONS, 1.0, True, self.predictions)], self.columns.schema, orient="row")
        return pl.concat([row, self.columns])


def find_drift(model: Ensemble, tables: Iterable[Table], forward: Forward) -> Drift:
    open_encoders(model)  # first, since rows that cannot be predicted are passed over below
    columns, trained = measured_columns(model.schema), model.record.distributions
    if trained is None:
        warn(
            "This model has no summary of its training rows, so only gross changes are found: mostly "
            "new levels, "
            "gaps, or far values. A model from fit has one, unless it has over 2,000 columns or is from an "
            "earlier release."
        )
    seen, rows, sample, predicted = _read(model, tables, forward)
    effects, move = (
        ColumnEffects(model, sample, forward),
        moved_predictions(model, predicted, _FALSE_ALARM / 10),
    )
    found = []
    for at, (name, kind) in enumerate(columns):
        findings = list(
            _gross_changes(model, name, kind, seen[at], rows)
            if trained is None
            else _changes(model, trained, at, kind, seen[at], rows)
        )
        limit = _FALSE_ALARM / (_TESTS_A_COLUMN * len(columns))
        real = [each for each in findings if each.chance <= limit and each.size >= each.least]
        if trained and not real:
            real = list(_small_changes_that_matter(model, trained, at, seen[at], rows, limit, effects))
        if trained and move and not real and _is_later(trained, at, kind, seen[at]):
            real = list(_later_dates_that_matter(name, cuts_of(trained, at), move, effects))
        size = max((each.size for each in real or findings), default=0.0)
        found.append((bool(real), size, " ".join(each.sentence for each in real)))

    order = sorted(range(len(columns)), key=lambda at: found[at][:2], reverse=True)
    weights = effects.reliance([columns[at][0] for at in order[:_WEIGHED_COLUMNS]])
    table: list[tuple[str, float, bool, str]] = []
    for (name, kind), (drifted, size, reason), own in zip(columns, found, seen, strict=True):
        weight = weights.get(name)
        if drifted and weight is not None:
            degree = "heavily" if weight > 0.3 else "somewhat" if weight > 0.08 else "little"
            reason += f" The model relies on it {degree}."
        usual = (
            "Later than in training, as new rows are." if _is_later(trained, len(table), kind, own) else ""
        )
        score = size * (min(weights.values(), default=1.0) if weight is None else weight)
        table.append((name, round(score, 4), drifted, reason or usual or "No change was found."))
    schema = {"column": pl.String, "score": pl.Float64, "drifted": pl.Boolean, "reason": pl.String}
    frame = pl.DataFrame(table, schema, orient="row").sort(
        "drifted", "score", descending=True, maintain_order=True
    )
    by_name = {name: own for (name, _), own in zip(columns, seen, strict=True)}
    spread = changed_spread(model, predicted, _FALSE_ALARM / 10)
    changes = " ".join(filter(None, [move.sentence if move else None, spread])) or None
    movement = " ".join(filter(None, [move.sentence if move else steady_mean(model, predicted), spread]))
    return Drift(frame, rows, changes, by_name, movement, predicted)


def _read(
    model: Ensemble, tables: Iterable[Table], forward: Forward
) -> tuple[list[Seen], int, Table, PredictionSummary | None]:
    """One pass. A few rows of each chunk are predicted, and count for the whole chunk."""
    columns, trained, levels = measured_columns(model.schema), model.record.distributions, levels_of(model)
    seen, rows, sample = [Seen(np.zeros(CELLS, np.int64)) for _ in columns], 0, _EvenSample()
    predictions = RunningPredictions()
    for table in filter(len, tables):
        rows += table.length
        sample.add(table)
        for at, ((name, kind), own, values) in enumerate(
            zip(columns, seen, measures(model, table), strict=True)
        ):
            own.counts += count_cells(values, trained.cuts[at] if trained else np.empty(0), kind)
            offsets = (values - (trained.means[at] if trained else 0)).clip(-1e150, 1e150)
            own.filled, own.total, own.squares = (
                own.filled + len(values),
                own.total + offsets.sum(),
                own.squares + offsets @ offsets,
            )
            if kind == "category":
                own.by_code += np.bincount(values.astype(np.int64), minlength=levels[name].codes)
            elif trained and len(cuts := cuts_of(trained, at)):
                own.cell_totals += np.bincount(_cells(values, cuts), offsets, CELLS)
                if kind == "date":
                    own.far_ahead += int(np.count_nonzero(values > cuts[-1] + 2 * (cuts[-1] - cuts[0])))
            if kind == "category" and not own.examples and own.counts[-1]:
                new = (
                    cell for cell in table.column(name) if cell is not None and not levels[name].knows(cell)
                )
                own.examples = tuple(dict.fromkeys(new))[:3]
        with suppress(InputError):  # rows that cannot be predicted, as for want of an exposure, show above
            predictions.add(model.predict(scattered(table, _PREDICTED_ROWS), forward), table.length)
    if sample.table is None:
        raise InputError("There are no rows to compare.")
    return seen, rows, sample.table, predictions.summary()


class _EvenSample:
    """A few of the rows, which are the same however they are cut into chunks."""

    def __init__(self) -> None:
        self.table: Table | None = None
        self._keys, self._rng = np.empty(0), np.random.default_rng(0)  # the rows with the lowest keys stay

    def add(self, chunk: Table) -> None:
        keys = self._rng.random(chunk.length)
        chosen = np.argsort(keys)[:PROBED_ROWS]
        table = chunk.take(chosen) if self.table is None else self.table.followed_by(chunk.take(chosen))
        keys = np.concatenate([self._keys, keys[chosen]])
        kept = np.argsort(keys)[:PROBED_ROWS]
        self.table, self._keys = table.take(kept), keys[kept]


def _cells(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The cell in which `count_cells` counts each number or date."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    return np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right")


def _spelt(value: float, kind: str) -> str:
    return str(np.datetime64(int(value), "s"))[:10] if kind == "date" else number(value)


def _more(count: float, rows: int, before: float, rows_before: int) -> float:
    """Fisher's exact chance of at least so many among the new rows."""
    return float(stats.hypergeom.sf(count - 1, rows + rows_before, round(count + before), rows))


def _changes(
    model: Ensemble, trained: Distributions, at: int, kind: str, seen: Seen, rows: int
) -> Iterator[Finding]:
    before, now = trained.counts[at].astype(np.float64), seen.counts.astype(np.float64)
    filled_before, filled = int(before.sum()), seen.filled
    gaps_before, gaps = trained.rows - filled_before, rows - filled
    chance = 2 * min(
        _more(gaps, rows, gaps_before, trained.rows), _more(filled, rows, filled_before, trained.rows)
    )
    sentence = (
        f"It is empty in {gaps / rows:.0%} of rows, against {gaps_before / trained.rows:.0%} in training."
    )
    yield Finding(abs(gaps / rows - gaps_before / trained.rows), chance, _GAPS, sentence)
    if not (filled and filled_before):
        return
    if _is_later(trained, at, kind, seen):
        yield _stray_dates(trained, at, seen)
        return
    if kind != "category":
        yield from _shifts(trained, at, kind, seen)
        return

    expected = _foretold_new_levels(model, trained, at)
    sentence = f"{now[-1] / filled:.0%} of its values are new levels, such as {listed(seen.examples)}."
    excess = now[-1] / filled - min(1, expected / filled_before)
    yield Finding(
        max(0, excess),
        _more(now[-1], filled, min(expected, filled_before), filled_before),
        _NEW_LEVELS,
        sentence,
    )
    # The mix of the common levels. All the others count as one, since a rare level is new or not by chance.
    table = np.array([before[1::2], now[1::2]])
    common = table.sum(axis=0) * min(filled, filled_before) >= 5 * (filled + filled_before)
    table = np.column_stack([table[:, common], [filled_before, filled] - table[:, common].sum(axis=1)])
    if common.any() and excess < _NEW_LEVELS:
        shares = table / table.sum(axis=1, keepdims=True)
        most = int(np.abs(np.diff(shares, axis=0))[0, :-1].argmax())
        levels = levels_of(model)[model.schema.used[at].name].levels
        level = levels[int(trained.cuts[at][common][most]) - 1]
        sentence = (
            f"Its mix has changed: {listed([level])} is {shares[1, most]:.0%} of its values, "
            f"against {shares[0, most]:.0%} in training."
        )
        chance = stats.chi2_contingency(table[:, table.sum(axis=0) > 0]).pvalue
        yield Finding(np.abs(np.diff(shares, axis=0)).sum() / 2, chance, _SHIFT, sentence)


def _foretold_new_levels(model: Ensemble, trained: Distributions, at: int) -> float:
    """Of as many rows as training had: one for each that had a level of its own there (Good and Turing)."""
    rare_rows = model.record.columns.rare[at] * trained.rows if model.record.columns else 0
    return max(trained.counts[at, -1], rare_rows)


def _shifts(trained: Distributions, at: int, kind: str, seen: Seen) -> Iterator[Finding]:
    before, now = trained.counts[at] / trained.counts[at].sum(), seen.counts / seen.filled
    share_new = seen.filled / (seen.filled + trained.counts[at].sum())
    rows = seen.filled * (1 - share_new)  # one sample of this size is as uncertain as the two are
    # Kolmogorov and Smirnov's distance, and Wilcoxon's, which is keener on a shift. Ties make both cautious.
    distance, rank_shift = (
        np.abs((now - before).cumsum()).max(),
        abs(now @ (before.cumsum() - before / 2) - 0.5),
    )
    chance = 2 * np.exp(-2 * rows * distance**2)
    if rank_shift >= _RANK_SHIFT:
        chance = min(chance, 2 * stats.norm.sf(rank_shift * np.sqrt(12 * rows)))
    cuts = cuts_of(trained, at)
    outside = seen.counts[[0, 2 * len(cuts)]]

    mean, deviation, moved = trained.means[at], trained.deviations[at], seen.total / seen.filled
    spread = np.sqrt(max(0, seen.squares / seen.filled - moved**2))
    spell = partial(_spelt, kind=kind)
    average = mean + moved if abs(mean + moved) > 1e-9 * abs(mean) else 0.0  # or rounding would show
    times = np.hypot(average, spread) / (np.hypot(mean, deviation) or np.inf)
    if (
        kind == "number"
        and times
        and not 0.2 < times < 5
        and (not deviation or 0.5 < spread / deviation / times < 2)
    ):
        factor = (
            f"{number(float(f'{times:.1g}'))} times as large"
            if times > 1
            else f"{number(float(f'{1 / times:.1g}'))} times smaller"
        )
        sentence = f"Its values are about {factor} as in training, as if their unit had changed.".replace(
            "smaller as", "smaller than"
        )
    else:
        subject = _SUBJECTS.get(kind, "It")
        sentence = f"{subject} averages {spell(average)}, against {spell(mean)} in training"
        if abs(moved) < 0.2 * deviation and kind != "date":
            sentence += f", but with a deviation of {number(spread)} against {number(deviation)}"
        sentence += "."
    shifted = Finding(distance, chance, _RANK_SHIFT if rank_shift >= _RANK_SHIFT else _SHIFT, sentence)
    yield shifted
    # The chance that the k largest of all the values are all new ones.
    share = outside.sum() / seen.filled
    sentence = (
        f"{share:.1%} of its values lie outside the training range, {spell(cuts[0])} to {spell(cuts[-1])}."
    )
    if kind in ("number", "date"):
        yield Finding(share, 2 * share_new ** outside.max(), _OUT_OF_RANGE, sentence)


def _is_later(trained: Distributions | None, at: int, kind: str, seen: Seen) -> bool:
    """Whether these dates follow the training's or straddle its end, by less than the time it spanned."""
    if trained is None or kind != "date" or not seen.filled or np.isnan(trained.cuts[at, 0]):
        return False
    cuts = cuts_of(trained, at)
    soon = trained.means[at] + seen.total / seen.filled <= 2 * cuts[-1] - cuts[0]
    later, before = seen.counts[2 * len(cuts)], trained.counts[at].cumsum()
    recent = seen.counts[before > before[-1] / 2].sum()  # in the later half of training, or after it
    straddles = later > _OUT_OF_RANGE * seen.filled and recent >= _RECENT_SHARE * seen.filled
    return bool(soon and (later > seen.filled / 2 or straddles))


def _stray_dates(trained: Distributions, at: int, seen: Seen) -> Finding:
    """Among later dates: those that are earlier than any in training, or far ahead."""
    cuts, strays = cuts_of(trained, at), int(seen.counts[0]) + seen.far_ahead
    sentence = (
        f"Most of its dates are just later, but {strays / seen.filled:.1%} lie before or far beyond the "
        f"training range, {_spelt(cuts[0], 'date')} to {_spelt(cuts[-1], 'date')}."
    )
    chance = _more(strays, seen.filled, 0, int(trained.counts[at].sum()))
    return Finding(strays / seen.filled, chance, _OUT_OF_RANGE, sentence)


def _later_dates_that_matter(
    name: str, cuts: np.ndarray, move: Move, effects: ColumnEffects
) -> Iterator[Finding]:
    """Later dates are drift if a good part of the predictions' move goes when they are put back."""
    added = effects.of_later_dates(name, cuts)
    if added is not None and added[move.output] / move.distance >= _LEAST_BLAME:
        yield Finding(1.0, 0.0, 0.0, "Its dates are later than in training, and they move the predictions.")


def _small_changes_that_matter(
    model: Ensemble,
    trained: Distributions,
    at: int,
    seen: Seen,
    rows: int,
    limit: float,
    effects: ColumnEffects,
) -> Iterator[Finding]:
    """Shares that have changed beyond the chance `limit`, if together they move the predictions enough."""
    name, kind = measured_columns(model.schema)[at]
    shares = [Share(None, trained.rows - trained.counts[at].sum(), rows - seen.filled, "is empty")]
    if kind == "category":
        shares += _level_shares(model, trained, at, seen)
    elif kind in ("number", "date") and not _is_later(trained, at, kind, seen):
        shares += _cell_shares(trained, at, kind, seen)
    # The common levels were chosen by their counts in training, so every level counts as a test.
    tests = max(len(shares), np.size(seen.by_code))

    def difference(share: Share) -> float:
        return abs(share.now / rows - share.before / trained.rows)

    changed = [
        share
        for share in shares
        if share.is_far_out or _has_changed(share, rows, trained.rows, limit / tests)
    ]
    changed = sorted(changed, key=difference, reverse=True)[:_WEIGHED_VALUES]
    moves = [difference(share) * effects.of_value(name, share.value) for share in changed]
    if sum(moves) >= _LEAST_EFFECT:
        most = changed[np.argmax(moves)]
        bound = "at most " if most.is_bound else ""
        sentence = (
            f"It {most.words} in {most.now / rows:.1%} of rows, against {bound}"
            f"{most.before / trained.rows:.1%} in training, which moves the predictions."
        )
        yield Finding(max(difference(most), min(1.0, sum(moves))), 0.0, 0.0, sentence)


def _has_changed(share: Share, rows: int, rows_before: int, limit: float) -> bool:
    """Whether Fisher's exact test gives the difference a chance of at most `limit`."""
    before = min(share.before, rows_before)
    rise, pooled = share.now / rows - before / rows_before, (share.now + before) / (rows + rows_before)
    if rise**2 <= 4 * pooled * (1 - pooled) * (1 / rows + 1 / rows_before):  # two errors: spare the slow test
        return False
    if rise > 0:
        return 2 * _more(share.now, rows, before, rows_before) <= limit
    return (
        not share.is_bound and 2 * _more(rows - share.now, rows, rows_before - before, rows_before) <= limit
    )


def _level_shares(model: Ensemble, trained: Distributions, at: int, seen: Seen) -> Iterator[Share]:
    """The new levels, each common level, and the other levels that are now commonest."""
    levels, counts = levels_of(model)[model.schema.used[at].name].levels, trained.counts[at]
    yield Share("", _foretold_new_levels(model, trained, at), seen.counts[-1], "has a new level", True)
    common: dict[int, int] = dict(
        zip(cuts_of(trained, at).astype(int).tolist(), counts[1::2].tolist(), strict=False)
    )
    # The others have one count between them, and none of them was commoner than a common level.
    bound = min([int(counts[0]), *common.values()])
    by_count = 1 + np.argsort(-seen.by_code[1 : 1 + len(levels)], kind="stable")
    for code in dict.fromkeys([*common, *by_count[: len(common) + _WEIGHED_VALUES].tolist()]):
        level = levels[code - 1]
        yield Share(
            level, common.get(code, bound), seen.by_code[code], f"is {listed([level])}", code not in common
        )


def _cell_shares(trained: Distributions, at: int, kind: str, seen: Seen) -> Iterator[Share]:
    """The values at each cut, between each two, and beyond the ends."""
    cuts = cuts_of(trained, at).tolist()
    if not np.isfinite(cuts).all():
        return
    for cell in range(2 * len(cuts) + 1 if cuts else 0):
        before, now = trained.counts[at, cell], seen.counts[cell]
        low, high = cuts[max(0, (cell - 1) // 2)], cuts[min(len(cuts) - 1, cell // 2)]
        if cell % 2:  # a cut is some training row's value, so that one row tells nothing
            yield Share(low, before, now, f"is {_spelt(low, kind)}", is_bound=before == 1)
            continue
        value = trained.means[at] + seen.cell_totals[cell] / now if now else (low + high) / 2
        if low < high:
            words = f"lies between {_spelt(low, kind)} and {_spelt(high, kind)}"
        else:
            words = f"lies {'above' if cell else 'below'} {_spelt(low, kind)}"
        if max(cuts[0] - value, value - cuts[-1]) > _reach_of_tails(cuts, int(trained.counts[at].sum())):
            yield Share(value, before, now, f"is about {_spelt(value, kind)}", is_far_out=True)
        else:
            yield Share(value, before, now, words)


def _reach_of_tails(cuts: list[float], rows: int) -> float:
    """How far beyond the training range chance may put a value: further for long tails, or few rows."""
    width, inner_width = cuts[-1] - cuts[0], cuts[-2] - cuts[1] if len(cuts) > 3 else 0
    stretch = width / inner_width if inner_width else np.sqrt(rows)
    return _FAR_OUT * width * stretch * max(1, _ROWS_THAT_SHOW_A_TAIL / rows) if width else np.inf


def _gross_changes(model: Ensemble, name: str, kind: str, seen: Seen, rows: int) -> Iterator[Finding]:
    """From what the encoders know."""
    had_gaps, chance = True, 0.0 if rows >= 20 else 1.0
    if kind == "category":
        levels, share = levels_of(model)[name], seen.counts[-1] / rows
        had_gaps, sentence = (
            levels.has_gaps,
            f"{share:.0%} of rows have a new level, such as {listed(seen.examples)}.",
        )
        yield Finding(share, chance, _UNCHECKED_SHARE, sentence)
    for encoder in model.leader.plan.of_type(NumberEncoder):
        if kind == "number" and name in encoder.columns:
            scaler, at = encoder.scaler, encoder.columns.index(name)
            had_gaps, typical = at in scaler.with_gaps, scaler.fill[at]
            # A linear model keeps no spread, and a mean can lie several quartile ranges from its median.
            spread = (
                abs(typical)
                if scaler.encoding == "raw" or at in scaler.ranked
                else 1 / (scaler.factor[at] or np.inf)
            )
            mean = seen.total / max(1, seen.filled)
            far = (
                seen.filled
                and spread
                and abs(mean - typical) > 10 * spread
                and abs(mean - typical) ** 2 > seen.squares / seen.filled / 50
            )
            yield Finding(
                float(bool(far)),
                chance,
                1,
                f"It averages {number(mean)}, against about {number(typical)} in training.",
            )
    gaps = 1 - seen.filled / rows
    yield Finding(
        gaps * (not had_gaps or gaps == 1), chance, _UNCHECKED_SHARE, f"It is empty in {gaps:.0%} of rows."
    )
