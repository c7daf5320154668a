"""Every source gives the same rows whole as in chunks, and the same rows in every pass."""

import gzip
from operator import add

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from shrinkage.errors import DataWarning, InputError
from shrinkage.io.files import read_table
from shrinkage.io.sources import Files, can_stream, keep_as_text, open_source, read_whole, size_in_memory

pytestmark = pytest.mark.usefixtures("small_chunks")

ROWS = pd.DataFrame({"a": np.arange(600) + 0.5, "shop": np.arange(600) % 7, "y": -np.arange(600) - 0.5})


def chunks_of(backend):
    return backend.run(lambda chunk, _: [chunk], add)


def streamed(source):
    """The chunks as one table, after the step by which a fit settles a column that changes its type."""
    backend = open_source(source, {})
    tables = [chunk.X for chunk in chunks_of(backend)]
    assert len(tables) > 1
    names = tables[0].columns
    if mixed := [name for name in names if len({table[name].dtype == pl.String for table in tables}) > 1]:
        assert keep_as_text(backend, mixed)
        tables = [chunk.X for chunk in chunks_of(backend)]
    return pl.concat(tables, how="vertical_relaxed")


def both_ways(source):
    whole = read_whole(source, {})[0]
    assert whole.equals(streamed(source))
    return whole


@pytest.mark.parametrize(
    ("top", "rows", "end", "last"),
    [
        ("zip,n\n", "10001,1\n", "02134,2\n", ("02134", 2)),
        ("code,n\n", "north,NA\nsouth,1\n", "EU,1\nNA,2\n", ("NA", 2)),
        ("a;b\n1,5;1\n", "7;1\n", "1.234;2\n", ("1.234", 2)),  # Text, for the encoder to learn the comma.
        ("\ufeff", "0.5,7\n", "1.5,8\n", (1.5, 8)),
        ("# note\n\n```\na,b\n", "1,2\n", "3,4\n```\n" + "So, there, it, is.\n" * 200, (3, 4)),
        ('"a" "b"\n', "1 x\n", '2 "y z"\n', (2, "y z")),
        ("a,b\n", 'x^,"é\nè"\n', "x^,z\n", ("x^", "z")),
        ("a\n", "1\n\n", "2\n\n\n", (2,)),
    ],
)
def test_late_rows_are_read_alike_whole_and_in_chunks(tmp_path, top, rows, end, last):
    (tmp_path / "t.csv").write_bytes((top + rows * 700 + end).encode())
    assert both_ways(tmp_path / "t.csv").row(-1) == last


@pytest.mark.parametrize(("total", "height"), [(-700, 700), (9000, 701)])
def test_one_rule_finds_totals_whole_and_in_chunks(tmp_path, recwarn, total, height):
    (tmp_path / "t.csv").write_text("kind,n\n" + "p,1\nq,-3\n" * 350 + f"Total,{total}\n\n")
    assert both_ways(tmp_path / "t.csv").height == height
    assert any(warning.category is DataWarning for warning in recwarn) == (height == 700)


def test_column_with_a_word_in_one_file_is_text_in_all(tmp_path):
    (tmp_path / "1.csv").write_text("v,n\n1.10,1\n1.1,2\n")
    (tmp_path / "2.csv").write_text("v,n\n")
    (tmp_path / "3.csv").write_text("v,n\nbeta,3.5\n")
    assert both_ways(tmp_path).rows() == [("1.10", 1), ("1.1", 2), ("beta", 3.5)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.astype({"a": str}), r"'a' holds numbers in .*0.parquet.*text in .*1.parquet"),
        (lambda table: table.drop(columns="a"), r"1.parquet.*lacks column 'a'"),
        (lambda table: table.assign(b=1), r"1.parquet.*new column 'b'"),
    ],
)
def test_files_with_other_columns_are_refused(tmp_path, change, message):
    ROWS.to_parquet(tmp_path / "0.parquet")
    change(ROWS).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
def test_partition_folders_give_typed_columns(tmp_path, pattern):
    table = pd.DataFrame({"n": [1, 2, 3], "year": [9, 10, 10], "town": ["St Ives/Bay", "02134", None]})
    table.to_parquet(tmp_path, partition_cols=["year", "town"], index=False)
    (tmp_path / "_SUCCESS").touch()
    assert both_ways(str(tmp_path / pattern)).rows() == [
        (1, 9, "St Ives/Bay"),
        (2, 10, "02134"),
        (3, 10, None),
    ]
    assert read_table(tmp_path / "year=9", expected=["year"]).rows() == [(1, 9, "St Ives/Bay")]


def test_parts_from_dask_come_in_order_without_their_index(tmp_path):
    dd.from_pandas(ROWS, 12).to_parquet(tmp_path)
    assert both_ways(tmp_path).equals(pl.from_pandas(ROWS))


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "data"])
@pytest.mark.parametrize(
    ("log", "nature"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")],
)
def test_table_with_dead_files_is_refused(tmp_path, log, nature, pattern):
    for path in (tmp_path / log, tmp_path / "data" / "0.parquet"):
        path.parent.mkdir()
        ROWS.to_parquet(path)
    with pytest.raises(InputError, match=f"{nature} table"):
        read_table(tmp_path / pattern)


def merged(**options):
    shops = dd.from_pandas(pd.DataFrame({"shop": np.arange(7)}), 2)
    return dd.from_pandas(ROWS, 4).merge(shops, on="shop", **options)


@pytest.mark.parametrize("options", [{}, {"shuffle_method": "disk"}])
def test_dask_pairs_rows_after_a_merge(options):
    frame = merged(**options)
    X, beside = read_whole(frame[["a"]], {"y": frame.y, "weight": "a"})
    assert len(X) == 600 and np.array_equal(X.a, -beside["y"]) and beside["weight"] == "a"


def test_merged_dask_frame_has_one_order_in_every_pass():
    frame = merged()
    backend, whole = open_source(frame[["a"]], {"y": frame.y}), read_whole(frame[["a"]], {})[0]
    for _ in range(3):
        chunks = chunks_of(backend)
        assert np.array_equal(np.concatenate([chunk.X.a for chunk in chunks]), whole.a)
        assert np.array_equal(np.concatenate([chunk.beside["y"] for chunk in chunks]), -whole.a)


def test_values_that_a_shuffle_has_parted_from_their_rows_are_refused():
    frame = merged()
    for X, y in [(frame[["a"]].values, frame.y.values), (frame[["a"]], ROWS.y.to_numpy())]:
        with pytest.raises(InputError, match="y cannot be paired"):
            open_source(X, {"y": y})
    kept = frame.persist()
    X, beside = read_whole(kept[["a"]].values, {"y": kept.y.values})
    assert np.array_equal(X[:, 0], -beside["y"])


def test_values_in_memory_pair_with_a_dask_frame_by_position():
    X, beside = read_whole(dd.from_pandas(ROWS, 4), {"y": ROWS.y.to_numpy()})
    assert np.array_equal(beside["y"], X.y)


def noisy_array():
    return da.zeros((600, 2), chunks=(200, 2)).map_blocks(lambda x: np.random.default_rng().random(x.shape))


def test_random_dask_array_is_computed_once_for_x_and_y():
    array = noisy_array()
    X, beside = read_whole(array + 1, {"y": array[:, 0] + 1})
    assert np.array_equal(X[:, 0], beside["y"])


CHANGING = {
    "shuffled query": lambda: pl.from_pandas(ROWS).lazy().select(pl.all().shuffle()),
    "shuffled text": lambda: pl.LazyFrame({"t": list(map(str, range(99)))}).select(pl.all().shuffle()),
    "random array": noisy_array,
    "shuffled frame": lambda: dd.from_pandas(ROWS, 2).map_partitions(lambda part: part.sample(frac=1)),
}


@pytest.mark.parametrize("source", CHANGING)
def test_source_that_changes_between_passes_is_refused(source):
    backend = open_source(CHANGING[source](), {})
    chunks_of(backend)
    with pytest.raises(InputError, match="changed between passes"):
        chunks_of(backend)


def test_steady_query_passes_however_its_chunks_are_cut(monkeypatch):
    table = pl.DataFrame(
        {"a": np.arange(9000.0), "t": pl.Series(["x", None, "y"] * 3000, dtype=pl.Categorical)}
    )
    backend = open_source(table.lazy(), {})
    count = len(chunks_of(backend))
    monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 1234)
    assert len(chunks_of(backend)) < count


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_file_rewritten_with_as_many_rows_is_refused(tmp_path, write):
    write(ROWS, tmp_path / "t", index=False)
    backend = open_source(tmp_path / "t", {})
    chunks_of(backend)
    write(ROWS[::-1], tmp_path / "t", index=False)
    with pytest.raises(InputError, match="changed while it was being read"):
        chunks_of(backend)


def test_size_is_estimated_without_reading_the_rows(tmp_path):
    ROWS.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(ROWS.to_csv(index=False).encode()))
    np.save(tmp_path / "t.npy", ROWS.to_numpy(np.float32))
    for source in (*tmp_path.iterdir(), ROWS, da.zeros(ROWS.shape)):
        assert can_stream(source) and 8 * ROWS.size <= size_in_memory(source) < 16 * ROWS.size
    for source in (Files("-"), pl.LazyFrame({"a": [1]}), dd.from_pandas(ROWS, 2)):
        assert size_in_memory(source) is None


def test_pipes_workbooks_and_svmlight_are_only_read_whole(tmp_path):
    ROWS.to_excel(tmp_path / "t.xlsx")
    (tmp_path / "t").write_text("1 1:2\n")
    assert not any(map(can_stream, [Files("-"), *tmp_path.iterdir()]))
