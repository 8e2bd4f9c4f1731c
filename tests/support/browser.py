"""Headless Chromium, and pages in it that may load nothing from elsewhere."""

import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from support.shared import missing

NAMES = ".items tbody tr:not(.texts) td:first-child"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        missing("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


class Visits:
    """Opens a file by its name, or a page of the viewer by its URL."""

    def __init__(self, browser):
        self._browser, self._pages, self.incidents = browser, ExitStack(), []

    def __call__(self, name="r.html", **options):
        page = self._pages.enter_context(self._browser.new_page(**options))
        address = name if name.startswith("http:") else Path(name).resolve().as_uri()
        own = "/".join(address.split("/")[:4]) if name == address else address
        page.set_default_timeout(20_000)
        page.on("request", lambda sent: sent.url.startswith(own) or self.incidents.append(sent.url))
        page.on("console", lambda message: self.incidents.append(message.text))
        page.on("pageerror", lambda error: self.incidents.append(error))
        page.goto(address)
        return page

    def close(self):
        self._pages.close()
