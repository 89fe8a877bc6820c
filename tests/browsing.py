"""A browser, for the tests of pages: Chromium, or Firefox under `make browsers`."""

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
    name = os.environ.get("TEST_BROWSER", "chromium")
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        if name.startswith("firefox"):  # an ordinary build, through WebDriver BiDi
            offline = {"network.dns.disabled": True}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=offline
            )
        else:
            yield playwright.chromium.launch(
                executable_path=path, args=[f"--disable-{each}" for each in quiet]
            )
