import numpy as np
import polars as pl
import pytest

import shrinkage as sh
from shrinkage.design.split import Split
from shrinkage.design.split_matrix import SplitMatrix
from shrinkage.terms import matrix
from shrinkage.terms.encoding import learn_encoding

rng = np.random.default_rng(0)
N = 900
TABLE = pl.DataFrame(
    {
        "city": rng.choice(list("abcdefghijklmnop"), N),
        "size": pl.Series(np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)), nan_to_null=True),
        "open": rng.random(N) < 0.3,
        "year": 1e9 + rng.normal(size=N),
        **{f"x{j}": rng.normal(size=N) for j in range(45)},
    }
)
Y = TABLE["size"].fill_null(2).to_numpy() + (TABLE["city"] < "e").to_numpy() + rng.normal(size=N)


@pytest.fixture
def split_always(monkeypatch):
    return lambda: monkeypatch.setattr(matrix, "SPLIT_SAVING", 0)


def test_split_holds_the_same_features_with_a_byte_for_each_indicator(split_always):
    dense = learn_encoding(TABLE).matrix
    split_always()
    encoded = learn_encoding(TABLE, may_split=True)
    assert isinstance(encoded.stored, Split)
    assert encoded.stored.indicators.nbytes == N * 18
    assert np.array_equal(encoded.matrix, dense)
    assert np.array_equal(encoded.encoding.transform(TABLE), dense)


@pytest.mark.parametrize("estimator", [sh.Lasso, sh.Ridge])
def test_least_squares_is_the_same_and_never_joins_the_arrays(split_always, monkeypatch, estimator):
    dense = estimator(cv=3).fit(TABLE, Y)
    split_always()
    monkeypatch.setattr(SplitMatrix, "X", None)
    split = estimator(cv=3).fit(TABLE, Y)
    assert split.cv_.mean == pytest.approx(dense.cv_.mean)
    assert split.cv_.held_out.predictions == pytest.approx(dense.cv_.held_out.predictions)
    assert split.coef_ == pytest.approx(dense.coef_)


def test_terms_and_giveaways_read_a_split_table(split_always):
    table = TABLE.select("city", "size", copy=pl.Series(Y).exp())
    dense = sh.Lasso(lam=0.01, degree=2).fit(table, Y)
    split_always()
    split = sh.Lasso(lam=0.01, degree=2).fit(table, Y)
    assert split.coef_ == pytest.approx(dense.coef_)
    assert "'copy' alone nearly determines" in str(split.summary())
