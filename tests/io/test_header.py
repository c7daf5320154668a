"""Where a table starts and ends, and whether it has a header."""

import io

import numpy as np
import pytest

from shrinkage.errors import DataWarning
from shrinkage.io.files import read_table


@pytest.mark.parametrize(
    "text",
    [
        "0.05,0.69,1\n-0.09,0.68,1\n-0.21,0.69,0\n",
        "2104,3,399900\n1600,3,329900\n2400,3,369000\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n",
        "Ayr,3.5,?\nBath,3.0,2\nCork,3.2,4\n",
        "2024-01-01,$5,7%\n2024-01-02,$6,8%\n2024-01-03,$7,9%\n",
        "p,x,s\ne,x,s\np,b,y\n",
        "1.5,,\n2.5,3,4\n3.5,4,1\n",
        "  1.5e0   2  7\n 10.5e0  12  3\n  3.5e0   1  4\n",
        "0,5;2,5;7\n1,5;2,25;3\n0,75;3,5;4\n",
        "#ff0000,1.5,2\n#00ff00,2.5,1\n#0000ff,0.5,7\n",
        "1990,1995,1\n1992,1999,0\n2001,2003,1\n",
    ],
)
def test_first_row_that_is_like_the_rest_is_data(read, text):
    table = read(text)
    assert (table.columns, table.height) == (["x0", "x1", "x2"], 3)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n0.3,0.1,2.2\n1.5,0.7,0.2\n",
        "0,1,y\n0,1,1\n1,0,0\n",
        "country,2019,2020\nPeru,1500,3100\nChad,2500,90\n",
        "state,1/22/20,1/23/20\nOhio,3,4\nUtah,5,6\n",
        "town,kind,size\nAyr,flat,big\nBath,flat,big\n",
        "id,1,2\n7,yes,no\n8,no,no\n",
        "#,town,n\n1,Ayr,4\n2,Bath,5\n",
        "#id,town,n\n#1,Ayr,4\n#2,Bath,5\n",
        "400.5,410.5,420.5\n0.3,0.1,0.2\n0.2,0.4,0.3\n",
        "x^2,town,n\n1,Ayr,4\n2,Bath,5\n",
        "# of rooms,town,n\n1,Ayr,4\n2,Bath,5\n",
    ],
)
def test_first_row_that_is_unlike_the_rest_is_the_header(read, text):
    table = read(text)
    assert (table.columns, table.height) == (text.partition("\n")[0].split(","), 2)


def test_comment_among_the_rows_is_neither_header_nor_data(read):
    assert read("a,b\n1,2\n# c, d, e\n3,4\n").to_dict(as_series=False) == {"a": [1, 3], "b": [2, 4]}


def test_fence_inside_a_cell_is_text(read):
    assert read('a,b\n"x\n```\ny\n```",1\nz,2\n').rows() == [("x\n```\ny\n```", 1), ("z", 2)]


def test_spaces_inside_cells_between_tabs_are_text(read):
    assert read("size\tkind\n2 4\tp\n3 5\tq\n").rows() == [("2 4", "p"), ("3 5", "q")]


def test_header_option_settles_what_the_file_cannot(read):
    assert read("1,2,3\n4,1,9\n", header=True).to_dict(as_series=False) == {"1": [4], "2": [1], "3": [9]}
    assert read("a,b\nc,d\n", header=False).to_dict(as_series=False) == {"x0": ["a", "c"], "x1": ["b", "d"]}


def test_one_row_without_a_header_can_be_predicted(read):
    assert read("1,2,3\n", expected=["x0", "x1"]).rows() == [(1, 2, 3)]


def test_header_that_numpy_writes_as_a_comment_is_found(read):
    text, numbers = io.StringIO(), np.random.default_rng(0).normal(size=(5, 3))
    np.savetxt(text, numbers, header="a b y")
    table = read(text.getvalue())
    assert table.columns == ["a", "b", "y"] and np.array_equal(table.to_numpy(), numbers)


@pytest.mark.parametrize("separator", " \t,;")
def test_row_names_from_r_do_not_shift_the_columns(read, separator):
    table = read('"a" "b"\n"1" 0.5 7\n"2" 1.5 8\n"5" 2.5 9\n'.replace(" ", separator))
    assert table.to_dict(as_series=False) == {"Unnamed: 0": [1, 2, 5], "a": [0.5, 1.5, 2.5], "b": [7, 8, 9]}


@pytest.mark.parametrize("units", [",kg,cm", "-,[kN],", "Units,knots,furlongs"])
def test_row_of_units_is_not_data(read, units):
    with pytest.warns(DataWarning, match="holds units"):
        table = read(f"name,a,b\n{units}\nAnn,1,2\nBob,3,4\n")
    assert table.rows() == [("Ann", 1, 2), ("Bob", 3, 4)]


@pytest.mark.parametrize(
    "first", ["Cy,refused,refused", ",<LOD,>LOQ", "Cy,NA,unknown", "Cy,ask,5", "Cy,studio,ground"]
)
def test_first_row_with_remarks_is_data(read, first):
    assert read(f"name,a,b\n{first}\nAnn,1,2\nBob,3,4\n").height == 3


@pytest.mark.parametrize("note", ["Source: the census", "\nAll figures are provisional", "(2 rows)"])
def test_note_below_the_table_is_not_data(read, note):
    with pytest.warns(DataWarning, match="note below"):
        assert read(f"a,b\n1,2\n3,4\n{note}\n").rows() == [(1, 2), (3, 4)]


@pytest.mark.parametrize(
    ("name", "shape"), [("Auto.data", (397, 9)), ("ozone.txt", (122, 14)), ("ex2data2.txt", (118, 3))]
)
def test_textbook_files_have_their_published_shape(data_file, name, shape):
    assert read_table(data_file(f"as_saved/{name}")).shape == shape
