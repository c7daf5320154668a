"""A loaded estimator has the options that it was given."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import shrinkage as sh

N = 200
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 5)), columns=list("abcde"))
Y = (2 * X.a - X.b + RNG.normal(size=N)).to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        sh.Lasso(penalty_factor={"a": 0, "b": np.inf}, cv=3, random_state=5, scoring="mae", relax=True),
        sh.ElasticNet(l1_ratio=[0.5, 1.0], lower=[-0.1, -np.inf, 0, 0, 0, 0], upper={"a": 1.0}),
        sh.Lasso(feature_groups={"pair": ["a", "e"]}, categorical=["code"], max_features=8),
        sh.LogisticRegression(0.1, class_weight={False: 1, True: 5}),
        sh.NegativeBinomialRegression(0.1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_estimator_fits_again_to_the_same_model(model, tmp_path):
    table = X.assign(code=np.arange(N) % 3)
    y = {sh.LogisticRegression: Y > 0, sh.NegativeBinomialRegression: np.exp(Y / 2).round()}.get(
        type(model), Y
    )
    model.fit(table, y).save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.fit(table, y).coef_, model.coef_)


def test_a_loaded_estimator_asks_for_the_splitter_that_its_file_cannot_hold(tmp_path):
    model = sh.Ridge(cv=KFold(3), penalty_factor=np.arange(1, 6)).fit(X, Y)
    model.save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.posterior(X, Y).mean, model.coef_)
    with pytest.raises(sh.InputError, match=r"KFold as cv.*set_params\(cv="):
        loaded.fit(X, Y)
    assert np.array_equal(loaded.set_params(cv=KFold(3)).fit(X, Y).coef_, model.coef_)
