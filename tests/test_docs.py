"""The manual's examples run as written, a page at a time, and print what it shows. What it names exists.

A `sh` block needs the reader's files, so only its flags are checked. `manual.py` refreshes the outputs.
"""

import json
import re
from pathlib import Path

import pytest
from manual import (
    DOCS,
    OF_ONE_RUN,
    ORIGINALS,
    PAGES,
    ROOT,
    STEADY,
    TRANSLATIONS,
    agrees,
    blocks,
    commands,
    run_examples,
)
from starlette.testclient import TestClient
from typer.main import get_command

from plainnet import __version__
from plainnet.cli.app import app
from plainnet.serve import create_app


def over(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def pages_with(*languages):
    return over([page for page in ORIGINALS if blocks(page, *languages)])


@pages_with("python", "console")
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind, shown, printed in run_examples(page):
        assert agrees(kind, shown, printed), f"`python tests/manual.py {page}` would show:\n{printed}"


@pytest.mark.parametrize(
    ("shown", "agreed"),
    [
        ("Scores\nauc  0.90\nrows 1,100\n", True),
        ("...\nauc 0.86\n...\n", True),
        ("Scores\n...\nauc 0.86\nrows 1,000\n", True),
        ("Scores\nauc 0.86\n", False),
        ("...\nauc 0.60\n...\n", False),
        ("...\nauc -0.86\n...\n", False),
        ("...\nrows 100\n", False),
        ("...\ngini 0.86\n...\n", False),
        ("...\nrows 1,000\n...\nauc 0.86\n...\n", False),
        ("", False),
    ],
)
def test_a_shown_output_needs_the_same_words_and_near_numbers(shown, agreed):
    assert agrees(STEADY, shown, "Scores\nauc 0.86\nrows 1,000\n") == agreed


def test_the_output_of_one_run_needs_only_its_words():
    assert agrees(OF_ONE_RUN, "mlp 0.2\nlinear 0.3\n", "linear 7\nmlp 9\n")
    assert not agrees(OF_ONE_RUN, "mlp 0.2\nlinear 0.3\n", "mlp 0.2\n")


@over(TRANSLATIONS)
def test_a_translation_has_the_blocks_and_sections_of_its_original(page):
    original = DOCS / page.name
    assert blocks(page, r"\w[^\n]*") == blocks(original, r"\w[^\n]*") != []
    texts = [each.read_text(encoding="utf-8") for each in (page, original)]
    for pattern in (r"^#+ ", r"images/\S+\)", r"`[a-z_/]+\.py`"):  # headings, pictures and source files
        assert re.findall(pattern, texts[0], re.MULTILINE) == re.findall(pattern, texts[1], re.MULTILINE)


def test_the_changelog_begins_with_this_release():
    text = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"^## ([\d.]+)$", text, re.MULTILINE)[0] == __version__


@pages_with("sh")
def test_commands_that_are_only_shown_have_real_flags(page):
    group = get_command(app)
    for _, block in blocks(page, "sh"):
        for name, *arguments in commands(block):
            flags = {
                flag for each in group.commands[name].params for flag in (*each.opts, *each.secondary_opts)
            }
            assert {each for each in arguments if each.startswith("--")} <= flags


@over(PAGES)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", ["docs/learn.md", "docs/architecture.md", "CONTRIBUTING.md"])
def test_the_code_that_a_page_points_to_exists(name):
    text, source = (ROOT / name).read_text(encoding="utf-8"), ROOT / "src" / "plainnet"
    places = re.findall(r"((?:`\w+`(?: and )?)* in )?`((?:[a-z_]+/)+[a-z_]+\.py)`", text)
    assert places
    for names, path in places:
        code = next(filter(Path.exists, (source / path, ROOT / path))).read_text(encoding="utf-8")
        assert [each for each in re.findall(r"`(\w+)`", names) if not re.search(rf"\b{each}\b", code)] == []


def test_the_request_in_the_manual_gets_the_answer_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "deploying.md"
    exec(blocks(page, "python")[0][1], {})
    request, shown = (json.loads(block) for _, block in blocks(page, "json"))
    answer = TestClient(create_app("rent.plainnet")).post("/predict", json=request).json()
    assert answer["predictions"][0] == pytest.approx(shown["predictions"][0], rel=0.1)
