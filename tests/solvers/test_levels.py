"""Categories with many levels, some nested in others, reach the optimum through a sparse Hessian."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from reference import Objective

import shrinkage as sh
from shrinkage.design import one_hot
from shrinkage.design.coded import CodedMatrix
from shrinkage.design.level_hessian import LevelHessian
from shrinkage.solvers import policy
from shrinkage.terms import matrix

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

rng = np.random.default_rng(1)
N = 400
PUPIL, TEACHER, AGE = rng.integers(0, 40, N), rng.integers(0, 24, N), rng.normal(size=N)
DEPARTMENT = TEACHER // 8
X = np.column_stack([np.eye(40)[PUPIL], AGE, np.eye(24)[TEACHER] * 3, np.eye(3)[DEPARTMENT]])
Y = rng.normal(size=40)[PUPIL] + rng.normal(size=24)[TEACHER] + DEPARTMENT + AGE + rng.normal(size=N)
WEIGHTS, LAMS = rng.integers(1, 4, N) / 2, np.geomspace(0.3, 1e-4, 30)
OPTIONS = {
    "lasso": {"l1_ratio": 1},
    "ridge": {"l1_ratio": 0},
    "bounded net": {"l1_ratio": 0.7, "lower": -0.2, "upper": 0.8},
    "no intercept": {"l1_ratio": 1, "fit_intercept": False, "standardize": False},
    "free columns": {"l1_ratio": 1, "penalty_factor": np.where(np.isin(np.arange(68), [40, 66]), 0.0, 1.0)},
}


@pytest.fixture(autouse=True)
def few_levels_are_many(monkeypatch):
    monkeypatch.setattr(one_hot, "_FEWEST_ENTRIES", 0)
    monkeypatch.setattr(matrix, "CODED_SAVING", -1)
    monkeypatch.setattr(policy, "_MANY_LEVELS", 10)


def test_the_sparse_hessian_is_the_gram_matrix_and_knows_the_parents():
    centre, scale = np.append(X.mean(0), -1), np.append(1 / X.std(0), 1)
    design = CodedMatrix(one_hot.as_coded_table(sp.csr_array(X))).design(np.arange(N), centre, scale)
    hessian = LevelHessian.of(design.take(np.arange(69), np.float64), WEIGHTS)
    Z = (np.column_stack([X, np.zeros(N)]) - centre) * scale
    assert np.allclose(np.eye(69) @ hessian, Z.T * WEIGHTS @ Z)
    parents = [(group, int(hessian.positions[column])) for group, column in hessian.parents.tolist()]
    assert parents == [(0, -1), (1, 65), (1, 66), (1, 67), (1, -1), (2, -1)]


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_path_reaches_the_optimum(family, name):
    y, options = 1.0 * (Y > 1) if family == "binomial" else Y, {"sample_weight": WEIGHTS, **OPTIONS[name]}
    path = sh.fit_path(sp.csr_array(X), y, family, lams=LAMS, **options)
    assert path.solvers[-1] == "levels" and path.gaps.max() <= 1e-4
    objective, lam = Objective(X, y, family, **options), LAMS[-1]
    excess = objective.value(path.coef(-1), path.intercepts[-1], lam) - objective.value(
        *objective.optimum(lam), lam
    )
    assert excess / objective.null <= path.gaps[-1] + 1e-8


@pytest.mark.parametrize("estimator", [sh.Lasso, sh.Ridge])
def test_an_estimator_equals_the_fit_from_a_dense_gram_matrix(estimator, monkeypatch):
    pupil = np.append(99, PUPIL[1:])  # One fold never sees this level.
    table = pl.DataFrame({"pupil": pupil, "teacher": TEACHER, "department": DEPARTMENT, "age": AGE})
    options = {"categorical": ["pupil", "teacher", "department"], "cv": 3, "tol": 1e-8}
    sparse = estimator(**options).fit(table, Y)
    monkeypatch.setattr(policy, "_MANY_LEVELS", 1000)
    dense = estimator(**options).fit(table, Y)
    assert (sparse.path_.solvers, dense.path_.solvers) == (("levels",), ("moments",))
    assert sparse.cv_.mean == pytest.approx(dense.cv_.mean, rel=1e-3)
    assert sparse.predict(table) == pytest.approx(dense.predict(table), abs=1e-7)


def test_levels_cannot_be_forced_on_numbers():
    with pytest.raises(sh.InputError, match="force names 'levels', which needs a large table of categories"):
        sh.fit_path(X, Y, force=("levels",))
