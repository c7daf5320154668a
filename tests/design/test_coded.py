"""Categories as codes give what their indicators, written out, would."""

import numpy as np
import polars as pl
import pytest

import shrinkage as sh
from shrinkage.design import codes as codes_module
from shrinkage.design.coded import CodedMatrix
from shrinkage.design.coded_table import CodedTable
from shrinkage.design.codes import Codes
from shrinkage.design.indicators import Indicators, join_codes
from shrinkage.terms import matrix
from shrinkage.terms.table_learner import learn_encoding

rng = np.random.default_rng(0)
N = 900
TABLE = pl.DataFrame(
    {
        "city": rng.choice(list("abcdefghijklmnop"), N),
        "size": pl.Series(np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)), nan_to_null=True),
        "open": rng.random(N) < 0.3,
        "year": 1e9 + rng.normal(size=N),
        **{f"kind{j}": rng.choice(list("uvwxyz")[: 3 + j], N) for j in range(4)},
    }
)
CATEGORIES = TABLE.drop("size", "year")
Y = TABLE["size"].fill_null(2).to_numpy() + (TABLE["city"] < "e").to_numpy() + rng.normal(size=N)


@pytest.fixture
def code_always(monkeypatch):
    return lambda: monkeypatch.setattr(matrix, "CODED_SAVING", -1)


@pytest.fixture(params=[TABLE, CATEGORIES], ids=["mixed", "categories"])
def both(request, code_always, monkeypatch):
    """A table's features as floats, and coded with several tiles."""
    dense = learn_encoding(request.param).stored
    code_always()
    monkeypatch.setattr(codes_module, "_TILE", 1024)
    return dense, learn_encoding(request.param).stored


def test_a_coded_table_holds_the_same_features_in_two_bytes_a_category(both):
    dense, table = both
    assert isinstance(table, CodedTable) and table.codes.dtype == np.uint16
    assert np.array_equal(table.toarray(), dense)
    assert np.array_equal(table.tocsc().toarray(), dense)
    assert all(np.array_equal(table.column(j), dense[:, j]) for j in range(dense.shape[1]))
    rows, features = np.array([5, 2, 2, 800]), np.array([20, 3, 16, 1, 17])
    part = table.on(rows).columns(features)
    assert np.array_equal(part.toarray(), dense[rows][:, features])
    assert np.array_equal(part.tocsc().toarray(), dense[rows][:, features])


def test_a_category_may_have_more_levels_than_two_bytes_can_count():
    ids = np.arange(140_000) % 70_000
    table = learn_encoding(pl.DataFrame({"id": ids}), categorical=["id"]).stored
    assert np.array_equal(table.tocsc() @ np.arange(70_000), ids)


@pytest.mark.parametrize("columns", range(1, 9))
def test_histograms_equal_products_with_indicators_for_any_number_of_columns(columns):
    sizes = np.arange(2, 2 + columns)
    values = rng.integers(0, sizes[:, None], (columns, 300)).astype(np.uint16)
    codes = Codes(values, np.append(0, sizes.cumsum()))
    C = np.hstack([np.eye(size)[own] for size, own in zip(sizes, values, strict=True)])
    weights, table, eta = rng.random(300), rng.normal(size=(1, codes.slots)), np.ones((1, 300))
    codes.lookups(table, np.float64)(slice(None), eta)
    assert eta == pytest.approx(1 + table @ C.T)
    assert codes.histograms(weights[None])[0] == pytest.approx(weights @ C)
    below, own, _ = codes.pair_histograms(weights, np.arange(300), np.ones(codes.slots, bool))
    assert below + below.T + np.diag(own) == pytest.approx(C.T * weights @ C)


def test_any_number_of_categories_may_have_one_level_in_some_rows():
    values = np.ones((70, 200), np.uint16)
    values[0] = np.arange(200) % 2
    codes = Codes(values, 2 * np.arange(71))
    indicators = Indicators.of(join_codes(codes), np.arange(140), np.ones(140))
    counts, _ = indicators.products(indicators.codes.histograms(np.ones((1, 200))))
    assert counts[0].tolist() == [100, 100, *[0, 200] * 69]


def test_small_categories_share_joint_codes_and_keep_their_products():
    sizes, n = np.array([3, 40, 2, 4, 5]), 3000
    values = rng.integers(1, sizes[:, None] + 1, (len(sizes), n)).astype(np.uint16)
    codes = Codes(values, np.append(0, (sizes + 1).cumsum()))
    places, heights = rng.permutation(codes.slots) - 20, rng.uniform(1, 2, codes.slots - 20)
    C = np.hstack([np.eye(size + 1)[own] for size, own in zip(sizes, values, strict=True)])
    Z = C[:, np.argsort(places)[20:]] * heights
    indicators, weights = Indicators.of(join_codes(codes), places.clip(-1), heights), rng.random(n)
    assert len(indicators.codes.codes) == 3
    sums, shift = weights @ Z, rng.random(len(heights))
    assert indicators.gram(weights, np.arange(n), shift) == pytest.approx(
        (Z - shift).T * weights @ (Z - shift)
    )
    products, totals = indicators.products(indicators.codes.histograms(weights[None]))
    assert (products[0], totals[0]) == (pytest.approx(sums), pytest.approx(weights.sum()))


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (20, 1), (2, 3)])
@pytest.mark.parametrize("rows", [np.arange(N), np.arange(100, 500), np.sort(rng.choice(N, 400))])
def test_a_coded_design_has_the_products_of_its_standardised_columns(both, shape, rows):
    dense, table = both
    centre, scale = np.append(dense.mean(0), -1), np.append(1 / dense.std(0), 1)
    Z = (np.column_stack([dense, np.zeros(N)])[rows] - centre) * scale
    design, m = CodedMatrix(table).design(rows, centre, scale), len(centre)
    R, weights = rng.normal(size=(*shape, len(rows))), rng.random(len(rows[::2]))
    assert np.allclose(design.tdot(R), R @ Z)
    for columns in np.arange(m), np.array([0, 3, 16, 17, m - 2, m - 1]), np.array([m - 1]):
        B, block, own = (
            rng.normal(size=(*shape, len(columns))),
            design.take(columns, np.float64),
            Z[:, columns],
        )
        assert np.allclose(design.dot(B, columns), B @ own.T)
        assert np.allclose(block.dot(B, slice(7, 90)), B @ own[7:90].T)
        assert np.allclose(block.tdot(R[..., 7:90], slice(7, 90)), R[..., 7:90] @ own[7:90])
        assert np.allclose(block.rows(np.array([3, 1])), own[[3, 1]])
        gram = own[::2].T * weights @ own[::2]
        assert np.allclose(block.gram(weights, np.arange(0, len(rows), 2)), gram)
        if len(columns) > 1:
            no_intercept = block.columns(np.arange(len(columns) - 1))
            assert np.allclose(no_intercept.gram(weights, np.arange(0, len(rows), 2)), gram[:-1, :-1])


def test_a_level_that_every_row_of_a_sample_has_does_not_vary(both):
    dense, table = both
    rows = np.flatnonzero(dense[:, 0])
    weights = rng.dirichlet(np.ones(len(rows)))
    mean, variance = CodedMatrix(table).column_moments(rows, weights)
    assert (mean[0], variance[0], variance[1]) == (1, 0, 0)
    assert mean == pytest.approx(weights @ dense[rows])
    assert variance == pytest.approx(weights @ (dense[rows] - mean) ** 2, abs=1e-9)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (sh.Lasso(cv=3), Y),
        (sh.Ridge(cv=3), Y),
        (sh.PoissonRegression(cv=3), np.floor(np.exp(Y / 2))),
        (sh.LogisticRegression(lam=0.01, l1_ratio=1), np.digitize(Y, [0, 1])),
    ],
    ids=["lasso", "ridge", "poisson", "multinomial"],
)
def test_a_fit_is_the_same_and_never_writes_out_the_indicators(code_always, monkeypatch, estimator, y):
    expected = estimator.fit(TABLE, y).predict(TABLE), estimator.lam_
    code_always()
    with monkeypatch.context() as patch:
        patch.setattr(CodedMatrix, "X", None)
        estimator.fit(TABLE, y)
    assert estimator.lam_ == pytest.approx(expected[1])
    assert estimator.predict(TABLE) == pytest.approx(expected[0], abs=1e-5)


def test_products_and_leaks_read_a_coded_table(code_always):
    table = TABLE.select("city", "size", copy=pl.Series(Y).exp())
    dense = sh.Lasso(lam=0.01, degree=2).fit(table, Y)
    code_always()
    coded = sh.Lasso(lam=0.01, degree=2).fit(table, Y)
    assert coded.coef_ == pytest.approx(dense.coef_)
    assert "'copy' alone nearly determines" in str(coded.summary())


def test_a_diagnosis_finds_the_curve_in_a_coded_table(code_always):
    table = TABLE.select("city", "kind0", x=pl.Series(np.linspace(-2, 2, N)))
    y = Y + table["x"].to_numpy() ** 2
    model = sh.Lasso(cv=3).fit(table, y)
    dense = str(sh.diagnose(model, table, y))
    code_always()
    assert "x^2" in dense
    assert str(sh.diagnose(model, table, y)) == dense
