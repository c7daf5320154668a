"""Rare classes in streamed folds."""

import numpy as np
import polars as pl
import pytest
from reference import fixed_folds, make

import shrinkage as sh
from shrinkage.io import pieces
from shrinkage.selection import dealing

N = 300


def table_with(y, **columns):
    X = make(n=N, p=3)[0] + (y > 0)[:, None]
    return X, pl.DataFrame(X).with_columns(y=y, **columns).lazy()


def rare(count, seed=0):
    return 1 * (np.random.default_rng(seed).permutation(N) < count)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("few", [50, 5000])
def test_every_fold_has_its_share_of_a_rare_class(family, few, monkeypatch):
    """At a huge lam a fold predicts the mean of its training rows, which tells how many it held out."""
    monkeypatch.setattr(dealing, "FEW_UNITS", few)
    cv = sh.cv_path(table_with(rare(10))[1], "y", family, lams=[1e6], cv=5)
    np.testing.assert_allclose(cv.held_out.predictions, 8 / 240, rtol=0.03)
    assert len(cv.held_out.rows) == N


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_two_rare_rows_are_held_out_in_turn_whatever_the_seed(grouped, seed):
    table = table_with(1 * np.isin(np.arange(N), [3, 250]), shop=np.arange(N) // 10)[1]
    cv = sh.cv_path(
        table, "y", "binomial", lams=[0.1], cv=2, groups="shop" if grouped else None, random_state=seed
    )
    assert cv.n_folds == 2 and cv.held_out.y.sum() == 2


def test_the_only_row_of_a_class_is_never_held_out():
    y, alone = rare(100), np.arange(0, N, 30)
    y[alone] = 2 + np.arange(10)
    cv = sh.cv_path(table_with(y)[1], "y", "multinomial", lams=[0.1], cv=3)
    assert cv.n_folds == 3
    np.testing.assert_array_equal(cv.held_out.rows, np.setdiff1d(np.arange(N), alone))


def test_stratified_folds_do_not_depend_on_the_blocks(monkeypatch):
    table, errors = table_with(rare(7))[1], []
    for cells in (200, 10**6):
        monkeypatch.setattr(pieces, "CHUNK_CELLS", cells)
        errors.append(sh.cv_path(table, "y", "binomial", lams=[0.01], cv=3, tol=1e-9).fold_errors)
    np.testing.assert_allclose(*errors, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_a_class_in_only_one_of_the_given_folds_leaves_the_curve_as_in_memory(l1_ratio):
    y = np.arange(N) // 7 % 2
    y[[1, 4]] = 2
    X, table = table_with(y, fold=np.arange(N) % 3)
    ours = sh.cv_path(table, "y", "multinomial", l1_ratio, cv="fold")
    theirs = sh.cv_path(X, y, "multinomial", l1_ratio, ours.lams, fixed_folds(N, 3))
    np.testing.assert_allclose(ours.fold_errors, theirs.fold_errors, rtol=0.02)


@pytest.mark.parametrize(
    ("family", "rows"), [("binomial", "of one class"), ("poisson", "with a target above")]
)
def test_a_given_fold_that_training_cannot_do_without_is_named(family, rows):
    y = rare(4)
    table = table_with(y, region=np.where(y, "south", np.tile(["east", "north", "south"], N // 3)))[1]
    with pytest.raises(sh.InputError, match=f"Fold 'south' holds every row {rows}"):
        sh.cv_path(table, "y", family, cv="region")
