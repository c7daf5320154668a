"""The quick solvers are right on their own. The working-set solver would repair their mistakes."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import LOG_LINK, Objective, make

import shrinkage as sh
from shrinkage.api.memory_engine import prepare
from shrinkage.kernels.active_set_loop import WORST_PIVOT
from shrinkage.path.grid import automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.interpolant import Interpolant, first_piece
from shrinkage.path.retries import Retries
from shrinkage.path.warm_start import null_start
from shrinkage.solvers.policy import Method
from shrinkage.solvers.predictor_corrector import PredictorCorrector
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "sparse": sp.csc_array}


def corrected(X, y, lams=None, sample_weight=None, offset=None, **options):
    """The values, coefficients and intercepts that the predictor-corrector alone gives, in two calls."""
    data = prepare(Observations(X, y, sample_weight, offset), ModelSpec(**options)).data
    solver = InMemorySolver(data, lambda: data.everything, Method.WORKING_SET)
    problem, columns = solver.problem, np.arange(X.shape[1] + 1)
    lams = automatic_grid(solver, 1e-3)[1:] if lams is None else np.array(lams)
    corrector = PredictorCorrector(problem, columns, null_start(problem).null.on(columns)[0, 0])
    theta = np.concatenate(
        [corrector.solve(part, 1e-6 * problem.null_loss) for part in np.array_split(lams, 2)]
    )
    coefs, intercepts = solver.scaling.to_user(columns, theta[:, None])
    assert len(theta) == len(lams)
    return lams, coefs, intercepts


def assert_optimal(objective, lam, coef, intercept):
    best = objective.value(*objective.optimum(lam), lam)
    assert abs(objective.value(coef, intercept, lam) - best) <= 1e-6 * objective.null


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_corrector_meets_an_independent_gap_at_every_value(family, l1_ratio, layout):
    X, y = make(family, 333, 45, density=0.3)
    X[:, 1] += 2  # A sparse column that skips no row.
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    path = corrected(LAYOUTS[layout](X), y, sample_weight=weights, family=family, l1_ratio=l1_ratio)
    objective = Objective(X, y, family, l1_ratio, weights)
    assert max(objective.gap(coef, b, lam) for lam, coef, b in zip(*path, strict=True)) <= 1e-5


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("layout", ["rows", "sparse"])
def test_the_corrector_leaps_to_distant_values_with_offsets_and_free_features(layout, intercept):
    X, y = make("binomial", 150, 10, density=0.5)
    options = {"penalty_factor": np.array([0, 3, *[1] * 8], float), "fit_intercept": intercept}
    offset = np.random.default_rng(2).normal(size=len(y)) / 2
    path = corrected(LAYOUTS[layout](X), y, [2e-2, 1e-4], offset=offset, family="binomial", **options)
    for solution in zip(*path, strict=True):
        assert_optimal(Objective(X, y, "binomial", 1.0, offset=offset, **options), *solution)


@pytest.mark.parametrize("family", LOG_LINK)
def test_the_corrector_serves_every_family_of_counts_and_amounts(family):
    X, y = make(family, 100, 6)
    options = {"dispersion": 0.5} if family == "negative_binomial" else {}
    lams, coefs, intercepts = corrected(X, y, family=family, **options)
    assert_optimal(Objective(X, y, family, 1.0, **options), lams[60], coefs[60], intercepts[60])


def test_an_interpolant_gives_the_closed_form_of_ridge_between_its_points():
    spectrum = np.geomspace(1e-5, 10, 30)
    lams = first_piece(np.geomspace(1, 1e-6, 201))
    curve = Interpolant(lams[0], lams[-1], lambda nodes: spectrum / (spectrum + nodes[:, None]))
    assert 99 <= len(lams) <= 101
    np.testing.assert_allclose(curve.at(lams), spectrum / (spectrum + lams[:, None]), atol=2e-5)
    assert len(curve.at(lams[-1] * np.array([1.0, 0.9]))) == 1


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_a_sparse_ridge_path_is_interpolated_and_still_certified(family):
    X, y = make(family, 1500, 1200, density=0.005)
    path = sh.fit_path(sp.csr_array(X), y, family, 0.0, np.geomspace(1, 1e-2, 100))
    assert "interpolant" in path.solvers
    objective = Objective(X, y, family, 0.0)
    assert (
        max(objective.gap(path.coef(i), path.intercepts[i], path.lams[i]) for i in range(0, 100, 7)) <= 1e-6
    )


def test_columns_that_join_a_kept_factor_get_its_ridge():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(150, 200)), 2, axis=1)
    data = prepare(Observations(X, X @ rng.normal(size=400)), ModelSpec(l1_ratio=0.05)).data
    solver = InMemorySolver(data, lambda: data.everything, Method.WORKING_SET)
    corrector = PredictorCorrector(solver.problem, np.arange(401), np.zeros(401))
    for lam in automatic_grid(solver, 1e-2)[1:40]:
        theta = corrector.solve(np.array([lam]), 1e-7)[0]
        # Equal columns have equal coefficients, and the ridge alone keeps their factor from being singular.
        np.testing.assert_allclose(theta[:-1:2], theta[1::2], atol=1e-6)
        assert corrector.loops[0].solver.factor.state[WORST_PIVOT] > 0.01
    assert np.count_nonzero(theta) > 200


def test_a_value_whose_gradient_is_not_a_number_is_given_up_after_three_tries():
    retries, lost = Retries(16, True, 16), np.full((1, 1, 5), np.nan)
    assert [retries.assess(np.array([np.nan]), 0, lost, False)[0] for _ in range(3)] == [0, 0, 1]
