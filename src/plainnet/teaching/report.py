"""The page for `reproduce`."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from plainnet.report.charts import narrowed
from plainnet.report.page import Page, inline_svg, provenance, write_page
from plainnet.report.panels import (
    Grid,
    Picture,
    Section,
)
from plainnet.support.files import PathLike


def write_reproduction(
    name: str,
    description: str,
    measurements: Sequence[Sequence[str]],
    figures: Sequence[tuple[str, Figure]],
    command: str,
    path: PathLike,
) -> None:
    """Each of `measurements` is a name, the published figure and the measured one. Figures have captions."""
    table = Grid(
        title="Published beside measured",
        headings=["", "published", "measured"],
        rows=measurements,
        right=[2],
        shown=len(measurements),
        width="whole",
    )
    pictures = []
    for caption, figure in figures:
        title = figure.axes[0].get_title("left")
        figure.axes[0].set_title("", loc="left")
        pictures.append(Picture(title=title, note=caption, svg=inline_svg(narrowed(figure))))
    sections = [Section("Pictures", pictures), Section("The record", provenance(command))]
    write_page(Page(f"The {name} experiment, reproduced", [description], [table], sections), path)
