"""Additive fits of more rows than the search takes, in memory and streamed. The limit is lowered here."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import shrinkage as sh
from shrinkage.additive import final, population
from shrinkage.additive.sides import place
from shrinkage.additive.variables import Source
from shrinkage.api import additive_job, additive_rows
from shrinkage.api.fitting import fit_model
from shrinkage.families import FAMILIES
from shrinkage.io import pieces
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations
from shrinkage.terms.lookup import Axis, Lookup

ROWS, SAMPLE = 6000, 1500
FEATURES = ["a", "b", "town", "noise"]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(population, "SEARCH_BYTES", 0)
    monkeypatch.setattr(population, "FEWEST_ROWS", SAMPLE)
    monkeypatch.setattr(additive_rows, "_BATCH_ROWS", 2500)
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 12_000)


@pytest.fixture(scope="module")
def table():
    """Sorted by `a`, with gaps in `b`. `eta` is the truth, and each family has a target."""
    rng = np.random.default_rng(0)
    a, b, town = np.sort(rng.uniform(-2, 2, ROWS)), rng.normal(size=ROWS), rng.integers(0, 5, ROWS)
    eta, years = np.sin(2 * a) + 0.3 * a * np.tanh(b) + 0.2 * town - 1, rng.uniform(0.2, 2, ROWS)
    columns = {
        "a": a,
        "b": np.where(rng.random(ROWS) < 0.05, np.nan, b),
        "town": np.array(list("pqrst"))[town],
        "noise": rng.random(ROWS),
        "eta": eta,
        "years": years,
        "farm": rng.integers(0, 300, ROWS),
        "number": eta + rng.normal(0, 0.5, ROWS),
        "amount": rng.gamma(8, np.exp(eta) / 8),
        "count": rng.poisson(np.exp(eta) * years),
        "two": rng.random(ROWS) < expit(eta - 1),
        "three": np.array(list("xyz"))[np.digitize(eta + rng.logistic(size=ROWS), [-1, 0.5])],
    }
    return pl.DataFrame(columns)


CASES = {
    "weights": (sh.AdditiveRegressor, {}, "number", {"sample_weight": "years"}),
    "offset": (sh.AdditiveRegressor, {}, "number", {"offset": "years"}),
    "groups": (sh.AdditiveRegressor, {"cv": None}, "number", {"groups": "farm"}),
    "log link": (sh.AdditiveRegressor, {"family": "auto", "cv": None}, "amount", {}),
    "exposure": (sh.AdditiveRegressor, {"family": "poisson"}, "count", {"exposure": "years"}),
    "two classes": (sh.AdditiveClassifier, {"class_weight": "balanced", "cv": None}, "two", {}),
    "three classes": (sh.AdditiveClassifier, {"cv": None}, "three", {}),
    "shapes": (
        sh.AdditiveRegressor,
        {"monotone": {"b": 1}, "shape": {"a": "steps"}, "cv": None},
        "number",
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_stream_gives_the_model_that_memory_does(table, case):
    estimator, options, y, roles = CASES[case]
    table = table.select(*FEATURES, y, *roles.values())
    expected, found = (estimator(**options, tol=1e-7).fit(X, y, **roles) for X in (table, table.lazy()))
    assert found.terms_ == expected.terms_ and max(found.gap_, expected.gap_) < 1e-7
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-4)
    ours, theirs = (own.effects().select("rows", "lower", "upper").to_numpy() for own in (found, expected))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    if error := expected.held_out_error_:
        assert found.held_out_error_.mean == pytest.approx(error.mean, abs=3 * found.held_out_error_.se)


def test_copied_rows_and_rows_without_a_target_stream_as_in_memory_and_the_model_is_saved(table, tmp_path):
    table = table.select(*FEATURES, pl.when(pl.col("farm") > 20).then("number"))[::2]
    table = pl.concat([table, table])
    expected, found = (sh.AdditiveRegressor(cv=None).fit(X, "number") for X in (table, table.lazy()))
    found.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        sh.load(tmp_path / "model.json").predict(table), expected.predict(table), atol=0.01
    )
    once = sh.AdditiveRegressor(cv=None).fit(table[: ROWS // 2], "number")
    assert found._model.edf == pytest.approx(once._model.edf, rel=0.25)


def test_a_source_that_fits_in_the_sample_gives_the_same_model_and_error(table):
    table = table.select(*FEATURES, "number", fold=pl.col("farm") % 2)[::12]
    expected, found = (sh.AdditiveRegressor(cv="fold").fit(X, "number") for X in (table, table.lazy()))
    assert np.array_equal(found.coef_, expected.coef_) and found.held_out_error_ == expected.held_out_error_


def test_the_fit_is_the_optimum_over_all_the_rows_and_its_gap_bounds_the_distance(table, monkeypatch):
    table, seen, converge = table.select(*FEATURES, "two"), {}, final.converge

    def recorded(state, bounded, slopes, *limits):
        seen.update(state=state, bounded=bounded, slopes=slopes, start=state.theta[0])
        seen["first_gap"] = final.gap_of(state, bounded, slopes, state.closing(state.family))
        return converge(state, bounded, slopes, *limits)

    monkeypatch.setattr(final, "converge", recorded)
    model = sh.AdditiveClassifier(shape={"a": "steps"}, tol=1e-6, cv=None).fit(table.lazy(), "two")
    state, slopes, y = seen["state"], seen["slopes"], table["two"].to_numpy()
    columns, parts = model._model.encoding.read(table), []
    for block in state.blocks:  # Each function at each row, by the code that predicts.
        lookup = Lookup(tuple(s.axis for s in block.sides), (0,) * len(block.basis))
        parts.append(lookup.effect(columns, block.basis.T))
    Z = np.vstack([*parts, np.ones(ROWS)])

    def objective(theta):
        eta = theta @ Z
        value = np.mean(np.logaddexp(0, eta) - y * eta) + (state.ridge * theta / 2 + slopes) @ theta
        return value, Z @ (expit(eta) - y) / ROWS + state.ridge * theta + slopes

    scale = 1 / np.sqrt(state.ridge + 0.1)
    bounds = [(0 if own else None, None) for own in seen["bounded"]]
    best = minimize(
        lambda x: ((own := objective(x * scale))[0], own[1] * scale),
        0 * slopes,
        jac=True,
        bounds=bounds,
        options={"ftol": 1e-15, "gtol": 1e-10},
    )
    null = -(y.mean() * np.log(y.mean()) + (1 - y.mean()) * np.log1p(-y.mean()))
    assert slopes.any() and 1e-6 < (objective(seen["start"])[0] - best.fun) / null <= seen["first_gap"]
    assert objective(state.theta[0])[0] == pytest.approx(best.fun, abs=1e-8) and model.gap_ < 1e-6
    np.testing.assert_allclose(model.decision_function(table), best.x * scale @ Z, atol=1e-3)


def test_all_the_rows_make_the_model_closer_than_its_sample_could(table):
    X, y, eta = table.select(FEATURES), table["number"], table["eta"].to_numpy()
    whole = sh.AdditiveRegressor(cv=None).fit(X, y)
    part = sh.AdditiveRegressor(cv=None).fit(X[:: ROWS // SAMPLE], y[:: ROWS // SAMPLE])
    assert np.mean((whole.predict(X) - eta) ** 2) < 0.75 * np.mean((part.predict(X) - eta) ** 2)
    assert whole._model.training_error == pytest.approx(np.mean((whole.predict(X) - y.to_numpy()) ** 2))
    assert whole._model.null_error == pytest.approx(y.var(ddof=0))


def test_a_level_a_range_and_a_gap_that_come_only_in_the_last_rows_get_their_effects(tmp_path):
    rng = np.random.default_rng(1)
    x, z, town = rng.random(ROWS), rng.random(ROWS), rng.choice(["east", "west", "north"], ROWS)
    town[-3:], x[-6:-3], z[-9:-6] = "late", 9.0, np.nan
    truth = x + np.where(np.isnan(z), -4, z) + 5 * (town == "late")
    table = pl.DataFrame({"x": x, "z": z, "town": town, "y": truth + rng.normal(0, 0.1, ROWS)})
    table.write_csv(tmp_path / "rows.csv")
    model = sh.AdditiveRegressor(cv=None).fit(pl.scan_csv(tmp_path / "rows.csv"), "y")
    np.testing.assert_allclose(model.predict(table[-9:]), truth[-9:], atol=0.3)
    assert model.effects().filter(term="town", value="late")["rows"].item() == 3


@pytest.mark.parametrize("source", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_a_monotone_effect_is_so_at_numbers_that_often_stand_for_missing(table, source):
    rows = source(table.select("a", y=pl.col("number") + 3 * pl.col("a")))
    model = sh.AdditiveRegressor(monotone={"a": 1}, cv=None).fit(rows, "y")
    for grid in (np.arange(-1000, 1001), [-999, -3, 3, 999]):
        line = model.predict(pl.DataFrame({"a": grid}))
        assert (np.diff(line) >= 0).all() and line[-1] > line[0] + 10


def test_no_held_out_row_shapes_the_model_that_scores_it(table):
    table = table.select(*FEATURES, "number", fold=pl.col("farm") % 2)
    spoilt = table.with_columns(pl.col("number") + 9 * pl.col("noise") * (pl.col("fold") == 0))
    first, second = (
        sh.AdditiveRegressor(cv="fold", pairs=0).fit(X.lazy(), "number")._model.held_out
        for X in (table, spoilt)
    )
    own = table["fold"].to_numpy()[first.rows] == 0
    assert np.array_equal(first.predictions[0, own], second.predictions[0, own])
    assert np.abs(first.predictions[0, ~own] - second.predictions[0, ~own]).mean() > 1
    assert np.array_equal(first.y, table["number"].to_numpy()[first.rows])


@pytest.mark.parametrize("y, family", [("number", "gaussian"), ("two", "binomial")])
def test_auto_compares_both_models_on_a_stream_as_in_memory(table, y, family):
    table = table.select(*FEATURES, y)
    spec = ModelSpec(model="auto", family=family, cv=2)
    expected, found = (fit_model(Observations(X, y), spec) for X in (table, table.lazy()))
    assert found.is_additive and expected.is_additive
    ours, theirs = found.comparison, expected.comparison
    assert ours.linear == pytest.approx(theirs.linear, rel=0.07)
    assert ours.linear - ours.additive == pytest.approx(theirs.linear - theirs.additive, abs=3 * ours.se)


def test_auto_keeps_the_linear_model_of_a_straight_stream(table):
    table = table.select(
        *FEATURES, y=pl.col("number") - pl.col("eta") + pl.col("a") + (pl.col("town") == "q")
    )
    model = fit_model(Observations(table.lazy(), "y"), ModelSpec(model="auto", cv=2))
    assert not model.is_additive and model.comparison.linear == pytest.approx(0.25, rel=0.1)


def test_dask_and_an_array_with_gaps_stream_too(table):
    dd, da = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask.array")
    frame = pd.DataFrame(table.select("a", "b", "town", "number").to_dict(as_series=False))
    frame["town"] = pd.Categorical(frame["town"], list("tsrqp"), ordered=True)
    X, y = frame[["a", "b"]].to_numpy(), frame["number"].to_numpy()

    def coef(X, y):
        return sh.AdditiveRegressor(cv=None, pairs=0).fit(X, y).coef_

    assert coef(dd.from_pandas(frame, 2), "number") == pytest.approx(coef(frame, "number"), abs=1e-3)
    assert coef(da.from_array(X, (3000, 2)), da.from_array(y, 3000)) == pytest.approx(coef(X, y), abs=1e-3)


def test_the_sample_keeps_every_rare_event_and_its_weights_add_up_to_all_the_rows():
    rows = np.arange(20_000)
    y = (rows % 97 == 0)[None] * 1.0
    batch = population.Batch(
        {0: rows * 1.0}, y, np.ones(len(rows)), None, rows, np.random.default_rng(0).random(len(rows))
    )

    class Whole:
        def run(self, function, merge):
            return merge(function(batch.only(rows[:7000])), function(batch.only(rows[7000:])))

    drawn = population.draw(Whole(), FAMILIES["binomial"], (), len(rows), 2000, columns=True)
    assert drawn.rows.y.sum() == drawn.weights @ drawn.rows.y[0] == y.sum()
    assert len(drawn.weights) == pytest.approx(2000, rel=0.1)
    assert drawn.weights.sum() == pytest.approx(len(rows), rel=0.1)
    assert drawn.rows.columns[0][[0, -1]].tolist() == [0, rows[-1]]


@pytest.mark.parametrize("count", [2, 3, 8, 9, 10, 17, 23, 128])
def test_many_rows_are_placed_as_prediction_places_them(count):
    rng = np.random.default_rng(count)
    knots = np.sort(rng.standard_cauchy(count))
    values = np.concatenate([rng.standard_cauchy(5000), knots, [np.nan, -np.nan, 0.0, -0.0, 1e300, -1e300]])
    axis, places = Axis(0, "curve", tuple(knots.tolist())), np.empty(len(values), np.float32)
    place(axis, values, places)
    np.testing.assert_allclose(places, axis.places(values), atol=1e-5)


def test_a_row_with_a_gap_is_no_copy_of_one_with_a_zero_though_a_stream_hashes_them_alike():
    data, source = (
        SimpleNamespace(y=np.ones((1, 3)), offset=None),
        Source(0, "number", np.array([0, np.nan, 0])),
    )
    assert additive_job._copies(data, {0: source}, np.zeros(3, int)).tolist() == [0, 1, 0]
