"""Faults that users have met in other packages, tried through each interface."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.tables import pieces

N = 200
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 5)), columns=list("abcde"))
Y = (2 * X.a - X.b + RNG.normal(size=N)).to_numpy()
WEIGHTS = RNG.integers(0, 4, N).astype(float)
TOWN = RNG.choice(["Ayr", "Bath", "New York"], N)
TABLE = X.assign(y=Y, w=1.0, fold=np.arange(N) % 4)


def by_estimator(table, kind, free, as_array=False):
    features = table.drop(columns=["y", "w", "fold"])
    folds = [(np.flatnonzero(table.fold != k), np.flatnonzero(table.fold == k)) for k in range(4)]
    factors = [float(name not in free) for name in features]
    model = kind.set_params(cv=folds, penalty_factor=factors)
    return model.fit(features.to_numpy() if as_array else features, table.y, table.w)


def by_command(table, kind, free, file, *more):
    table.to_csv(file, index=False) if file.endswith(".csv") else table.to_parquet(file, row_group_size=64)
    penalty = "ridge" if isinstance(kind, sh.Ridge | sh.LogisticRegression) else "lasso"
    options = f"--target y --weight w --folds fold --tol {kind.tol} --lam {kind.lam} --penalty {penalty}"
    options += "".join(f" --unpenalised {name}" for name in free)
    errors = io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stderr", errors)
        if main(["fit", file, *options.split(), "--out", "model", *more]):
            raise sh.InputError(errors.getvalue())
    assert "did not" not in errors.getvalue()
    return sh.load("model/model.json")


INTERFACES = {
    "array": lambda *given: by_estimator(*given, as_array=True),
    "table": by_estimator,
    "command": lambda *given: by_command(*given, "rows.csv"),
    "csv stream": lambda *given: by_command(*given, "rows.csv", "--stream"),
    "parquet stream": lambda *given: by_command(*given, "rows.parquet", "--stream"),
}
through_tables = pytest.mark.parametrize("fit", list(INTERFACES)[1:], indirect=True)


@pytest.fixture(params=INTERFACES)
def fit(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 8000)
    return lambda table, kind=sh.Lasso, lam="cv", free=(): INTERFACES[request.param](
        table, kind(lam, tol=1e-7), free
    )


def assert_same(model, other, scale=1.0):
    np.testing.assert_allclose(np.ravel(model.coef_)[:5] / scale, np.ravel(other.coef_)[:5], atol=1e-5)


def test_a_constant_column_under_uneven_weights_is_exactly_zero(fit):
    table = TABLE.assign(w=WEIGHTS + 0.3)
    model = fit(table.assign(flat=0.1))
    assert model.coef_[5] == 0
    assert_same(model, fit(table))


@pytest.mark.parametrize("shift", [{"a": X.a + 1.7e9}, {"y": Y + 1e8}], ids=["column", "y"])
def test_a_large_offset_changes_neither_slopes_nor_lam(fit, shift):
    model, plain = fit(TABLE.assign(**shift)), fit(TABLE)
    assert model.lam_ == pytest.approx(plain.lam_, rel=1e-5)
    assert_same(model, plain)


@pytest.mark.parametrize("kind", [sh.Ridge, sh.Lasso])
def test_coefficients_follow_the_units_of_y(fit, kind):
    plain = fit(TABLE, kind)
    for scale in (1e-8, 1e8):
        assert_same(fit(TABLE.assign(y=Y * scale), kind), plain, scale)


def test_a_constant_y_is_the_intercept(fit):
    model = fit(TABLE.assign(y=3.0))
    assert model.intercept_ == pytest.approx(3) and not model.coef_.any() and np.isfinite(model.lam_)


def test_duplicated_columns_share_one_effect(fit):
    twice = TABLE.assign(again=X.a)
    ridge, lasso = fit(twice, sh.Ridge, 0.1).coef_, fit(twice, lam=0.1).coef_
    assert ridge[0] == pytest.approx(ridge[5])
    assert lasso[0] + lasso[5] == pytest.approx(fit(TABLE, lam=0.1).coef_[0])


def test_separated_classes_need_a_penalty(fit):
    split = TABLE.assign(y=(X.a > 0).astype(int))
    assert 1 < fit(split, sh.LogisticRegression, 1e-3).coef_[0, 0] < 100
    with pytest.raises(sh.InputError, match="separat"):
        fit(split, sh.LogisticRegression, 0)


def test_whole_weights_are_repeated_rows_at_any_scale(fit):
    repeated = fit(TABLE.loc[TABLE.index.repeat(WEIGHTS.astype(int))].reset_index(drop=True))
    for scale in (1, 1e9):
        model = fit(TABLE.assign(w=WEIGHTS * scale))
        assert model.lam_ == pytest.approx(repeated.lam_)
        assert_same(model, repeated)


@pytest.mark.parametrize("kind", [sh.Lasso, sh.LogisticRegression])
def test_a_huge_row_of_zero_weight_is_not_there(fit, kind):
    table = TABLE if kind is sh.Lasso else TABLE.assign(y=(Y > 0).astype(int))
    huge = table[:1].assign(w=0.0, **dict.fromkeys(X, 1e12))
    assert_same(fit(pd.concat([huge, table], ignore_index=True), kind, 0.01), fit(table, kind, 0.01))


def test_the_intercept_is_never_shrunk(fit):
    model = fit(TABLE.assign(y=(np.arange(N) % 10 > 0).astype(int)), sh.LogisticRegression, 1e10)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.9, atol=1e-8)


@pytest.mark.parametrize("free", ["ab", "abcde"])
def test_free_features_take_their_least_squares_values(fit, free):
    expected = np.linalg.lstsq(np.c_[X[list(free)], np.ones(N)], Y, rcond=None)[0][:-1]
    model = fit(TABLE, lam=1e3 if free == "ab" else "cv", free=list(free))
    np.testing.assert_allclose(model.coef_, np.pad(expected, (0, 5 - len(free))), atol=1e-8)


def test_a_rare_class_keeps_its_own_probability_column(fit):
    labels = np.where(Y > 0, "up", "down").astype(object)
    labels[[198, 199]] = "rare"
    model = fit(TABLE.assign(y=labels), sh.LogisticRegression, 0.01)
    assert model.classes_.tolist() == ["down", "rare", "up"]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(2 / N, rel=1e-4)


@pytest.mark.parametrize("labels", [(False, True), (-1, 1), (1, 2), ("no", "yes")], ids=str)
def test_any_two_labels_give_one_model(fit, labels):
    model = fit(TABLE.assign(y=np.array(labels)[(Y > 0) * 1]), sh.LogisticRegression, 0.01)
    expected = sh.LogisticRegression(0.01).fit(X, Y > 0)
    assert_same(model, expected)
    assert model.predict(X).tolist() == [labels[int(high)] for high in expected.predict(X)]


@through_tables
@pytest.mark.parametrize("column", ["c", "y", "w"])
def test_infinity_is_refused_by_its_column_and_row(fit, column):
    table = TABLE.copy()
    table.loc[20, column] = np.inf
    with pytest.raises(sh.InputError, match=f"'{column}'.*row 21"):
        fit(table)


@through_tables
def test_spellings_of_a_level_are_one_level(fit):
    clean = TABLE.assign(town=TOWN, y=Y + 3 * (TOWN == "Bath"))
    untidy = clean.copy()
    untidy.loc[::7, "town"] = clean.town[::7].str.upper()
    untidy.loc[150::3, "town"] = " " + clean.town[150::3].str.lower().str.replace(" ", "  ")
    model, expected = fit(untidy), fit(clean)
    assert model.feature_names_ == expected.feature_names_
    np.testing.assert_allclose(model.predict(untidy[untidy.columns[::-1]]), expected.predict(clean))


@through_tables
def test_an_unseen_level_is_finite_and_warns_once(fit):
    model = fit(TABLE.assign(town=TOWN))
    with pytest.warns(sh.DataWarning, match="unseen") as caught:
        assert np.isfinite(model.predict(X.assign(town="Cork"))).all()
    assert len(caught) == 1


@pytest.mark.parametrize("kind", [sh.Ridge, sh.LogisticRegression, sh.PoissonRegression])
def test_a_score_takes_an_offset_and_refuses_a_target_in_another_order(kind):
    y = pd.Series((Y > 0) * 1)
    model, shifted = kind(0.1).fit(X, y), kind(0.1).fit(X, y, offset=np.ones(N))
    assert shifted.score(X, y, offset=np.ones(N)) == pytest.approx(model.score(X, y))
    with pytest.raises(sh.InputError, match="same index in a different order"):
        model.score(X, y[::-1])


@pytest.mark.parametrize("option", ["penalty_factor", "upper", "feature_groups"])
def test_a_series_of_settings_is_never_quietly_paired_with_the_wrong_numbered_columns(option):
    numbered = X.set_axis([4, 3, 2, 1, 0], axis=1)
    with pytest.raises(sh.InputError, match=f"index of {option} .* another order"):
        sh.Lasso(0.1, **{option: pd.Series([1, 1, 1, 1, 0])}).fit(numbered, Y)


def test_a_score_gives_no_credit_for_the_offset():
    offset = np.log(np.linspace(0.1, 20, N))
    counts = np.random.default_rng(1).poisson(np.exp(offset))
    model = sh.PoissonRegression(1e10).fit(X, counts, offset=offset)
    assert model.score(X, counts, offset=offset) == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        sh.Lasso(penalty_factor={"a": 0, "b": np.inf}, cv=3, random_state=5, scoring="mae", relax=True),
        sh.ElasticNet(l1_ratio=[0.5, 1.0], lower=[-0.1, -np.inf, 0, 0, 0, 0], upper={"a": 1.0}),
        sh.Lasso(feature_groups={"pair": ["a", "e"]}, categorical=["code"], max_features=8),
        sh.LogisticRegression(0.1, class_weight={False: 1, True: 5}),
        sh.NegativeBinomialRegression(0.1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_estimator_fits_again_to_the_same_model(model, tmp_path):
    table = X.assign(code=np.arange(N) % 3)
    y = {sh.LogisticRegression: Y > 0, sh.NegativeBinomialRegression: np.exp(Y / 2).round()}.get(
        type(model), Y
    )
    model.fit(table, y).save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.fit(table, y).coef_, model.coef_)


def test_a_loaded_estimator_asks_for_the_splitter_that_its_file_cannot_hold(tmp_path):
    model = sh.Ridge(cv=KFold(3), penalty_factor=np.arange(1, 6)).fit(X, Y)
    model.save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.posterior(X, Y).mean, model.coef_)
    with pytest.raises(sh.InputError, match=r"KFold as cv.*set_params\(cv="):
        loaded.fit(X, Y)
    assert np.array_equal(loaded.set_params(cv=KFold(3)).fit(X, Y).coef_, model.coef_)
