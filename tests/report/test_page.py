import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from readable import NAMES, fitted

import shrinkage as sh
from shrinkage.model.model import Comparison
from shrinkage.report.by_column import by_column
from shrinkage.report.page import render
from shrinkage.report.summary import Summary
from shrinkage.terms.terms import Terms


def titles(page):
    """Those of the pictures after the columns' own."""
    return [
        title for title in re.findall("<h3>(.*)</h3>", page) if not title.startswith(("Effect of", "Actual"))
    ]


def test_each_kind_of_model_gets_its_pictures(lasso, multinomial, fixed, loaded):
    along, held_out = ["Cross-validation", "Coefficient path"], ["Held-out predictions", "Held-out residuals"]
    assert titles(render(lasso)) == [*held_out, *along]
    classes = ["Decision boundary", "Held-out ROC curve", "Held-out calibration"]
    assert titles(render(multinomial)) == [*classes, *along, "Odds ratios"]
    assert titles(render(fixed)) == held_out and not titles(render(loaded))
    for page in render(fixed), render(loaded):
        assert "Effect of bmi" in page and "Actual against expected" in page and "Certified optimal" in page
    assert f"{lasso.cv.mean.min():,.0f} ±" in render(loaded)


@pytest.mark.parametrize("name", NAMES)
def test_every_family_has_a_page_with_each_of_its_terms(name):
    model = fitted(name)
    page = render(model.model_)
    assert all(f">{term}</a>" in page for term in model.effects().term.unique()[:30])
    assert not re.search(r"\b(nan|inf)\b", page, re.IGNORECASE)


def test_a_spline_is_told_as_its_columns_curve():
    X = pd.DataFrame({"carat": np.linspace(0.2, 3, 200)})
    model = sh.Lasso(0.001, splines=["carat"]).fit(X, X.carat**3)
    assert (
        re.search(r"carat +±[.0-9]+ +rises from", model.summary()) and "carat spline" not in model.summary()
    )
    assert {"Fitted curve", "Effect of carat"} <= set(re.findall("<h3>(.*)</h3>", render(model.model_)))


def test_time_folds_are_described_as_such(diabetes):
    page = render(sh.Ridge(cv="time").fit(*diabetes).model_)
    assert "forward in time" in page and "earlier rows only" in page and "-fold" not in page


@pytest.mark.parametrize(
    ("name", "words"), [("additive", "additive model won.*25% lower"), ("lasso", "linear model was kept")]
)
def test_the_summary_says_which_model_won(name, words):
    model = replace(fitted(name).model_, comparison=Comparison("mean squared error", 2.0, 1.5, 0.4))
    assert re.search(words, Summary(model)) and re.search(words, render(model))
    assert Summary(model).to_dict()["model"] == name.replace("lasso", "linear")


def test_fifty_thousand_features_stay_under_two_megabytes(wide):
    page = render(wide)
    assert len(page.encode()) < 2_000_000
    assert "The largest 50 of 50,000 coefficients are drawn" in page
    assert "49,700 more columns" in page


def test_long_names_that_change_at_every_lam_stay_under_two_megabytes(wide):
    coefs = np.random.default_rng(0).normal(size=wide.path.coefs.shape)
    names = tuple("語" * 100 + name for name in wide.feature_names)
    path = replace(wide.path, coefs=coefs, feature_names=names)
    assert (
        len(
            render(
                replace(
                    wide.light(), cv=wide.cv, path=path, terms=Terms.of(replace(wide.encoding, names=names))
                )
            ).encode()
        )
        < 2e6
    )


def test_a_column_left_out_of_a_wide_table_is_listed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20, 400))).add_prefix("x").assign(tag=list("abcdefghijklmnopqrst"))
    assert "<td>tag</td><td>Left out" in render(sh.Ridge(lam=1).fit(X, X.x0).model_)


@pytest.mark.parametrize("scale", [0, 1e-60, 1e60])
@pytest.mark.parametrize("cv", ["loo", [(np.arange(20), np.arange(20, 30))]], ids=["loo", "one split"])
def test_no_target_or_split_puts_nan_on_the_page(scale, cv):
    X = np.random.default_rng(0).normal(size=(30, 3))
    page = render(sh.Ridge(cv=cv).fit(X, scale * (X[:, 0] + X[:, 1] ** 2)).model_)
    assert not re.search(r"\b(nan|inf)\b", page, re.IGNORECASE)


def test_the_page_needs_neither_matplotlib_nor_scikit_learn():
    code = "import sys, shrinkage.report.page; sys.exit(bool({'matplotlib', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_class_named_like_a_heading_keeps_its_effects():
    rows = pd.DataFrame({"kind": ["a", "b"] * 30})
    model = sh.LogisticRegression(0.1).fit(
        rows, ["rows", "seats", "tables", "rows", "rows"] * 11 + ["rows"] * 5
    )
    (detail,) = by_column(model.model_).details
    assert detail.headings == ("level", "rows", "seats", "tables", "rows")
    assert detail.levels[0].cells == ["×1", "×1", "×1", "30"]
