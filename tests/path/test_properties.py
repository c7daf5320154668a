"""Changes to the input that must not change the model."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import FAMILIES, make

import shrinkage as sh


@pytest.fixture(
    params=[(f, a, s) for f in FAMILIES for a in (0, 0.5, 1) for s in ((90, 7), (40, 400))], ids=str
)
def case(request):
    family, l1_ratio, shape = request.param
    X, y = make(family, *shape, density=0.5)

    def predictions(X, y, at, **given):
        estimator = sh.ElasticNet if family == "gaussian" else sh.LogisticRegression
        model = estimator(0.04, l1_ratio=l1_ratio).fit(X, y, **given)
        return model.predict(at) if family == "gaussian" else model.predict_proba(at)

    expected = predictions(X, y, X)
    return X, y, predictions, expected


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6 * np.std(expected))


def test_sparse_equals_dense(case):
    X, y, predictions, expected = case
    for container in (sp.csr_matrix, sp.csc_array, sp.coo_array):
        assert_same(predictions(container(X), y, container(X)), expected)


def test_whole_weights_equal_repeated_rows(case):
    X, y, predictions, _ = case
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    expected = predictions(X.repeat(weights, 0), y.repeat(weights), X)
    spoilt = np.where(weights[:, None] == 0, 1e12, X)
    assert_same(predictions(spoilt, y, X, sample_weight=weights), expected)
    assert_same(predictions(sp.csr_array(spoilt), y, X, sample_weight=1e9 * weights), expected)


@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
def test_units_and_offsets_of_columns_change_nothing(case, container):
    X, y, predictions, _ = case
    X = np.round(X * 64) / 64  # So that adding 1.7e9 is exact.
    moved = X * 10.0 ** np.random.default_rng(0).integers(-8, 9, X.shape[1])
    moved[:, 0] = X[:, 0] + 1.7e9
    expected = predictions(X, y, X)
    # A prediction is then a difference of numbers near 1e10, which alone rounds by 1e-6.
    np.testing.assert_allclose(
        predictions(container(moved), y, moved), expected, atol=1e-5 * np.std(expected)
    )


def test_the_order_of_rows_and_columns_changes_nothing(case):
    X, y, predictions, expected = case
    rows, columns = (np.random.default_rng(0).permutation(size) for size in X.shape)
    assert_same(predictions(X[rows][:, columns], y[rows], X[:, columns]), expected)


def test_type_and_layout_change_nothing(case):
    X, y, predictions, _ = case
    X = np.round(4 * X)
    expected = predictions(X, y, X)
    for same in (np.asfortranarray(X), X.astype(np.float32), X.astype(np.int64), np.repeat(X, 2, 1)[:, ::2]):
        assert_same(predictions(same, y, X), expected)
    assert_same(predictions(X > 0, y, X > 0), predictions(1.0 * (X > 0), y, 1.0 * (X > 0)))


def test_a_constant_column_changes_nothing(case):
    X, y, predictions, _ = case
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    expected = predictions(X, y, X, sample_weight=weights)
    padded, other = (np.column_stack([X, np.full(len(y), value)]) for value in (0.1, 1e6))
    for container in (np.asarray, sp.csr_array):
        assert_same(predictions(container(padded), y, other, sample_weight=weights), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_input_is_modified(family):
    X, y = make(family, density=0.5)
    X[:, 0] += 1e6
    weights, factors, lams = np.linspace(0, 2, len(y)), np.arange(8.0), np.array([0.01, 0.1, 0.05])
    once = sp.csr_array(X)
    twice = sp.csr_array((once.data.repeat(2) / 2, once.indices.repeat(2), 2 * once.indptr), shape=X.shape)
    inputs = X, y, weights, factors, lams, twice.data, twice.indices, twice.indptr
    before = [array.copy() for array in inputs]
    for array in inputs:
        array.flags.writeable = False
    dense, sparse = (
        sh.cv_path(M, y, family, 0.5, lams, 3, sample_weight=weights, penalty_factor=factors)
        for M in (X, twice)
    )
    np.testing.assert_allclose(sparse.mean, dense.mean, rtol=1e-3)
    for array, copy in zip(inputs, before, strict=True):
        np.testing.assert_array_equal(array, copy)


@pytest.mark.parametrize(
    ("family", "shape"), [("gaussian", (9000, 120)), ("binomial", (9000, 120)), ("gaussian", (100, 9000))]
)
def test_the_number_of_threads_changes_nothing(family, shape):
    X, y = make(family, *shape)
    lams = np.geomspace(0.5, 0.02, 20)
    one, three = (sh.fit_path(X, y, family, lams=lams, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.coefs, three.coefs)
    one, three = (sh.cv_path(X, y, family, lams=lams, cv=3, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.fold_errors, three.fold_errors)
