"""The page on which a person tries a model.

A form, `RowForm` or `ForecastForm`, reads what was typed and words the `Reply`. The script only draws that.
"""

from importlib.resources import files

_SCRIPTS = ("elements.js", "server.js", "fields.js", "answer.js", "main.js")


def page_html() -> str:
    """One document, with its style and its script inside, so that it works under any prefix."""

    def read(name: str) -> str:
        return (files(__name__) / name).read_text(encoding="utf-8")

    html = read("index.html").replace("<style></style>", f"<style>\n{read('style.css')}</style>")
    return html.replace("<script></script>", f"<script>\n{''.join(map(read, _SCRIPTS))}</script>")
