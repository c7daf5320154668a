"""A code for a missing target gives the model of the rows without it, in memory and streamed."""

import numpy as np
import polars as pl
import pytest

import shrinkage as sh
from shrinkage.io import pieces

CODED = np.isin(np.arange(300), [5, 140, 290])


@pytest.fixture(params=["in memory", "streamed"])
def source(request, monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 200)
    return (lambda table: table) if request.param == "in memory" else pl.DataFrame.lazy


def table_of(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = {
        "number": x + rng.normal(size=300),
        "count": rng.poisson(np.exp(x / 2)),
        "class": 1 * (x > rng.logistic(size=300)),
    }
    return pl.DataFrame({"x": x, "y": y[kind]})


def with_code(table, code):
    return table.with_columns(y=np.where(CODED, code, table["y"]))


@pytest.mark.parametrize(
    ("kind", "estimator"),
    [("number", sh.Ridge), ("count", sh.PoissonRegression), ("class", sh.LogisticRegression)],
)
def test_a_far_repeated_code_is_a_missing_target(source, kind, estimator):
    clean = table_of(kind)
    with pytest.warns(sh.DataWarning, match="'y' has -999 in 3 rows"):
        model = estimator(0.1).fit(source(with_code(clean, -999)), "y")
    expected = estimator(0.1).fit(clean.filter(~CODED), "y")
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-6)
    assert model.model_.rows_without_target == 3
    assert model.score(with_code(clean, -999)[:50], "y") == pytest.approx(
        expected.score(clean[:50].filter(~CODED[:50]), "y")
    )


def test_a_code_that_is_given_need_not_be_far(source):
    clean = table_of("number")
    model = sh.Ridge(0.1, missing={"y": [3]}).fit(source(with_code(clean, 3)), "y")
    np.testing.assert_allclose(model.coef_, sh.Ridge(0.1).fit(clean.filter(~CODED), "y").coef_)


def test_one_far_value_or_one_said_to_be_real_stays(source):
    table = with_code(table_of("number"), -999)
    assert sh.Ridge(0.1).fit(source(table[:100]), "y").model_.rows == 100
    assert sh.Ridge(0.1, missing={"y": []}).fit(source(table), "y").model_.rows == 300


def test_the_largest_claims_stay_though_they_sit_at_a_round_limit():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=200), "y": [1e6, 1e6, *rng.gamma(2, 500, 198)]})
    model = sh.GammaRegression(lam=1e6).fit(table, "y")
    assert model.predict(table).mean() == pytest.approx(table["y"].mean(), rel=1e-4)


@pytest.mark.parametrize("estimator", [sh.PoissonRegression, sh.TweedieRegression])
def test_rows_with_no_exposure_and_no_claims_do_not_count(estimator):
    rng = np.random.default_rng(0)
    years = np.where(np.arange(100) % 7, rng.uniform(1, 2, 100), 0)
    table = pl.DataFrame({"x": rng.normal(size=100), "years": years, "y": rng.poisson(years)})
    fits = [estimator(lam=0.01).fit(own, "y", exposure="years") for own in (table, table.filter(years > 0))]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_)
    with pytest.raises(sh.InputError, match="not positive"):
        estimator().fit(table.with_columns(y=pl.col("y") + 1), "y", exposure="years")
