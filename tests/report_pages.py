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
        for width in (340, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OVERFLOWING) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(UNDRAWN) == []
        assert events == [path.as_uri()]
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
    table = panel(page, title)
    headings = table.locator("thead th").all_text_contents()
    read = "rows => rows.map(row => [...row.cells].map(cell => cell.firstChild.textContent))"
    rows = table.locator("tbody tr").evaluate_all(read)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def value(text):
    return float(text.replace(",", "").replace("−", "-").removesuffix("%"))
