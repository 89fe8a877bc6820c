"""The one look of every plot. Figures are plain objects: nothing here touches pyplot or needs a display."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from plainnet.support.files import atomic_output

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
INK, GREY = "#222222", "#8a8a8a"

_STYLE: dict[Any, Any] = {
    # A label such as "$5 to $10" shows as typed. A logarithmic axis therefore needs a plain formatter.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, PURPLE, SKY]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#ececec",
    "font.size": 10,
    "text.color": INK,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "svg.fonttype": "none",  # text stays text, drawn in the reader's own fonts
}


def styled() -> AbstractContextManager[None]:
    """Draw and save inside this: Matplotlib reads its settings at both times, as it makes ticks late."""
    return matplotlib.rc_context(_STYLE)


@contextmanager
def new_figure(columns: int = 1, width: float = 6.4, height: float = 4.0) -> Iterator[tuple[Figure, Any]]:
    """A figure, sized in inches, and its axes: one, or an array of `columns` side by side."""
    with styled():
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure, figure.subplots(1, columns)


def save_png(figure: Figure, path: Path) -> None:
    with styled(), atomic_output(path) as temporary:
        figure.savefig(temporary, format="png", dpi=150)
