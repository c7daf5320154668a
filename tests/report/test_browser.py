import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.linear_model import Lasso

from shrinkage.report.page import render

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium is on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a model's report, and fails the test if the page logs anything or asks for another file."""
    file, faults, pages = tmp_path / "report.html", [], []

    def open_report(model, width=1100, **options):
        file.write_text(render(model), encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(file.as_uri())
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not faults


def coefficients(page):
    rows = [row.strip().split("\t") for row in page.locator("#coefficients tbody tr").all_inner_texts()]
    return {name: float(value) for name, value, *_ in rows}


def test_the_slider_shows_the_model_at_its_lam(show, lasso, diabetes):
    (X, y), page, lam = diabetes, show(lasso), lasso.path.lams[15]
    page.locator("#slider").fill("15")
    sds = X.std(ddof=0)
    theirs = Lasso(alpha=lam, tol=1e-10).fit(X / sds, y)
    expected = (theirs.coef_ / sds)[theirs.coef_ != 0].to_dict()
    assert coefficients(page) == pytest.approx(expected, rel=2e-3)
    assert float(page.inner_text("#lam")) == pytest.approx(lam, rel=1e-3)
    assert page.inner_text("#kept") == str(len(expected))
    assert page.inner_text("#held-out").startswith(f"{lasso.cv.mean[15]:,.0f} ±")
    training = np.mean((y - theirs.predict(X / sds)) ** 2)
    assert float(page.inner_text("#training").replace(",", "")) == pytest.approx(training, abs=1)
    place = page.locator(".cursor").first.get_attribute("x1")
    assert float(place[:-1]) == pytest.approx(100 * 15 / (len(lasso.path.lams) - 1), abs=0.1)


def test_the_keyboard_moves_the_slider_and_the_button_brings_it_back(show, lasso):
    page = show(lasso)
    chosen = coefficients(page)
    page.locator("#slider").press("Home")
    assert coefficients(page) == {}
    assert page.inner_text("#rest") == "Every coefficient is zero."
    page.click("#reset")
    assert coefficients(page) == chosen
    assert chosen["bmi"] == pytest.approx(lasso.coef[0, 2], rel=1e-3)


def test_without_scripts_the_page_shows_the_chosen_model(show, lasso):
    assert coefficients(show(lasso, java_script_enabled=False)) == coefficients(show(lasso))


def test_names_stay_text(show, odd_names):
    page = show(odd_names)
    page.locator("#slider").press("End")
    assert {"<script>", "</script><b id=leak>", "{{ 7 * 7 }}"} <= set(coefficients(page))
    assert page.locator("#leak").count() == 0
    assert "probability of '=1+1'" in page.inner_text("#result")


@pytest.mark.parametrize("name", ["lasso", "multinomial", "wide", "odd_names", "fixed", "loaded"])
def test_nothing_overflows_a_phone(show, name, request):
    page = show(request.getfixturevalue(name), width=320)
    overflows = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert page.locator("html, .scroll").evaluate_all(overflows) == 0
