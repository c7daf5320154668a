import bz2
import gzip
import io
import lzma
import sys
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from sklearn.datasets import load_svmlight_file

from shrinkage.columns.names import find_column
from shrinkage.errors import DataWarning, InputError
from shrinkage.io.files import read_table
from shrinkage.terms.table_learner import learn_encoding

CLEAN = "city,price,n\nParis,1234.5,1\nLyon,-0.25,2\nParis,,3\n"
VALUES = {"city": ["Paris", "Lyon", "Paris"], "price": [1234.5, -0.25, None], "n": [1, 2, 3]}


def values(table):
    return table.to_dict(as_series=False)


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": "city price n\nParis 1234.5 1\nLyon  -0.25 2\nParis NA 3\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "city;price;n\nParis;1.234,50 €;1\nLyon;−0,25 €;2\nParis;-;3\n",
    "accounts": 'city,price,n\nParis,"$1,234.50",1\nLyon,($0.25),2\nParis,#DIV/0!,3\n',
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "padding": CLEAN.replace(",", " , "),
    "title": "Prices, 2024\n\n" + CLEAN,
    "title with separators": "Prices,,\n,,\n" + CLEAN,
    "export details": "Exported by,Ann\nRows,3\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\nLyon", "\n\n  \n,,\nLyon") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("n,\nP", "n\nP"),
    "marker": CLEAN.replace(",,", ",?,"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "comments": ("# a note, of sorts\n" * 60 + CLEAN + "# end\n").replace("\n", "\r\n"),
    "spaces and tabs": 'city\tprice n\n"Paris"  1234.5\t1\nLyon\t-0.25 2\nParis ? 3\n',
    "tabs that line up": "city\tprice\tn\nParis\t1234.5\t1\nLyon\t\t-0.25\t2\nParis\tNA\t\t3\n",
    "spaces between thousands": "city;price;n\nParis;1\xa0234,5;1\nLyon;-0,25;2\nParis;;3\n",
    "code block": "Here it is:\n\n```csv\n" + CLEAN + "```\nTell me, please, if, and when, it helps.\n",
    "markdown": "|city|price|n|\n|:--|--:|---|\n| Paris | 1234.5 | 1 |\n|Lyon|-0.25|2|\n|Paris| |3|\n",
    "joined files": CLEAN.replace("Lyon", "city,price,n\nLyon"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_untidy_file_gives_the_clean_files_values(read, spelling):
    table = read(SPELLINGS[spelling])
    assert values(table) == VALUES
    assert table.dtypes == [pl.String, pl.Float64, pl.Int64]


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert values(read_table("-")) == VALUES


def test_parquet_is_known_by_its_content(read):
    buffer = io.BytesIO()
    pl.DataFrame(VALUES).write_parquet(buffer)
    assert values(read(buffer.getvalue(), "export")) == VALUES
    with pytest.raises(InputError, match="damaged Parquet"):
        read(buffer.getvalue()[:-20])


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return buffer.getvalue()


@pytest.mark.parametrize("above", [[], [[], []], [[], ["Prices"], []]])
def test_sheet_is_found_below_a_title_and_keeps_its_types(read, above):
    rows = [[" when", "price", "n"], [date(2024, 1, 2), 1.23456789012, 1], [], [date(2024, 3, 4), "n/a", 2]]
    table = read(workbook(notes=[["Read me"]], data=above + rows), "book.xlsx")
    assert values(table) == {
        "when": [datetime(2024, 1, 2), datetime(2024, 3, 4)],
        "price": [1.23456789012, None],
        "n": [1, 2],
    }
    assert table["n"].dtype == pl.Int64


def test_workbook_with_two_tables_asks_which(read):
    book = workbook(old=[["a", "b"], [1, 2]], new=[["a", "b"], [3, 4]])
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        read(book)
    assert values(read(book, sheet="NEW")) == {"a": [3], "b": [4]}


@pytest.mark.parametrize(("late", "expected"), [("2.5", 2.5), ("n/a", None), ('"1,234.5"', 1234.5)])
def test_type_may_change_late_in_the_file(read, late, expected):
    table = read("a,b\n" + "7,1\n" * 1000 + f"{late},1\n")
    assert table["a"].to_list() == [7] * 1000 + [expected]


def test_late_fraction_changes_only_its_own_column(read):
    top = "a,b,c\n" + "1,2,3\n" * 400
    table = read(top + "1.5,,4\n")
    assert table.dtypes == [pl.Float64, pl.Int64, pl.Int64]
    assert table.row(-1) == (1.5, None, 4)
    assert read(top + f"1.5,2,{2**53 + 1}\n").row(-1) == (1.5, 2, 2**53 + 1)


def test_late_stray_word_is_named_with_its_row(read):
    table = read("area,b\n" + "".join(f"{i},1\n" for i in range(1000)) + "ask agent,2\n")
    with pytest.raises(InputError, match=r"'area' has text in 1 of 1,001 rows \(row 1,001: 'ask agent'\)"):
        learn_encoding(table)


def test_codes_and_long_identifiers_keep_every_digit(read):
    table = read(f"zip,id,long\n02134,{2**53 + 1},{10**25}\n10001,{2**53},{10**25 + 1}\n")
    assert values(table) == {
        "zip": ["02134", "10001"],
        "id": [2**53 + 1, 2**53],
        "long": [str(10**25), str(10**25 + 1)],
    }


def test_columns_named_as_text_stay_as_written(read):
    assert read("v,b\n1.1,1\n1.10,2\n", as_text=["V"])["v"].to_list() == ["1.1", "1.10"]


def test_rows_of_missing_values_are_still_rows(read):
    assert values(read("a,b\n1,2\nNA,NA\n3,4\n")) == {"a": [1, None, 3], "b": [2, None, 4]}
    assert values(read("a\n1\n\n3\n\n")) == {"a": [1, None, 3]}


def test_north_america_is_not_missing(read):
    assert values(read("a,b\nNA,NA\nEU,1\n")) == {"a": ["NA", "EU"], "b": [None, 1]}


def test_quotes_inside_cells_are_text(read):
    table = read('a,b\n5" nail,1\n"x,\ny",2\n6" nail,3\n')
    assert table["a"].to_list() == ['5" nail', "x,\ny", '6" nail']


def test_repeated_and_absent_names_are_made_unique(read):
    assert read(",x,x\n0,1,2\n1,3,4\n").columns == ["Unnamed: 0", "x", "x (2)"]


def test_numbers_in_order_can_be_a_header(read):
    assert read("400,410,420\n0.3,0.1,0.2\n").columns == ["400", "410", "420"]


def test_expected_names_find_the_header_of_a_single_column(read):
    assert values(read("Doses\ndose\n1\n2\n", expected=["Dose"])) == {"dose": [1, 2]}
    assert values(read("dose\n1,5\n2,5\n", expected=["dose"])) == {"dose": [1.5, 2.5]}


def test_row_of_totals_is_left_out_only_if_it_adds_up(read):
    with pytest.warns(DataWarning, match="totals"):
        assert values(read(CLEAN + "Total,1234.25,6\n")) == VALUES
    assert read(CLEAN + "Total,9.5,4\n").height == 4


def test_points_among_semicolons_need_evidence_or_the_option(read):
    text = "a;b\n1.234;1\n12.500;2\n"
    with pytest.raises(InputError, match=r"'a'.*row 1: '1.234'.*--decimal"):
        read(text)
    assert read(text, decimal=",")["a"].to_list() == [1234, 12500]
    assert read(text, decimal=".")["a"].to_list() == [1.234, 12.5]
    assert read(text.replace(";2", ";2,5"))["a"].to_list() == [1234, 12500]
    assert read(text.replace(";2", ";2.5"))["a"].to_list() == [1.234, 12.5]


def test_day_first_settles_dates(read):
    text = "when,b\n01/02/2024,1\n"
    assert read(text, day_first=True)["when"].item() == datetime(2024, 2, 1)
    assert read(text, day_first=False)["when"].item() == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2,3\n4,1,9\n2,2,1\n", "could be the header or data.*--no-header"),
        ("a,b\n" + "1,2\n" * 500 + "1,2,3\n", "3 cells in line 502"),
        ('a,b\n1,2\n"3,4\n5,6\n', "quotation mark out of place at line 3"),
        ("a,b\n1,2\né,3\n".encode("cp1252"), r"not utf-8 text \(line 3\).*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        ("1 1:2\n0 2:x\n", "'2:x' in line 2"),
        ("1 1:2\n0 2:1 2:1\n", "each index once"),
    ],
)
def test_bad_file_gets_its_cause_and_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_named_encoding_is_used(read, encoding):
    assert read("a,b\né,3\n".encode(encoding), encoding=encoding)["a"].item() == "é"


def test_mistyped_names_get_a_suggestion(read, tmp_path):
    read(CLEAN)
    with pytest.raises(InputError, match=r"Did you mean 'table\.csv'"):
        read_table(tmp_path / "tabel.csv")
    assert find_column(["Sale Price", "x"], " sale price") == "Sale Price"
    assert find_column(["x", "X"], "X") == "X"
    with pytest.raises(InputError, match="Did you mean 'Sale Price'"):
        find_column(["Sale Price", "x"], "saleprize")


def test_svmlight_equals_scikit_learns_reading(data_file):
    path = data_file("sms_spam.svm.gz")
    matrix, labels = load_svmlight_file(str(path))
    table = read_table(path)
    assert (table.matrix != matrix).nnz == 0
    np.testing.assert_array_equal(table.labels, labels)


def test_svmlight_lines_up_with_the_training_files_indices(read):
    table = read("# note\n+1 qid:7 1:0.5 9:2 # end\n-1 qid:8\n", "rows")
    assert table.labels.tolist() == [1, -1]
    assert table.features(3, first_index=1).toarray().tolist() == [[0.5, 0, 0], [0, 0, 0]]
    assert table.features(11, first_index=0).toarray()[0].nonzero()[0].tolist() == [1, 9]
    assert len(set(table.groups)) == 2


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ames.csv.gz", (2930, 82)), ("winequality_red.csv", (1599, 12)), ("spambase.csv.gz", (4601, 58))],
)
def test_public_tables_have_their_published_shape(data_file, name, shape):
    assert read_table(data_file(name)).shape == shape


@pytest.mark.parametrize("title", ["", "Sales, by year, 2024, 2025\n", "Sales, 2024\nExported 1,2\n"])
def test_title_does_not_decide_the_separator(read, title):
    assert values(read(title + "a;b\nx;y\nu;v\n")) == {"a": ["x", "u"], "b": ["y", "v"]}


def test_row_of_words_after_an_empty_row_is_not_a_header(read):
    assert values(read("a,b\n1,x\n\nnone,v\n3,z\n")) == {"a": [1, None, 3], "b": ["x", "v", "z"]}


def test_names_are_never_patterns(read):
    table = read("^a$,*,^b$,^c$\n x,1,1,true\ny ,?,2,false\nx,3,None,true\n")
    assert learn_encoding(table).matrix.tolist() == [
        [0, 1, 0, 1, 0, 1],
        [1, 2, 1, 2, 0, 0],
        [0, 3, 0, 1.5, 1, 1],
    ]


@pytest.mark.parametrize("separator", [",", "|"])
def test_a_semicolon_in_every_row_of_words_is_not_the_separator(separator, tmp_path):
    file = tmp_path / "tags.csv"
    file.write_text("tags,town\nred;big,Ayr\nblue;small,Bath\nred;old,Cork\n".replace(",", separator))
    assert read_table(file)["tags"].to_list() == ["red;big", "blue;small", "red;old"]
