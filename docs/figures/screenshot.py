"""Takes report.png, of a default tagger's report. Needs the `test` extra and chromium on PATH."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import recurra
from recurra.text.synthetic import travel_corpus

tagger = recurra.Tagger().fit(travel_corpus(1000))
report = recurra.inspect(
    tagger, *(f"I want to {verb} Taipei on November 2nd" for verb in ("arrive", "leave"))
)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 1400}, device_scale_factor=1.5)
    page.set_content(report.html)
    page.wait_for_selector("body.drawn")
    above = {"x": 0, "y": 0, "width": 1200, "height": page.locator("#distance").bounding_box()["y"] - 20}
    page.screenshot(path=Path(__file__).with_name("report.png"), clip=above)
