import json
import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from shrinkage.errors import DataWarning, InputError
from shrinkage.io.files import read_table
from shrinkage.model.json_terms import read_terms, write_terms
from shrinkage.terms.table_learner import learn_encoding
from shrinkage.terms.terms import Terms

pytestmark = pytest.mark.filterwarnings("error")

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
MIXED = {
    "size": [1.0, None, 3.0, 8.0],
    "rooms": [1, 2, 3, 6],
    "city": ["b", "a", None, " a"],
    "new": [True, False, True, True],
    "sold": [date(1970, 1, 2), date(1970, 1, 3), date(1970, 1, 4), date(1970, 1, 11)],
    "id": ["p", "q", "r", "s"],
}
NAMES = ("size", "size is missing", "rooms", "city=a", "city=b", "city is missing", "new=true", "sold")
MATRIX = [
    [1, 0, 1, 0, 1, 0, 1, 1],
    [4, 1, 2, 1, 0, 0, 0, 2],
    [3, 0, 3, 0, 0, 1, 1, 3],
    [8, 0, 6, 1, 0, 0, 1, 10],
]


def encode(cells, **options):
    return learn_encoding(pl.DataFrame({"x": cells}), **options)


def transform(encoded, cells):
    return encoded.encoding.transform(pl.DataFrame({"x": cells})).tolist()


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_features(library, copies):
    table = {name: cells * copies for name, cells in MIXED.items()}
    encoded = learn_encoding(library(table | {"id": [f"r{i}" for i in range(4 * copies)]}))
    assert encoded.encoding.feature_names == NAMES
    assert encoded.matrix.tolist() == MATRIX * copies
    assert Terms.of(encoded.encoding).rules().fills == ((0, 1),)
    for other in LIBRARIES:
        assert encoded.encoding.transform(other(table)).tolist() == MATRIX * copies


def test_pandas_needs_no_pyarrow_and_nothing_loads_scikit_learn():
    script = """
import sys
sys.modules["pyarrow"] = None
import shrinkage.io.files, shrinkage.columns.target
from shrinkage.terms.table_learner import learn_encoding
assert not {"pandas", "sklearn"} & set(sys.modules)
import pandas as pd
table = pd.DataFrame({"a": ["x", "y", "x"], "b": pd.array([1, None, 3]), "c": pd.to_datetime([0] * 3)})
assert learn_encoding(table).matrix.tolist() == [[0, 1, 0, 0], [1, 2, 1, 0], [0, 3, 0, 0]]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pandas_own_types_are_understood():
    table = pd.DataFrame(
        {
            0: pd.Categorical([10, 9, 10], categories=[9, 10, 11]),
            1: pd.to_datetime(["1970-01-02 06:00", None, "1970-01-04 06:00"]).tz_localize("Etc/GMT-6"),
            2: [timedelta(minutes=1)] * 3,
            3: [1, "2.5", Decimal("3")],
            4: pd.array([True, None, False]),
            5: pd.arrays.SparseArray([0.0, 0.0, 7.0], fill_value=0.0),
        }
    )
    encoded = learn_encoding(table)
    assert encoded.encoding.feature_names[:3] == ("0=10", "1", "1 is missing")
    assert encoded.matrix.tolist() == [
        [1, 1, 0, 60, 1, 0, 1, 0, 0],
        [0, 2, 1, 60, 2.5, 0, 0, 1, 0],
        [1, 3, 0, 60, 3, 1, 0, 0, 7],
    ]


def test_complete_numeric_frame_is_not_copied():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3)))
    encoded = learn_encoding(table)
    assert np.shares_memory(encoded.matrix, table.to_numpy())
    assert Terms.of(encoded.encoding).rules().scales is None


def test_weights_give_the_mean_of_repeated_rows():
    table = pl.DataFrame({"a": [1.0, None, 5.0], "b": [1.0, 2.0, 5.0]})
    encoded = learn_encoding(table, weights=np.array([3.0, 4.0, 1.0]))
    assert encoded.encoding.transform(pl.DataFrame({"a": [None], "b": [None]})).tolist() == [[2, 1, 2]]


def test_only_the_chosen_rows_are_learnt_and_errors_count_all_rows():
    assert encode([1e12, 1.0, None, 3.0], rows=np.array([1, 2, 3])).matrix[:, 0].tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="row 3"):
        encode([0.0, 1.0, np.inf], rows=np.array([False, True, True]))


def test_reference_level_is_dropped_on_request():
    encoded = encode([10, 9, 2, 9], categorical=["X"], drop_reference=True)
    assert encoded.encoding.feature_names == ("x=9", "x=10")
    assert encoded.matrix.tolist() == [[0, 1], [1, 0], [0, 0], [1, 0]]


def test_many_levels_are_sparse_and_equal_scikit_learns():
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(0, 2000, 5000), rng.normal(size=5000)
    table = pl.DataFrame({"n": numbers, "code": codes, "m": [None] + [1.0] * 4999})
    matrix = learn_encoding(table, categorical=["code"]).matrix
    matrix.check_format(full_check=True)
    one_hot = OneHotEncoder().fit_transform(codes[:, None])
    expected = sparse.hstack([numbers[:, None], one_hot, np.ones((5000, 1)), np.eye(5000, 1)])
    assert (matrix != sparse.csc_array(expected)).nnz == 0


def test_rare_and_common_levels_share_one_scale():
    encoded = learn_encoding(pl.DataFrame(MIXED))
    scales = Terms.of(encoded.encoding).rules().scales(np.array([3, 0.1, 2, 0.5, 0.01, 0, 0.3, 7]))
    assert scales[[0, 2, 5, 7]].tolist() == [3, 2, 0, 7]
    np.testing.assert_allclose(scales[[1, 3, 4, 6]], 0.5**0.5)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", " 2 ", "1e3"], [1234.5, 2, 1000]),
        (["1.234,5", "2", "1 000"], [1234.5, 2, 1000]),
        (["$1,234", "-$5", "($6)", "7"], [1234, -5, -6, 7]),
        (["12,34,567", "1'000", "5-"], [1234567, 1000, -5]),
        (["50%", "12.5 %", "0"], [0.5, 0.125, 0]),
        (["1.5 kg", "2 kg", "3kg"], [1.5, 2, 3]),
        (["1", "n/a", "?", "None", "3"], [1, 2, 2, 2, 3]),
        (["1970-01-02", "1970/1/3", "4 Jan 1970", "January 5, 1970"], [1, 2, 3, 4]),
        (["13/01/1970", "01/02/1970"], [12, 31]),
        (["1/13/70", "1/2/70 6:00 PM"], [12, 1.75]),
        (["01.02.1970", "02.02.1970"], [31, 32]),
        (["1970-01-02T12:00:00Z", "1970-01-02 12:00:00+06:00"], [1.5, 1.25]),
        (["1970-02", "Mar 1970"], [31, 59]),
    ],
)
def test_text_is_read_as_meant(cells, numbers):
    assert encode(cells).matrix[:, 0].tolist() == numbers


@pytest.mark.parametrize(
    "cells",
    [["0", "1", "2", "3+"], ["02134", "10001", "94110"], ["1Fam", "2fmCon", "Duplex"], ["None", "-", "Na"]],
)
def test_levels_that_look_like_numbers_or_markers_stay_levels(cells):
    assert set(encode(cells * 10).encoding.column(0).levels) == set(cells)


NUMBERS = [str(i) for i in range(30)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*NUMBERS, "ask"], r"text in 1 of 31 rows \(row 31: 'ask'\).*--categorical"),
        (NUMBERS + ["ask"] * 60, "text in 60 of 90 rows"),
        ([f"{i} kg" for i in NUMBERS] + [f"{i} g" for i in NUMBERS[:20]], "mixed units.*row 31: '0 g'"),
        ([*NUMBERS, "5k"], "row 31: '5k'"),
        ([*NUMBERS, "50%"], "row 31: '50%'"),
        (["999", "1,234"], "row 2: '1,234'.*--decimal"),
        (["01/01/2024", "01/02/2024"], "row 2: '01/02/2024'.*--day-first"),
        (["2024-01-01"] * 5 + ["2024-02-30"], "not a date.*row 6: '2024-02-30'"),
        ([1.0, -np.inf], "'x' has an infinite value.*row 2"),
        ([[1], [2]], "one number, text or date"),
        (["a", "b", "c"], "No column can be a feature"),
    ],
)
def test_doubtful_cell_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        encode(cells)


def test_options_settle_doubt_and_are_remembered():
    assert transform(encode(["999", "1,234"], decimal="."), ["2,000"]) == [[2000]]
    assert transform(encode(["1,5", "2,5"]), ["2.000"]) == [[2000]]
    assert transform(encode(["13/01/1970", "14/01/1970"]), ["01/02/1970"]) == [[31]]
    assert encode(["01/02/1970"], day_first=False).matrix.tolist() == [[1]]
    with pytest.raises(InputError, match="'2 lb'"):
        transform(encode(["1 kg", "2 kg", "3 kg"]), ["2 lb"])


def test_columns_that_only_name_rows_are_left_out_but_a_counter_stays():
    table = pl.DataFrame({"": [4, 0, 7], "name": ["a", "b", "c"], "order": [1, 2, 3], "none": [None] * 3})
    encoding = learn_encoding(table).encoding
    assert encoding.feature_names == ("order",)
    assert [column.kind for column in encoding.columns] == ["left out", "left out", "number", "left out"]
    assert "only names rows" in encoding.columns[1].describe()
    assert encoding.transform(pl.DataFrame({"order": [9]})).tolist() == [[9]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_predict_matches_names_and_ignores_extra_columns(library):
    encoding = learn_encoding(pl.DataFrame(MIXED)).encoding
    other = {"extra": [[1]] * 4} | {f" {name.upper()}": MIXED[name] for name in reversed(MIXED)}
    assert encoding.transform(library(other)).tolist() == MATRIX
    other["room"] = other.pop(" ROOMS")
    with pytest.raises(InputError, match=r"lacks 1 .*'rooms'.*Did you mean 'room'"):
        encoding.transform(library(other))


def test_no_rows_give_no_rows():
    table = pl.DataFrame(MIXED)
    assert learn_encoding(table).encoding.transform(table.head(0)).shape == (0, 8)


def test_unseen_levels_take_the_training_shares_and_share_one_warning():
    encoding = learn_encoding(pl.DataFrame({"a": list("xyzx"), "b": list("pqrp")})).encoding
    with pytest.warns(
        DataWarning, match=r"'a' in 2 of 2 rows.*'b' in 1 of 2 rows \(row 2: 'new'\)"
    ) as caught:
        matrix = encoding.transform(pl.DataFrame({"a": ["u", "v"], "b": ["q", "new"]}))
    assert len(caught) == 1
    assert matrix.tolist() == [[0.5, 0.25, 0.25, 0, 1, 0], [0.5, 0.25, 0.25] * 2]


@pytest.mark.parametrize("trained", [[1, 2, None], ["01", "02", "NA"], [1.0, 2.0, np.nan]])
@pytest.mark.parametrize("given", [[2, None], [2.0, np.nan], ["02", "?"], ["2.0", ""]])
def test_codes_match_whatever_their_type(trained, given):
    encoded = encode(trained * 10, categorical=["x"])
    assert transform(encoded, given * 10) == [[0, 1, 0], [0, 0, 1]] * 10


@pytest.mark.parametrize("empty", [[None], [np.nan], [""]])
def test_empty_column_is_missing_whatever_its_type(empty):
    assert transform(encode([1.0, 3.0]), empty) == [[2]]
    assert transform(encode([datetime(1970, 1, 2), datetime(1970, 1, 4)]), empty) == [[2]]


@pytest.mark.parametrize("cells", [[1.0, np.inf], ["1", "many"], [None, date(2024, 1, 1)]])
def test_bad_number_at_predict_is_named(cells):
    with pytest.raises(InputError, match=r"'x'.*row 2"):
        transform(encode([1.0, 3.0]), cells)


def test_features_are_found_by_column_or_by_their_own_name():
    encoding = learn_encoding(pl.DataFrame(MIXED)).encoding
    assert encoding.features_of("City").tolist() == [3, 4, 5]
    assert encoding.features_of("city=b").tolist() == [4]
    assert encoding.features_of("id").tolist() == []
    with pytest.raises(InputError, match="Did you mean 'rooms'"):
        encoding.features_of("roms")


def test_feature_names_are_unique():
    table = pl.DataFrame({"a": ["x", "y", "y"], "a=y": [1, 2, 3]})
    assert learn_encoding(table).encoding.feature_names == ("a=y", "a=y (2)")
    with pytest.raises(InputError, match="More than one column is named 'a'"):
        learn_encoding(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_saved_encoding_is_exact():
    table = pl.DataFrame(MIXED | {"third": [0.1, 0.2, 0.4, None], "mass": ["1,5 kg", "2 kg", "3 kg", "4 kg"]})
    encoded = learn_encoding(table)
    saved = json.dumps(write_terms(Terms.of(encoded.encoding)), allow_nan=False)
    for copy in read_terms(json.loads(saved)).encoding, pickle.loads(pickle.dumps(encoded)).encoding:
        assert copy.columns == encoded.encoding.columns
        np.testing.assert_array_equal(copy.transform(table), encoded.matrix)


@pytest.mark.parametrize(
    ("position", "change"),
    [
        (0, {"kind": ["number"]}),
        (0, {"mean": float("nan")}),
        (0, {"mean": "4"}),
        (0, {"n_missing": -1}),
        (0, {"name": "rooms"}),
        (0, {"colour": 1}),
        (2, {"levels": ["a", "a"]}),
        (2, {"levels": "ab"}),
    ],
)
def test_damaged_encoding_is_refused(position, change):
    saved = json.loads(json.dumps(write_terms(Terms.of(learn_encoding(pl.DataFrame(MIXED)).encoding))))
    saved["encoding"]["columns"][position] |= change
    with pytest.raises((msgspec.ValidationError, InputError)):
        read_terms(saved)


def test_ames_keeps_none_as_a_level(data_file):
    encoded = learn_encoding(read_table(data_file("ames.csv.gz")))
    assert encoded.matrix[:, encoded.encoding.features_of("Mas Vnr Type=None")].sum() == 1752


def test_titanic_ages_are_numbers_and_tickets_are_not(data_file):
    columns = learn_encoding(pd.read_csv(data_file("titanic.csv"))).encoding.columns
    kinds = {column.name: column.kind for column in columns}
    assert [kinds[name] for name in ("age", "fare", "ticket", "boat")] == ["number"] * 2 + ["category"] * 2


@pytest.mark.parametrize("name", ["index", "rownames", "row.names"])
def test_a_counter_under_the_name_of_a_saved_index_is_left_out(name):
    x = np.linspace(0, 1, 30)
    assert learn_encoding(pl.DataFrame({name: np.arange(1, 31), "x": x})).encoding.feature_names == ("x",)
    measured = pl.DataFrame({name: np.arange(30) * 7 % 30, "x": x})
    # Shuffled row names are still row names, but an index may be a measurement.
    assert (name in learn_encoding(measured).encoding.feature_names) == (name == "index")


def test_texts_that_a_sample_of_the_rows_misses_are_levels_too():
    towns = ["Ayr", "Bath"] * 15_000
    towns[1], towns[2], towns[7] = "Ely", None, "Ely"
    encoded = learn_encoding(pl.DataFrame({"town": towns}))
    levels = np.array(encoded.encoding.column(0).levels)
    assert levels[encoded.matrix.argmax(1)].tolist() == [town or "" for town in towns]
