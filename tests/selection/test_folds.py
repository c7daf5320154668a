"""Which rows share a fold, seen through the held-out error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import PredefinedSplit

import shrinkage as sh
from shrinkage.api.memory_engine import prepare
from shrinkage.selection import dealing
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

ROWS = np.arange(103)
X = np.random.default_rng(0).normal(size=(103, 3))


def folds_of(X, y, groups=None, **options):
    return prepare(Observations(X, y, groups=groups), ModelSpec(**options)).folds()


def has_copies(X, y, **options):
    return prepare(Observations(X, y), ModelSpec(**options)).splitter.groups is not None


def test_random_folds_are_an_even_stratified_partition():
    classes = (ROWS < 21).astype(int)
    tests = [fold.test for fold in folds_of(X, classes, family="binomial")]
    assert sorted(np.concatenate(tests)) == ROWS.tolist()
    assert {len(test) for test in tests} == {10, 11}
    assert {classes[test].sum() for test in tests} == {2, 3}


def test_folds_of_many_rows_are_as_even(monkeypatch):
    monkeypatch.setattr(dealing, "FEW_UNITS", 20)
    first, second = ([fold.test.tolist() for fold in folds_of(X, X[:, 0], random_state=k)] for k in (0, 1))
    assert sorted(np.concatenate(first)) == ROWS.tolist() and first != second
    assert {len(test) for test in first} == {10, 11}


def test_a_group_stays_in_one_fold():
    groups = np.random.default_rng(0).integers(0, 30, 103)
    tests = [fold.test for fold in folds_of(X, X[:, 0], groups, cv=5)]
    assert sorted(np.concatenate(tests)) == ROWS.tolist()
    assert sum(len(set(groups[test])) for test in tests) == len(set(groups))
    assert all(18 <= len(test) <= 23 for test in tests)


def test_a_column_of_folds_equals_a_predefined_split():
    table = pd.DataFrame(X, columns=list("aby")).assign(part=ROWS % 12)
    ours = sh.cv_path(table, "y", cv="part")
    theirs = sh.cv_path(X[:, :2], X[:, 2], cv=PredefinedSplit(ROWS % 12))
    np.testing.assert_allclose(ours.fold_errors, theirs.fold_errors)


@pytest.mark.parametrize("cv", [10, "loo"])
@pytest.mark.parametrize("estimator", [sh.Lasso, sh.Ridge])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_copies_of_noise_are_not_predicted(container, estimator, cv):
    rng = np.random.default_rng(0)
    copies = rng.permutation(np.repeat(np.arange(50), rng.integers(1, 5, 50)))
    X, y = rng.normal(size=(50, 70))[copies], rng.normal(size=50)[copies]
    assert estimator(cv=cv).fit(container(X), y).cv_.mean.min() > 0.7 * y.var()


def test_an_oversampled_class_is_not_predicted_from_its_own_copies():
    rng = np.random.default_rng(0)
    rows = np.r_[np.arange(100), rng.integers(0, 10, 80)]
    model = sh.LogisticRegression(scoring="auc").fit(rng.normal(size=(100, 40))[rows], rows < 10)
    assert model.cv_.mean.max() < 0.85


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ids", [np.arange(150), np.random.default_rng(0).permutation(10**6)[:150]])
def test_copies_that_differ_only_in_an_id_are_not_predicted(ids, stream):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.tile(rng.normal(size=(50, 61)), (3, 1))).add_prefix("x").assign(id=ids)
    cv = sh.Lasso().fit(pl.from_pandas(table).lazy() if stream else table, "x0").cv_
    assert cv.mean.min() > 0.7 * cv.null_mean


def test_an_id_beside_a_few_categories_makes_no_copies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("abc"), (2000, 3))).add_prefix("c").assign(no=np.arange(2000))
    assert not has_copies(table, rng.random(2000) < 0.5, family="binomial")
    assert not has_copies(table, (table.c0 == "a") + 2.0 * (table.c1 == "b"))
    assert not has_copies(table[["no"]], rng.poisson(2, 2000), family="poisson")


def test_copies_are_found_among_categories_and_gaps():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"zip": rng.integers(0, 80, 300).astype(str), "age": rng.normal(size=300)})
    table["zip"], table.loc[::7, "age"], y = "z" + table.zip, np.nan, rng.normal(size=300)
    assert not has_copies(table, y)
    assert has_copies(pd.concat([table] * 2, ignore_index=True), np.tile(y, 2))


def test_rows_that_chance_makes_equal_are_separate_draws():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 4, (3000, 4))
    table, coin = pd.DataFrame(np.array(list("pqrs"))[codes]), rng.random(3000) < 0.2
    assert not has_copies(table, coin, family="binomial")
    assert not has_copies(table, codes @ [1, 4, 16, 64.0])
    assert not has_copies(codes, rng.poisson(2, 3000), family="poisson")
    of_districts = rng.normal(size=(40, 12))[rng.integers(0, 40, 3000)]
    assert not has_copies(of_districts, coin, family="binomial")


def dated(order):
    table = pd.DataFrame({"x": X[:, 0], "day": pd.date_range("2021-01-01", periods=103), "y": X[:, 1]})
    return table.iloc[order].reset_index(drop=True)


@pytest.mark.parametrize(
    ("table", "cv"),
    [
        (dated(ROWS), "time"),
        (dated(ROWS[::-1]), "time"),
        (dated(ROWS[::-1]).assign(day=lambda t: t.day.dt.strftime("%Y-%m-%d")), "time"),
        (dated(ROWS[::-1]).assign(day=lambda t: t.day.dt.day_of_year), "time"),
        (dated(np.random.default_rng(0).permutation(ROWS)), "time:day"),
    ],
)
def test_time_folds_train_on_all_of_the_past_and_no_more(table, cv):
    folds = folds_of(table, "y", cv=cv)
    assert len(folds) == 10
    for fold in folds:
        assert fold.train.tolist() == np.flatnonzero(table.day < table.day[fold.test].min()).tolist()


@pytest.mark.parametrize(("order", "cv"), [(ROWS[::-1], "time"), (ROWS * 7 % 103, "time:index")])
def test_time_folds_follow_the_dates_in_a_pandas_index(order, cv):
    table = dated(order).set_index("day")
    for fold in folds_of(table, "y", cv=cv):
        assert table.index[fold.train].max() < table.index[fold.test].min()


def test_dates_in_no_order_need_a_word_on_which_to_go_by():
    table = dated(np.random.default_rng(0).permutation(ROWS))
    with pytest.raises(sh.InputError, match="time:day"):
        folds_of(table, "y", cv="time")
    assert all(
        fold.train.tolist() == list(range(fold.test[0])) for fold in folds_of(table, "y", cv="time:rows")
    )


def test_the_adaptive_first_fit_keeps_groups_together(monkeypatch):
    from shrinkage.selection import adaptive

    seen, original, groups = [], adaptive.validator_for, ROWS // 4
    monkeypatch.setattr(adaptive, "validator_for", lambda *given: seen.append(given[1]) or original(*given))
    for seed in (0, 1):
        sh.Lasso(0.1, adaptive=True, random_state=seed).fit(X, X[:, 0] + ROWS % 3, groups=groups)
    for folds in seen:
        assert sum(len(set(groups[fold.test])) for fold in folds) == len(set(groups))
    assert seen[0][0].test.tolist() != seen[-1][0].test.tolist()


@pytest.mark.parametrize("estimator", [sh.Ridge, sh.Lasso])
def test_the_grid_goes_on_across_a_plateau(estimator):
    rng = np.random.default_rng(0)
    year = rng.uniform(1980, 2020, 300)
    y = ((year - 2000) / 10) ** 2 + rng.normal(0, 0.1, 300)
    assert estimator().fit(np.c_[year, year**2], y).cv_.mean.min() < 0.012
