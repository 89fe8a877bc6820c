"""The pictures of the reference experiments."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plainnet.report.style import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure


def fitted_line(x: np.ndarray, y: np.ndarray, intercept: float, slope: float) -> Figure:
    with new_figure() as (figure, axes):
        ends = np.array([min(0.0, x.min()), np.ceil(x.max())])
        axes.scatter(x, y, s=16, color=BLUE, alpha=0.7, linewidths=0, label="data")
        axes.plot(ends, intercept + slope * ends, color=RED, label=f"ŷ = {intercept:.4f} + {slope:.4f} x")
        axes.set(title="The least-squares line", xlabel="x", ylabel="y")
        axes.legend(loc="lower right")
    return figure


def descent_paths(
    x: np.ndarray, y: np.ndarray, optimum: np.ndarray, paths: Mapping[str, np.ndarray]
) -> Figure:
    """One panel for each path, which is (steps, 2): intercept and slope, over the contours of the loss."""
    visited = np.vstack([*paths.values(), optimum])
    margin = 0.12 * np.ptp(visited, axis=0)
    intercepts, slopes = np.meshgrid(*np.linspace(visited.min(0) - margin, visited.max(0) + margin, 120).T)
    loss = np.square(intercepts[..., None] + slopes[..., None] * x - y).mean(axis=-1)
    levels = loss.min() + np.ptp(loss) * np.linspace(0.03, 1, 14) ** 2

    with new_figure(len(paths), width=max(4.4, 3.4 * len(paths)), height=3.8) as (figure, _):
        panels = figure.axes
        for axes, (name, path), colour in zip(panels, paths.items(), cycle([BLUE, ORANGE, GREEN])):
            axes.contour(intercepts, slopes, loss, levels, colors=GREY, linewidths=0.4)
            axes.plot(
                *path.T, color=colour, linewidth=0.9, marker="o", markersize=2.5 if len(path) < 1000 else 0
            )
            axes.plot(*path[0], "s", color=INK, markerfacecolor="white", label="start: the mean of y")
            axes.plot(*optimum, "*", color=INK, markersize=10, label="closed form")
            axes.set(title=f"{name}: {len(path) - 1:,} steps", xlabel="intercept θ₀")
            axes.grid(False)
        panels[0].set_ylabel("slope θ₁")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def epoch_curves(title: str, quantity: str, curves: Mapping[str, Sequence[float]]) -> Figure:
    """One line for each named list of values, one value an epoch."""
    with new_figure() as (figure, axes):
        for name, values in curves.items():
            axes.plot(np.arange(1, len(values) + 1), values, label=name)
        axes.set(title=title, xlabel="epoch", ylabel=quantity)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.legend()
    return figure
