"""Files, folders and lazy tables against the same table in memory."""

import gzip
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import streamed
from msgspec import structs
from reference import make

import shrinkage as sh
from shrinkage.api import fitting
from shrinkage.errors import DataWarning, InputError
from shrinkage.io import large, pieces
from shrinkage.io.files import read_table
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


def written(table, form, folder):
    if form == "lazy":
        return table.lazy()
    if form in ("folder", "glob"):
        for i, (start, stop) in enumerate([(0, 0), (0, 7), (7, 400), (400, 400), (400, len(table))]):
            table[start:stop].select(table.columns[:: -1 if i == 4 else 1]).write_parquet(
                folder / f"{i}.parquet"
            )
        (folder / "_SUCCESS").touch()
        return folder if form == "folder" else str(folder / "*.parquet")
    path = folder / f"table.{form}"
    if form == "parquet":
        table.write_parquet(path, row_group_size=70)
    else:
        path.write_bytes((gzip.compress if form == "csv.gz" else bytes)(table.write_csv().encode()))
    return path


def numbers(n=900):
    X, y = make(n=n, p=4)
    return pl.DataFrame(X, schema=list("abcd")).with_columns(y=y)


def assert_same(ours, theirs):
    for mine, other in zip(ours.encoding.columns, theirs.encoding.columns, strict=True):
        if hasattr(mine, "mean"):
            assert mine.mean == pytest.approx(other.mean, rel=1e-12)
            mine = structs.replace(mine, mean=other.mean)
        if hasattr(mine, "shares"):
            assert mine.shares == pytest.approx(other.shares, rel=1e-12)
            mine = structs.replace(mine, shares=other.shares)
        assert mine == other
    assert (ours.rows, ours.rows_without_target) == (theirs.rows, theirs.rows_without_target)
    assert ours.lam == pytest.approx(theirs.lam)
    np.testing.assert_allclose(ours.coef * ours.sds, theirs.coef * theirs.sds, atol=1e-6)


@pytest.mark.parametrize(
    ("form", "target"),
    [
        *((form, "price") for form in ("parquet", "csv", "csv.gz", "folder", "glob", "lazy")),
        ("parquet", "sold"),
    ],
)
def test_encoding_curve_and_model_equal_those_in_memory(mixed, tmp_path, form, target):
    table = mixed.drop("sold" if target == "price" else "price")
    source = written(table, form, tmp_path)
    table = read_table(source) if "csv" in form else table
    options = ModelSpec(
        "gaussian" if target == "price" else "logistic", 0.5, lams=[0.1, 0.03, 0.003], tol=1e-7
    )
    ours = streamed.fit_model(Observations(source, target, "weight"), replace(options, cv="fold"))
    X = table.drop(target, "weight", "fold")
    theirs = fitting.fit_model(Observations(X, table[target], table["weight"], groups=table["fold"]), options)
    assert_same(ours, theirs)
    np.testing.assert_allclose(np.sort(ours.cv.fold_errors, 0), np.sort(theirs.cv.fold_errors, 0), rtol=1e-4)
    assert ours.target == target and np.array_equal(ours.classes, theirs.classes)
    np.testing.assert_allclose(ours.linear_predictor(source, None), theirs.linear_predictor(X), atol=1e-5)


def test_least_squares_reads_numbers_once_and_categories_twice(mixed, tmp_path, passes, monkeypatch):
    monkeypatch.setattr("shrinkage.selection.dealing.FEW_UNITS", 100)
    streamed.fit_model(Observations(written(numbers(), "parquet", tmp_path), "y"), ModelSpec())
    assert len(passes) == 1
    streamed.fit_model(Observations(written(mixed, "parquet", tmp_path), "price"), ModelSpec())
    assert len(passes) == 1 + 2


@pytest.mark.parametrize("late", [None, "3+"])
def test_what_only_the_last_rows_show_is_still_learnt(tmp_path, late):
    rooms = [str(i % 3) for i in range(860)] + [late] * 40
    path = written(numbers().with_columns(rooms=pl.Series(rooms)), "csv", tmp_path)
    table, options = read_table(path), ModelSpec(lam=0.01, l1_ratio=0.5)
    ours = streamed.fit_model(Observations(path, "y"), options)
    assert_same(ours, fitting.fit_model(Observations(table.drop("y"), table["y"]), options))
    assert ours.feature_names[-1] == ("rooms=3+" if late else "rooms is missing")


def test_a_class_that_comes_last_is_found(tmp_path):
    table = numbers(600).with_columns(y=pl.Series([0, 1] * 280 + [2] * 40))
    model = streamed.fit_model(
        Observations(written(table, "parquet", tmp_path), "y"), ModelSpec("logistic", lam=0.01)
    )
    assert model.family == "multinomial" and model.classes.tolist() == [0, 1, 2]


def test_a_row_of_totals_is_left_out(tmp_path):
    table = numbers().with_columns(pl.all().abs(), kind=pl.Series(["p", "q", "r"] * 300))
    totals = table.drop("kind").sum().with_columns(kind=pl.lit("Total"))
    with pytest.warns(DataWarning, match="holds totals"):
        model = streamed.fit_model(
            Observations(written(pl.concat([table, totals]), "csv", tmp_path), "y"), ModelSpec()
        )
    assert model.rows == 900


def test_many_groups_stay_together(monkeypatch, tmp_path):
    """Each group's y is its own constant, so a split group would be predicted from its twin rows."""
    monkeypatch.setattr("shrinkage.selection.dealing.FEW_UNITS", 20)
    group = np.tile(np.arange(60), 8)
    table = pl.DataFrame(np.eye(60)[group]).with_columns(
        g=group, y=np.random.default_rng(0).normal(size=60)[group] + np.arange(480) * 1e-6
    )
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 9000)
    path, options = written(table, "parquet", tmp_path), ModelSpec(lams=[1e-3], l1_ratio=0.0)
    cv = streamed.cv_path(Observations(path, "y", groups="g"), options)
    assert cv.mean[0] > 0.9 * cv.null_mean > 100 * streamed.cv_path(Observations(path, "y"), options).mean[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda table: table.with_columns(pl.col("b").cast(pl.String)),
            r"'b' holds numbers in .*0.parquet.*text in .*1.parquet",
        ),
        (lambda table: table.drop("c"), r"1.parquet.*lacks column 'c'"),
        (lambda table: table.with_columns(e=1), r"1.parquet.*new column 'e'"),
        (lambda table: table.with_columns(d=np.inf), r"1.parquet.*'d' has an infinite value"),
    ],
)
def test_a_changed_schema_names_the_file_and_the_column(tmp_path, change, message):
    numbers().write_parquet(tmp_path / "0.parquet")
    change(numbers()).write_parquet(tmp_path / "1.parquet")
    with pytest.raises(InputError, match=message):
        streamed.fit_path(Observations(tmp_path, "y"), ModelSpec())


@pytest.mark.parametrize("form", ["parquet", "csv.gz"])
def test_a_damaged_file_is_named(tmp_path, form):
    path = written(numbers(), form, tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(3000) + data[len(data) // 2 + 3000 :])
    with pytest.raises(InputError, match=f"table.{form}"):
        streamed.fit_path(Observations(path, "y"), ModelSpec())


def test_text_among_numbers_names_the_file_and_the_column(tmp_path):
    table = numbers().with_columns(pl.col("a").cast(pl.String))
    table[800, "a"] = "ask agent"
    with pytest.raises(InputError, match=r"'a' has text.*table.csv.*ask agent"):
        streamed.fit_path(Observations(written(table, "csv", tmp_path), "y"), ModelSpec())


def test_too_many_features_for_either_engine_are_refused_before_any_pass(monkeypatch, passes, tmp_path):
    for module in ("streaming.opening", "api.engine_choice"):
        monkeypatch.setattr(f"shrinkage.{module}.free_memory", lambda: 1e6)
    np.save(tmp_path / "X.npy", np.zeros((3, 50_000)))
    with pytest.raises(InputError, match=r"streaming 50,000 features.*GB is free"):
        sh.cv_path(tmp_path / "X.npy", np.arange(3.0))
    assert not passes


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"budget": 1.0}, "budget"),
        ({"solver": "gd"}, "solver"),
        ({"keep_predictions": True}, "keep_predictions"),
        ({"cv": "loo"}, "list of all the rows"),
        ({"relax": True}, "relax"),
        ({"family": "huber"}, "curvature"),
    ],
)
def test_what_cannot_stream_is_read_whole_if_it_fits_and_else_refused(option, cause, monkeypatch):
    table, spec = numbers(200), ModelSpec(**option)
    ours, theirs = (fitting.fit_model(Observations(X, "y"), spec) for X in (table.lazy(), table))
    np.testing.assert_array_equal(ours.coef, theirs.coef)
    monkeypatch.setattr("shrinkage.api.engine_choice.free_memory", lambda: 1000)
    with pytest.raises(InputError, match=f"needs its rows in memory, since .*{cause}"):
        fitting.fit_model(Observations(table.lazy(), "y"), spec)


def test_a_memory_map_is_read_in_place(tmp_path):
    X, y = make(n=700)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    ours = streamed.fit_model(Observations(tmp_path / "X.npy", y), ModelSpec(lam=0.1))
    np.testing.assert_allclose(
        ours.coef,
        fitting.fit_model(Observations(X.astype(np.float32), y), ModelSpec(lam=0.1)).coef,
        atol=1e-9,
    )
    X[650, 2] = np.nan
    with pytest.raises(InputError, match=r"after its first 561 rows.*NaN in row 89, column 2"):
        streamed.fit_model(Observations(X, y), ModelSpec(lam=0.1))


def test_the_public_calls_take_a_file(tmp_path):
    table, path = numbers(), written(numbers(), "parquet", tmp_path)
    X, y = table.drop("y"), table["y"]
    np.testing.assert_allclose(sh.fit_path(str(path), "y").coefs, sh.fit_path(X, y).coefs, atol=1e-8)
    model = sh.Lasso().fit(path, "y")
    assert model.lam_ == sh.cv_path(table.lazy(), "y").lam_min
    np.testing.assert_allclose(model.predict(path), sh.Lasso(model.lam_).fit(X, y).predict(X))
    with pytest.raises(InputError, match="y must be the name of a column"):
        sh.Lasso().fit(path, y)


def test_only_a_large_memory_map_streams(tmp_path, monkeypatch, passes):
    monkeypatch.setattr(large, "MOST_BYTES", 1e9)
    X, y = make()
    np.save(tmp_path / "X.npy", X)
    sh.fit_path(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert not passes
    monkeypatch.setattr(large, "MOST_BYTES", 100)
    sh.fit_path(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert len(passes) == 1


@pytest.mark.parametrize("option", [{}, {"lower": 0.0}, {"lam": "aic"}, {"cv": "loo"}])
def test_a_small_memory_map_is_fitted_as_any_array_is(option, tmp_path, passes, monkeypatch):
    monkeypatch.setattr(large, "MOST_BYTES", 1e9)
    X, y = make(n=200)
    np.save(tmp_path / "X.npy", X)
    mapped, held = (sh.Lasso(**option).fit(own, y) for own in (np.load(tmp_path / "X.npy", "r"), X))
    assert not passes
    assert mapped.lam_ == held.lam_
    np.testing.assert_array_equal(mapped.coef_, held.coef_)
