"""Driving a page in headless Chromium."""

import shutil

import pytest

_FLAGS = ["--disable-gpu", "--disable-quic"]


@pytest.fixture(scope="module")
def opened(need):
    """Gives a function that opens a file in a tab. An error in the page's script fails a test."""
    from playwright.sync_api import sync_playwright

    need("chromium")
    errors = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)

        def opened(file, fragment="", width=1280):
            permissions = ["clipboard-read", "clipboard-write"]
            size = {"width": width, "height": 800}
            tab = browser.new_context(viewport=size, permissions=permissions).new_page()
            tab.on("pageerror", lambda error: errors.append(error))
            tab.goto(f"{file.as_uri()}#{fragment}" if fragment else file.as_uri())
            return tab

        yield opened
        browser.close()
    assert not errors
