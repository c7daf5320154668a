"""Tables at lam=0 against R's, which fixtures/inference.R wrote."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.analysis.inference import estimates, sandwich

FIXTURES = Path(__file__).parents[2] / "fixtures"
DATA, VALUES = (pd.read_csv(FIXTURES / f"inference_{name}.csv") for name in ("data", "values"))
X = DATA[["x", "arm"]]
FITS = {
    "gaussian": (sh.Ridge(lam=0), DATA["number"], {}),
    "logistic": (sh.LogisticRegression(lam=0), DATA["label"], {}),
    "poisson": (sh.PoissonRegression(lam=0), DATA["count"], {"exposure": DATA["years"]}),
    "negative_binomial": (
        sh.NegativeBinomialRegression(lam=0, dispersion=0.5),
        DATA["count"],
        {"exposure": DATA["years"]},
    ),
    "gamma": (sh.GammaRegression(lam=0), DATA["amount"], {}),
    "cox": (sh.CoxRegression(lam=0), DATA[["week", "label"]], {}),
}


def table(family, **more):
    model, y, beside = FITS[family]
    return sh.infer(model, X, y, **beside, **more)


def assert_same(ours, fit, columns=("estimate", "se")):
    expected = VALUES.loc[VALUES["fit"] == fit, list(columns)]
    np.testing.assert_allclose(ours.dropna(subset="estimate")[list(columns)], expected, rtol=2e-5)


@pytest.mark.parametrize("family", FITS)
def test_the_classical_table_is_that_of_lm_glm_or_coxph(family):
    assert_same(table(family), family, ("estimate", "se", "p_value"))


@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson"])
def test_robust_errors_are_hc2(family):
    assert_same(table(family, errors="robust"), f"{family} robust")


def test_robust_errors_take_weights_of_any_size_as_sampling_weights():
    assert_same(table("gaussian", errors="robust", sample_weight=1000 * DATA["years"]), "gaussian weighted")


def test_clustered_errors_are_cr2():
    assert_same(table("gaussian", clusters=DATA["site"]), "gaussian clustered")


def test_cox_scores_are_coxphs_with_ties_strata_weights_and_clusters(monkeypatch):
    def without_leverage(fit, contrasts, clusters, power):
        return sandwich.robust_spreads(fit, contrasts, clusters, 0.0)

    monkeypatch.setattr(estimates, "robust_spreads", without_leverage)
    found = table("cox", groups=DATA["site"], strata=DATA["half"], sample_weight=DATA["years"])
    assert_same(found, "cox clustered")


def test_a_category_has_contrasts_with_its_first_level_and_the_f_test():
    found = table("gaussian", of="arm")
    assert found["term"].tolist() == ["arm=b", "arm=c", "arm"]
    assert found["against"][:2].tolist() == ["a", "a"]
    assert found["p_value"][2] == pytest.approx(VALUES["p_value"].iloc[-1])


def test_the_table_has_the_models_own_coefficients_and_errors():
    for model in (sh.HuberRegression(lam=0), sh.TweedieRegression(lam=0)):
        found = sh.infer(model.fit(X, DATA["count"]), X, DATA["count"]).dropna(subset="estimate")
        np.testing.assert_allclose(found["estimate"], [model.intercept_, *model.coef_], rtol=1e-6)
        np.testing.assert_allclose(found["se"], model.model_.standard_errors[0], rtol=1e-6)


def test_each_class_is_set_against_the_first():
    # With one two-level column, each log odds ratio and its variance come from four counts.
    counts = pd.crosstab(DATA["label"], DATA["arm"]).to_numpy()
    found = sh.infer(sh.LogisticRegression(lam=0), DATA[["label"]], DATA["arm"], of="label")
    assert found["output"][:2].tolist() == ["b against a", "c against a"]
    odds = counts[1] / counts[0]
    np.testing.assert_allclose(found["ratio"][:2], odds[1:] / odds[0], rtol=1e-6)
    np.testing.assert_allclose(
        found["se"][:2] ** 2, (1 / counts).sum(0)[1:] + (1 / counts)[:, 0].sum(), rtol=1e-6
    )


def test_each_of_several_targets_has_its_own_table():
    found = sh.infer(sh.Ridge(lam=0), X, DATA[["amount", "number"]])
    assert_same(found[found["output"] == "number"], "gaussian", ("estimate", "se", "p_value"))
