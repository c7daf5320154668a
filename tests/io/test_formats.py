"""Files that are not plain text are read, or named for what they are; small ones never take the machine."""

import gzip
import io
import pickle
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from shrinkage.errors import InputError
from shrinkage.io import formats, layout, text

TABLE = pd.DataFrame({"a": [1.5, 2.5], "b": [3, 4]})


def saved(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, TABLE.to_csv(index=False))
    return buffer.getvalue()


def workbook(cells):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        for place, value in cells.items():
            if value == "#NAME?":
                sheet.write_formula(place, "=nothing()", None, value)
            elif value is None:
                sheet.write_blank(place, None, book.add_format({"bold": True}))
            else:
                sheet.write(place, value)
    return buffer.getvalue()


READ = {
    "feather": saved(TABLE.to_feather),
    "zip": zipped("table.csv"),
    "gzipped parquet": gzip.compress(saved(TABLE.to_parquet)),
    "saved index": saved(TABLE.set_axis([7, 3]).to_parquet),
    **{codec: saved(TABLE.to_parquet, compression=codec) for codec in ("brotli", "lz4", "zstd")},
}
NAMED = {
    "Stata file": saved(TABLE.to_stata),
    "Stata": saved(TABLE.to_stata, version=118),
    "SPSS": b"$FL2@(#) IBM SPSS STATISTICS",
    "SAS": b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!",
    "R data": gzip.compress(b"X\n\0\0\0\3\0\4\3\1"),
    "zstd": b"\x28\xb5\x2f\xfd\x04\x58",
    "pickle": pickle.dumps(TABLE),
    "JSON": TABLE.to_json(orient="records").encode(),
    "zip archive of 2 files": zipped("a.csv", "b.csv"),
    "UTF-16 text.*--encoding utf-16 ": "a,b\n1,2\n".encode("utf-16"),
    "UTF-16 text.*--encoding utf-16-be": "a,b\n1,2\n".encode("utf-16-be"),
    "is binary": np.random.default_rng(0).bytes(2000),
}


@pytest.mark.parametrize("form", READ)
def test_packed_and_typed_files_give_the_table(read, form):
    assert read(READ[form]).to_dict(as_series=False) == TABLE.to_dict("list")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "latin-1"])
@pytest.mark.parametrize("nature", NAMED)
def test_other_formats_are_named_under_any_encoding(read, nature, encoding):
    with pytest.raises(InputError, match=nature):
        read(NAMED[nature], encoding=encoding)


def test_pandas_periods_in_parquet_count_from_1970(read):
    table = read(saved(pd.DataFrame({"month": pd.period_range("1971-01", periods=2, freq="M")}).to_parquet))
    assert table.dtypes == [pl.Int64] and table["month"].to_list() == [12, 13]


def test_named_index_is_a_column_only_when_asked_for(read):
    data = saved(TABLE.set_index("a").to_parquet)
    assert read(data).columns == ["b"]
    assert read(data, expected=["a"]).columns == ["b", "a"]


@pytest.mark.parametrize(
    ("zone", "hour", "minute"), [("+05:30", 4, 30), ("-03:30", 13, 30), ("+02:00", 8, 0)]
)
def test_parquet_with_a_fixed_offset_keeps_its_instants(read, zone, hour, minute):
    table = read(saved(pd.DataFrame({"when": pd.to_datetime([f"2024-01-01T10:00{zone}"])}).to_parquet))
    assert table["when"].item() == datetime(2024, 1, 1, hour, minute, tzinfo=UTC)


@pytest.mark.parametrize("marker", ["?", "#NAME?"])
def test_marker_in_a_workbook_leaves_every_digit_of_its_column(read, marker):
    cells = {"A1": "Title", "C3": "x", "C4": 1.23456789e-10, "C5": marker, "C6": 0.123456789012345}
    table = read(workbook(cells | {"D3": "zip", "D4": "02134", "D5": 10001, "D6": 10002}))
    assert table.to_dict(as_series=False) == {
        "x": [1.23456789e-10, None, 0.123456789012345],
        "zip": ["02134", "10001", "10002"],
    }


def test_workbook_tells_stored_numbers_from_text_that_looks_like_them(read):
    cells = {"A1": "mass", "A2": 6.02e23, "A3": 1e22, "B1": "id", "B2": str(2**53 + 1), "B3": "7"}
    cells |= {"C1": "text", "C2": "1.234", "C3": -2.125, "D1": "number", "D2": 1.234, "D3": -2.125}
    assert read(workbook(cells), decimal=",").rows() == [
        (6.02e23, 2**53 + 1, 1234, 1.234),
        (1e22, 7, -2.125, -2.125),
    ]


def test_workbook_without_a_header_keeps_its_first_row(read):
    table = read(workbook({"B2": 0.5, "C2": 7, "B3": 1.5, "C3": 6}))
    assert table.to_dict(as_series=False) == {"x0": [0.5, 1.5], "x1": [7, 6]}


def test_remark_beside_the_table_is_no_column_or_row(read):
    assert read(workbook({"A1": "a", "B1": "b", "A2": 1, "B2": 2, "A3": 3, "B3": 4, "ZZ90": "x"})).shape == (
        2,
        2,
    )


def test_far_cell_is_refused_unless_it_has_only_a_style(read):
    cells = {"A1": "a", "B1": "b", "A2": 1, "B2": 2}
    with pytest.raises(InputError, match="reaches to XFD1048576, but has only 5 filled cells"):
        read(workbook(cells | {"XFD1048576": "x"}))
    assert read(workbook(cells | {"XFD1048576": None})).rows() == [(1, 2)]


HUGE = {
    "index 2,000,000,000 in line 2": b"1 1:2\n0 2000000000:1\n",
    "line of over 1 MB": gzip.compress(np.random.default_rng(0).bytes(1 << 20).hex().encode(), 1),
    "expands to over 500 times": gzip.compress(b"0\n" * (1 << 21)),
    "250,001 columns": b"0," * layout.MOST_COLUMNS + b"0\n",
    "nearly empty": ",".join(f"c{at}" for at in range(10_000)).encode() + b"\n1,2" * 10_000,
}


@pytest.mark.parametrize("message", HUGE)
def test_small_file_that_would_fill_memory_is_refused(read, monkeypatch, message):
    monkeypatch.setattr(text, "LONGEST_LINE", 1 << 20)
    monkeypatch.setattr(formats, "ALWAYS_EXPANDED", 1 << 20)
    with pytest.raises(InputError, match=message):
        read(HUGE[message])


def test_parquet_that_cannot_fit_in_memory_is_refused_before_it_is_read(read, monkeypatch):
    monkeypatch.setattr("shrinkage.io.columnar.free_memory", lambda: 1000)
    with pytest.raises(InputError, match=r"5,000 rows.*--stream"):
        read(saved(pl.DataFrame({"a": np.zeros(5000)}).write_parquet))
