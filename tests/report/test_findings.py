import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shrinkage as sh
from shrinkage.report.page import render

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["<b id=leak>", "dose"])
y = X.iloc[:, 0] * X["dose"] * 2 + rng.normal(size=200)


def test_the_page_shows_the_diagnosis_with_names_as_text():
    model = sh.Lasso(0.1).fit(X, y)
    page = render(model.model_, sh.diagnose(model, X, y))
    assert "Diagnosis: underfit" in page and "&lt;b id=leak&gt;*dose" in page and "<b id=leak>" not in page
    assert "Validation curve" in page and "Learning curve" in page


def test_without_one_the_page_says_what_the_models_own_errors_show(lasso, fixed):
    assert "They are close" in render(lasso)
    wide = rng.normal(size=(60, 50))
    page = render(sh.Lasso().fit(wide, wide[:, :9].sum(1) + rng.normal(size=60)).model_)
    assert "more rows would help" in page and "it would overfit" in page
    assert 'id="diagnosis"' not in render(fixed)


def test_standard_errors_are_shown_only_without_a_penalty():
    peer, summary = stats.linregress(X["dose"], y), sh.Ridge(0).fit(X[["dose"]], y).summary()
    errors = summary.to_dict()["standard_errors"]
    assert errors["intercept"] == pytest.approx(peer.intercept_stderr)
    assert errors["coefficients"] == {"dose": pytest.approx(peer.stderr)}
    assert "standard error" in summary and f"{peer.stderr:.4g}" in summary
    assert sh.Ridge(0.1).fit(X, y).summary().to_dict()["standard_errors"] is None


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (sh.Lasso(degree="cv"), "Cross-validation chose degree 2"),
        (sh.Lasso(0.1, degree=3), "With products up to degree 3 there are 9 terms"),
        (sh.Lasso(budget=0.01), "the multiplier of the budget of 0.01"),
        (sh.Lasso(budget=100), "the budget of 100 is not used up"),
        (sh.Ridge(0.1, solver="gd"), "Solved by gradient descent in"),
        (sh.Lasso("bic"), "chosen for the least BIC"),
        (sh.Ridge("evidence"), "the greatest marginal likelihood"),
    ],
)
def test_the_summary_and_the_page_say_how_the_model_was_made(model, words):
    assert words in model.fit(X, y).summary() and words in render(model.model_)


def test_a_column_that_is_used_only_in_a_product_counts_as_kept():
    model = sh.Lasso(0.5, degree=2).fit(X, y)
    assert not model.coef_[:2].any() and "*dose" in model.summary()
    assert render(model.model_).partition('id="certificate"')[0].count("<td>yes</td>") == 2
