import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from readable import FEATURES, NAMES, beside, fitted, new_rows, table
from scipy import sparse, stats

import shrinkage as sh

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")
RELEASED = Path(__file__).parent / "version-1"
rng = np.random.default_rng(0)


def rows_of(model, term):
    effects = model.effects()
    return effects[effects.term == term].set_index("value")


@pytest.mark.parametrize("name", NAMES)
def test_contributions_sum_to_the_linear_predictor(name):
    model, rows = fitted(name), new_rows()
    eta = model.model_.linear_predictor(rows, **beside(name, rows)) - model.model_.reference
    parts = model.explain(rows, **beside(name, rows)).to_numpy()
    np.testing.assert_allclose(parts.reshape(*eta.shape, -1).sum(2), eta, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_or_pickled_model_reads_the_same(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model.json")
    for again in sh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(again.effects(), model.effects())
        assert again.summary() == model.summary() and again.to_sql("t") == model.to_sql("t")


def test_every_level_has_its_rate_ratio_against_the_commonest_and_its_rows():
    model, rows = fitted("poisson"), table()
    towns = rows_of(model, "town")
    assert towns.rows.to_dict() == rows.town.fillna("(missing)").value_counts().to_dict()
    alike = rows.loc[[0] * 4].assign(town=["Bath", "Ayr", "Cork", None])
    rates = model.predict(alike, exposure=1)
    assert towns.ratio[["Bath", "Ayr", "Cork", "(missing)"]].tolist() == pytest.approx(rates / rates[0])


def test_a_declared_first_level_is_the_base():
    rows = table().dropna()
    declared = rows[["town"]].astype(pd.CategoricalDtype(["Cork", "Ayr", "Bath", "Évry"], ordered=True))
    towns = rows_of(sh.Ridge(0.1).fit(declared, rows.number), "town")
    assert towns.effect["Cork"] == 0 and towns.effect["Bath"] != 0


@pytest.mark.parametrize("name", ["curved", "cubic"])
def test_a_curve_is_what_the_prediction_does_with_the_other_columns_at_their_bases(name):
    model = fitted(name)
    effects = model.effects()
    bases = effects[(effects.effect == 0) & effects.term.isin(FEATURES)].set_index("term").value
    dose = rows_of(model, "dose")
    rows = pd.DataFrame([bases.to_dict()] * len(dose)).assign(dose=dose.index.astype(float))
    assert dose.effect.to_numpy() == pytest.approx(model.predict(rows) - model.explain(rows).baseline)
    assert dose.rows.sum() == 300


@pytest.mark.parametrize("name", ["lasso", "curved"])
def test_terms_come_by_the_spread_of_their_contributions(name):
    spreads = fitted(name).explain(table()).drop(columns="baseline").std()
    assert (
        fitted(name).effects().term.unique().tolist() == spreads.sort_values(ascending=False).index.tolist()
    )


def test_an_unpenalised_line_has_the_textbook_band():
    rows = table()
    peer, dose = (
        stats.linregress(rows.dose, rows.number),
        rows_of(sh.Ridge(0).fit(rows[["dose"]], rows.number), "dose"),
    )
    distance = dose.index.astype(float) - float(dose.effect.abs().idxmin())
    assert dose.upper.to_numpy() == pytest.approx(
        peer.slope * distance + 1.959964 * peer.stderr * abs(distance)
    )


def test_actual_and_expected_totals_are_those_of_each_levels_rows():
    model, rows = fitted("poisson"), table()
    (tally,) = (own for own in model.model_.training_tallies if own.term == "smoker")
    sums = (
        rows.assign(expected=model.predict(rows, exposure=rows.years))
        .groupby("smoker")
        .sum(numeric_only=True)
    )
    ours = [tally.weights[:2], tally.actual[0][:2], tally.expected[0][:2]]
    np.testing.assert_allclose(ours, sums[["years", "count", "expected"]].T, rtol=1e-6)


def test_a_file_does_not_give_away_the_target_of_a_lone_row(tmp_path):
    rows = pd.DataFrame({"town": ["Ayr"] * 20 + ["Bath"] * 20 + ["Cork"]})
    sh.Ridge(1).fit(rows, [*range(40), 123.456]).save(tmp_path / "model.json")
    assert "123.456" not in (tmp_path / "model.json").read_text()


def test_a_frame_is_of_the_kind_given_else_of_the_kind_fitted_on():
    rows = table()[["dose", "number"]].set_axis(range(1000, 1300))
    model = sh.Ridge(0.1).fit(pl.from_pandas(rows[["dose"]]), rows.number.to_numpy())
    assert isinstance(model.effects(), pl.DataFrame) and isinstance(model.explain(pa.table(rows)), pa.Table)
    assert model.explain(rows).index.equals(rows.index)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_model_of_an_array_is_explained(container, degree):
    X = rng.normal(5, 2, size=(80, 3))
    model = sh.Ridge(0.1, degree=degree).fit(container(X), X[:, 0] * X[:, 1])
    assert model.explain(container(X)).sum_horizontal().to_numpy() == pytest.approx(model.predict(X))
    assert {"x0", "x1", "x2"} <= set(model.effects()["term"])


def test_rows_that_change_after_the_fit_are_not_counted_as_the_training_rows():
    X, frame = rng.normal(size=(50, 1)), pd.DataFrame({"a": np.arange(50.0)})
    on_array, on_frame = (sh.Ridge(0.1).fit(own, np.arange(50.0)) for own in (X, frame))
    X += 100
    frame["a"] = -1.0
    assert on_array.effects()["rows"].is_null().all()
    assert on_frame.effects().value.astype(float).agg(["min", "max"]).tolist() == [0, 49]


@pytest.mark.parametrize("name", ["degree", "multinomial", "unpenalised", "cox", "several-targets"])
def test_a_version_1_file_has_effects_with_no_counts_and_explains_its_predictions(name):
    model, rows = sh.load(RELEASED / name / "model.json"), pd.read_csv(RELEASED / "rows.csv")
    eta = model.model_.linear_predictor(rows)
    np.testing.assert_allclose(model.explain(rows).to_numpy().reshape(*eta.shape, -1).sum(2), eta)
    assert model.effects()["rows"].is_null().all() and model.effects()["effect"].abs().max() > 0


@pytest.mark.parametrize("options", [{}, {"degree": 2}])
def test_only_the_columns_in_use_are_needed(options):
    X = pd.DataFrame(rng.normal(size=(100, 6)), columns=list("abcdef"))
    model = sh.Lasso(0.8, **options).fit(X, 3 * X.e + 3 * X.b * (X.e if options else 1))
    expected = model.model_.features(X) @ model.coef_ + model.intercept_
    assert model.predict(X[["e", "b"]]) == pytest.approx(expected)
    assert model.explain(X[["e", "b"]]).sum(axis=1).to_numpy() == pytest.approx(expected)
    with pytest.raises(sh.InputError, match="lacks 1 of the model's columns: 'b'"):
        model.predict(X[["e"]])


def test_a_model_of_an_array_reads_numbers_that_are_written_as_text():
    model = sh.Ridge(0.1).fit(rng.normal(size=(20, 2)), rng.normal(size=20))
    written = pd.DataFrame({"a": ["5%", "12%"], "b": ["$1,200", "$30"]})
    assert model.predict(written) == pytest.approx(model.predict([[0.05, 1200], [0.12, 30]]))
