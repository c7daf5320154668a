"""The automatic grid never decides the answer."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import shrinkage as sh


@pytest.mark.parametrize("strength", [30, 1000])
def test_rare_levels_get_their_turn_after_a_strong_number_has_flattened_the_curve(strength):
    rng = np.random.default_rng(0)
    level, x = rng.permutation(6000) % 1000, rng.normal(size=6000)
    y = strength * x + 2 * rng.normal(size=1000)[level] + rng.normal(size=6000)
    table = pl.DataFrame({"x": x, "level": "l" + pl.Series(level).cast(pl.String)})
    # Without the levels the error is 1 + 4. With each one's mean from four rows it is about 1 + 1/4.
    assert sh.cv_path(table, y, cv=3).mean.min() < 1.6


def test_separable_classes_stop_where_the_rows_can_justify_no_more_confidence():
    X = np.random.default_rng(0).normal(size=(60, 3))
    X[:, 0] += 4 * np.sign(X[:, 0])
    found = sh.cv_path(X, X[:, 0] > 0, "binomial", 0.0)
    assert len(found.lams) == 100
    assert found.mean.min() < 1 / 60


def test_one_doubtful_row_does_not_take_separable_classes_down_the_grid_for_ever(data_file):
    table = pl.read_csv(data_file("penguins.csv"), null_values="NA").drop_nulls()
    X, y = table.drop("species").to_dummies(["island", "sex"]).to_numpy(), table["species"].to_numpy()
    train, test = train_test_split(
        np.arange(len(y)), random_state=1, stratify=np.unique(y, return_inverse=True)[1]
    )
    model = sh.LogisticRegression().fit(X[train], y[train])
    assert model.lam_ > 1e-8
    assert log_loss(y[test], model.predict_proba(X[test])) < 0.06
