import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.report.page import render
from shrinkage.terms.terms import Terms


def titles(page):
    return re.findall("<h3>(.*)</h3>", page)


def test_each_kind_of_model_gets_its_pictures(lasso, multinomial, fixed, loaded):
    along = ["Cross-validation", "Coefficient path"]
    assert titles(render(lasso)) == [*along, "Held-out predictions", "Held-out residuals"]
    assert titles(render(multinomial)) == [
        *along,
        "Odds ratios",
        "Held-out ROC curve",
        "Held-out calibration",
    ]
    for page in render(fixed), render(loaded):
        assert not titles(page)
        assert "<td>bmi</td>" in page
        assert "Certified optimal" in page
    assert f"{lasso.cv.mean.min():,.0f} ±" in render(loaded)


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
        len(render(replace(wide, path=path, terms=Terms.of(replace(wide.encoding, names=names)))).encode())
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
