"""Agreement with R's glmnet and survival, whose numbers tests/fixtures/glmnet.R stored."""

import numpy as np
import pytest
from peers.stored import (
    BOUNDS,
    BY_FAMILY,
    CENSORED,
    COUNTING,
    FACTORS,
    FOLDS,
    LAMS,
    OFFSET,
    STRATA,
    TARGETS,
    THEIRS,
    WEIGHTS,
    D,
    X,
    Y,
)

import shrinkage as sh


def rescaled(alpha, s_y):
    """Our arguments where glmnet divides its L2 term by s_y and we do not."""
    total = alpha + (1 - alpha) / s_y
    return {"l1_ratio": alpha / total, "lams": LAMS * total}


CASES = {
    "lasso": (Y, "gaussian", WEIGHTS),
    "elastic net": (Y, "gaussian", {"l1_ratio": 0.4, **WEIGHTS}),
    "ridge": (Y, "gaussian", {"l1_ratio": 0, "lams": LAMS / Y.std()}),
    "raw lasso": (Y, "gaussian", {"standardize": False}),
    "raw elastic net": (Y, "gaussian", {"standardize": False, **rescaled(0.4, Y.std())}),
    "factors": (Y, "gaussian", {"penalty_factor": FACTORS / FACTORS.mean()}),
    "binomial": (D["label"], "binomial", {"l1_ratio": 0.7, **WEIGHTS, **OFFSET}),
    "binomial ridge": (D["label"], "binomial", {"l1_ratio": 0}),
    "proportions": (D["successes"] / D["trials"], "binomial", {"trials": D["trials"]}),
    "multinomial": (D["class"], "multinomial", {"l1_ratio": 0.8, **WEIGHTS}),
    "grouped multinomial": (D["class"], "multinomial", {"grouped": True, **WEIGHTS}),
    "grouped multinomial net": (D["class"], "multinomial", {"grouped": True, "l1_ratio": 0.5}),
    "poisson": (D["count"], "poisson", WEIGHTS | OFFSET),
    "poisson net": (D["count"], "poisson", {"l1_ratio": 0.3}),
    "gamma": (D["amount"], "gamma", WEIGHTS),
    "negative binomial": (D["count"], "negative_binomial", {"dispersion": 0.5, **OFFSET}),
    "multigaussian": (TARGETS, "multigaussian", WEIGHTS),
    "multigaussian net": (TARGETS, "multigaussian", rescaled(0.5, 1 / np.sqrt(TARGETS.var(0).mean()))),
    "cox breslow": (CENSORED, "cox", {"ties": "breslow", **WEIGHTS}),
    "cox efron": (CENSORED, "cox", WEIGHTS),
    "start-stop breslow": (COUNTING, "cox", {"ties": "breslow", "l1_ratio": 0.6, **OFFSET, **STRATA}),
    "start-stop efron": (COUNTING, "cox", {"l1_ratio": 0.6, **OFFSET, **STRATA}),
    "bounded gaussian": (Y, "gaussian", BOUNDS),
    "bounded binomial": (D["label"], "binomial", BOUNDS),
    "bounded cox": (CENSORED, "cox", BOUNDS),
    "non-negative poisson": (D["count"], "poisson", {"lower": 0}),
    **{f"relaxed {family}": (y, family, {"relax": 0.0}) for family, y in BY_FAMILY.items()},
    **{f"blended {family}": (y, family, {"relax": 0.25}) for family, y in BY_FAMILY.items()},
}


@pytest.mark.parametrize("name", CASES)
def test_coefficients_agree_with_glmnet(name):
    y, family, options = CASES[name]
    path = sh.fit_path(X, y, family, **{"lams": LAMS} | options, tol=1e-10)
    np.testing.assert_allclose(path.coefs.ravel(), THEIRS[name], rtol=0, atol=1e-4)
    if f"{name} intercepts" in THEIRS:
        ours = path.intercepts
        ours = ours - ours.mean(1, keepdims=True) if family == "multinomial" else ours
        np.testing.assert_allclose(ours.ravel(), THEIRS[f"{name} intercepts"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("family", BY_FAMILY)
def test_held_out_error_agrees_with_cv_glmnet(family):
    cv = sh.cv_path(X, BY_FAMILY[family], family, lams=LAMS, cv=FOLDS, tol=1e-10)
    scale = 2 if family == "binomial" else 1  # Its deviance is twice our log-loss.
    np.testing.assert_allclose(scale * cv.mean, THEIRS[f"cv {family}"], rtol=1e-5)
    np.testing.assert_allclose(scale * cv.se, THEIRS[f"cv se {family}"], rtol=1e-4)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_a_stratified_cox_model_agrees_with_survival(ties):
    model = sh.CoxRegression(0, ties=ties).fit(X, COUNTING, **WEIGHTS, **STRATA)
    np.testing.assert_allclose(model.coef_, THEIRS[f"coxph {ties}"], atol=1e-7)
    assert model.score(X, COUNTING, **WEIGHTS, **STRATA) == pytest.approx(THEIRS[f"concordance {ties}"][0])
    curves = model.predict_survival(X[:6], [0.5, 3, 7.5, 12, 30], strata=D["stratum"][:6])
    np.testing.assert_allclose(curves.ravel(), THEIRS[f"curves {ties}"], atol=1e-6)


def test_concordance_with_tied_times_agrees_with_survival():
    score = sh.CoxRegression(0).fit(X, CENSORED).score(X, CENSORED)
    assert score == pytest.approx(THEIRS["concordance plain"][0])
