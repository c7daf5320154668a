"""What saves memory on large data changes no result. The limits are lowered so that small data meets them."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Objective, fixed_folds, make

import shrinkage as sh
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.in_place import InPlaceBlock
from shrinkage.problem import certificate

LAMS = np.geomspace(0.1, 1e-3, 20)


@pytest.mark.parametrize("kept", [0, 3e4, 1e9])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_certificate_made_in_runs_of_rows_is_the_independent_one(family, container, kept, monkeypatch):
    monkeypatch.setattr(certificate, "_CACHED", 1)
    monkeypatch.setattr(certificate, "_KEPT", kept)
    X, y = make(family, 400, 6, density=0.5)
    weights = np.random.default_rng(0).choice([0, 0.5, 2], len(y), p=[0.1, 0.5, 0.4])
    path = sh.fit_path(container(X), y, family, 1.0, LAMS, sample_weight=weights, tol=1e-3)
    objective = Objective(X, y, family, 1.0, weights)
    gaps = [objective.gap(path.coef(i), path.intercepts[i], lam) for i, lam in enumerate(LAMS)]
    assert 1e-9 < max(gaps) <= 1e-3
    np.testing.assert_allclose(path.gaps, gaps, rtol=1e-3, atol=1e-11)


def test_runs_of_rows_allow_for_offsets_and_the_saturated_loss(monkeypatch):
    X, y = make("proportions", 400, 6)
    given = {"offset": np.random.default_rng(0).normal(size=len(y)), "trials": np.full(len(y), 8)}
    whole = sh.fit_path(X, y, "binomial", 1.0, LAMS, **given)
    monkeypatch.setattr(certificate, "_CACHED", 1)
    in_runs = sh.fit_path(X, y, "binomial", 1.0, LAMS, **given)
    np.testing.assert_allclose(in_runs.gaps, whole.gaps, atol=1e-12)
    np.testing.assert_allclose(in_runs.training_error, whole.training_error, rtol=1e-10)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
def test_columns_read_in_place_give_what_a_copy_gives(family, l1_ratio, monkeypatch):
    X, y = make(family, 300, 60)
    X = np.clip(10 * X, -120, 120).astype(np.int8)
    given = X, y, family, l1_ratio, LAMS[:8], fixed_folds(len(y))
    copied = sh.cv_path(*given, tol=1e-8)
    made, build = [], InPlaceBlock.__init__
    monkeypatch.setattr(InPlaceBlock, "__init__", lambda *given: made.append(build(*given)))
    monkeypatch.setattr(DenseMatrix, "memory_budget", property(lambda matrix: 1.0))
    in_place = sh.cv_path(*given, tol=1e-8)
    assert made
    np.testing.assert_allclose(in_place.mean, copied.mean, rtol=1e-5)
    np.testing.assert_allclose(in_place.path.coefs, copied.path.coefs, atol=1e-5)
