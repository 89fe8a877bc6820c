"""Chromium, for the tests of pages."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Anything that overflows the window, unless it is a table that scrolls inside its own panel.
OVERFLOWING = """() => [...document.querySelectorAll('body *')]
    .filter(each => !each.parentElement.closest('.scroll, svg'))
    .filter(each => each.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[f"--disable-{each}" for each in quiet]
        )
