"""Effects after double selection."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

import shrinkage as sh

sys.path.insert(0, str(Path(__file__).parents[3]))  # the benchmarks are not part of the installed package

from benchmarks.inference.effects import coverage
from benchmarks.inference.planting import MODELS, chained_columns

POOL = chained_columns(2000, 120)


def trial(n=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["dose", "age", "weight"])
    table["dose"] += table["age"]
    table["arm"], table["site"] = rng.choice(list("abc"), n), rng.integers(20, size=n)
    return table, 0.5 * table["dose"] + table["age"] + (table["arm"] == "c") + rng.normal(size=n)


def test_intervals_hold_their_level_in_every_family():
    found = [
        coverage(family, POOL, 400, 8, cluster_size=8 if at % 2 else None, seed=at)
        for at, family in enumerate(MODELS)
    ]
    # Of 128 intervals, so the share has a standard error of 2%.
    assert 0.9 < np.mean([own.ours[0] for own in found]) < 1
    assert max(own.width for own in found) < 1.3
    assert stats.kstest(np.concatenate([own.null_p_values for own in found]), "uniform").pvalue > 0.01


def test_a_confounder_that_barely_predicts_y_is_controlled_among_more_columns_than_rows():
    rng, errors = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(150, 300))
        X[:, 0] = X[:, 1] + 0.3 * X[:, 0]
        found = sh.infer(sh.Lasso(), X, 0.25 * X[:, 1] + rng.normal(size=150), of=[0])
        errors.append(found["estimate"][0] / found["se"][0])
    # Without that column, the estimate would be three of its standard errors too high.
    assert abs(np.mean(errors)) < 0.6 and 0.6 < np.std(errors) < 1.4


def test_the_401k_effect_is_hdms(data_file):
    table = pd.read_csv(data_file("pension_401k.csv.gz"))
    X = table[["e401", "age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]]
    found = sh.infer(sh.Lasso(degree=2), X, table["net_tfa"], of=["e401"])
    assert found["estimate"][0] == pytest.approx(9611, abs=1330 / 5)
    assert found["se"][0] == pytest.approx(1330, rel=0.05)


def test_a_log_odds_ratio_has_firths_correction():
    # In a 2 x 2 table, the first-order bias is that which adding 1/2 to each cell takes away.
    counts = np.array([30, 14, 11, 25])
    x, y = np.repeat([0.0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    found = sh.infer(sh.LogisticRegression(), x[:, None], y)
    assert found["estimate"][0] == pytest.approx(
        np.log(counts + 0.5) @ [1, -1, -1, 1], abs=0.005
    )  # Of 0.043.
    assert found["ratio_lower"][0] == pytest.approx(np.exp(found["lower"][0]))


def test_a_fitted_loaded_or_unfitted_model_gives_the_same_effects(tmp_path):
    table, y = trial()
    X, expected = table.drop(columns="site"), sh.infer(sh.Lasso(), table, y, ["arm", "dose"], "site")
    sh.Ridge().fit(X, y).save(tmp_path / "model.json")
    found = sh.infer(sh.load(tmp_path / "model.json"), table.assign(later=y), y, ["arm", "dose"], "site")
    pd.testing.assert_frame_equal(found, expected)
    assert expected["term"].tolist() == ["arm=b", "arm=c", "arm", "dose"]
    assert expected["p_value"][2] < 1e-4 and (expected["df"] < 20).all()
    assert isinstance(sh.infer(sh.Lasso(), pl.from_pandas(X), y.to_numpy(), "dose"), pl.DataFrame)


def test_copies_of_rows_in_their_own_clusters_add_no_precision():
    table, y = trial()
    X, rows = table[["dose", "age"]].to_numpy(), np.arange(len(y)).repeat(4)
    once, copied = sh.infer(sh.Lasso(), X, y, 0), sh.infer(sh.Lasso(), X[rows], y.to_numpy()[rows], 0, rows)
    assert copied["se"][0] == pytest.approx(once["se"][0])


def test_sparse_and_dense_columns_give_the_same_effect():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.2, (300, 200)) * (np.arange(200) % 3 == 0) * 1.0
    y = rng.poisson(np.exp(0.5 * X[:, 3] + 0.5 * X[:, 6]))
    dense, stored = (sh.infer(sh.PoissonRegression(), own, y, 3) for own in (X, sparse.csr_array(X)))
    assert stored.row(0)[1:5] == pytest.approx(dense.row(0)[1:5], rel=1e-4)


def test_a_free_control_is_kept_and_an_excluded_one_is_not():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 100)), rng.normal(size=60)
    factors = np.append(np.zeros(5), np.full(95, np.inf))
    found = sh.infer(sh.Lasso(penalty_factor=factors), X, y, 0)
    assert found["estimate"][0] == pytest.approx(np.linalg.lstsq(np.c_[X[:, :5], np.ones(60)], y)[0][0])


def test_the_clusters_own_levels_stay_in_as_fixed_effects():
    rng, site = np.random.default_rng(0), np.arange(300) // 3
    level = rng.normal(size=100)[site]
    table = pd.DataFrame({"dose": level + rng.normal(size=300), "site": site.astype(str)})
    y = 3 * level + rng.normal(size=300)
    found = sh.infer(sh.Lasso(categorical=["site"]).fit(table, y), table, y, "dose", "site")
    within = table["dose"] - table.groupby("site")["dose"].transform("mean")
    assert found["estimate"][0] == pytest.approx(within @ y / (within @ within))


def test_a_rare_control_level_with_no_events_does_no_harm():
    table, y = trial()
    label = (y > 0) & (table.index >= 5)
    table["town"] = np.where(table.index < 5, "Ely", "York")
    found, without = (
        sh.infer(sh.LogisticRegression(), table[rows], label[rows], "dose")
        for rows in (slice(None), slice(5, None))
    )
    assert found["estimate"][0] == pytest.approx(without["estimate"][0], rel=1e-3)


def refusals():
    table, y = trial()
    linear, logistic, first = sh.Lasso(), sh.LogisticRegression(), np.arange(len(y))
    wide = pd.concat([table, pd.DataFrame(POOL[: len(y)]).add_prefix("z")], axis=1)
    return {
        "sum": (linear, table.assign(d=table["age"] + table["weight"]), y, "d", None, "columns determine it"),
        "wide sum": (linear, wide.assign(d=wide["z1"] - wide["z70"]), y, "d", None, "columns determine it"),
        "unpenalised": (sh.Ridge(lam=0), table.assign(d=table["age"]), y, "d", None, "columns determine it"),
        "separation": (logistic, table, table["dose"] + table["age"] > 0, "dose", None, "perfectly"),
        "few events": (logistic, table, first < 6, "dose", None, "6 rows outside the commonest class"),
        "empty level": (logistic, table, (y > 0) & (table["arm"] != "b"), "arm", None, "'arm=b' is 1"),
        "constant": (linear, table.assign(d=1.0), y, "d", None, "same in every row"),
        "one row": (linear, table.assign(d=1.0 * (first == 0)), y, "d", None, "on one row"),
        "one cluster": (linear, table.assign(d=1.0 * (table["site"] == 0)), y, "d", "site", "on one cluster"),
        "few clusters": (linear, table, y, "dose", "arm", "3 clusters"),
        "unknown": (linear, table, y, "dosse", None, "dose"),
    }


@pytest.mark.parametrize("case", refusals())
def test_an_effect_that_cannot_be_estimated_is_refused_with_the_cause(case):
    *arguments, cause = refusals()[case]
    with pytest.raises(sh.InputError, match=cause):
        sh.infer(*arguments)


def test_additive_controls_remove_a_curved_confounder_that_lines_miss():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (1000, 3)), columns=["age", "size", "depth"])
    curve = np.square(table["age"]) + np.sin(3 * table["size"])
    table["dose"] = curve + rng.normal(size=1000)
    y = 0.5 * table["dose"] + curve + rng.normal(size=1000)
    found = sh.infer(sh.AdditiveRegressor(), table, y, "dose")
    assert found["estimate"][0] == pytest.approx(0.5, abs=3 * found["se"][0])
    assert found["se"][0] == pytest.approx(1 / np.sqrt(1000), rel=0.15)
    assert sh.infer(sh.Lasso(), table, y, "dose")["lower"][0] > 1


def test_an_empty_sparse_column_does_not_bring_back_the_products_of_the_column_asked_about():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(400, 4)) * (rng.random((400, 4)) < 0.5) * [1, 0, 1, 1]
    y = X[:, 2] + X[:, 2] * X[:, 3] + rng.normal(size=400)
    dense, stored = (sh.infer(sh.Lasso(degree=2), own, y, 2) for own in (X, sparse.csr_array(X)))
    assert stored["estimate"][0] == pytest.approx(dense["estimate"][0])


@pytest.mark.parametrize("key", ["arm", 3, "arm=c", " ARM", [False, False, False, True, False]], ids=str)
def test_infer_and_select_features_find_a_column_by_the_same_rule(key):
    table, y = trial()
    assert sh.infer(sh.Lasso(), table, y, of=key)["term"].iloc[-1] == "arm"
    assert sh.select_features(table, y, force_in=key, n_features=1).selected == ("arm",)
