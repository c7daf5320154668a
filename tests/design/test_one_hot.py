import numpy as np
import pytest
import scipy.sparse as sp

import shrinkage as sh
from shrinkage.design import one_hot
from shrinkage.design.one_hot import as_coded_table

rng = np.random.default_rng(0)
N = 600
# Scaled indicators, a number, a category without its first level, a constant, and one with an empty level.
TABLE = np.column_stack(
    [
        np.eye(9)[rng.integers(0, 9, N)] * rng.uniform(0.5, 2, 9),
        rng.normal(size=N),
        np.eye(12)[rng.integers(0, 12, N), 1:],
        np.full(N, -2.0),
        np.eye(7)[rng.integers(0, 6, N)],
    ]
)


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(one_hot, "_FEWEST_ENTRIES", 0)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.csr_matrix])
def test_one_hot_columns_become_codes_of_the_same_matrix(kind):
    table = as_coded_table(kind(TABLE))
    assert (len(table.codes), table.number_features.tolist()) == (3, [9, 21])
    assert np.array_equal(table.toarray(), TABLE)
    assert np.array_equal(table.tocsc().toarray(), TABLE)


@pytest.mark.parametrize("binary", [True, False])
def test_columns_that_share_rows_stay_sparse(binary):
    words = np.array([rng.permutation(40) < 4 for _ in range(N)])
    assert as_coded_table(sp.csr_array(words * (1.0 if binary else rng.random(words.shape)))) is None


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_one_hot_matrix_gets_the_fit_of_its_dense_copy(family, standardize):
    y = TABLE @ rng.normal(size=TABLE.shape[1]) + rng.normal(size=N)
    y = y > np.median(y) if family == "binomial" else y
    options = {"lams": [0.03, 0.01], "standardize": standardize, "tol": 1e-9, "cv": 3}
    coded, dense = (sh.cv_path(X, y, family, 0.5, **options) for X in (sp.csr_array(TABLE), TABLE))
    assert coded.path.coefs == pytest.approx(dense.path.coefs, abs=1e-4)
    assert coded.mean == pytest.approx(dense.mean, rel=1e-5)


def test_a_value_that_is_not_finite_is_named():
    X = TABLE.copy()
    X[7, X[7, :9].argmax()] = np.inf
    with pytest.raises(sh.InputError, match="infinity in row 7"):
        sh.fit_path(sp.csr_array(X), TABLE[:, 9])
