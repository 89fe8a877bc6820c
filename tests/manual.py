"""Running the manual's examples, and comparing what they print with what the pages show.

A `python` or `console` block runs. A block titled "Output" holds what the block before it prints, and a line
of three dots in it stands for any lines that are left out. One titled "Output of one run" has figures that
depend on luck or on the clock, so only its words are checked.

Run as a script, this writes the outputs and the examples' pictures afresh, in every edition of each page:

    python tests/manual.py [docs/PAGE.md ...]
"""

import io
import re
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout
from decimal import Decimal
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from plainnet.cli import main

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
TRANSLATIONS = sorted((DOCS / "vi").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
ORIGINALS = [page for page in PAGES if page not in TRANSLATIONS]

OUTPUTS = STEADY, OF_ONE_RUN = 'text title="Output"', 'text title="Output of one run"'
LEFT_OUT = "..."
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")


def fenced(*languages):
    return re.compile(rf"^```({'|'.join(languages)})\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    """The language and the text of each of the page's blocks in these languages."""
    return fenced(*languages).findall(page.read_text(encoding="utf-8"))


def commands(block):
    """The arguments of each call of plainnet."""
    lines = block.replace("\\\n", " ").splitlines()
    calls = (re.search(r"(?:^|^\$ | -m |=\S+ )plainnet (.*)", line) for line in lines)
    return [shlex.split(call[1], comments=True) for call in calls if call]


def run_commands(block):
    assert len(commands(block)) == len(re.findall(r"^\$ ", block, re.MULTILINE)) > 0
    for arguments in commands(block):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == 0, arguments


def run_block(language, block, names, page):
    """What the block prints. Some commands write bytes, so a StringIO would not do."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as stream:
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        else:
            run_commands(block)
    return stream.buffer.getvalue().decode()


def run_examples(page):
    """Run the page in the working directory. Each output is (its kind, the text shown, the text printed)."""
    names = {"__name__": "__main__"}
    outputs = []
    printed = ""
    for language, block in blocks(page, "python", "console", *OUTPUTS):
        if language in OUTPUTS:
            outputs.append((language, block, printed))
        else:
            printed = run_block(language, block, names, page)
    return outputs


def words(text):
    """Each line's words, with # for a number. Spacing and rules vary with the digits, so they go."""
    return [re.findall(r"[\w#]+", NUMBER.sub("#", line)) for line in text.splitlines()]


def excerpt(shown, printed):
    """What was printed, less the lines that the shown text leaves out. None if the two differ in words."""
    lines = [line.rstrip() + "\n" for line in printed.splitlines()]
    outline = "".join(" ".join(line) + "\n" for line in words(printed))
    parts = re.split(rf"^{re.escape(LEFT_OUT)}\n", shown, flags=re.MULTILINE)
    patterns = ["".join(re.escape(" ".join(line)) + "\n" for line in words(part)) for part in parts]
    match = re.fullmatch(r"(?:.*\n)*?".join(f"({pattern})" for pattern in patterns), outline)
    if match is None:
        return None
    kept = []
    for group in range(1, len(parts) + 1):
        first, end = (outline.count("\n", 0, position) for position in match.span(group))
        kept.append("".join(lines[first:end]))
    return f"{LEFT_OUT}\n".join(kept)


def is_near(shown, printed):
    """A network differs a little between processors, so allow a fifth, or 3 in the last digit shown."""
    shown, printed = (Decimal(number.replace(",", "")) for number in (shown, printed))
    last_digit = Decimal(10) ** shown.as_tuple().exponent
    return abs(shown - printed) <= max(abs(shown) / 5, 3 * last_digit)


def agrees(kind, shown, printed):
    if kind == OF_ONE_RUN:
        shown_words, printed_words = (set(chain(*words(text))) for text in (shown, printed))
        return bool(shown_words) and shown_words <= printed_words
    found = excerpt(shown, printed)
    return found is not None and all(map(is_near, NUMBER.findall(shown), NUMBER.findall(found)))


def replace_outputs(page, outputs):
    remaining = iter(outputs)
    text = page.read_text(encoding="utf-8")
    text = fenced(*OUTPUTS).sub(lambda block: f"```{block[1]}\n{next(remaining)}```", text)
    page.write_text(text, encoding="utf-8")


def refresh(page):
    with TemporaryDirectory() as folder, chdir(folder):
        outputs = run_examples(page)
        for name in re.findall(r"\]\(images/(\S+)\)", page.read_text(encoding="utf-8")):
            if Path(name).exists():  # an example drew it
                shutil.copy(name, DOCS / "images" / name)

    fresh = []
    for number, (kind, shown, printed) in enumerate(outputs, 1):
        found = excerpt(shown, printed)
        fresh.append(found or excerpt(printed, printed))
        if not (found and agrees(kind, shown, printed)):
            print(f"{page.name}: output {number} has changed. Read it again, with the sentences about it.")
    for edition in [page, *(each for each in TRANSLATIONS if DOCS / each.name == page)]:
        replace_outputs(edition, fresh)


if __name__ == "__main__":
    named = [Path(name).resolve() for name in sys.argv[1:]]
    for page in named or [page for page in ORIGINALS if blocks(page, *OUTPUTS)]:
        refresh(page)
