import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import shrinkage as sh
from shrinkage.errors import InputError


def problem(n=400, p=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 2 * rng.normal(size=(n, 1))
    return X, X[:, 0] - X[:, 1] + rng.normal(size=n)


def test_resampled_least_squares_moves_by_its_standard_errors():
    X, y = problem()
    found = sh.robustness(sh.Ridge(lam=0), X, y, repeats=200, lams=[1.0])
    assert found.lams.tolist() == [1, 0] and found.lam == 0
    assert found.coef_shift[1] == pytest.approx(
        np.sqrt(np.trace(np.linalg.inv(np.corrcoef(X.T))) / 400), rel=0.15
    )
    assert found.prediction_shift[1] == pytest.approx(np.sqrt(7 / 400), rel=0.15)
    assert found.coef_shift[0] < found.coef_shift[1] / 3


def test_noisy_features_act_as_a_ridge_penalty():
    X, y = problem(20000)
    found = sh.robustness(sh.Ridge(lam=0), X, y, perturb="features", noise=0.5, repeats=3, lams=[0])
    plain, shrunk = (sh.Ridge(lam=lam).fit(X, y) for lam in (0, 0.25))
    assert found.coef_shift[0] == pytest.approx(
        np.linalg.norm((plain.coef_ - shrunk.coef_) * X.std(0)), rel=0.03
    )
    assert found.prediction_shift[0] == pytest.approx(np.std(plain.predict(X) - shrunk.predict(X)), rel=0.05)


@pytest.mark.parametrize("shape", [(400, 6), (20, 50)])
def test_condition_number_is_that_of_the_regularised_normal_equation(shape):
    X, y = problem(*shape)
    found = sh.robustness(sh.Ridge(lam=0.1), sp.csr_array(X), y, repeats=2)
    expected = [np.linalg.cond(np.corrcoef(X.T) + lam * np.eye(shape[1])) for lam in found.lams]
    np.testing.assert_allclose(found.condition, expected, rtol=1e-6)


@pytest.mark.parametrize("perturb", ["rows", "features"])
@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_a_classifier_on_a_table_is_measured_at_its_own_lam_fitted_or_not(edges, perturb):
    X, y = problem(150, 3)
    table = pd.DataFrame(X).add_prefix("n").assign(kind=list("abc") * 50)
    table.loc[::7, "n0"], labels = np.nan, np.digitize(y, edges)
    model = sh.LogisticRegression(l1_ratio=1, cv=3)
    before = sh.robustness(model, table, labels, perturb=perturb, repeats=3)
    assert not hasattr(model, "lam_")
    after = sh.robustness(model.fit(table, labels), table, labels, perturb=perturb, repeats=3)
    assert before.lam == model.lam_ and before.to_dict() == json.loads(
        json.dumps(after.to_dict(), allow_nan=False)
    )
    assert 0 < after.prediction_shift[0] < after.prediction_shift[-1] < 0.3
    assert f"lam={model.lam_:.3g}" in str(after)


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="takes a shrinkage estimator"):
        sh.robustness("ridge", *problem())
    with pytest.raises(InputError, match="repeats is 0"):
        sh.robustness(sh.Ridge(), *problem(), repeats=0)
