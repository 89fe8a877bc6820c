"""The report's plots. They are given numbers only: names are set in the page, around them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from scipy.special import ndtri

from plainnet.report.style import BLUE, GREEN, GREY, INK, ORANGE, RED, SKY, new_figure, styled

SERIES_COLOURS = (BLUE, ORANGE, GREEN)

_WIDTH, _HEIGHT = 4.2, 3.2  # inches: about a phone's width, so that the lettering is never shrunk much
_MOST_POINTS, KEPT_EXTREMES = 3_000, 100
_MOST_CURVE_POINTS = 300
_MOST_UNITS_DRAWN, _MOST_BAND_TICKS = 7, 7

Curve = tuple[np.ndarray, np.ndarray]


@contextmanager
def _chart(x: str, y: str, height: float = _HEIGHT) -> Iterator[tuple[Figure, Any]]:
    with new_figure(width=_WIDTH, height=height) as (figure, axes):
        axes.set(xlabel=x, ylabel=y)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
        yield figure, axes


def _tick(value: float, _: object = None) -> str:
    for size, suffix, least in ((1e9, "bn", 1e9), (1e6, "M", 1e6), (1e3, "k", 1e4)):
        if least <= abs(value) < 1000 * size and value % (size / 100) == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:,.10g}" if abs(value) >= 1e4 else f"{value:.10g}"


def narrowed(figure: Figure) -> Figure:
    """The figure at the size of the others, whose lettering a phone can show."""
    figure.set_size_inches(_WIDTH, 1.15 * _HEIGHT)
    return figure


def _thinned(*arrays: np.ndarray) -> list[np.ndarray]:
    kept = np.unique(np.linspace(0, len(arrays[0]) - 1, _MOST_CURVE_POINTS).astype(int))
    return [array[kept] for array in arrays]


def epochs(curves: Mapping[str, Sequence[float]], quantity: str, step: str, kept: float | None) -> Figure:
    with _chart(step, quantity) as (figure, axes):
        for name, values in curves.items():
            points = _thinned(np.arange(1, len(values) + 1), np.array(values))
            axes.plot(*points, label=name, marker="o" if len(values) < 8 else "", markersize=4)
        if kept is not None:
            axes.axvline(kept, color=GREY, linestyle=":", linewidth=1.2, label="weights kept")
        everything = np.concatenate(list(curves.values()))
        if quantity == "accuracy":
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.5g}%"))
        elif everything.max() > 100 * everything.min() > 0:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(FuncFormatter(_tick))
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.legend()
    return figure


def drawn_rows(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """All the rows, or a sample with the largest errors and the ends of both axes."""
    worst = np.argsort(-np.abs(actual - predicted), kind="stable")[:KEPT_EXTREMES]
    ends = [find(values) for values in (actual, predicted) for find in (np.argmin, np.argmax)]
    return np.union1d(np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS], [*worst, *ends])


def _scatter(axes: Any, x: np.ndarray, y: np.ndarray) -> None:
    size, alpha = (8, 0.4) if len(x) > 400 else (16, 0.6)
    axes.scatter(x, y, s=size, alpha=alpha, color=BLUE, linewidths=0, rasterized=True)


def predicted_against_actual(actual: np.ndarray, predicted: np.ndarray) -> Figure:
    with _chart("actual", "predicted") as (figure, axes):
        _scatter(axes, actual, predicted)
        ends = [actual.min(), actual.max()]
        axes.plot(ends, ends, color=RED, linewidth=1.2)
    return figure


def residuals(actual: np.ndarray, predicted: np.ndarray) -> Figure:
    with _chart("predicted", "actual − predicted") as (figure, axes):
        _scatter(axes, predicted, actual - predicted)
        axes.axhline(0, color=RED, linewidth=1.2)
    return figure


def normal_quantiles(errors: np.ndarray) -> Figure:
    """The sorted errors against a normal distribution's, with a line through their quartiles."""
    with _chart("normal deviations from the middle", "actual − predicted") as (figure, axes):
        scores, ordered = ndtri((np.arange(len(errors)) + 0.5) / len(errors)), np.sort(errors)
        kept = np.unique(
            np.searchsorted(scores, np.linspace(scores[0], scores[-1], 200)).clip(max=len(errors) - 1)
        )
        axes.scatter(scores[kept], ordered[kept], s=12, color=BLUE, linewidths=0, rasterized=True)
        lower, upper = np.quantile(errors, [0.25, 0.75])
        ends = scores[[0, -1]]
        axes.plot(ends, (lower + upper) / 2 + ends * (upper - lower) / 1.349, color=RED, linewidth=1.2)
    return figure


def lines(
    x: str,
    y: str,
    values: Sequence[float] | np.ndarray,
    curves: np.ndarray,
    dates: bool = False,
    mark: float | None = None,
) -> Figure:
    """`curves` is (curves, values), in the `SERIES_COLOURS`, on an axis from 0. `mark` is pointed out."""
    with _chart(x, y) as (figure, axes):
        at = np.array(values).astype("datetime64[s]") if dates else values
        for curve, colour in zip(curves, SERIES_COLOURS, strict=False):
            axes.plot(at, curve, color=colour, marker="o" if len(values) <= 40 else "", markersize=3)
        axes.set_ylim(bottom=min(0, np.nanmin(curves)))
        if mark is not None:
            axes.axvline(mark, color=GREY, linestyle=":", linewidth=1.4)
        if dates:
            _date_axis(axes)
        elif _are_whole(values):
            with_whole_ticks(figure)
    return figure


def number_points(figure: Figure, places: Sequence[int]) -> None:
    """Write 1, 2 and so on on these points of the figure's first line."""
    axes = figure.axes[0]
    points = np.asarray(axes.lines[0].get_xydata())[list(places)]
    disc = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": BLUE}
    with styled():
        for rank, (x, y) in enumerate(points, 1):
            axes.text(x, y, str(rank), ha="center", va="center", fontsize=8, bbox=disc)


def with_whole_ticks(figure: Figure) -> None:
    """For a horizontal axis that counts."""
    figure.axes[0].xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def fan(
    past_times: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    means: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> Figure:
    """A series' values, and a forecast within its band."""
    with _chart("", "", height=2.6) as (figure, axes):
        if len(times) > 1:
            axes.fill_between(times, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        else:
            axes.vlines(times, lower, upper, color=BLUE, alpha=0.3, linewidth=5)
        marker = "o" if len(values) <= 120 else ""  # which also shows a value between two gaps
        axes.plot(past_times, values, color=INK, linewidth=1, marker=marker, markersize=2)
        axes.plot(times, means, color=BLUE, marker="o" if len(times) <= 12 else "", markersize=3)
        if times.dtype.kind == "M":
            _date_axis(axes)
        else:
            axes.xaxis.set_major_formatter("{x:.0f}")
            with_whole_ticks(figure)
    return figure


def _date_axis(axes: Any) -> None:
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def error_histogram(errors: np.ndarray) -> Figure:
    with _chart("actual − predicted", "rows") as (figure, axes):
        reach = np.quantile(np.abs(errors), 0.99) or 1
        counts, edges = np.histogram(errors.clip(-reach, reach), 31, (-reach, reach))
        axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.8)
        axes.axvline(0, color=RED, linewidth=1.2)
    return figure


def unit_square(x: str, y: str, main: Curve, faint: Sequence[Curve], chance: tuple[float, float]) -> Figure:
    """Curves of shares. `chance` is the height of the dashed line at either end."""
    with _chart(x, y) as (figure, axes):
        lines = [np.column_stack(_thinned(*curve)) for curve in faint]
        axes.add_collection(LineCollection(lines, colors=SKY, linewidths=0.6, alpha=0.6, rasterized=True))
        axes.plot(*_thinned(*main), color=BLUE, marker="o" if len(main[0]) <= 12 else "", markersize=4)
        axes.plot([0, 1], chance, color=GREY, linestyle="--", linewidth=1)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure


def heat_map(shares: np.ndarray) -> Figure:
    with _chart("predicted class, by number", "actual class, by number", height=3.6) as (figure, axes):
        end = len(shares) + 0.5
        # The root brings out the few misses beside a strong diagonal.
        axes.imshow(
            np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, extent=(0.5, end, end, 0.5), interpolation="none"
        )
        axes.grid(False)
    return figure


def effect(
    values: Sequence[float], means: np.ndarray, dates: bool, quantity: str, limits: np.ndarray
) -> Figure:
    """`means` is (values, curves). All effects share the `limits`, so that their sizes can be compared."""
    with _chart("", quantity, height=2.5) as (figure, axes):
        x = np.array(values).astype("datetime64[s]") if dates else values
        for curve, colour in zip(means.T, SERIES_COLOURS, strict=False):
            axes.plot(x, curve, color=colour, marker="o", markersize=3)
        axes.update_datalim([(0, limit) for limit in limits], updatex=False)
        axes.autoscale_view()
        if dates:
            _date_axis(axes)
        elif _are_whole(values):
            with_whole_ticks(figure)
    return figure


def _are_whole(values: Sequence[float] | np.ndarray) -> bool:
    return not np.mod(values, 1).any()


def steps(starts: Sequence[str], points: np.ndarray, limits: np.ndarray) -> Figure:
    """A step for each band, all equally wide, and a dot for a gap. `points` is (bands + 1, curves).

    `starts` has the number or date at which each band starts, or "".
    """
    with _chart("", "points", height=2.6) as (figure, axes):
        bands = len(starts)
        gap_at = 1.14 * bands
        for curve, colour in zip(points.T, SERIES_COLOURS, strict=False):
            axes.stairs(curve[:-1], baseline=None, color=colour, linewidth=1.8)
            axes.plot(gap_at, curve[-1], color=colour, marker="o", markersize=5)
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0.6)
        ticks = [at for at, start in enumerate(starts) if start][:: -(-bands // _MOST_BAND_TICKS)]
        labels = [*(starts[at] for at in ticks), "gap"]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, labels)) > 4 else {}
        axes.set_xticks([*ticks, gap_at], labels, **slant)
        axes.update_datalim([(0, limit) for limit in limits], updatex=False)
        axes.autoscale_view()
    return figure


def network(layers: Sequence[tuple[int, str]]) -> Figure:
    """A column of units for each (size, caption). A size of 0 stands for layers that are left out."""
    with new_figure(width=_WIDTH, height=_HEIGHT) as (figure, axes):
        counts = [min(size, _MOST_UNITS_DRAWN) for size, _ in layers]
        heights = [np.arange(count) - (count - 1) / 2 for count in counts]
        for x, (size, caption) in enumerate(layers):
            if size > _MOST_UNITS_DRAWN or not size:
                heights[x] = heights[x][heights[x] != 0]
                dots = ([x] * 3, [-0.25, 0, 0.25]) if size else ([x - 0.2, x, x + 0.2], [0] * 3)
                axes.scatter(*dots, s=4, color=INK, zorder=3)
            colour = GREY if x == 0 else ORANGE if x == len(layers) - 1 else BLUE
            axes.scatter([x] * len(heights[x]), heights[x], s=150, color=colour, edgecolors="white", zorder=2)
            axes.text(x, -3.7, f"{size:,}\n{caption}" if size else caption, ha="center", va="top", fontsize=9)
        links = [
            [(x, start), (x + 1, end)]
            for x, (left, right) in enumerate(pairwise(heights))
            for start in left
            for end in right
        ]
        axes.add_collection(LineCollection(links, colors="#c5ccd3", linewidths=0.6, zorder=1))
        axes.set(xlim=(-0.45, len(layers) - 0.55), ylim=(-4.9, 3.4))
        axes.axis("off")
    return figure
