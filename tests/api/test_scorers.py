import numpy as np
import pytest

import shrinkage as sh


@pytest.mark.parametrize("scoring", ["auc", "roc_auc", "average_precision"])
def test_leave_one_out_refuses_a_measure_that_ranks_rows_from_different_fits(scoring):
    X = np.random.default_rng(0).normal(size=(40, 3))
    with pytest.raises(sh.InputError, match="cv=10"):
        sh.LogisticRegression(cv="loo", scoring=scoring).fit(X, X[:, 0] > 0)
