"""Huber's loss in any units, with gross outliers, and where nearly every row is in the tails."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Objective, make

import shrinkage as sh
from shrinkage.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize(("unit", "origin"), [(1e-8, 0), (1e7, 0), (1, 1e9)])
def test_the_fit_follows_the_units_and_origin_of_y(unit, origin):
    X, y = make("huber")
    plain = sh.fit_path(X, y, "huber", 0.7, threshold=2, tol=1e-9)
    moved = sh.fit_path(X, y * unit + origin, "huber", 0.7, threshold=2 * unit, tol=1e-9)
    np.testing.assert_allclose(moved.lams / unit, plain.lams, rtol=1e-5)
    np.testing.assert_allclose(moved.coefs / unit, plain.coefs, atol=1e-4)


def test_a_threshold_beyond_every_residual_gives_least_squares():
    X, y = make("huber")
    huber, squares = (
        sh.fit_path(X, y, family, 0.5, [0.3], tol=1e-10, **own)
        for family, own in (("huber", {"threshold": 1e6}), ("gaussian", {}))
    )
    np.testing.assert_allclose(huber.coefs, squares.coefs, atol=1e-6)


@pytest.mark.parametrize("size", [1e4, 1e9])
def test_how_far_out_an_outlier_lies_changes_nothing(size):
    X, y = make("huber")
    near, far = (
        sh.fit_path(X, np.append(first, y[1:]), "huber", lams=np.geomspace(1, 0.01, 10), threshold=2)
        for first in (200, size)
    )
    np.testing.assert_allclose(far.coefs, near.coefs, atol=5e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    ("n", "p", "container"), [(200, 8, np.asarray), (60, 90, np.asarray), (200, 50, sp.csc_array)]
)
def test_a_threshold_far_inside_the_noise_still_reaches_the_optimum(n, p, container, l1_ratio):
    X, y = make("huber", n, p, density=0.5)
    path = sh.fit_path(container(X), y, "huber", l1_ratio, threshold=0.1)
    objective, lam = Objective(X, y, "huber", l1_ratio, threshold=0.1), path.lams[70]
    best = objective.value(*objective.optimum(lam), lam)
    assert path.gaps.max() <= 1e-4
    assert (
        objective.value(path.coef(70), path.intercepts[70], lam) - best
        <= (path.gaps[70] + 1e-8) * objective.null
    )


def test_with_no_penalty_a_rare_level_in_the_tails_is_not_separation():
    X, y = make("huber")
    X[:, 0], y[:2] = np.arange(len(y)) < 2, [300, -300]
    path, objective = sh.fit_path(X, y, "huber", lams=[0], threshold=1), Objective(X, y, "huber")
    best = objective.value(*objective.optimum(0), 0)
    assert objective.value(path.coef(0), path.intercepts[0], 0) == pytest.approx(best, rel=1e-8)


def test_the_threshold_is_1_345_deviations_of_the_noise_whatever_the_outliers():
    rng = np.random.default_rng(0)
    mean = 50 * rng.normal(size=40_000)
    y = mean + 3 * rng.normal(size=40_000) + 1e6 * (np.arange(40_000) < 100)
    huber, weights = FAMILIES["huber"], np.full(40_000, 1 / 40_000)
    assert huber.estimate_shape(y, mean, weights) == pytest.approx(1.345 * 3, rel=0.02)
    assert huber.pilot(y, weights).shape == pytest.approx(1.345 * 50, rel=0.02)
    assert huber.estimate_shape(y, y, weights) > 0
