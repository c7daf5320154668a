"""Each iterative step for a group penalty reaches the optimum with no exact solver to fall back on."""

import numpy as np
import pytest
from reference import Objective, make

import shrinkage as sh
from shrinkage.path.route import Route
from shrinkage.solvers import newton
from shrinkage.solvers.anderson import Anderson

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial", "multigaussian", "cox"])
@pytest.mark.parametrize("steps", [newton.AdmmSteps, newton.FistaSteps])
def test_group_steps_alone_reach_the_optimum(steps, family, l1_ratio, monkeypatch):
    monkeypatch.setattr(newton, "_stepper", lambda sub, careful: steps(sub, sub.penalty))
    monkeypatch.setattr("shrinkage.api.paths.choose_route", lambda *_: Route.WORKING_SET)
    X, y = make(family, 40, 60)
    rng = np.random.default_rng(3)
    groups = rng.integers(0, 20, 60)
    options = {
        "feature_groups": groups,
        "penalty_factor": rng.uniform(0.5, 2, 20)[groups],
        "sample_weight": rng.integers(0, 5, 40) / 2,
        "standardize": False,
    }
    path = sh.fit_path(X, y, family, l1_ratio, np.geomspace(0.5, 0.05, 20), **options)
    assert path.gaps.max() <= 1e-4
    objective, lam = Objective(X, y, family, l1_ratio, **options), path.lams[-1]
    best = objective.value(*objective.optimum(lam), lam)
    assert path.coef(19).any()
    assert objective.value(path.coef(19), path.intercepts[19], lam) - best <= 1e-4 * objective.null


def test_anderson_finds_a_fixed_point_that_plain_iteration_only_creeps_to():
    rates, targets = np.array([0.99, 0.5, -0.9]), np.array([[1.0, 2, 3], [0, 0, 0]])
    x = np.zeros((2, 3))
    anderson = Anderson(x)
    for _ in range(20):
        move = (1 - rates) * (targets - x)
        x, _ = anderson.mix(x + move, move)
    np.testing.assert_allclose(x, targets, atol=1e-4)
