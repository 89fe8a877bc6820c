"""The site's pages that are made at each build: copies of the root's pages, and the reference."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

from mkdocs.structure.files import File

import plainnet
import plainnet.rivals
import plainnet.serve
from plainnet.cli.app import app
from plainnet.evaluation.summary import Summary
from plainnet.report.page import Report

ROOT = Path(__file__).resolve().parents[1]
COPIES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}


def with_the_sites_links(text):
    for source, page in COPIES.items():
        text = text.replace(f"]({source}", f"]({page}")
    return re.sub(r"\[([^]]+)\]\(LICENSE\)", r"\1", text.replace("](docs/", "]("))


def described(thing):
    """A NumPy-style docstring, with its sections as lists of definitions."""
    summary, *sections = re.split(r"^(\w+)\n-+\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    parts = [summary]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"**{title}**")
        for line, meaning in re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.MULTILINE):
            name, _, kind = re.sub("[{}]", "", line).partition(" : ")  # braces would be read as attributes
            is_heading = line.startswith("*")  # of a group of parameters
            parts.append(f"*{line}*" if is_heading else f"`{name}` {kind}\n:   {' '.join(meaning.split())}")
    return "\n\n".join(parts)


def signature(name, thing):
    found = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for key, each in found.parameters.items() if key != "self"]
    return f"`{name}{found.replace(parameters=bare, return_annotation=found.empty)}`"


def methods(kind):
    """Those that plainnet defines, without scikit-learn's own."""
    found = inspect.getmembers(kind, inspect.isfunction)
    return {
        name: each
        for name, each in found
        if name[0] != "_" and each.__module__.startswith("plainnet") and not name.startswith("set_")
    }


def python_reference():
    yield "# Python reference"
    public = {
        f"{module.__name__}.{name}".removeprefix("plainnet."): getattr(module, name)
        for module in (plainnet, plainnet.serve, plainnet.rivals)
        for name in module.__all__
        if name != "__version__"
    }
    shared = {}  # each method is described once, under the first class that has it
    for name, thing in sorted(public.items(), key=lambda item: ("." in item[0], item[0][0] != "M")):
        yield from (f"## {name}", signature(name, thing.__init__ if inspect.isclass(thing) else thing))
        yield described(thing)
        own = methods(thing) if inspect.isclass(thing) else {}
        places = {key: shared.setdefault((key, inspect.getdoc(each)), name) for key, each in own.items()}
        links = [f"[`{key}`](#{place}.{key})" for key, place in places.items()]
        yield f"**Methods:** {', '.join(links)}" * bool(links)
        for key in (key for key, place in places.items() if place == name):
            yield from (f"### {key} {{#{name}.{key}}}", signature(key, own[key]), described(own[key]))
    for kind in (Summary, Report):
        yield from (f"## What `{kind.__name__.lower()}()` returns", described(kind))


def command_reference():
    yield "# Command reference"
    yield "Each command's `--help`. [The command line](../cli.md) describes what they write."
    for name in (command.callback.__name__ for command in app.registered_commands):
        text = subprocess.check_output([sys.executable, "-m", "plainnet", name, "--help"], encoding="utf-8")
        yield from (f"## {name}", f"```text\n{text}```")


def on_files(files, config):
    """MkDocs calls this once it has listed the pages in docs/."""
    pages = {page: [with_the_sites_links((ROOT / name).read_text("utf-8"))] for name, page in COPIES.items()}
    pages |= {"reference/python.md": python_reference(), "reference/commands.md": command_reference()}
    for name, parts in pages.items():
        files.append(File.generated(config, name, content="\n\n".join(parts)))
