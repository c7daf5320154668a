"""Where many solutions are equally good, every solver and every start gives the same one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import shrinkage as sh

LAMS = np.geomspace(0.05, 0.001, 25)
METHODS = ["gram", "coordinate", "fista"]


def table(family, levels=6, classes=3):
    rng = np.random.default_rng(levels + classes)
    codes, x = rng.choice(levels, 400, p=softmax(np.arange(levels) / 5)), rng.normal(size=400)
    eta = rng.normal(size=(levels, classes))[codes] + x[:, None] * rng.normal(size=classes)
    y = {
        "gaussian": eta[:, 0] + rng.normal(size=400),
        "binomial": eta[:, 0] + rng.logistic(size=400) > 0,
        "multinomial": np.argmax(eta + rng.gumbel(size=eta.shape), 1),
        "cox": np.column_stack([rng.exponential(np.exp(-eta[:, 0])), np.ones(400)]),
    }[family]
    return pd.DataFrame({"town": [f"t{code}" for code in codes], "x": x}), y


def assert_one_answer(X, y, family, **options):
    options["tol"] = 1e-9
    path = sh.fit_path(X, y, family, lams=LAMS, **options)
    assert path.coef(-1).any()
    for method in METHODS:
        for at in (8, 16, 24):
            alone = sh.fit_path(X, y, family, lams=LAMS[[at]], force=(method,), **options)
            np.testing.assert_allclose(alone.coefs[0], path.coefs[at], atol=2e-4)
            np.testing.assert_allclose(alone.intercepts[0], path.intercepts[at], atol=2e-4)
    return path


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("levels", [4, 6])
def test_a_categorys_effects_do_not_depend_on_the_solver_or_the_start(family, levels):
    assert_one_answer(*table(family, levels), family)


@pytest.mark.parametrize(
    "options",
    [{"lower": -1.5, "upper": 2}, {"penalty_factor": {"town": 0}}, {"relax": 0.5}, {"standardize": False}],
    ids=lambda options: next(iter(options)),
)
def test_nor_do_they_under_other_options(options):
    assert_one_answer(*table("gaussian"), "gaussian", **options)


@pytest.mark.parametrize(("levels", "classes"), [(4, 3), (5, 3), (4, 4)])
def test_classes_and_levels_that_shift_together_have_one_answer(levels, classes):
    assert_one_answer(*table("multinomial", levels, classes), "multinomial")


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_a_path_has_no_jumps(family):
    path = sh.fit_path(*table(family), family, lams=np.linspace(0.05, 0.002, 400), tol=1e-8)
    assert np.abs(np.diff(path.coefs, axis=0)).max() < 0.03 * np.abs(path.coefs).max()


def test_the_canonical_answer_is_optimal_for_the_plain_indicators():
    X, y = table("multinomial", 4, 4)
    Z = np.column_stack([pd.get_dummies(X.town).to_numpy(float), X.x])
    ours, plain = (
        sh.fit_path(each, y, "multinomial", lams=LAMS, standardize=False, tol=1e-10) for each in (X, Z)
    )
    for at in (5, 24):
        shares = [softmax(Z @ path.coef(at).T + path.intercepts[at], axis=1) for path in (ours, plain)]
        np.testing.assert_allclose(*shares, atol=1e-5)
        assert np.abs(ours.coef(at)).sum() == pytest.approx(np.abs(plain.coef(at)).sum(), rel=1e-5)
