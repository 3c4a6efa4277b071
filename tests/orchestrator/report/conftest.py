import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.reports import Reader, imported, known_runs


# Not for the session: Playwright's event loop must be gone before other tests start Dask's.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def context(browser):
    with browser.new_context(offline=True, viewport={"width": 1200, "height": 900}) as made:
        yield made


@pytest.fixture
def read(context):
    return lambda path: Reader(context, path)


@pytest.fixture(scope="session")
def known(tmp_path_factory):
    """The location of a database of `known_runs`, with models of IPS."""
    return imported(tmp_path_factory.mktemp("known"), known_runs(), ["ips"])
