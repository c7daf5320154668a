"""`Term` objects, centred powers, and learning terms from blocks of rows."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shrinkage as sh
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.terms.expander import Expander
from shrinkage.terms.expansion import learn_terms, spline_knots
from shrinkage.terms.summary import FeatureSummary, Observed
from shrinkage.terms.table_learner import learn_encoding
from shrinkage.terms.terms import Terms


def houses(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "area": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "year": rng.integers(2000, 2021, n),
            "town": rng.choice(["Ayr", "Bath", "Cork"], n),
            "new": rng.integers(0, 2, n),
        }
    )


def test_a_term_has_its_columns_basis_features_and_penalty_and_survives_the_file(tmp_path):
    X = houses(80)
    options = {
        "interactions": ["area*town"],
        "splines": {"year": 4},
        "penalty_factor": {"town": 2, "new": np.inf},
    }
    sh.Ridge(1, lower={"year": 0}, **options).fit(X, X.year % 7).save(tmp_path / "model.json")
    terms = {term.name: term for term in sh.load(tmp_path / "model.json").model_.terms}
    assert {name: (t.columns, t.basis.kind, t.features.tolist()) for name, t in terms.items()} == {
        "area": (("area",), "number", [0, 1]),
        "year": (("year",), "number", [2]),
        "town": (("town",), "category", [3, 4, 5]),
        "new": (("new",), "number", [6]),
        "area*town": (("area", "town"), "product", [7, 8, 9]),
        "year spline": (("year",), "spline", [10, 11]),
    }
    assert terms["area"].is_indicator.tolist() == [False, True]
    assert terms["area*town"].penalty.factors.tolist() == [2, 2, 2]
    assert terms["new"].penalty.factors.tolist() == [np.inf]
    assert terms["year"].penalty.bounds.tolist() == [[0], [np.inf]]


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("n", [200, 30_000])
def test_blocks_in_any_order_and_with_any_fill_give_the_terms_of_the_whole(n, container):
    weights = np.arange(n) % 3.0
    encoded = learn_encoding(houses(n))
    spec, columns = ModelSpec(splines=["area"]), Terms.of(encoded.encoding)
    whole = Expander(encoded.matrix, columns, weights, spec).terms(2)

    guessed = encoded.encoding.with_fills({0: 1.0}).transform(houses(n))
    blocks = np.array_split(np.argsort(guessed[:, 0]), 7)
    splines = spline_knots(columns, spec)
    summary = reduce(
        add, (FeatureSummary.of(container(guessed[b]), weights[b], columns, splines) for b in blocks)
    )
    streamed = learn_terms(columns, summary, spec, 2)
    assert streamed.names == whole.names
    np.testing.assert_array_equal(streamed.splines[0].knots, whole.splines[0].knots)
    ours = sparse.csc_array(streamed.expand(container(guessed))).toarray()
    np.testing.assert_allclose(ours, whole.expand(encoded.matrix), atol=1e-11)

    observed = np.sort(houses(n).area[weights > 0].dropna())
    ranks = np.searchsorted(observed, whole.splines[0].knots) / len(observed)
    np.testing.assert_allclose(ranks, np.linspace(0, 1, 10), atol=0.02)


def test_a_fold_with_too_few_values_for_its_knots_keeps_the_width():
    X = np.arange(10.0)[:, None]
    terms = Expander(X, Terms(1), np.ones(10), ModelSpec(splines={0: 6})).terms(1)
    fold = terms.relearnt(Observed.of(X[:3], np.ones(3), terms))
    np.testing.assert_allclose(
        fold.expand(X[:3]), [[0, 0, 0, 0, 0], [1, 1, 0, 0, 0], [2, 0, 0, 0, 0]], atol=1e-15
    )


def test_categories_are_still_known_when_each_fold_has_its_own_matrix():
    encoded = learn_encoding(houses(50))
    expander = Expander(encoded.matrix, Terms.of(encoded.encoding), np.ones(50), ModelSpec(splines=["area"]))
    rules = expander.rules(expander.terms(2))
    assert rules.rebuild and rules.categories == ((3, 6),)


@pytest.mark.parametrize(
    ("x", "name"),
    [
        (pd.date_range("2023-01-01", periods=365), "(x - 2023-07-02)^5"),
        (np.arange(1990, 2031), "(x - 2010)^5"),
        (np.linspace(-1e9 - 1, -1e9 + 1, 50), "(x + 1000000000)^5"),
    ],
)
def test_powers_of_a_column_far_from_zero_are_centred_and_fit_exactly(x, name, tmp_path):
    X, u = pd.DataFrame({"x": x}), np.linspace(-1, 1, len(x))
    y = 5 * u**5 - u**2
    sh.Ridge(0, degree=5).fit(X, y).save(tmp_path / "model.json")
    model = sh.load(tmp_path / "model.json")
    assert model.feature_names_[-1] == name
    np.testing.assert_allclose(model.predict(X), y, atol=1e-5)


@pytest.mark.parametrize("options", [{"interactions": ["year^2*new"]}, {"degree": 2, "fit_intercept": False}])
def test_a_product_stays_raw_where_centring_would_change_the_model(options):
    X = houses(60)[["year", "new"]]
    assert not any("(" in name for name in sh.Ridge(1, **options).fit(X, X.year % 7).feature_names_)
