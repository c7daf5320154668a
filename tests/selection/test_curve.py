"""The automatic grid never decides the answer."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_wine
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


def test_nearly_separable_classes_do_not_follow_a_row_or_two_down_the_grid():
    X, y = load_wine(return_X_y=True)
    X, X_new, y, y_new = train_test_split(X, y, random_state=7, stratify=y)
    model = sh.LogisticRegression().fit(X, y)
    # Following them ends at lam = 3e-7, where new rows have a log-loss of 0.17.
    assert model.lam_ > 1e-5
    assert log_loss(y_new, model.predict_proba(X_new)) < 0.12
