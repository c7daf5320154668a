"""Faults that users have met in other packages, tried through each interface."""

import io
import tracemalloc
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.datasets import dump_svmlight_file

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.io import pieces
from shrinkage.model.model import HeldOutError

N = 200
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 5)), columns=list("abcde"))
Y = (2 * X.a - X.b + RNG.normal(size=N)).to_numpy()
WEIGHTS = RNG.integers(0, 4, N).astype(float)
TOWN = RNG.choice(["Ayr", "Bath", "New York"], N)
TABLE = X.assign(y=Y, w=1.0, fold=np.arange(N) % 4)


FORMS = {
    "array": pd.DataFrame.to_numpy,
    "sparse": lambda rows: sp.csr_array(rows.to_numpy()),
    "table": pd.DataFrame,
}


def arguments(table, free, form):
    """X, y and the options. A file's target, weights and folds go by name."""
    features = table.drop(columns=["y", "w", "fold"])
    if form == "file":
        table.to_parquet("rows.parquet", row_group_size=64)
        factors = dict.fromkeys(free, 0) or None
        return "rows.parquet", "y", {"sample_weight": "w", "cv": "fold", "penalty_factor": factors}
    folds = [(np.flatnonzero(table.fold != k), np.flatnonzero(table.fold == k)) for k in range(4)]
    factors = [float(name not in free) for name in features]
    return FORMS[form](features), table.y, {"sample_weight": table.w, "cv": folds, "penalty_factor": factors}


def by_estimator(table, kind, free, form):
    features, y, options = arguments(table, free, form)
    weights = options.pop("sample_weight")
    return kind.set_params(**options).fit(features, y, weights)


def by_function(table, kind, free, form):
    """What `cv_path` gives at its best or only `lam`, under an estimator's names."""
    features, y, options = arguments(table, free, form)
    family = {2: "binomial"}.get(table.y.nunique(), "multinomial") if is_classifier(kind) else "gaussian"
    lams, l1_ratio = None if kind.lam == "cv" else [kind.lam], kind.options().l1_ratio
    cv = sh.cv_path(features, y, family, l1_ratio, lams, standardize=kind.standardize, tol=1e-10, **options)
    coef, intercept, classes = cv.path.coef(cv.index_min), cv.path.intercepts[cv.index_min], cv.path.classes

    def predict_proba(rows):
        eta = rows.to_numpy() @ coef.T + intercept
        return softmax(np.hstack([0 * eta, eta]) if len(coef) == 1 else eta, 1)

    return SimpleNamespace(
        coef_=coef if is_classifier(kind) else coef[0],
        intercept_=intercept,
        lam_=cv.lam_min,
        gap_=cv.path.gaps[cv.index_min],
        classes_=classes,
        predict_proba=predict_proba,
        predict=lambda rows: classes[predict_proba(rows).argmax(1)],
        model_=SimpleNamespace(held_out_error=HeldOutError.of(cv, cv.index_min)),
    )


def by_command(table, kind, free, file, *more):
    table.to_csv(file, index=False) if file.endswith(".csv") else table.to_parquet(file, row_group_size=64)
    options = f"--target y --weight w --folds fold --tol {kind.tol} --lam {kind.lam}"
    options += f" --l1-ratio {kind.options().l1_ratio}" + " --no-standardize" * (not kind.standardize)
    options += "".join(f" --unpenalised {name}" for name in free)
    errors = io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stderr", errors)
        if main(["fit", file, *options.split(), "--out", "model", *more]):
            raise sh.InputError(errors.getvalue())
    assert "did not" not in errors.getvalue()
    return sh.load("model/model.json")


INTERFACES = {
    **{f"function, {form}": partial(by_function, form=form) for form in (*FORMS, "file")},
    **{form: partial(by_estimator, form=form) for form in FORMS},
    "command": lambda *given: by_command(*given, "rows.csv"),
    "csv stream": lambda *given: by_command(*given, "rows.csv", "--stream"),
    "parquet stream": lambda *given: by_command(*given, "rows.parquet", "--stream"),
}
through_tables = pytest.mark.parametrize("fit", list(INTERFACES)[-4:], indirect=True)


@pytest.fixture(params=INTERFACES)
def fit(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 8000)
    return lambda table, kind=sh.Lasso, lam="cv", free=(), **options: INTERFACES[request.param](
        table, kind(lam, tol=1e-7, **options), free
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


@pytest.mark.parametrize("kind", [sh.Ridge, sh.Lasso, sh.ElasticNet])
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


@pytest.mark.parametrize(
    "labels", [(False, True), (-1, 1), (1, 2), ("no", "yes"), np.uint8([3, 200])], ids=str
)
def test_any_two_labels_give_one_model(fit, labels):
    model = fit(TABLE.assign(y=np.array(labels)[(Y > 0) * 1]), sh.LogisticRegression, 0.01)
    expected = sh.LogisticRegression(0.01).fit(X, Y > 0)
    assert_same(model, expected)
    assert model.predict(X).tolist() == [labels[int(high)] for high in expected.predict(X)]


def with_features(features, y):
    rows = np.arange(len(y))
    return pd.DataFrame(features).add_prefix("x").assign(y=y, w=1.0, fold=rows % 4)


def test_three_positives_in_three_hundred_are_cross_validated(fit):
    features = np.random.default_rng(1).normal(size=(300, 5))
    model = fit(with_features(features, 1 * (np.arange(300) < 3)), sh.LogisticRegression)
    chances = model.predict_proba(pd.DataFrame(features).add_prefix("x"))
    assert model.classes_.tolist() == [0, 1] and chances[:, 1].mean() == pytest.approx(0.01, rel=1e-3)


def test_float32_far_from_zero_is_its_float64_copy(fit):
    narrow = TABLE.assign(a=X.a + 1e4).astype(dict.fromkeys(X, np.float32))
    exact = sh.Ridge(0.1).fit(narrow[list(X)].to_numpy(np.float64), Y)
    # A CSV has the shortest decimals of each float32, which differ by up to half its last place.
    np.testing.assert_allclose(fit(narrow, sh.Ridge, 0.1).coef_, exact.coef_, atol=2e-4)


def test_a_tiny_penalty_on_wide_data_is_certified_with_fewer_features_than_rows(fit):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(50, 500))
    y = features[:, 0] + rng.normal(size=50)
    largest = np.abs((y - y.mean()) @ features / features.std(0)).max() / 50
    model = fit(with_features(features, y), lam=1e-6 * largest)
    assert model.gap_ <= 1e-7 and np.count_nonzero(model.coef_) <= 49


def test_ridge_on_twelve_powers_of_large_numbers_is_at_its_optimum(fit):
    x = np.linspace(1000, 2000, N)
    powers, y = x[:, None] ** np.arange(1, 13), np.sin(x / 200) + 0.1 * Y
    Z = (powers - powers.mean(0)) / powers.std(0)
    expected = np.linalg.lstsq(np.vstack([Z, np.sqrt(N * 1e-4) * np.eye(12)]), np.pad(y - y.mean(), (0, 12)))[
        0
    ]
    found = fit(with_features(powers, y), sh.Ridge, 1e-4).coef_ * powers.std(0)
    np.testing.assert_allclose(Z @ found, Z @ expected, atol=1e-6)


def test_a_huge_column_and_huge_predictions_do_not_overflow(fit):
    huge = X.assign(a=X.a * 1e6)
    model = fit(TABLE.assign(a=huge.a, y=1 * (Y > 0)), sh.LogisticRegression, 0.01, standardize=False)
    chances = model.predict_proba(1e3 * huge)
    assert 1e-6 < model.coef_[0, 0] < 1e-5 and chances.min() >= 0 and chances.max() == 1


def test_an_outlying_row_shapes_only_the_folds_that_train_on_it(fit):
    table = TABLE.assign(c=np.where(X.index == 0, 1e4, X.c))
    model, features, errors = fit(table, sh.Ridge), table[list(X)].to_numpy(), []
    for train in (table.fold != k for k in range(4)):
        scaled = features / features[train].std(0)
        peer = linear_model.Ridge(model.lam_ * train.sum()).fit(scaled[train], Y[train])
        errors.append(np.mean((peer.predict(scaled[~train]) - Y[~train]) ** 2))
    assert model.model_.held_out_error.mean == pytest.approx(np.mean(errors), rel=1e-5)


def test_noise_is_no_better_than_the_null_model(fit):
    rng = np.random.default_rng(1)
    error = fit(with_features(rng.normal(size=(40, 300)), rng.normal(size=40))).model_.held_out_error
    assert error.mean >= error.null_mean - error.null_se


@pytest.mark.parametrize("form", [*FORMS, "file"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_given_lams_come_back_sorted_with_a_row_for_each(form, family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, y, options = arguments(TABLE.assign(y=1 * (Y > 0)), (), form)
    cv = sh.cv_path(features, y, family, lams=[0.01, 0.1, 0.05, 0.1], tol=1e-9, **options)
    assert cv.lams.tolist() == [0.1, 0.1, 0.05, 0.01] and cv.mean[0] == pytest.approx(cv.mean[1])
    for lam, coef in zip(cv.lams, cv.path.coefs, strict=True):
        alone = sh.fit_path(X, 1 * (Y > 0), family, lams=[lam], tol=1e-9)
        np.testing.assert_allclose(coef, alone.coefs[0], atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_too_few_iterations_give_a_warning_with_the_gap(form):
    features = FORMS[form](X)
    with pytest.warns(sh.ConvergenceWarning, match=r"gap is \d.*max_iter=1"):
        sh.fit_path(features, Y > 0, "binomial", lams=[1e-4], max_iter=1)
    with pytest.warns(sh.ConvergenceWarning, match=r"gap is \d.*max_iter=1"):
        sh.LogisticRegression(1e-4, max_iter=1).fit(features, Y > 0)


def test_the_command_warns_of_too_few_iterations(tmp_path, capsys):
    X.assign(y=Y > 0).to_csv(tmp_path / "rows.csv", index=False)
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        main(["fit", str(tmp_path / "rows.csv"), "--target", "y", "--lam", "1e-4", "--max-iter", "1"])
    printed = capsys.readouterr()
    assert "the worst gap is" in printed.err and "Not certified" in printed.out


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [sh.Ridge, sh.Lasso, sh.LogisticRegression])
def test_the_scale_of_the_weights_does_not_move_leave_one_out(form, kind):
    y = Y > 0 if kind is sh.LogisticRegression else Y
    plain, scaled = (kind(cv="loo").fit(FORMS[form](X), y, WEIGHTS * scale) for scale in (1, 1e9))
    assert scaled.lam_ == pytest.approx(plain.lam_)
    np.testing.assert_allclose(scaled.cv_.mean, plain.cv_.mean, rtol=1e-4)


def untidy_sparse(dense, form):
    """With duplicates, stored zeros, and unsorted 64-bit indices."""
    rows, columns = np.nonzero(np.ones_like(dense))
    order = np.random.default_rng(0).permutation(2 * dense.size)
    rows, columns, halves = (np.tile(part, 2)[order] for part in (rows, columns, dense.ravel() / 2))
    if form not in (sp.csr_array, sp.csc_array):
        return form(sp.coo_array((halves, (rows, columns)), dense.shape))
    major, minor = (rows, columns) if form is sp.csr_array else (columns, rows)
    order = np.argsort(major, kind="stable")
    return form((halves[order], minor[order], np.r_[0, np.bincount(major).cumsum()]), dense.shape)


@pytest.mark.parametrize("form", [sp.coo_array, sp.csr_array, sp.csc_array, sp.lil_array, sp.dok_array])
@pytest.mark.parametrize("kind", [sh.Lasso, sh.LogisticRegression])
def test_an_untidy_sparse_matrix_is_its_dense_one_and_stays_as_it_was(form, kind):
    dense = np.c_[np.where(X.abs() > 0.5, X, 0), np.zeros(N)]
    matrix, y = untidy_sparse(dense, form), Y > 0 if kind is sh.LogisticRegression else Y
    stored = matrix.nnz
    model, expected = (kind(cv=3).fit(features, y) for features in (matrix, dense))
    assert_same(model, expected)
    np.testing.assert_allclose(
        model.model_.linear_predictor(matrix), expected.model_.linear_predictor(dense), atol=1e-5
    )
    assert matrix.nnz == stored


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("wrap", [partial(pd.Series, dtype="category"), pd.DataFrame, np.vstack])
def test_labels_may_be_a_category_or_a_column(form, wrap):
    labels = np.where(Y > 0, "yes", "no")
    model, expected = (sh.LogisticRegression(0.01).fit(FORMS[form](X), y) for y in (wrap(labels), labels))
    assert model.predict(X).tolist() == expected.predict(X).tolist()
    assert sh.fit_path(FORMS[form](X), wrap(labels), "binomial").classes.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    "call",
    [
        sh.fit_path,
        sh.cv_path,
        sh.select_features,
        sh.Lasso().fit,
        partial(sh.diagnose, sh.Ridge()),
        partial(sh.robustness, sh.Ridge()),
    ],
)
def test_no_call_pairs_a_target_in_another_order(call):
    with pytest.raises(sh.InputError, match="same index in a different order"):
        call(X, TABLE.y[::-1])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", [sh.Lasso, sh.LogisticRegression])
def test_read_only_memory_maps_are_fitted(kind, streamed, tmp_path, monkeypatch):
    monkeypatch.setattr("shrinkage.io.large.too_large", lambda size: streamed)
    given = X.to_numpy(), 1.0 * (Y > 0), WEIGHTS
    for number, array in enumerate(given):
        np.save(tmp_path / f"{number}.npy", array)
    maps = [np.load(tmp_path / f"{number}.npy", "r") for number in range(3)]
    assert_same(kind(0.01).fit(*maps), kind(0.01).fit(*given))


def peak_bytes(work):
    work()  # Compiling takes memory too.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_two_million_sparse_columns_take_little_memory_in_an_estimator_and_the_command(tmp_path):
    rng = np.random.default_rng(0)
    matrix = sp.random_array((200, 2_000_000), density=1e-5, rng=rng, format="csr")
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    dump_svmlight_file(matrix, Y, str(tmp_path / "rows.svm"))

    def both():
        sh.Lasso(cv=3).fit(matrix, Y)
        assert main(["fit", str(tmp_path / "rows.svm"), "--folds", "3", "--out", str(tmp_path / "out")]) == 0

    assert peak_bytes(both) < 300e6  # Dense coefficients along the path would take 1,600 MB.


def test_leave_one_out_on_tall_sparse_data_makes_no_square_of_the_rows():
    rng = np.random.default_rng(0)
    matrix = sp.random_array((100_000, 20), density=0.05, rng=rng, format="csr")
    y = matrix @ np.ones(20) + rng.normal(size=100_000)
    assert peak_bytes(lambda: sh.Ridge(cv="loo").fit(matrix, y)) < 300e6


@pytest.mark.parametrize("how", ["--stream", "--no-stream"])
def test_an_empty_row_group_changes_nothing(how, tmp_path):
    rows, file = pa.Table.from_pandas(X.assign(y=Y)), tmp_path / "rows.parquet"
    with pq.ParquetWriter(file, rows.schema) as writer:
        for part in (rows[:0], rows[:90], rows[:0], rows[90:], rows[:0]):
            writer.write_table(part)
    assert pq.ParquetFile(file).num_row_groups == 5
    assert main(["fit", str(file), "--target", "y", "--lam", "0.1", how, "--out", str(tmp_path / "out")]) == 0
    assert_same(sh.load(tmp_path / "out" / "model.json"), sh.Lasso(0.1).fit(X, Y))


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
    model = fit(TABLE.assign(town=TOWN, y=Y + 2 * (TOWN == "Ayr")))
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
