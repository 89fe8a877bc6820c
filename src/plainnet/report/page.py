"""One self-contained HTML page: no script, and nothing to fetch."""

import base64
import io
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from plainnet.evaluation.diagnoses import Diagnosis
from plainnet.report.panels import Code, Grid, Panel, Section
from plainnet.report.style import styled
from plainnet.report.widths import has_long_word
from plainnet.support.files import PathLike, atomic_output
from plainnet.support.version import __version__

_LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "polars")
# Control characters, lone surrogates, and the marks that would reverse the text that follows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Page:
    title: str
    summary: Sequence[str]  # paragraphs
    headline: Sequence[Panel]
    sections: Sequence[Section]
    diagnoses: Sequence[Diagnosis] | None = None  # None where none were looked for
    checks: Sequence[str] = ()  # what was looked for
    reassurance: str = ""  # why something that looks like a fault is none

    @property
    def table_widths(self) -> list[int]:
        """Each width that some table needs, in ems."""
        panels = [*self.headline, *(panel for section in self.sections for panel in section.panels)]
        return sorted({panel.ems for panel in panels if isinstance(panel, Grid)})


@dataclass(frozen=True, repr=False)
class Report:
    """A page, which a notebook shows inline. `html` is all of it."""

    html: str

    def __repr__(self) -> str:
        return f"<a report of {len(self.html):,} characters>"

    def _repr_html_(self) -> str:
        """In a frame, so that its style and the notebook's leave each other alone."""
        style = "width:100%;height:720px;border:0"
        frame = f'<iframe sandbox title="plainnet report" style="{style}" srcdoc="{{}}"></iframe>'
        return str(Markup(frame).format(self.html.replace('href="#section', 'href="about:srcdoc#section')))


def write_page(page: Page, path: PathLike | None) -> Report:
    environment = Environment(
        loader=PackageLoader("plainnet.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters.update(breakable=_breakable, whole_words=_whole_words)
    environment.tests["long"] = has_long_word
    html = environment.get_template("page.html").render(page=page, version=__version__)
    if path is not None:
        with atomic_output(path) as draft:
            draft.write_text(html, encoding="utf-8")
    return Report(html)


def _printable(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), value)


def _breakable(text: str) -> Markup:
    """Let a long_name_like_this wrap at its underscores, and keep a date from wrapping at its hyphens."""
    escaped = str(Markup("_<wbr>").join(str(_printable(text)).split("_")))
    return Markup(re.sub(r"\b\d{4}-\d\d-\d\d\b", r'<span class="date">\g<0></span>', escaped))


def _whole_words(command: str) -> Markup:
    """A browser would wrap after a hyphen, and so part a flag from its dashes."""
    parts = re.split(r"(\s+)", str(_printable(command)))
    return Markup().join(Markup("<span>{}</span>").format(part) if part.strip() else part for part in parts)


def inline_svg(figure: Figure) -> Markup:
    """Matplotlib numbers its groups alike in every figure, so their ids are dropped; links use others."""
    text = io.StringIO()
    with styled():
        figure.savefig(
            text, format="svg", dpi=160, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = text.getvalue()
    return Markup(re.sub(r"\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])))


def image_uri(pixels: np.ndarray, longest_side: int = 64) -> str:
    """`pixels` is (height, width, channels) uint8."""
    image, encoded = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), io.BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(encoded, format="png")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def provenance(command: str, note: str = "") -> list[Panel]:
    versions = [["plainnet", __version__], ["Python", platform.python_version()]]
    versions += [[name, version(name)] for name in _LIBRARIES]
    return [
        Grid(title="Versions", headings=["package", "version"], rows=versions),
        Code(title="To repeat the run", text=command, note=note, width="whole"),
    ]
