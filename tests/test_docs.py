"""The manual's examples run as written, a page at a time, and what it names exists.

A `python` or `console` block runs. A `sh` block needs the reader's files, so only its flags are checked.
"""

import json
import re
import shlex
from pathlib import Path

import pytest
from starlette.testclient import TestClient
from typer.main import get_command

from plainnet.cli import main
from plainnet.cli.app import app
from plainnet.serve import create_app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    pattern = rf"^```({'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    """The arguments of each call of plainnet."""
    lines = block.replace("\\\n", " ").splitlines()
    calls = (re.search(r"(?:^|^\$ | -m |=\S+ )plainnet (.*)", line) for line in lines)
    return [shlex.split(call[1], comments=True) for call in calls if call]


def pages_with(*languages):
    chosen = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages_with("python", "console")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in blocks(page, "python", "console"):
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
            continue
        assert len(commands(block)) == len(re.findall(r"^\$ ", block, re.MULTILINE)) > 0
        for arguments in commands(block):
            with pytest.raises(SystemExit) as stop:
                main(arguments)
            assert stop.value.code == 0, arguments


@pages_with("sh")
def test_commands_that_are_only_shown_have_real_flags(page):
    group = get_command(app)
    for _, block in blocks(page, "sh"):
        for name, *arguments in commands(block):
            flags = {
                flag for each in group.commands[name].params for flag in (*each.opts, *each.secondary_opts)
            }
            assert {each for each in arguments if each.startswith("--")} <= flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
