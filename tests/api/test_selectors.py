"""scikit-learn's selectors rank the columns that they were given, whatever features those became."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel

import shrinkage as sh

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "name": [f"row {k}" for k in range(200)],
        "town": RNG.choice(["Ayr", "Bath", "Cork"], 200),
        "age": np.where(RNG.random(200) < 0.1, np.nan, RNG.normal(size=200)),
        "area": RNG.normal(size=200),
    }
)
NOISE = RNG.normal(0, 0.1, 200)
SIGNALS = {"town": 2.0 * (TABLE.town == "Cork"), "age": TABLE.age.fillna(0), "area": TABLE.area}


@pytest.mark.parametrize("column", SIGNALS)
@pytest.mark.parametrize("estimator", [sh.Lasso(), sh.LogisticRegression(lam=0.01)], ids=str)
def test_select_from_model_keeps_the_column_that_made_the_target(estimator, column):
    y = SIGNALS[column] + NOISE
    y = y > 0.5 if isinstance(estimator, sh.LogisticRegression) else y
    selector = SelectFromModel(estimator, max_features=1, threshold=0).fit(TABLE, y)
    assert list(selector.get_feature_names_out()) == [column]
    assert selector.estimator_.coef_.shape[-1] == len(selector.estimator_.feature_names_) > TABLE.shape[1]


def test_recursive_elimination_keeps_the_columns_of_a_product():
    X = RNG.normal(size=(200, 5))
    selector = RFE(sh.Lasso(degree=2), n_features_to_select=2).fit(X, X[:, 1] * X[:, 4] + NOISE)
    assert list(selector.get_support(indices=True)) == [1, 4]
