import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from shrinkage.columns.frames import take_rows
from shrinkage.columns.target import check_same_index, read_target
from shrinkage.errors import InputError
from shrinkage.io.files import read_table
from shrinkage.terms.leakage import find_leaks
from shrinkage.terms.table_learner import learn_encoding

CONTAINERS = {
    "pandas": lambda cells: pd.Series(cells).convert_dtypes(),
    "pandas category": lambda cells: pd.Series(cells, dtype="category"),
    "polars": pl.Series,
    "arrow": lambda cells: pa.chunked_array([cells]),
    "arrow array": pa.array,
    "table": lambda cells: pl.DataFrame({"y": cells}),
    "list": list,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("labels", [[3, 5], [True, False], ["1", "None"], ["+", "-"]])
def test_labels_keep_their_type_beside_missing_ones(container, labels):
    target = read_target(CONTAINERS[container]([None, *labels] * 10), "y", "labels")
    assert target.missing.tolist() == [True, False, False] * 10
    kept = target.values[~target.missing].tolist()
    assert kept == labels * 10
    assert type(kept[0]) is type(labels[0])


def test_numbers_as_text_are_numbers_and_markers_are_missing():
    target = read_target(pl.Series([" 1,234.5", "?", "2", "n/a"]), "price")
    assert target.values[~target.missing].tolist() == [1234.5, 2]


def test_na_is_a_class_only_among_codes():
    assert not read_target(["NA", "EU", "AS", "AF"], "y").missing.any()
    assert read_target(["NA", "male", "female"], "y").missing.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        (["1.5", "2.5", "sold"], "auto", r"'y' has text in 1 of 3 rows \(row 3: 'sold'\)"),
        (["a", "b"], "numbers", "row 1: 'a'"),
        ([1.0, np.inf], "auto", "infinite.*row 2"),
        (["yes", "no", "Yes", "yes"], "auto", "letter case.*row 3: 'Yes'"),
        (pl.DataFrame({"a": [1], "b": [2]}), "auto", "one column"),
        (np.zeros((3, 2)), "auto", "one column"),
    ],
)
def test_bad_target_is_named(values, kind, message):
    with pytest.raises(InputError, match=message):
        read_target(values, "y", kind)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_rows_are_taken_by_mask_or_index(library):
    table = library({"a": [5, 6, 7]})
    for rows in np.array([True, False, True]), np.array([0, 2]):
        assert read_target(take_rows(table, rows), "a").values.tolist() == [5, 7]


def test_rows_that_do_not_pair_up_by_index_are_refused():
    X = pd.DataFrame({"a": [1, 2, 3]}, index=[7, 8, 9])
    check_same_index(X, X["a"])
    check_same_index(X, pd.Series([1, 2, 3]))
    with pytest.raises(InputError, match=r"index in a different order \(row 1: 7 and 9\)"):
        check_same_index(X, X["a"][::-1])
    with pytest.raises(InputError, match="different indices"):
        check_same_index(X, pd.Series([1, 2, 3], index=[7, 8, 10]))


@pytest.mark.parametrize(
    ("name", "target", "classes", "expected"),
    [
        ("titanic.csv", "survived", True, {"boat"}),
        ("car_claims.csv.gz", "numclaims", False, {"clm", "claimcst0"}),
        ("spambase.csv.gz", "spam", True, set()),
        ("golub.csv.gz", "cancer", True, set()),
        ("penguins.csv", "species", True, set()),
        ("diamonds.csv.gz", "price", False, set()),
    ],
)
def test_known_leaks_are_found_and_fair_features_are_not(data_file, name, target, classes, expected):
    table = read_table(data_file(name))
    y = read_target(table[target], target).values
    found = find_leaks(learn_encoding(table.drop(target)), y, classes=classes)
    assert {giveaway.column for giveaway in found} == expected


def test_copy_of_the_target_is_found_in_a_wide_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1000))
    found = find_leaks(learn_encoding(pd.DataFrame(X)), np.exp(X[:, 700]), classes=False)
    assert [giveaway.column for giveaway in found] == ["700"]
