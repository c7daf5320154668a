import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

import shrinkage as sh
from shrinkage.report.summary import Summary


def table(summary):
    """The rows under the coefficients' heading, by name."""
    rows = [re.split(r"\s{3,}", line.strip()) for line in summary.split("size:\n")[1].splitlines()[1:]]
    return {name: [float(cell.replace(",", "")) for cell in cells] for name, *cells in rows if cells}


def test_features_come_by_standardised_size_with_scikit_learns_values(fixed, diabetes):
    X, y = diabetes
    sds = X.std(ddof=0)
    sizes = pd.Series(Lasso(alpha=10, tol=1e-10).fit(X / sds, y).coef_, X.columns)
    shown = table(Summary(fixed))
    assert list(shown) == list(sizes[sizes != 0].abs().sort_values(ascending=False).index)
    for name, values in shown.items():
        assert values == pytest.approx([sizes[name] / sds[name], sizes[name]], rel=1e-3)
    assert "lam = 10, as given" in Summary(fixed)
    assert "Nothing was cross-validated" in Summary(fixed)


def test_the_error_stands_beside_the_intercept_only_models(lasso):
    cv, text = lasso.cv, Summary(lasso)
    assert "4-fold cross-validation" in text
    assert re.search(rf"this model +{cv.mean.min():,.0f} ± {cv.se[cv.index_min]:,.0f}\n", text)
    assert re.search(rf"intercept-only model +{cv.null_mean:,.0f} ± ", text)
    assert f"{1 - cv.mean.min() / cv.null_mean:.0%} below" in text


@pytest.mark.parametrize(
    ("mean", "phrase"), [(101, "no better"), (97, "may be chance"), (1e-9, "over 99.9%")]
)
def test_the_verdict_claims_no_more_than_the_errors_show(lasso, mean, phrase):
    error = replace(lasso.held_out_error, mean=mean, se=5, null_mean=100, gain_se=2)
    assert phrase in Summary(replace(lasso, held_out_error=error))


def test_a_small_gain_that_every_fold_shows_is_not_put_down_to_chance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 3))
    model = sh.Lasso().fit(X, 0.05 * X[:, 0] + rng.normal(size=40_000))  # Its t statistic is 10.
    error = model.model_.held_out_error
    assert error.null_mean - error.mean < error.se and "chance" not in model.summary()
    assert error.gain_se == pytest.approx(2 * 0.05 / 200, rel=0.5)


def test_a_ratio_near_one_keeps_the_digits_that_tell_it_from_one(diabetes):
    X, y = diabetes
    model = sh.LogisticRegression(0.01).fit(1e5 * X[["bmi"]], y > 150)
    assert table(model.summary())["bmi"][2] - 1 == pytest.approx(model.coef_[0, 0], rel=0.06)


def test_a_loaded_model_has_the_same_summary(lasso, loaded):
    assert Summary(loaded) == Summary(lasso)


def test_it_prints_as_text_and_pickles(fixed):
    summary = Summary(fixed)
    assert repr(summary) == str(summary) == f"{summary}"
    assert pickle.loads(pickle.dumps(summary)).to_dict() == summary.to_dict()


def test_it_tells_what_was_left_out_or_changed(diabetes):
    X, y = diabetes
    model = sh.Lasso(lam=1).fit(X.assign(id=[f"p{i}" for i in y.index]), y).model_
    text = Summary(replace(model, rows_without_target=3, log_target=True, target="cost", gap=0.5))
    assert "Left out column 'id': each row has its own text" in text
    assert "Left out 3 rows with no target" in text
    assert "regression of the log of 'cost'" in text
    assert "Not certified" in text


def test_it_opens_with_a_giveaway_and_no_name_can_act_in_a_terminal(odd_names):
    text = Summary(odd_names)
    assert text.startswith("Warning: <em id=leak>\\x1b gives it away.")
    assert all(line.isprintable() and len(line) < 200 for line in text.split("\n"))
    assert {"<script>", r"\x1b[2Jred\n\u202e"} <= set(table(text))
    assert "probability of '=1+1'" in text


def test_the_odds_ratio_is_what_one_unit_does_to_the_odds(odd_names):
    rows = np.zeros((2, 5))
    rows[1, 0] = 1
    before, after = odd_names.probabilities(pd.DataFrame(rows, columns=odd_names.feature_names))
    expected = (after[1] / after[0]) / (before[1] / before[0])
    assert table(Summary(odd_names))["<script>"][2] == pytest.approx(expected, rel=1e-3)


def test_a_multinomial_odds_ratio_is_against_the_other_classes(multinomial):
    rows = pd.DataFrame([[5.0, 3.0], [6.0, 3.0]], columns=multinomial.feature_names)
    before, after = (p[2] / np.sqrt(p[0] * p[1]) for p in multinomial.probabilities(rows))
    shown = table(Summary(multinomial))["sepal length (cm) [virginica]"]
    assert shown[2] == pytest.approx(after / before, rel=1e-3)


def test_the_values_are_enough_to_predict(lasso, diabetes):
    values, X = json.loads(json.dumps(Summary(lasso).to_dict(), allow_nan=False)), diabetes[0]
    assert (values["lam"], values["family"], values["rows"]) == (lasso.lam, "gaussian", 442)
    np.testing.assert_allclose(X @ pd.Series(values["coefficients"]) + values["intercept"], lasso.predict(X))


def test_multinomial_values_go_by_class(multinomial):
    values = json.loads(json.dumps(Summary(multinomial).to_dict(), allow_nan=False))
    assert values["coefficients"]["sepal width (cm)"]["virginica"] == multinomial.coef[2, 1]
    assert values["intercept"]["setosa"] == multinomial.intercept[0]


def test_a_missing_standard_error_is_null_and_not_printed(lasso):
    summary = Summary(replace(lasso, held_out_error=replace(lasso.held_out_error, se=np.nan)))
    assert summary.to_dict()["held_out_error"]["se"] is None
    assert "nan" not in summary


def test_fifty_thousand_features_fit_a_screen(wide):
    summary = Summary(wide)
    assert len(summary.splitlines()) < 40
    assert "and 49,980 smaller coefficients" in summary
    assert len(summary.to_dict()["coefficients"]) == 50_000
