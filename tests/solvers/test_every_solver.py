"""A table of solvers by problems. Each one that applies reaches the optimum, and the others are refused."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Objective, make

import shrinkage as sh
from shrinkage.kernels import dense_products

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

STEPS = ["gram", "coordinate", "conjugate", "admm", "fista"]
METHODS = ["moments", "row_space", "predictor_corrector", "interpolant", "kept_gram", *STEPS]
ANY_PENALTY = {"moments", "gram", "admm", "fista"}
RNG = np.random.default_rng(3)
GROUPS, WEIGHTS = RNG.integers(0, 15, 48), RNG.integers(1, 5, 40) / 2
UNEVEN = {"feature_groups": GROUPS, "penalty_factor": RNG.uniform(0.5, 2, 15)[GROUPS], "standardize": False}
BOX = {"lower": -0.03, "upper": np.where(np.arange(48) % 2, 0.05, np.inf)}
# Each penalty's options, and the methods that can solve it for least squares.
PENALTIES = {
    "ridge": ({"l1_ratio": 0}, set(METHODS) - {"kept_gram"}),
    "lasso": ({"l1_ratio": 1}, {*ANY_PENALTY, "coordinate", "predictor_corrector", "kept_gram"}),
    "bounded net": ({"l1_ratio": 0.8, **BOX}, {*ANY_PENALTY, "coordinate", "kept_gram"}),
    "groups": ({"l1_ratio": 1, **UNEVEN}, ANY_PENALTY),
    "sparse group net": ({"l1_ratio": 0.5, "within_groups": 0.4, **UNEVEN}, ANY_PENALTY),
    "bounded groups": ({"l1_ratio": 1, "feature_groups": GROUPS, "within_groups": 0.2, **BOX}, ANY_PENALTY),
}
# The methods that each family rules out.
FAMILIES = {
    "gaussian": set(),
    "binomial": {"moments", "kept_gram"},
    "multinomial": {"moments", "kept_gram", "predictor_corrector"},
    "cox": {"moments", "kept_gram", "predictor_corrector"},
    "huber": {"moments", "kept_gram"},
}
LAMS = np.geomspace(0.4, 0.04, 20)


def options_for(family, penalty):
    own = {"threshold": 2.0} if family == "huber" else {}
    return {"family": family, "sample_weight": WEIGHTS, **own, **PENALTIES[penalty][0]}


@cache
def least_value(family, penalty):
    objective = Objective(*make(family, 40, 48), **options_for(family, penalty))
    return objective, objective.value(*objective.optimum(LAMS[-1]), LAMS[-1])


def assert_optimal(path, family, penalty):
    objective, best = least_value(family, penalty)
    assert path.gaps.max() <= 1e-4
    assert path.coef(-1).any()
    excess = (objective.value(path.coef(-1), path.intercepts[-1], LAMS[-1]) - best) / objective.null
    assert excess <= path.gaps[-1] + 1e-9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_forced_solver_reaches_the_optimum_or_is_refused(family, penalty, method):
    X, y = make(family, 40, 48)
    options = options_for(family, penalty)
    if method not in PENALTIES[penalty][1] - FAMILIES[family]:
        with pytest.raises(sh.InputError, match=f"force names '{method}', which needs"):
            sh.fit_path(X, y, lams=LAMS, force=(method,), **options)
        return
    path = sh.fit_path(X, y, lams=LAMS, force=(method,), **options)
    assert method in path.solvers
    if method in STEPS:
        assert path.solvers == ("working_set", "newton", method)
    assert_optimal(path, family, penalty)


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_coordinate_descent_on_sparse_columns_for_one_value_or_many(family, count):
    X, y = make(family, 150, 60, density=0.4)
    path = sh.fit_path(sp.csc_array(X), y, family, 0.8, np.geomspace(0.02, 0.2, count), force=("coordinate",))
    objective = Objective(X, y, family, 0.8)
    assert (
        max(objective.gap(path.coef(i), path.intercepts[i], lam) for i, lam in enumerate(path.lams)) <= 1e-4
    )


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_a_kept_gram_matrix_follows_a_working_set_that_grows_and_changes(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3000)).cumsum(1)
    X = X[:, 8:] - X[:, :-8]
    y = X[:, ::40] @ rng.normal(size=75) + 20 * rng.normal(size=400)
    path = sh.fit_path(X, y, l1_ratio=l1_ratio, lams=np.geomspace(6, 0.1, 50))
    assert path.solvers == ("working_set", "kept_gram")
    objective = Objective(X, y, "gaussian", l1_ratio)
    assert max(objective.gap(path.coef(i), path.intercepts[i], path.lams[i]) for i in (10, 30, 49)) <= 1e-4


@pytest.mark.parametrize(
    ("force", "message"),
    [(("quick",), "no method"), (("admm", "fista"), "same job"), (("moments", "gram"), "alone")],
)
def test_unknown_and_conflicting_names_are_refused(force, message):
    with pytest.raises(sh.InputError, match=message):
        sh.fit_path(*make(), force=force)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("tile", dense_products.Tile, ids=lambda tile: tile.name)
class TestEveryDenseProduct:
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("shape", [(2, 5, 3), (16, 531, 300), (19, 37, 700)])
    def test_a_product_is_numpys(self, tile, order, dtype, shape):
        count, rows, terms = shape
        rng = np.random.default_rng(0)
        left, A = rng.normal(size=(count, terms)), np.asarray(rng.normal(size=(rows, terms)), dtype, order)
        with dense_products.forced(tile):
            assert dense_products.in_lanes(count) == (tile is not dense_products.Tile.NONE)
            found = dense_products.product(left, A)
        np.testing.assert_allclose(found, left @ A.T, atol=5e3 * np.finfo(dtype).eps)

    @pytest.mark.parametrize(
        ("family", "penalty", "method"),
        [("binomial", "lasso", "gram"), ("gaussian", "groups", "admm"), ("cox", "ridge", "conjugate")],
    )
    def test_a_path_reaches_the_optimum(self, tile, order, family, penalty, method):
        X, y = make(family, 40, 48)
        with dense_products.forced(tile):
            path = sh.fit_path(
                np.asarray(X, order=order), y, lams=LAMS, force=(method,), **options_for(family, penalty)
            )
        assert_optimal(path, family, penalty)

    def test_a_large_gram_matrix_gives_least_squares(self, tile, order):
        X, y = make("gaussian", 9000, 61)
        with dense_products.forced(tile):
            path = sh.fit_path(np.asarray(X, order=order), y, lams=[0], force=("moments",))
        assert path.solvers == ("moments",)
        np.testing.assert_allclose(path.coefs[0], np.linalg.lstsq(X - X.mean(0), y)[0], atol=1e-10)
