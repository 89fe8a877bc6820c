"""Text and tables for a terminal, in which users' text stays text."""

import errno
import io
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TextIO

# What a terminal would obey: control characters, and the marks that reverse the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNLIMITED_WIDTH = 1000


def inert(text: str) -> str:
    """Text with its control characters spelled out, as in \\x1b. Newlines and tabs stay."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def figure(value: float | None) -> str:
    """A score to four digits, of one width with its neighbours in a column."""
    if value is None:
        return "undefined"
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.001 <= abs(value) < 1 or value == 0 else f"{value:#.4g}"


def say(text: str, file: TextIO | None = None) -> None:
    """Print a line. If a pipe's reader has gone, as `head` does, the job goes on to write its files."""
    file = file or sys.stdout
    try:
        print(text, file=file, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' name for it
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())


def show_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Collection[int] = (),
    file: TextIO | None = None,
) -> None:
    """Aligned columns, with those at the positions in `right` set flush right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return Text(inert(str(value)).replace("\n", "\\n").replace("\t", "\\t"))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(cell(heading), justify="right" if position in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNLIMITED_WIDTH
    with (console := Console(file=file, width=width, force_jupyter=False)).capture() as drawn:
        console.print(table)
    say(drawn.get().removesuffix("\n"), file)


def table_text(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> str:
    """What `show_table` would print, without the last newline."""
    show_table(headings, rows, right, text := io.StringIO())
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
