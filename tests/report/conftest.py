import shutil

import pytest

import recurra
from recurra.text.synthetic import travel_corpus


@pytest.fixture(scope="package")
def tagger():
    return recurra.Tagger(hidden_size=24, layers=2, epochs=30).fit(
        travel_corpus(300), dev=travel_corpus(30, 1)
    )


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium on PATH to open the report in")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file offline. Any error, warning, dialog or request for another file fails the test."""
    context, complaints = browser.new_context(viewport={"width": 1280, "height": 2200}, offline=True), []

    def open_page(path):
        page, url = context.new_page(), path.as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith((url, "data:", "blob:")) or complaints.append(r.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert not complaints
