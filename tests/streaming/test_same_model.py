"""The same data, options and seed give the same model in memory and streamed."""

import numpy as np
import polars as pl
import pytest
import streamed

import shrinkage as sh
from shrinkage.api import fitting
from shrinkage.selection import dealing
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.streaming.reader import BlockReader
from shrinkage.targets.observations import Observations

N = 360
FEATURES = ["a", "b", "c", "town"]


def table(n=N):
    rng = np.random.default_rng(3)
    a, b, c = rng.normal(size=(3, n))
    town, years, trials = (
        rng.choice(["Ayr", "Bath", "Cork"], n),
        rng.uniform(0.2, 2, n),
        rng.integers(1, 6, n),
    )
    town[17] = "Ely"
    eta = 0.7 * a - 0.5 * b + 0.4 * a * a + 0.5 * (town == "Bath") - 0.5
    count = rng.poisson(years * np.exp(eta.clip(max=2)))
    return pl.DataFrame(
        {
            "a": a,
            "b": pl.Series(np.where(rng.random(n) < 0.1, np.nan, b), nan_to_null=True),
            "c": c,
            "town": town,
            "number": eta + rng.normal(size=n),
            "second": b + rng.normal(size=n),
            "label": np.where(eta + rng.logistic(size=n) > 1, "yes", "no"),
            "grade": np.digitize(eta + rng.logistic(size=n), [-1, 1]),
            "count": count,
            "amount": count * rng.gamma(2, 50, n),
            "successes": rng.binomial(trials, 1 / (1 + np.exp(-eta))),
            "years": years,
            "trials": trials,
            "shop": [f"shop {k}" for k in rng.integers(0, 40, n)],
        }
    )


NUMBER, LABEL = {"y": "number"}, {"y": "label"}
CASES = {
    "plain": (NUMBER, {}),
    "another seed": (NUMBER, {"random_state": 5, "lam": "1se"}),
    "groups of rows": (NUMBER | {"groups": "shop"}, {}),
    "offset": (NUMBER | {"offset": "years"}, {}),
    "bounds": (NUMBER, {"lower": 0.0, "upper": {"a": 0.3}}),
    "bounds on a free feature": (NUMBER, {"lower": 0.0, "penalty_factor": {"b": 0}}),
    "groups of features": (NUMBER, {"feature_groups": "columns", "within_groups": 0.3}),
    "several targets": ({"y": ["number", "second"]}, {}),
    "mixes": (NUMBER, {"l1_ratio": [0.0, 0.5, 1.0]}),
    "polynomial": (NUMBER, {"degree": 2}),
    "chosen degree": (NUMBER, {"degree": "cv", "l1_ratio": 0.0, "penalty_factor": {"c": np.inf}}),
    "splines": (NUMBER, {"splines": {"a": 5, "b": 4}}),
    "bic": (NUMBER, {"lam": "bic"}),
    "evidence": (NUMBER, {"lam": "evidence", "l1_ratio": 0.0}),
    "absolute error": (NUMBER, {"scoring": "mae"}),
    "few features": (NUMBER, {"max_features": 2}),
    "classes": (LABEL, {"family": "logistic"}),
    "class weights": (LABEL, {"family": "logistic", "l1_ratio": 0.0, "class_weight": "balanced"}),
    "bounded classes": (LABEL, {"family": "logistic", "lower": 0.0, "penalty_factor": {"b": 0}}),
    "classes with groups": (LABEL, {"family": "logistic", "feature_groups": "columns"}),
    "classes with splines": (LABEL, {"family": "logistic", "splines": {"a": 4}, "cv": 3}),
    "classes by aic": (LABEL, {"family": "logistic", "lam": "aic"}),
    "three classes": ({"y": "grade"}, {"family": "logistic", "grouped": True, "cv": 3}),
    "trials": ({"y": "successes", "trials": "trials"}, {"family": "binomial"}),
    "counts": ({"y": "count", "exposure": "years"}, {"family": "poisson"}),
    "amounts": ({"y": "amount", "exposure": "years"}, {"family": "tweedie"}),
}


def both(rows, roles, options):
    used = [name for value in roles.values() for name in np.atleast_1d(value)]
    given, spec = Observations(rows.select(*FEATURES, *used), **roles), ModelSpec(**{"tol": 1e-7} | options)
    return streamed.fit_model(given, spec), fitting.fit_model(given, spec)


def assert_same(ours, theirs):
    assert ours.feature_names == theirs.feature_names
    assert ours.lam == pytest.approx(theirs.lam, rel=1e-3) and ours.l1_ratio == theirs.l1_ratio
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-4 * np.abs(theirs.coef).max())
    np.testing.assert_allclose(ours.intercept, theirs.intercept, rtol=1e-4, atol=1e-4)
    assert ours.gap < 1e-7
    if theirs.cv:
        np.testing.assert_allclose(ours.cv.fold_errors, theirs.cv.fold_errors, rtol=2e-3)
        assert ours.cv.null_mean == pytest.approx(theirs.cv.null_mean, rel=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_each_option_gives_the_same_model(case):
    assert_same(*both(table(), *CASES[case]))


@pytest.mark.parametrize("case", ["plain", "groups of rows", "counts"])
def test_so_do_folds_of_more_rows_than_are_listed(case, monkeypatch):
    monkeypatch.setattr(dealing, "FEW_UNITS", 20)
    assert_same(*both(table(), *CASES[case]))


@pytest.fixture
def coded(monkeypatch):
    monkeypatch.setattr("shrinkage.terms.matrix.CODED_SAVING", -1)
    monkeypatch.setattr("shrinkage.streaming.coded_columns._FEW_COLUMNS", 1)


@pytest.mark.parametrize("case", ["plain", "absolute error", "bounded classes", "counts", "polynomial"])
def test_so_do_categories_that_stay_codes(case, coded):
    assert_same(*both(table(), *CASES[case]))


def test_so_does_a_level_that_is_alone_in_some_training_rows(coded):
    rows = table().with_columns(town=pl.Series(["Ayr", *["Bath"] * (N - 1)]))
    assert_same(*both(rows, {"y": "number", "sample_weight": "years"}, {}))


def test_copied_rows_get_the_same_folds_as_codes_and_as_floats(request):
    rows = pl.concat([table(120)] * 3)
    _, as_floats = both(rows, *CASES["plain"])
    request.getfixturevalue("coded")
    for model in both(rows, *CASES["plain"]):
        assert_same(model, as_floats)


@pytest.fixture
def many_levels(monkeypatch):
    """A table whose towns are 330 shops in 11 chains. Many are rare, so that folds lack some."""
    monkeypatch.setattr("shrinkage.streaming.opening._MODEST_BYTES", 0)
    monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 6000)
    rng, n = np.random.default_rng(0), 1500
    shop = np.append(np.arange(330), rng.integers(0, 60, n - 330))
    return table(n).with_columns(
        town=pl.Series([f"shop {k}" for k in shop]),
        c=pl.Series([f"chain {k % 11}" for k in shop]),
        a=pl.col("a") + 1e6,
        number=pl.col("number") + np.sin(shop),
    )


LAMS = {"lams": [0.03, 0.01], "cv": 3}
SPARSE_CASES = {
    "lasso": (NUMBER | {"sample_weight": "years"}, LAMS),
    "ridge with no intercept": (NUMBER, LAMS | {"l1_ratio": 0.0, "fit_intercept": False}),
    "free and bounded": (NUMBER, LAMS | {"l1_ratio": 0.5, "lower": 0.0, "penalty_factor": {"b": 0}}),
    "aic": (NUMBER, {"lams": [1.0, 0.3], "lam": "aic", "l1_ratio": 0.0}),
    "classes": (LABEL, LAMS | {"family": "logistic", "l1_ratio": 0.5, "penalty_factor": {"b": 0}}),
    "counts": ({"y": "count", "exposure": "years"}, LAMS | {"family": "poisson", "scoring": "mae"}),
}


@pytest.mark.parametrize("case", SPARSE_CASES)
def test_so_do_many_levels_with_no_dense_gram_matrix(case, many_levels, monkeypatch):
    monkeypatch.setattr("shrinkage.streaming.opening.free_memory", lambda: 8e6)
    ours, theirs = both(many_levels, *SPARSE_CASES[case])
    assert_same(ours, theirs)
    if theirs.cv:
        np.testing.assert_allclose(ours.cv.held_out.predictions, theirs.cv.held_out.predictions, atol=2e-3)


def test_a_level_that_all_training_rows_have_gets_no_effect_from_sparse_sums(many_levels):
    rows = many_levels.with_columns(c=pl.Series(["rare", *["usual"] * (len(many_levels) - 1)]))
    assert_same(*both(rows, NUMBER | {"sample_weight": "years"}, LAMS))


def test_levels_in_too_many_pairs_for_memory_are_refused(many_levels, monkeypatch):
    for module in ("streaming.opening", "api.engine_choice"):
        monkeypatch.setattr(f"shrinkage.{module}.free_memory", lambda: 5e4)
    with pytest.raises(sh.InputError, match="levels occur in too many pairs"):
        sh.Lasso(0.01).fit(many_levels.select(*FEATURES, "number").lazy(), "number")


def test_a_category_streams_with_more_levels_than_settle_what_a_column_is(monkeypatch):
    monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 40_000)
    effects = np.random.default_rng(0).normal(size=21_000)
    rows = pl.DataFrame({"shop": [f"shop {k // 2}" for k in range(42_000)], "y": effects.repeat(2)})
    model = streamed.fit_model(Observations(rows, "y"), ModelSpec(lam=1.0, l1_ratio=0.0, standardize=False))
    shrunk = (effects - effects.mean()) * 2 / (2 + len(rows))  # Each level's total over its rows + n·lam.
    assert model.predict(rows[::2]) - effects.mean() == pytest.approx(shrunk, abs=1e-12)


def test_many_levels_that_need_a_dense_gram_matrix_are_read_into_memory(many_levels, caplog):
    rows = many_levels.select(*FEATURES, "number")
    with caplog.at_level("INFO", "shrinkage"):
        model = sh.Lasso(0.01, feature_groups="columns").fit(rows.lazy(), "number")
    assert "take less memory" in caplog.text
    assert model.coef_ == pytest.approx(sh.Lasso(0.01, feature_groups="columns").fit(rows, "number").coef_)


def test_copies_end_the_first_pass_as_soon_as_they_are_seen(monkeypatch):
    starts, first_pass = [], BlockReader.first_pass
    monkeypatch.setattr(
        BlockReader, "first_pass", lambda *given: starts.append(given[2]) or first_pass(*given)
    )
    monkeypatch.setattr(dealing, "FEW_UNITS", 20)
    rows = table(3000)[np.arange(6000) // 2]
    assert_same(*both(rows, NUMBER, {"n_jobs": 1}))
    assert sorted(starts) == [0, *sorted(set(starts))]


def test_copies_that_only_the_first_rows_seem_to_have_do_not_decide_the_folds():
    rng = np.random.default_rng(0)
    first = table(100)[np.arange(300) % 100]
    others = pl.concat([first] * 10).with_columns(number=rng.normal(size=3000).round())
    rows = pl.concat([first.with_columns(pl.col("number").round()), others])
    assert_same(*both(rows, NUMBER, {"lams": [0.1, 0.01]}))


@pytest.mark.parametrize("few", [20, 5000])
def test_so_do_copied_rows(few, monkeypatch):
    monkeypatch.setattr(dealing, "FEW_UNITS", few)
    assert_same(*both(pl.concat([table(120)] * 3), *CASES["plain"]))


@pytest.mark.parametrize(
    ("y", "family"), [("number", "gaussian"), ("label", "binomial"), ("amount", "tweedie")]
)
def test_so_are_the_standard_errors(y, family):
    ours, theirs = both(table().filter(pl.col("town") != "Ely"), {"y": y}, {"family": family, "lam": 0})
    np.testing.assert_allclose(ours.standard_errors, theirs.standard_errors, rtol=1e-5)


@pytest.mark.parametrize(
    ("estimator", "y", "beside"),
    [
        (sh.Ridge(0.1), "number", {"sample_weight": "trials"}),
        (sh.LogisticRegression(0.1), "label", {}),
        (sh.TweedieRegression(0.1), "amount", {"exposure": "years"}),
    ],
)
def test_so_is_the_score(estimator, y, beside):
    rows = table().select(*FEATURES, y, *beside.values())
    model = estimator.fit(rows, y, **beside)
    by_values = model.score(rows, rows[y], **{role: rows[name] for role, name in beside.items()})
    assert model.score(rows.lazy(), y, **beside) == pytest.approx(by_values)
