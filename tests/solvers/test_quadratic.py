"""The exact minimiser of a quadratic model, for the built-in penalties and for a new one."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from reference import make

from shrinkage.design.dense import DenseMatrix
from shrinkage.families import FAMILIES
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.penalties import Penalty, build_penalty
from shrinkage.problem.data import Data
from shrinkage.problem.formulation import Formulation
from shrinkage.solvers.gap_estimate import estimate_gaps_with_hessian
from shrinkage.solvers.policy import Method
from shrinkage.solvers.quadratic import minimise_quadratic

GROUPS, BOUNDS = np.array([0, 1, 0, 2, 1]), np.array([[-0.2] * 5, [0.1, np.inf, 0, 1, 1]])
PENALTIES = {
    "ridge": {"l1_ratio": 0.0},
    "lasso": {},
    "bounded net": {"l1_ratio": 0.5, "bounds": BOUNDS},
    "groups": {"groups": GROUPS},
    "bounded sparse groups": {"groups": GROUPS, "within_groups": 0.3, "bounds": BOUNDS},
}


def penalty_of(name):
    options = Formulation(family=FAMILIES["gaussian"], factors=np.ones(5), n_features=5, **PENALTIES[name])
    return options, build_penalty(options, 1.0, np.ones(5), 1.0, 1.0, 1.0)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("name", PENALTIES)
def test_each_problem_gets_the_convex_solvers_answer(name, coupled):
    (options, penalty), rng = penalty_of(name), np.random.default_rng(0)
    A = rng.normal(size=(30, 12 if coupled else 6))
    H, C, lams = A.T @ A / 30, rng.normal(size=(3, 2, 6)), np.array([0.6, 0.2, 0])
    found = minimise_quadratic(H, C, penalty, lams, np.zeros((3, 2, 6)))
    for theta, c, lam in zip(found, C, lams, strict=True):
        x = cp.Variable((2, 6))
        beta, ratio, limits = x[:, :5], options.l1_ratio, []
        norm = cp.sum(cp.abs(beta))
        if options.groups is not None:
            groups = sum(
                np.sqrt(np.sum(g == GROUPS)) * cp.norm(beta[:, g == GROUPS], "fro") for g in range(3)
            )
            norm = options.within_groups * norm + (1 - options.within_groups) * groups
        if options.bounds is not None:
            limits = [beta >= BOUNDS[:1], beta <= BOUNDS[1:].clip(max=1e3)]
        squares = cp.sum_squares(A @ (cp.vec(x, "C") if coupled else x.T)) / 60
        size = ratio * norm + (1 - ratio) * cp.sum_squares(beta) / 2
        problem = cp.Problem(cp.Minimize(squares - cp.sum(cp.multiply(c, x)) + lam * size), limits)
        best = problem.solve("CLARABEL")
        np.testing.assert_allclose(theta, x.value, atol=1e-3)
        x.value = theta
        assert problem.objective.value <= best + 1e-8


@pytest.mark.parametrize("name", PENALTIES)
def test_the_gap_estimate_vanishes_at_the_optimum_and_covers_the_distance_elsewhere(name):
    penalty, rng, lams = penalty_of(name)[1], np.random.default_rng(1), np.array([0.2, 0.2])
    Z, y = np.column_stack([rng.normal(size=(30, 5)), np.ones(30)]), rng.normal(size=30)
    H, C = Z.T @ Z / 30, (y @ Z / 30)[None, None]
    best = minimise_quadratic(H, C, penalty, lams, np.zeros((2, 1, 6)))
    theta = best * np.array([1, 0.8])[:, None, None]
    losses, gradient = ((y - theta[:, 0] @ Z.T) ** 2).mean(1) / 2, C - theta @ H
    projection, free = gradient * penalty.free, penalty.free
    gaps = estimate_gaps_with_hessian(
        FAMILIES["gaussian"], penalty, lams, theta, losses, gradient, H, projection, free
    ).gaps
    values = losses + penalty.value(theta, lams)
    assert abs(gaps[0]) < 1e-9
    assert gaps[1] >= values[1] - values[0] > 0


@dataclass(frozen=True)
class Lopsided(Penalty):
    """A lasso that charges three times as much for a negative coefficient. No solver knows of it."""

    def value(self, theta, lams):
        return lams * (np.maximum(theta, -3 * theta).sum(1) @ self.l1)

    def prox(self, z, steps):
        return (z - np.clip(z, -3 * steps * self.l1, steps * self.l1)).astype(z.dtype)

    def dual(self, gradient, lams, unpenalised):
        return super().dual(np.maximum(gradient, -gradient / 3), lams, unpenalised)

    def entry_lam(self, gradient):
        return super().entry_lam(np.maximum(gradient, -gradient / 3))


@pytest.mark.parametrize("force", [(), ("gram",), ("fista",), ("admm",)])
def test_a_new_penalty_needs_only_its_own_formulas(force):
    X, y = make("binomial", 80, 50)
    data = Data(
        family=FAMILIES["binomial"],
        factors=np.ones(50),
        n_features=50,
        matrix=DenseMatrix(X),
        y=1.0 * y[None],
        weights=np.ones(80),
        force=force,
    )
    solver = InMemorySolver(data, lambda: data.everything, Method.WORKING_SET)
    lasso = solver.scaling.penalty
    solver.scaling = replace(solver.scaling, penalty=Lopsided(lasso.l1, lasso.l2, 1.0))
    *_, last = solver.solve(np.array([0.05, 0.02]), 1e-8)
    found = np.zeros(50)
    found[last.columns[:-1]] = solver.scaling.to_user(last.columns, last.theta)[0][-1, 0]

    beta, intercept = cp.Variable(50), cp.Variable()
    eta = X @ beta + intercept
    loss = cp.sum(cp.logistic(eta) - cp.multiply(y, eta)) / 80
    cp.Problem(cp.Minimize(loss + 0.02 * X.std(0) @ cp.maximum(beta, -3 * beta))).solve("CLARABEL")
    assert last.gaps[-1] <= 1e-8
    assert found.min() < 0 < found.max()
    np.testing.assert_allclose(found, beta.value, atol=1e-3)
