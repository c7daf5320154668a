"""Folds that are solved together get the models that each would get alone."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from reference import make

import shrinkage as sh
from shrinkage.problem.certificate import certify
from shrinkage.selection import stopping
from shrinkage.selection.joint_folds import JointFolds
from shrinkage.selection.tall_folds import TallFolds

ALONE = {"force": ("working_set",)}
ROWS = 12_000


@pytest.fixture
def solved(monkeypatch):
    """Each shortcut that runs, with its segments: on all rows, and then for each fold."""
    calls = []
    for kind in (TallFolds, JointFolds):

        def solve(self, lams, tol, solve=kind.solve):
            calls.append((self, solve(self, lams, tol)))
            return calls[-1][1]

        monkeypatch.setattr(kind, "solve", solve)
    return calls


def tall_table(family):
    """A skewed column, gaps, and levels so rare that some folds lack them."""
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, ROWS))
    level = rng.integers(0, 4, ROWS)
    level[:40] = [4] * 30 + [5] * 9 + [6]
    eta = 0.8 * a - 0.4 * b + rng.normal(size=7)[level] / 2 - 1
    y = {
        "binomial": eta + rng.logistic(size=ROWS) > 0,
        "gamma": rng.gamma(3, np.exp(eta)),
        "tweedie": rng.poisson(np.exp(eta)) * rng.gamma(3, 10, ROWS),
    }.get(family, rng.poisson(np.exp(eta)))
    b = pl.Series(np.where(rng.random(ROWS) < 0.1, np.nan, b), nan_to_null=True)
    levels = "l" + pl.Series(level).cast(pl.String)
    return pl.DataFrame({"a": a, "b": b, "skewed": rng.lognormal(0, 1.5, ROWS), "level": levels}), y


@pytest.mark.parametrize(
    ("family", "l1_ratio", "options"),
    [
        ("binomial", 0, {}),
        ("binomial", 1, {"penalty_factor": {"a": 0}, "lower": {"b": -0.2}}),
        ("poisson", 1, {"exposure": np.linspace(0.5, 2, ROWS)}),
        ("poisson", 0.5, {"feature_groups": "columns"}),
        ("gamma", 0, {"sample_weight": np.arange(ROWS) % 9, "fit_intercept": False}),
        ("tweedie", 1, {"standardize": False}),
        ("negative_binomial", 0, {"dispersion": 0.5}),
    ],
)
def test_a_tall_fold_is_as_near_its_optimum_as_its_gap_says(solved, family, l1_ratio, options):
    (X, y), lams = tall_table(family), np.append(np.geomspace(0.2, 1e-4, 5), [9e-5, 8e-5, 7e-5])
    cv = sh.cv_path(X, y, family, l1_ratio, lams, cv=5, **options)
    ((shortcut, folds),) = solved
    assert np.isfinite([fold.gaps for fold in folds])[:, :5].mean() > 0.8
    assert cv.fold_gaps.max() <= 1e-4

    for solver, fold in zip(shortcut.shared.solvers, folds, strict=True):
        solver.rewind()
        optima = [one for segment in solver.solve(lams, 1e-9) for one in objectives(solver, segment)]
        np.testing.assert_array_less(objectives(solver, fold) - optima, fold.gaps + 1e-12)
    alone = sh.cv_path(X, y, family, l1_ratio, lams, cv=5, tol=1e-7, **options, **ALONE)
    np.testing.assert_allclose(cv.mean, alone.mean, rtol=3e-4)
    np.testing.assert_allclose(cv.path.training_error, alone.path.training_error, rtol=1e-3)


def objectives(solver, segment):
    penalties = solver.scaling.penalty.take(segment.columns).value(segment.theta, segment.lams)
    losses = certify(solver.problem, segment.columns, segment.theta, segment.lams).losses
    return losses + penalties / solver.null_loss


def test_a_fold_that_hides_a_huge_outlier_is_fitted_alone(solved):
    X, y = make("binomial", ROWS, 4)
    X[0, 0], lams = 1e9, [0.1, 0.001]
    cv, alone = (sh.cv_path(X, y, "binomial", 0, lams, cv=4, **force) for force in ({}, ALONE))
    assert len(solved) == 1
    np.testing.assert_allclose(cv.fold_errors, alone.fold_errors, rtol=1e-3)


@pytest.mark.parametrize(
    ("columns", "container", "options"),
    [
        (5, np.asarray, {}),
        (70, np.asarray, {"fit_intercept": False}),
        (70, sp.csr_array, {"standardize": False}),
    ],
)
def test_many_classes_get_each_folds_own_ridge(solved, columns, container, options):
    (X, y), lams = make("multinomial", 203, columns), np.geomspace(1, 1e-3, 5)
    options |= {"sample_weight": 1 + np.arange(len(y)) % 3, "cv": 4, "tol": 1e-7}
    cv, alone = (
        sh.cv_path(container(X), y, "multinomial", 0, lams, **options, **force) for force in ({}, ALONE)
    )
    assert len(solved) == 1
    assert cv.fold_gaps.max() <= 1e-9
    np.testing.assert_allclose(cv.fold_errors, alone.fold_errors, rtol=1e-3)


def test_the_bounds_for_nearly_separable_classes_cover_their_certificates(solved):
    X = np.random.default_rng(0).lognormal(0, 2, (600, 2))
    y, lams = np.digitize(X[:, 0], [0.5, 2, 8]), np.geomspace(1e-2, 1e-10, 9)
    cv = sh.cv_path(X, y, "multinomial", 0, lams, cv=3)
    ((shortcut, folds),) = solved
    assert cv.fold_gaps.max() <= 1e-6
    for solver, fold in zip(shortcut.solvers, folds, strict=True):
        proof = certify(solver.problem, fold.columns, fold.theta, lams)
        np.testing.assert_array_less(proof.gaps, fold.gaps + 1e-9)


@pytest.mark.parametrize("order", ["C", "F"])
def test_standardised_indicators_give_the_folds_that_each_would_get_alone(solved, order):
    rng = np.random.default_rng(0)
    X = np.hstack([*(np.eye(25)[rng.integers(0, 25, ROWS)] for _ in range(2)), rng.normal(size=(ROWS, 1))])
    y, lams = X @ rng.normal(0, 0.5, 51) + rng.logistic(size=ROWS) > 0, [1e-2, 1e-3]
    X = np.asarray((X - X.mean(0)) / X.std(0) + 3, order=order)
    cv, alone = (sh.cv_path(X, y, "binomial", 1, lams, cv=6, **force) for force in ({}, ALONE))
    ((shortcut, folds),) = solved
    assert not shortcut.design.dense
    assert np.isfinite([fold.gaps for fold in folds]).all()
    np.testing.assert_allclose(cv.fold_errors, alone.fold_errors, rtol=5e-4)


def test_ridge_on_many_targets_finds_the_least_error_from_few_values():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 50))
    y = X @ rng.normal(size=(50, 200)) + 10 * rng.normal(size=(120, 200))
    coarse = sh.cv_path(X, y, l1_ratio=0, cv=3)
    fine = sh.cv_path(X, y, l1_ratio=0, lams=coarse.lam_min * np.geomspace(4, 1 / 4, 15), cv=3)
    assert len(coarse.lams) < 20
    assert coarse.mean.min() - fine.mean.min() < fine.se[fine.index_min] / 10


@pytest.mark.parametrize(("family", "shape"), [("multinomial", (150, 8)), ("poisson", (1300, 40))])
def test_a_coarse_grid_finds_the_values_that_the_full_one_does(monkeypatch, family, shape):
    X, y = make(family, *shape)
    coarse = sh.cv_path(X, y, family, 0, cv=4)
    monkeypatch.setattr(stopping, "_RIDGE_STRIDE", 1)
    full = sh.cv_path(X, y, family, 0, cv=4)
    assert len(coarse.lams) < len(full.lams) / 3
    assert (np.diff(coarse.lams) < 0).all()
    at = np.abs(np.log(coarse.lams[:, None] / full.lams)).argmin(1)
    shared = np.isclose(coarse.lams, full.lams[at])
    np.testing.assert_allclose(coarse.mean[shared], full.mean[at[shared]], rtol=2e-3)
    assert coarse.mean.min() - full.mean.min() < full.se[full.index_min] / 50
    assert 0 <= at[coarse.index_1se] - full.index_1se <= 2
