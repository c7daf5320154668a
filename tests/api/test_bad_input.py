"""Each error names its cause and its place."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import make

import shrinkage as sh

X, Y = make(n=30, p=4)


def spoilt(array, at, value):
    array = array.astype(float)
    array[at] = value
    return array


@pytest.mark.parametrize("function", [sh.fit_path, sh.cv_path])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(value, word, family, container, function):
    with pytest.raises(sh.InputError, match=f"X contains {word} in row 7, column 2"):
        function(container(spoilt(X, (7, 2), value)), Y.mean() < Y, family)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": spoilt(Y, 3, np.inf)}, "y contains infinity in row 3"),
        ({"y": Y[:-1]}, "X has 30 rows but y has 29"),
        ({"X": X[:0], "y": Y[:0]}, "X has no rows"),
        ({"X": X[:, 0]}, "Reshape your data"),
        ({"X": X * 1e200}, "too large"),
        ({"y": np.ones(30), "family": "binomial"}, "only one class"),
        ({"y": np.arange(30) % 3, "family": "binomial"}, "3 classes.*multinomial"),
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"lams": [1, -2]}, r"lams\[1\] is -2"),
        ({"l1_ratio": 1.5}, "l1_ratio is 1.5"),
        ({"sample_weight": spoilt(np.ones(30), 4, -1)}, "sample_weight is negative in 1 of 30 rows .row 4"),
        ({"sample_weight": np.zeros(30)}, "Every sample_weight is zero"),
        ({"penalty_factor": [1, 1]}, "2 values, but X has 4"),
        ({"penalty_factor": [1, 1, -1, 1]}, "-1.0 for feature 2"),
        ({"cv": 1}, "at least 2 folds"),
        ({"cv": [([0, 1], [99])]}, "Fold 0 of cv"),
        (
            {"y": np.arange(30) > 14, "family": "binomial", "cv": [(range(15), range(15, 30))]},
            "Fold 0.*one class",
        ),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(sh.InputError, match=message):
        sh.cv_path(**{"X": X, "y": Y, **change})


def test_a_negative_lam_is_explained():
    with pytest.raises(sh.InputError, match="lam is -1"):
        sh.Lasso(-1).fit(X, Y)
