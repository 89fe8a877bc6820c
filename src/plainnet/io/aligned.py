"""Text whose columns are set apart by spaces: telling it from a list of phrases, and marking its breaks."""

import re
from collections import Counter

from plainnet.io.cells import GAPS

# The separators that stand in for a run of spaces. Only between wide runs can a cell have spaces of its own.
WIDE_SPACES, ANY_SPACES = "\x1d", "\x1e"
_RUNS = {WIDE_SPACES: rb"[ \t]{2,}|\t", ANY_SPACES: rb"[ \t]+"}
SPACINGS = tuple(_RUNS)

_MARGINS = re.compile(rb"(?m)^[ \t]++|^# (?=\S)|(?<![ \t])[ \t]++$")  # NumPy writes "# " before the names
_NUMBER = re.compile(r"[+-]?([0-9][0-9.,]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED_DIGITS = re.compile(r"-?[0-9]{1,3}( [0-9]{3})+([.,][0-9]+)?")


def with_separators(data: bytes, spacing: str) -> bytes:
    quoted_or_run = re.compile(rb'((?<!\S)"[^"\n]*+"(?!\S))|' + _RUNS[spacing])
    separator, data = spacing.encode(), data.replace("\xa0".encode(), b" ")
    return quoted_or_run.sub(lambda found: found[1] or separator, _MARGINS.sub(b"", data))


def find_spacing(sample: list[str]) -> str | None:
    """The spacing that splits a file's first lines most evenly, if it gives a table with numbers in it."""
    lines = [line.replace("\xa0", " ").strip() for line in sample if line.strip()]
    aligned = 2 * sum("  " in line for line in lines) > len(lines)
    best, most = None, 0.7 * len(lines)
    for spacing in SPACINGS:
        rows = [with_separators(line.encode(), spacing).decode().split(spacing) for line in lines]
        ((width, alike),) = Counter(map(len, rows)).most_common(1)
        body = [row for row in rows if len(row) == width][1:]
        if not body or width < 2 or alike <= most or not (len(rows[0]) == width or (aligned and width > 2)):
            continue
        numeric = [
            all(_NUMBER.fullmatch(c) or c.lower() in GAPS for c in cells) for cells in zip(*body, strict=True)
        ]
        # Single spaces also come within one value, as in 4 March 2024 and 12 500.
        unmistakable = all(
            is_number or cell.startswith('"') for is_number, cell in zip(numeric, body[0], strict=True)
        ) and not all(map(_GROUPED_DIGITS.fullmatch, lines[1:]))
        if any(numeric) and (aligned or unmistakable):
            best, most = spacing, alike
    return best
