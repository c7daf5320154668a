"""A code such as -999 that first appears at predict, and keys that are numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from streamed import fit_model

import shrinkage as sh
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": rng.integers(18, 80, 200) * 1.0, "pay": rng.uniform(0, 900, 200)})
Y = TABLE.age + TABLE.pay / 20 + rng.normal(size=200)


@pytest.mark.parametrize("estimator", [sh.Ridge(0.01), sh.AdditiveRegressor(cv=None, pairs=0)], ids=type)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_new_code_is_a_missing_value_and_a_near_one_is_a_number(estimator, as_text, tmp_path):
    estimator.fit(TABLE, Y).save(tmp_path / "model.json")
    rows = pd.DataFrame({"age": [40, -999, 9999, 40], "pay": [5.0, 5, 5, 999]})
    expected = estimator.predict(rows.assign(age=[40, np.nan, np.nan, 40], pay=[5, 5, 5, 999 + 1e-9]))
    given = rows.astype(str) if as_text else rows.astype(float)
    before = given.copy()
    for model in (estimator, sh.load(tmp_path)):
        with pytest.warns(sh.DataWarning, match=r"'age' in 2 of 4 rows \(row 2: -999\)\.$"):
            assert model.predict(given) == pytest.approx(expected)
    pd.testing.assert_frame_equal(given, before)


@pytest.mark.parametrize("options, first", [({}, -999), ({"missing": {"age": []}}, 20)])
def test_a_value_is_real_if_training_had_it_or_the_column_has_no_codes(options, first):
    model = sh.Ridge(0.01, **options).fit(TABLE.assign(age=[first, *TABLE.age[1:]]), Y)
    predicted = model.predict(pd.DataFrame({"age": [-999.0], "pay": [0.0]}))
    assert predicted == pytest.approx(model.intercept_ - 999 * model.coef_[0])


def test_a_placeholder_date_is_a_missing_one():
    table = TABLE.assign(age=pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE.age, "D"))
    model = sh.Ridge(0.01).fit(table, Y)
    with pytest.warns(sh.DataWarning, match="1900-01-01"):
        coded, empty = model.predict(pd.DataFrame({"age": ["1900-01-01", None], "pay": 5}))
    assert coded == empty


def test_a_streamed_model_knows_values_beyond_its_first_chunk(monkeypatch):
    monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 200)
    x = np.arange(1200.0)
    model = sh.Ridge(0).fit(pl.LazyFrame({"x": x + 0.5, "y": 2 * x + 1}), "y")
    with pytest.warns(sh.DataWarning, match="1 of 2 rows"):
        assert model.predict(pl.DataFrame({"x": [999.0, 99999.0]})) == pytest.approx([1998, 1200])


@pytest.mark.filterwarnings("error::shrinkage.errors.DataWarning")
@pytest.mark.parametrize("options", [{"lam": 0}, {"model": "additive", "validate": False, "pairs": 0}])
def test_a_streamed_model_takes_a_long_tail_in_a_late_chunk_as_real(options, monkeypatch):
    monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 200)
    x = np.linspace(0.5, 7.5, 1200)
    x[1150:1152] = 999, 1234
    model = fit_model(Observations(pl.LazyFrame({"x": x, "y": 2 * x + 1}), "y"), ModelSpec(**options))
    at_code, beside_it = model.predict(pl.DataFrame({"x": [999.0, 999 + 1e-9]}))
    assert at_code == pytest.approx(beside_it)


def test_a_streamed_column_has_its_ends_under_the_given_decimal_mark(monkeypatch):
    monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 200)
    x = np.arange(1099, 20_000, 100)
    table = pl.LazyFrame({"x": [f"{value:,}".replace(",", ".") for value in x], "y": 2.0 * x})
    model = fit_model(Observations(table, "y"), ModelSpec(lam=0, decimal=","))
    assert model.predict(pl.DataFrame({"x": ["9.999"]})) == pytest.approx([2 * 9999])


@pytest.mark.parametrize("name", ["id", "Id", "patient_id", "ID number", "customerID", "IDpol", "rownames"])
def test_a_key_of_whole_numbers_is_left_out(name):
    model = sh.Ridge(0.01).fit(TABLE.assign(**{name: rng.permutation(900)[:200]}), Y)
    assert model.feature_names_ == ("age", "pay")
    assert "only names rows" in model.summary()


@pytest.mark.parametrize(
    "name, values", [("paid", np.arange(200)), ("shop_id", np.arange(200) // 2), ("id", np.arange(200) / 2)]
)
def test_other_numbers_stay(name, values):
    assert name in sh.Ridge(0.01).fit(TABLE.assign(**{name: values}), Y).feature_names_
