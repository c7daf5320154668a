"""`select_features(fdr=)`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh

sys.path.insert(0, str(Path(__file__).parents[3]))  # the benchmarks are not part of the installed package

from benchmarks.inference.discoveries import rates
from benchmarks.inference.knockoffs import Knockoffs
from benchmarks.inference.planting import MODELS, chained_columns, draw_target

POOL = chained_columns(2000, 80)


def test_the_rate_holds_on_correlated_columns_with_more_power_than_knockoffs():
    found = rates("gaussian", POOL, 400, 12, 0.25, 25, Knockoffs(POOL))
    (false, error), (power, _) = found["ours"]
    assert false < 0.1 + error
    assert power > max(found["knockoffs"][1, 0], 0.5)


def test_pure_noise_seldom_gives_any_column():
    # Each draw has a false discovery with a chance of at most 0.1.
    assert rates("gaussian", POOL[:, :40], 30, 0, 0.0, 30)["ours"][0, 0] <= 0.2


@pytest.mark.parametrize("family", MODELS)
def test_clear_effects_are_found_and_their_neighbours_are_not(family):
    X = POOL[:600, :30]
    y = draw_target(family, 0.7 * (X[:, 5] - X[:, 20]), np.random.default_rng(1))
    assert sh.select_features(X, y, fdr=0.02, family=family).selected == ("x5", "x20")


def test_the_seed_and_the_order_of_the_rows_change_nothing():
    X = POOL[:300]
    y = X[:, ::10].sum(1) / 4 + np.random.default_rng(0).normal(size=300)
    first, second = (
        sh.select_features(X, y, fdr=0.1),
        sh.select_features(X[::-1], y[::-1], fdr=0.1, random_state=7),
    )
    np.testing.assert_allclose(first.q_values, second.q_values, atol=0.01)
    assert first.selected == second.selected


def test_a_category_is_one_discovery_among_three_classes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(POOL[:600, :6]).add_prefix("z").assign(town=rng.choice(list("abcd"), 600))
    eta = np.outer(table["z2"] + 1.5 * (table["town"] == "c"), [1, 0, -1])
    y = (eta + rng.gumbel(size=eta.shape)).argmax(1)
    found = sh.select_features(table, y, fdr=0.001, family="logistic", force_in="z5", force_out="z0")
    assert found.selected == ("z2", "z5", "town")
    assert json.loads(json.dumps(found.to_dict()))["q_values"]["z0"] is None


def test_columns_that_share_only_their_clusters_with_y_are_not_found():
    rng, groups = np.random.default_rng(0), np.arange(600) // 10
    X, y = rng.normal(size=(60, 30))[groups], rng.normal(size=60)[groups] + rng.normal(size=600)
    assert sh.select_features(X, y, fdr=0.1).selected
    assert not sh.select_features(X, y, fdr=0.1, groups=groups).selected


@pytest.mark.parametrize("options", [{"fdr": 0.1}, {"method": "best", "criterion": "bic"}])
def test_a_selection_predicts_as_least_squares_on_its_columns_does(options):
    X = POOL[:200, :8]
    y = X[:, 2] - X[:, 6] + np.random.default_rng(0).normal(size=200)
    found = sh.select_features(X, y, **options)
    Z = np.column_stack([POOL[:, :8][:, found.support], np.ones(len(POOL))])
    np.testing.assert_allclose(found.predict(POOL[:, :8]), Z @ np.linalg.lstsq(Z[:200], y)[0], atol=1e-8)


def test_forward_selection_stops_once_the_classes_are_separated():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 300)), np.arange(60) % 2
    X[:, 7] = (2 * y - 1) * rng.uniform(0.02, 2, 60)
    X[:, 8:30] += y[:, None]
    found = sh.select_features(X, y)
    assert found.selected == ("x7",)
    assert (found.predict(X) == y).all() and ((found.predict_proba(X)[:, 1] > 0.5) == y).all()


@pytest.mark.parametrize("options", [{"fdr": 1}, {"fdr": "0.1"}, {"fdr": 0.1, "n_features": 2}])
def test_a_bad_rate_or_a_second_rule_is_refused(options):
    with pytest.raises(sh.InputError, match="fdr"):
        sh.select_features(POOL[:50], POOL[:50, 0], **options)
