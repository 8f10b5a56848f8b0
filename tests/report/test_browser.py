import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


def test_the_page_stands_alone_and_fits_a_phone(evaluation, report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("put chromium on PATH to run this test")
    playwright = pytest.importorskip("playwright.sync_api")
    address = shutil.copy(report / "index.html", tmp_path / "alone.html").as_uri()
    messages, requests = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 390, "height": 800}
        )
        page.on("console", lambda message: messages.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && image.clientWidth > 0)")

        assert (messages, requests) == ([], [address])
        assert len(drawn) == len(list((report / "figures").rglob("*.png"))) and all(drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("getComputedStyle(document.querySelector('.strip img')).imageRendering") == "pixelated"
        assert page.locator("b, i, u").count() == 0
        assert all(name in page.inner_text("main") for name in (*evaluation.about.classes, evaluation.about.title))
