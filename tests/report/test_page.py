"""The report in a real browser."""

import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [360, 1280])
def test_the_report_works_offline_and_fits_the_screen(width, examples, tmp_path, command):
    from playwright.sync_api import sync_playwright

    source, report = tmp_path / "in.csv", tmp_path / "report.html"
    orders = (examples / "orders.csv").read_text(encoding="utf-8").replace("931.51", "93151")
    source.write_text(
        orders.replace("Lyon", "<img src=x onerror=document.title=1>"), encoding="utf-8"
    )
    command(source, "--by", "region", "--baseline", "Zürich", "--report", report)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(
            offline=True
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.title() == "Robust means of in.csv"
        assert "<img src=x" in page.inner_text("table")
        assert "3 of 120 rows set aside" in page.inner_text(".verdict")
        assert page.inner_text("body > div > :first-child").startswith("<img src=x")
        assert "No clear difference." in page.inner_text(".answer")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        captions = [own.split()[0] for own in page.locator("figcaption:visible").all_inner_texts()]
        assert captions == ["Change", "amount:", "weight_kg:"]
        assert page.locator("details:not([open]) img").count() == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= width
