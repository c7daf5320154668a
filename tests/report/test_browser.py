import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from readable import fitted
from sklearn.linear_model import Lasso

import shrinkage as sh
from shrinkage.cli import main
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
        file.write_text(model if isinstance(model, str) else render(model), encoding="utf-8")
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


def test_the_command_to_copy_gives_the_sliders_model_whatever_the_names(
    show, diabetes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    file, target, dropped = "my $(touch x) data.csv", "-it's `y`; \\", "a\x1b[2J'b"
    diabetes[0].rename(columns={"sex": dropped}).assign(**{target: diabetes[1]}).to_csv(file, index=False)
    options = ["--l1-ratio", "0.5,0.9", "--folds", "3", "--nested", "--no-standardize", "--out", "m"]
    assert main(["fit", file, f"--target={target}", "--drop", dropped, *options]) == 0
    page = show(Path("m/report.html").read_text(encoding="utf-8"))
    assert file in page.inner_text("#result")
    page.locator("#slider").fill("25")
    command = page.text_content("#command")
    assert command.isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[1:-1]
    assert main(words) == 0 and not Path("x").exists()
    refit = sh.load("m/refit/model.json")
    kept = {name: value for name, value in zip(refit.feature_names_, refit.coef_, strict=True) if value}
    assert coefficients(page) == pytest.approx(kept, rel=5e-3)
    assert "Held-out predictions" in Path("m/refit/report.html").read_text(encoding="utf-8")


def test_a_long_list_of_levels_can_be_searched_and_opened_in_full(show):
    X = pd.DataFrame({"town": [f"town {row % 60}" for row in range(600)]})
    term = show(sh.Ridge(0.1).fit(X, np.arange(600.0) % 60).model_).locator("#term-1")
    is_cut = "box => box.scrollHeight > box.clientHeight"
    assert term.locator(".scroll").evaluate(is_cut)
    term.get_by_role("button", name="Show all 60").click()
    assert not term.locator(".scroll").evaluate(is_cut)
    term.get_by_role("searchbox").fill("TOWN 42")
    assert term.locator("tbody tr:visible td:first-child").all_inner_texts() == ["town 42"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_axes_stand_out_from_the_page(show, scheme):
    page = show(fitted("cox").model_, color_scheme=scheme)

    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"own => getComputedStyle(own).{style}")
        return np.mean([int(part) for part in colour[4:-1].split(",")])

    paper = brightness("body", "backgroundColor")
    assert (paper > 128) == (scheme == "light") and abs(brightness("svg text", "fill") - paper) > 180
