"""Programs that some tests need, and that pip does not install."""

import os
import shutil
from contextlib import contextmanager

import pytest

# Without these, Chromium calls its maker's servers at every start.
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


def require_program(name):
    """The program's path. Where it is missing, skips the test, or fails it if KORBENCH_REQUIRE_PROGRAMS=1."""
    path = shutil.which(name)
    if path is None:
        reason = f"{name} is not on PATH"
        if os.environ.get("KORBENCH_REQUIRE_PROGRAMS") == "1":
            pytest.fail(f"{reason}, and KORBENCH_REQUIRE_PROGRAMS=1 forbids skipping", pytrace=False)
        pytest.skip(f"{reason}; install it to run this test")
    return path


@contextmanager
def chromium_page(**options):
    """A Playwright page in headless Chromium. `options` are its context's: viewport, color_scheme, ..."""
    path = require_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        try:
            yield browser.new_context(**options).new_page()
        finally:
            browser.close()
