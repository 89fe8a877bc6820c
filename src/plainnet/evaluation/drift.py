"""Whether new rows still look like the training rows, column by column.

A column has drifted if a difference is both too large to be chance and large enough to matter. All the tests
of one comparison share one chance of a false alarm.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from plainnet.columns.table import Table
from plainnet.encoders.numbers import NumberEncoder
from plainnet.evaluation.mixing import Sources, neutral_rows
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.record import Distributions, PredictionSummary
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import listed, number
from plainnet.training.profile import CELLS, count_cells, levels_of, measured_columns, measures, scattered

_FALSE_ALARM = 0.01
_TESTS_A_COLUMN = 4
# The least differences that matter, as shares of the rows.
_SHIFT, _RANK_SHIFT, _GAPS, _NEW_LEVELS, _OUT_OF_RANGE = 0.1, 0.06, 0.05, 0.05, 0.005
_MOVED_PREDICTIONS = 0.2  # deviations
_UNCHECKED_SHARE = 0.5  # without a summary, only so gross a change is told from chance
_PREDICTED_ROWS, _WEIGHED_ROWS, _WEIGHED_COLUMNS = 5_000, 200, 100
_SUBJECTS = {"text": "The texts' length", "image": "The brightness", "sparse": "The number of entries"}


@dataclass(frozen=True)
class Finding:
    size: float  # the share of the rows that it concerns
    chance: float  # of so large a difference between two samples of the same rows
    least: float  # the size from which it matters
    sentence: str


@dataclass
class Seen:
    """One column of the new rows, added up over chunks."""

    counts: np.ndarray
    filled: int = 0
    total: float = 0.0  # of the values less the training mean, like the next
    squares: float = 0.0
    examples: tuple[str, ...] = ()  # of new levels


@dataclass(frozen=True)
class Drift:
    columns: pl.DataFrame  # as `drift` returns it
    rows: int
    predictions: str | None  # how they have moved, if they have
    seen: dict[str, Seen]


def find_drift(model: Ensemble, tables: Iterable[Table], forward: Forward) -> Drift:
    columns, trained = measured_columns(model.schema), model.record.distributions
    if trained is None:
        warn(
            "This model has no summary of its training rows, so only gross changes are found: mostly "
            "new levels, "
            "gaps, or far values. A model from fit has one, unless it has over 2,000 columns or is from an "
            "earlier release."
        )
    seen, rows, sample, predicted = _read(model, tables, forward)
    found = []
    for at, (name, kind) in enumerate(columns):
        findings = list(
            _gross_changes(model, name, kind, seen[at], rows)
            if trained is None
            else _changes(model, trained, at, kind, seen[at], rows)
        )
        limit = _FALSE_ALARM / (_TESTS_A_COLUMN * len(columns))
        real = [each for each in findings if each.chance <= limit and each.size >= each.least]
        size = max((each.size for each in real or findings), default=0.0)
        found.append((bool(real), size, " ".join(each.sentence for each in real)))

    order = sorted(range(len(columns)), key=lambda at: found[at][:2], reverse=True)
    weights = _weights(model, sample, [columns[at][0] for at in order[:_WEIGHED_COLUMNS]], forward)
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
    return Drift(frame, rows, _moved_predictions(model, predicted), by_name)


def _read(
    model: Ensemble, tables: Iterable[Table], forward: Forward
) -> tuple[list[Seen], int, Table, PredictionSummary | None]:
    """One pass. A few rows of each chunk are predicted, and count for the whole chunk."""
    columns, trained, levels = measured_columns(model.schema), model.record.distributions, levels_of(model)
    seen, rows, sample = [Seen(np.zeros(CELLS, np.int64)) for _ in columns], 0, None
    sums: Any = 0.0
    predicted_rows = covered = 0
    for table in filter(len, tables):
        rows, sample = rows + table.length, sample or scattered(table, _WEIGHED_ROWS)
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
            if kind == "category" and not own.examples and own.counts[-1]:
                new = (
                    cell for cell in table.column(name) if cell is not None and not levels[name].knows(cell)
                )
                own.examples = tuple(dict.fromkeys(new))[:3]
        with suppress(InputError):  # rows that cannot be predicted, as for want of an exposure, show above
            predicted = model.predict(scattered(table, _PREDICTED_ROWS), forward)
            sums += table.length * np.array([predicted.mean(axis=0), np.square(predicted).mean(axis=0)])
            predicted_rows, covered = predicted_rows + len(predicted), covered + table.length
    require(sample is not None, "There are no rows to compare.")
    assert sample is not None
    if not covered:
        return seen, rows, sample, None
    means, squares = sums / covered
    return seen, rows, sample, PredictionSummary(predicted_rows, means, np.sqrt((squares - means**2).clip(0)))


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
    if not (filled and filled_before) or _is_later(trained, at, kind, seen):
        return
    if kind != "category":
        yield from _shifts(trained, at, kind, seen)
        return

    # As many new rows bring a new level as training rows had a level of their own (Good and Turing).
    expected = before[-1] + (model.record.columns.rare[at] * trained.rows if model.record.columns else 0)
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
    cuts = trained.cuts[at][~np.isnan(trained.cuts[at])]
    outside = seen.counts[[0, 2 * len(cuts)]]

    mean, deviation, moved = trained.means[at], trained.deviations[at], seen.total / seen.filled
    spread = np.sqrt(max(0, seen.squares / seen.filled - moved**2))
    spell = (lambda value: str(np.datetime64(int(value), "s"))[:10]) if kind == "date" else number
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
    """Whether these are dates after the training's, though by less than the time that it spanned."""
    if trained is None or kind != "date" or not seen.filled or np.isnan(trained.cuts[at, 0]):
        return False
    cuts = trained.cuts[at][~np.isnan(trained.cuts[at])]
    soon = trained.means[at] + seen.total / seen.filled <= 2 * cuts[-1] - cuts[0]
    return bool(seen.counts[2 * len(cuts)] > seen.filled / 2 and soon)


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


def _weights(model: Ensemble, sample: Table, names: list[str], forward: Forward) -> dict[str, float]:
    """From 0 to 1: how far predictions move, for their own spread, when a column is drawn as in training.

    Permuting the new rows would not do: a column that has been emptied would seem not to matter.
    """
    if len(model.schema.used) < 2:
        return dict.fromkeys(names, 1.0)
    trained, levels, rng = model.record.distributions, levels_of(model), np.random.default_rng(0)
    sample = sample.take(np.resize(np.arange(sample.length), _WEIGHED_ROWS))

    def drawn() -> Table:
        columns: dict[str, Any] = {}
        for at, column in enumerate(model.schema.used):
            if column.type in ("text", "image"):
                columns[column.name] = sample.take(rng.permutation(sample.length)).column(column.name)
            elif column.type == "category" and (known := levels[column.name].levels):
                cuts = trained.cuts[at][~np.isnan(trained.cuts[at])] if trained else np.empty(0)
                counts = trained.counts[at, 1 : 2 * len(cuts) : 2] if trained else np.empty(0)
                codes = (
                    rng.choice(cuts, sample.length, p=counts / counts.sum()) - 1
                    if len(cuts)
                    else rng.integers(len(known), size=sample.length)
                )
                columns[column.name] = [known[int(code)] for code in codes]
            elif trained and column.type != "category" and (counts := trained.counts[at].reshape(-1)).any():
                cells = rng.choice(CELLS, sample.length, p=counts / counts.sum())
                columns[column.name] = trained.cuts[at, cells // 2].astype(np.float64)
        return neutral_rows(model, sample.length, columns)

    try:
        sources, rows, other = (
            Sources(model),
            model.encode(drawn() if trained else sample),
            model.encode(drawn()),
        )
        usual = model.predict_encoded(rows, forward)
        changes = {
            name: model.predict_encoded(sources.mix(sources.single(name), other, rows), forward) - usual
            for name in names
        }
    except InputError:
        return {}
    spread = np.sqrt(2 * usual.var(axis=0).sum()) or 1.0
    return {
        name: float(min(1, np.sqrt(np.square(each).mean(axis=0).sum()) / spread))
        for name, each in changes.items()
    }


def _moved_predictions(model: Ensemble, now: PredictionSummary | None) -> str | None:
    if now is None or (before := model.record.predictions) is None:
        return None
    target, moves = model.target, np.abs(now.means - before.means)
    deviations = np.maximum(np.maximum(before.deviations, now.deviations), 1e-300)
    noise = stats.norm.isf(_FALSE_ALARM / 20 / len(moves)) * np.sqrt(1 / now.rows + 1 / before.rows)
    at = target.positive_class if target.is_binary else int((moves / deviations).argmax())
    if moves[at] <= max(_MOVED_PREDICTIONS, noise) * deviations[at]:
        return None
    what = "prediction for" if target.is_regression else "probability of"
    return (
        f"The mean {what} {listed([target.output_names[at]])} is {number(now.means[at], 3)}, "
        f"against {number(before.means[at], 3)} in training."
    )
