"""A sparse matrix that is large enough to be read in pieces gives what NumPy gives."""

import numpy as np
import pytest
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.design.sparse import SparseMatrix

FORMATS = [sp.csr_array, sp.csc_array]


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 700)) * (rng.random((3000, 700)) < 0.3)
    X[:40], X[-1], X[:, 5] = 0, 0, 0
    return X


@pytest.mark.parametrize("compressed", FORMATS)
def test_products_and_columns_are_right_and_the_same_on_any_threads(X, compressed):
    rng, found = np.random.default_rng(1), []
    by_column, by_row = rng.normal(size=X.shape[1]), rng.normal(size=len(X))
    for n_jobs in (1, 3):
        with threads.budget(n_jobs):
            matrix = SparseMatrix(compressed(X))
            found.append((matrix.times(by_column), matrix.times(by_row, transposed=True), *matrix.by_columns))
    for one, several in zip(*found, strict=True):
        np.testing.assert_array_equal(one, several)
    columns = sp.csc_array(np.column_stack([X, np.zeros(len(X))]))
    expected = X @ by_column, by_row @ X, columns.indptr, columns.indices, columns.data
    for ours, theirs in zip(found[0], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


@pytest.mark.parametrize("compressed", FORMATS)
def test_a_column_that_is_nearly_constant_in_the_sample_keeps_its_variance(X, compressed):
    X, rows = X.copy(), np.arange(40, 2900)
    X[rows, 0], X[rows, 1], X[:40, :2] = 1e7 + X[rows, 2], 0.1, 0
    weights = np.random.default_rng(2).dirichlet(np.ones(len(rows)))
    mean, variance = SparseMatrix(compressed(X)).column_moments(rows, weights)
    np.testing.assert_allclose(mean, weights @ X[rows], rtol=1e-10)
    np.testing.assert_allclose(variance, weights @ (X[rows] - weights @ X[rows]) ** 2, rtol=1e-8, atol=1e-28)
