"""Opening the report's pages in Chromium, and reading them."""

import pytest
from browsing import OVERFLOWING

from plainnet.cli import main

UNDRAWN = """() => [...document.querySelectorAll('figure')].filter(figure => {
    const body = figure.children[1], svg = body.querySelector('svg');
    return body.getBoundingClientRect().height < 12
        || (svg && (svg.getBoundingClientRect().width < 250 || svg.getBBox().height < 50))
        || [...body.querySelectorAll('img')].some(image => !image.naturalWidth)
        || [...body.querySelectorAll('use')].some(use => !document.getElementById(use.href.baseVal.slice(1)));
    }).map(figure => figure.querySelector('h3').innerText)"""

# Whatever is wider than its own box: a table than its panel, a text than its cell, a label than its chart.
CUT_OFF = """() => [...document.querySelectorAll('figure')].filter(figure => {
    const leaves = (inner, outer) => {
        const [a, b] = [inner, outer].map(each => each.getBoundingClientRect());
        return a.width && (a.left < b.left - 1 || a.right > b.right + 1);
    };
    return [figure, ...figure.querySelectorAll('.scroll, td, th, .bars, pre')]
            .some(box => box.clientWidth && box.scrollWidth > box.clientWidth + 1)
        || [...figure.querySelectorAll('svg text')].some(text => leaves(text, text.closest('svg')));
    }).map(figure => figure.querySelector('h3').innerText)"""

# The words of commands that stand on two lines, though one line could hold them.
BROKEN_WORDS = """() => [...document.querySelectorAll('pre')].flatMap(pre => {
    const texts = document.createTreeWalker(pre, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\S+/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (word[0].length < 28 && range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
})"""
A4 = 718  # pixels, inside a browser's usual margins
SIZES = [("print", A4), ("screen", 320), ("screen", 390), ("screen", 768), ("screen", 1280)]


def faults_of_layout(page, sizes=SIZES, font="DejaVu Sans, Verdana"):
    """That font is a wide one. Print unfolds every list."""
    page.evaluate("font => { document.body.style.fontFamily = font }", font)
    checks, faults = "".join(f"...({each})()," for each in (OVERFLOWING, CUT_OFF, BROKEN_WORDS, UNDRAWN)), []
    for media, width in sizes:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        faults += [(width, fault) for fault in page.evaluate(f"[{checks}]")]
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append((width, "the page scrolls sideways"))
    return faults


@pytest.fixture
def view(browser):
    """Open a page, hold it to what every page promises, and return it."""
    page = browser.new_page()
    events = []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))
    page.on("request", lambda request: events.append(request.url))

    def open_page(path):
        events.clear()
        page.goto(path.as_uri())
        assert faults_of_layout(page, [("screen", 320), ("screen", 1280)]) == []
        assert set(events) <= {path.as_uri()}  # Firefox does not count a file as a request
        assert page.locator("script").count() == 0
        assert path.stat().st_size < 2_000_000
        return page

    yield open_page
    page.close()


@pytest.fixture
def report(view, tmp_path):
    def write_and_view(model, X, y):
        model.report(X, y, tmp_path / "report.html")
        return view(tmp_path / "report.html")

    return write_and_view


def titles(page):
    return set(page.locator("figure h3").all_inner_texts())


def panel(page, title):
    return page.locator("figure", has=page.get_by_role("heading", name=title))


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def cells(page, title):
    """A table's rows, folded ones included, as dicts by heading."""
    table = panel(page, title).first
    headings = table.locator("thead th").all_text_contents()
    read = "rows => rows.map(row => [...row.cells].map(cell => cell.firstChild.textContent))"
    rows = table.locator("tbody tr").evaluate_all(read)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def value(text):
    return float(text.replace(",", "").replace("−", "-").removesuffix("%"))
