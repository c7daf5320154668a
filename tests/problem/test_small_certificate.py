"""The one-call certificate gives what the general one does, near the optimum and far from it."""

import numpy as np
import pytest
from reference import make

from shrinkage.api.memory_engine import prepare
from shrinkage.path.grid import automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import join
from shrinkage.problem.certificate import certify
from shrinkage.problem.small_certificate import SmallCertifier
from shrinkage.solvers.policy import Method
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


def solver_of(family, order="C", **options):
    """A solver on two thirds of some weighted rows, with an offset and an empty column."""
    X, y = make(family, 90, 21)
    X[:, 3], rng = 0.0, np.random.default_rng(0)
    given = Observations(np.asarray(X, order=order), y, rng.uniform(0.5, 2, 90), rng.normal(0, 0.3, 90))
    data = prepare(given, ModelSpec(family, **options)).data
    return InMemorySolver(data, lambda: data.sample(np.flatnonzero(np.arange(90) % 3)), Method.WORKING_SET)


@pytest.mark.parametrize(("l1_ratio", "order"), [(1.0, "C"), (0.4, "F"), (0.0, "C")])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_it_agrees_with_the_general_certificate(family, fit_intercept, l1_ratio, order):
    solver = solver_of(family, order, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    problem, lams = solver.problem, automatic_grid(solver, 0.05)[::5]
    path = join(solver.solve(lams, 1e-4))
    assert SmallCertifier.suits(problem, lams)
    for theta in (path.theta, 0.7 * path.theta[::-1]):
        ours = SmallCertifier(problem).certify(path.columns, theta, lams)
        general = certify(problem, path.columns, theta, lams)
        for name in ("gaps", "losses", "gradient"):
            np.testing.assert_allclose(getattr(ours, name), getattr(general, name), rtol=1e-9, atol=1e-13)


def test_a_solution_that_is_not_finite_gets_no_proof():
    problem, theta = solver_of("binomial").problem, np.zeros((4, 1, 22))
    theta[1, 0, 0], theta[2, 0, -1] = np.nan, np.inf
    gaps = SmallCertifier(problem).certify(np.arange(22), theta, np.full(4, 10.0)).gaps
    assert not (gaps[1:3] < 1).any()


@pytest.mark.parametrize(
    "options", [{"penalty_factor": np.arange(21.0)}, {"lower": 0}, {"feature_groups": np.arange(21) // 3}]
)
def test_it_leaves_other_penalties_to_the_general_one(options):
    assert not SmallCertifier.suits(solver_of("binomial", **options).problem, np.geomspace(1, 0.1, 20))
