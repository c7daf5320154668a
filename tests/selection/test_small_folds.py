"""Folds on the whole fit's columns give the models that each fold's rows give alone."""

import numpy as np
import pandas as pd
import pytest
from reference import make

import shrinkage as sh
from shrinkage.selection import k_fold, small_folds
from shrinkage.selection.fold_fit import FoldFit

N = 120
FOLDS = [(np.flatnonzero(np.arange(N) % 4 != k), np.arange(k, N, 4)) for k in range(4)]
LAMS = np.geomspace(0.3, 0.002, 20)


@pytest.fixture
def handed_over(monkeypatch):
    """The numbers of the folds that went to their own solver."""
    numbers, fit_and_score = set(), FoldFit.fit_and_score

    def noted(fit, *arguments):
        numbers.add(fit.number)
        return fit_and_score(fit, *arguments)

    monkeypatch.setattr(FoldFit, "fit_and_score", noted)
    return numbers


def assert_as_if_alone(X, y, family, l1_ratio, weights=None, offset=None, **options):
    """Compares each fold's held-out predictions with those of a tight fit to its training rows."""
    weights, given = np.ones(N) if weights is None else weights, np.zeros(N) if offset is None else offset
    cv = sh.cv_path(
        X, y, family, l1_ratio, LAMS, FOLDS, sample_weight=weights, offset=offset, tol=1e-5, **options
    )
    assert cv.fold_gaps.max() <= 1e-5
    for train, test in FOLDS:
        rows = {"sample_weight": weights[train], "offset": given[train]}
        alone = sh.fit_path(X[train], y[train], family, l1_ratio, LAMS, tol=1e-10, **rows, **options)
        eta = alone.coefs @ X[test].T + alone.intercepts[:, None] + given[test]
        mean = np.exp(eta) if family == "poisson" else 1 / (1 + np.exp(-eta))
        np.testing.assert_allclose(cv.held_out.predictions[:, test], mean, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_each_fold_is_standardised_by_its_own_rows(family, l1_ratio, standardize, handed_over):
    (X, y), rng = make(family, N), np.random.default_rng(1)
    X[::4, 0] *= 4  # The first fold trains on a far smaller spread than the others.
    weights, offset = rng.uniform(0.5, 2, N), rng.normal(0, 0.3, N)
    assert_as_if_alone(X, y, family, l1_ratio, weights, offset, standardize=standardize)
    assert len(handed_over) < len(FOLDS)


def test_a_fold_that_holds_out_all_of_a_columns_spread_has_its_own_solver(handed_over):
    X, y = make("binomial", N)
    X[2, 1] = 1e6
    assert_as_if_alone(X, y, "binomial", 1.0)
    assert 2 in handed_over


def test_values_that_are_not_proved_are_solved_again(monkeypatch, handed_over):
    monkeypatch.setattr(small_folds, "_CAUTION", 1e4)
    assert_as_if_alone(*make("binomial", N), "binomial", 1.0)
    assert handed_over


@pytest.mark.parametrize("proportions", [False, True])
def test_a_table_of_categories_has_the_errors_of_separate_folds(monkeypatch, proportions):
    X, y = make("proportions" if proportions else "binomial", N, 40)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abc"))[np.arange(N) // 7 % 3])
    options = {"cv": FOLDS, "trials": np.full(N, 8) if proportions else None}
    ours = sh.cv_path(table, y, "binomial", **options)
    monkeypatch.setattr(k_fold, "suit_small_folds", lambda *_: False)
    separate = sh.cv_path(table, y, "binomial", **options)
    np.testing.assert_allclose(ours.fold_errors, separate.fold_errors, rtol=2e-3)
    assert (ours.null_mean, ours.null_se) == pytest.approx((separate.null_mean, separate.null_se))
