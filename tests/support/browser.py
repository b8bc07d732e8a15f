"""Driving a page in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_FLAGS = ["--disable-gpu", "--disable-quic"]


@contextmanager
def chromium():
    """Gives a function that opens a file in a tab. An error in the page's script fails the test."""
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    errors = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=_FLAGS)

        def opened(file, fragment="", width=1280):
            permissions = ["clipboard-read", "clipboard-write"]
            size = {"width": width, "height": 800}
            tab = browser.new_context(viewport=size, permissions=permissions).new_page()
            tab.on("pageerror", lambda error: errors.append(error))
            tab.goto(file.as_uri() + f"#{fragment}" * bool(fragment))
            return tab

        yield opened
        browser.close()
    assert not errors
