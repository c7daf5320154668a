"""Each family, with each penalty, reaches CVXPY's optimum and never understates its gap."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Objective, make

import shrinkage as sh

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

# The kind of data to make, the family, and its options.
MODELS = {
    "gaussian": ("gaussian", "gaussian", {}),
    "huber": ("huber", "huber", {"threshold": 2.0}),
    "binomial": ("binomial", "binomial", {}),
    "proportions": ("proportions", "binomial", {}),
    "multinomial": ("multinomial", "multinomial", {}),
    "grouped multinomial": ("multinomial", "multinomial", {"grouped": True}),
    "poisson": ("poisson", "poisson", {}),
    "negative binomial": ("negative_binomial", "negative_binomial", {"dispersion": 0.4}),
    "gamma": ("gamma", "gamma", {}),
    "tweedie 1.2": ("tweedie", "tweedie", {"power": 1.2}),
    "tweedie 1.9": ("tweedie", "tweedie", {"power": 1.9}),
    "multigaussian": ("multigaussian", "multigaussian", {}),
    "efron": ("cox", "cox", {}),
    "breslow": ("cox", "cox", {"ties": "breslow"}),
    "start-stop": ("start_stop", "cox", {"strata": np.arange(60) % 3}),
}
WEIGHTS, OFFSET = np.random.default_rng(2).integers(0, 5, 60) / 2, np.linspace(-0.7, 0.7, 60)
LABELS = np.array([3, 0, 0, 3, 1, 1, 1, 7])
LOWER = np.array([-0.1, -np.inf, 0, 0, -0.02, -np.inf, 0, -1])
UPPER = np.array([0.05, 0.1, np.inf, 0, 0.02, 0, 1, np.inf])


def check(model, l1_ratio=1.0, p=8, sparse=False, **options):
    kind, family, own = MODELS[model]
    X, y = make(kind, 60, p, density=0.4 if sparse else 1)
    if family in ("multinomial", "multigaussian"):
        options.pop("offset", None)
    objective = Objective(X, y, family, l1_ratio, **own, **options)
    options |= own | ({"trials": np.full(60, 8)} if kind == "proportions" else {})
    X = sp.csc_array(X) if sparse else X
    path = sh.fit_path(X, y, family, l1_ratio, **options)
    assert path.gaps.max() <= 1e-4

    lams = path.lams[[8, 40, 70]]
    tight, loose = (sh.fit_path(X, y, family, l1_ratio, lams, **options, tol=tol) for tol in (1e-10, 0.03))
    assert tight.gaps.max() <= 1e-10
    assert loose.gaps.max() <= 0.03

    def value(fitted, i):
        return objective.value(fitted.coef(i), fitted.intercepts[i], fitted.lams[i]) / objective.null

    # CVXPY vouches for the tight fit, which then stands for the optimum at the other values.
    best = objective.value(*objective.optimum(lams[1]), lams[1]) / objective.null
    assert best - 1e-6 <= value(tight, 1) <= best + 1e-10
    for at, i in enumerate([8, 40, 70]):
        assert value(path, i) - value(tight, at) <= path.gaps[i] + 1e-12
        assert value(loose, at) - value(tight, at) <= loose.gaps[at] + 1e-12
    return path


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("model", MODELS)
def test_weights_and_an_offset(model, l1_ratio):
    check(model, l1_ratio, sample_weight=WEIGHTS, offset=OFFSET)


@pytest.mark.parametrize("model", MODELS)
def test_sparse_input_with_free_features(model):
    check(model, sparse=True, penalty_factor=np.array([1, 2.5, 1, 0, 0.2, 1, 7, 0]), sample_weight=WEIGHTS)


@pytest.mark.parametrize("model", MODELS)
def test_raw_columns_without_an_intercept(model):
    check(model, 0.8, standardize=False, fit_intercept=model in ("efron", "breslow", "start-stop"))


@pytest.mark.parametrize(("l1_ratio", "sparse"), [(1, False), (0, False), (0.5, True)])
@pytest.mark.parametrize(
    "model", ["huber", "poisson", "gamma", "multigaussian", "grouped multinomial", "start-stop"]
)
def test_more_features_than_rows(model, l1_ratio, sparse):
    check(model, l1_ratio, p=100, sparse=sparse)


@pytest.mark.parametrize(("l1_ratio", "sparse"), [(1, False), (0, False), (0.6, True)])
@pytest.mark.parametrize("model", MODELS)
def test_bounds(model, l1_ratio, sparse):
    factors = np.array([0, 1, 1, 1, 2, 1, 0, 1]) if sparse else None
    options = {"lower": LOWER, "upper": UPPER, "penalty_factor": factors, "offset": OFFSET}
    path = check(model, l1_ratio, sparse=sparse, **options)
    assert np.all((path.coefs >= LOWER) & (path.coefs <= UPPER))


@pytest.mark.parametrize(("l1_ratio", "sparse"), [(1, False), (0.5, True)])
@pytest.mark.parametrize("model", MODELS)
def test_groups(model, l1_ratio, sparse):
    factors = np.array([2, 1, 1, 2, 0.5, 0.5, 0.5, 0]) if sparse else None
    options = {"feature_groups": LABELS, "penalty_factor": factors, "standardize": not sparse}
    path = check(model, l1_ratio, sparse=sparse, sample_weight=WEIGHTS, offset=OFFSET, **options)
    used = path.coefs.reshape(len(path.lams), -1, 8) != 0
    for label in set(LABELS):
        members = used[..., label == LABELS]
        np.testing.assert_array_equal(members.any((1, 2)), members.all((1, 2)))


@pytest.mark.parametrize("penalty", [{"lower": 0}, {"feature_groups": np.arange(120) // 4}], ids=["0", "4"])
@pytest.mark.parametrize("model", ["gaussian", "binomial", "poisson", "start-stop"])
def test_bounds_and_groups_with_more_features_than_rows(model, penalty):
    check(model, p=120, **penalty)


GROUPED = ["gaussian", "huber", "binomial", "multinomial", "multigaussian", "start-stop"]


@pytest.mark.parametrize(("l1_ratio", "share"), [(1, 0.3), (0.5, 0.8), (1, 1.0)])
@pytest.mark.parametrize("model", GROUPED)
def test_sparse_groups(model, l1_ratio, share):
    options = {"feature_groups": LABELS, "penalty_factor": np.array([2, 1, 1, 2, 0.5, 0.5, 0.5, 0])}
    path = check(model, l1_ratio, within_groups=share, standardize=l1_ratio == 1, **options)
    used = path.coefs.reshape(len(path.lams), -1, 8) != 0
    groups = [used[..., label == LABELS] for label in set(LABELS)]
    assert any((group.any((1, 2)) & ~group.all((1, 2))).any() for group in groups)


@pytest.mark.parametrize(("l1_ratio", "share"), [(1, 0.0), (0.5, 0.4)])
@pytest.mark.parametrize("model", GROUPED)
def test_groups_within_bounds(model, l1_ratio, share):
    options = {"feature_groups": LABELS, "penalty_factor": np.array([2, 1, 1, 2, 0.5, 0.5, 0.5, 0])}
    path = check(model, l1_ratio, within_groups=share, lower=LOWER, upper=UPPER, **options)
    assert np.all((path.coefs >= LOWER) & (path.coefs <= UPPER))


@pytest.mark.parametrize("model", ["gaussian", "binomial", "grouped multinomial"])
def test_sparse_groups_with_more_features_than_rows(model):
    check(model, p=120, feature_groups=np.arange(120) // 4, within_groups=0.5)
