"""What training learnt about a column holds at predict, in memory, streamed and through the command."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from msgspec import structs

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.columns.frames import open_frame
from shrinkage.columns.missing import MissingValues
from shrinkage.io.files import read_table
from shrinkage.model.json_terms import read_terms, write_terms
from shrinkage.model.version_1 import migrate
from shrinkage.terms.learner import Learner
from shrinkage.terms.table_learner import learn_encoding
from shrinkage.terms.tallies import Tally, encoding_from
from shrinkage.terms.terms import Terms

DAY_FIRST, MONTH_FIRST = ["13/01/1970", "14/01/1970"], ["01/13/1970", "01/14/1970"]
ISO, ZONED = ["1970-01-13", "1970-01-14"], ["1970-01-13 10:00+02:00", "1970-01-14 10:00+02:00"]
NOON = pd.to_datetime(["1970-01-02 12:00"])


def learnt(cells, **options):
    """The encoding of one column, after a trip through the model file."""
    encoding = learn_encoding(pd.DataFrame({"x": cells}), **options).encoding
    return read_terms(write_terms(Terms.of(encoding))).encoding


def read(encoding, cells):
    return encoding.transform(pd.DataFrame({"x": cells})).tolist()


def tallied(table, missing=None):
    """The encoding from chunks of 7 rows."""
    chunks = [open_frame(chunk) for chunk in table.iter_slices(7)]
    tallies = {
        name: reduce(add, (Tally.of(chunk.cells(j), "chunk", False, missing) for chunk in chunks))
        for j, name in enumerate(table.columns)
    }
    return encoding_from(tallies, set(), Learner(None, False, None, None, missing or MissingValues()))


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        (DAY_FIRST, ["01/02/1970", "1970-01-03"], [31, 2]),
        (MONTH_FIRST, ["01/02/1970"], [1]),
        (ISO, ["13/01/1970", "01/14/1970", "02/02/1970"], [12, 13, 32]),
        (ZONED, NOON.tz_localize("Etc/GMT-6"), [1.25]),
        (ZONED, ["1970-01-02T12:00:00Z"], [1.5]),
        (ISO, NOON.tz_localize("UTC"), [1.5]),
        (["1,5", "2,5"], ["1.234", "1,234"], [1234, 1.234]),
        (["1,5", "2,5"], ["1.5"], [1.5]),
        (["1,5", "2,5"], [Decimal("1.234")], [1.234]),
        (["1,234.5", "2"], ["1,234", "1.234"], [1234, 1.234]),
        ([1.5, 2.5], ["2,5", "3"], [2.5, 3]),
        ([1.5, 2.5], ["$3", "4"], [3, 4]),
        (["5%", "7%"], ["50 %", "0"], [0.5, 0]),
        (["1.5 kg", "2.5 kg"], [3], [3]),
        ([0, 1], [True, False], [1, 0]),
        ([True, False], ["yes", "No", "1"], [1, 0, 1]),
    ],
)
def test_a_cell_is_read_as_in_training_whatever_is_beside_it(trained, given, expected):
    encoding = learnt(trained)
    assert read(encoding, given) == [[value] for value in expected]
    assert [read(encoding, given[i : i + 1]) for i in range(len(given))] == [[[value]] for value in expected]


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (DAY_FIRST, ["01/02/1970", "12/25/1970"], "row 2.*had the day first"),
        (MONTH_FIRST, ["01/02/1970", "25/12/1970"], "row 2.*had the month first"),
        (ISO, ["01/02/1970", "25/12/1970"], "row 1.*--day-first"),
        (ZONED, NOON, "no time zone"),
        (NOON.tz_localize("Asia/Kolkata"), ISO, "no time zone"),
        (ISO, ZONED, "with a time zone"),
        (NOON, NOON.tz_localize("Asia/Kolkata"), "with a time zone"),
        (["1,5", "2,5"], ["1.234", "2.5"], "row 1.*--decimal"),
        ([1.5, 2.5], ["1.234", "2,5"], "row 1.*--decimal"),
        (["5%", "7%"], ["50"], "no '%'"),
        (["5%", "7%"], [0.5], "no '%'"),
        (["5%", "7%"], ["5%", "50"], "no '%'.*row 2"),
        (["1.5k", "7k"], [5000], "no 'k'"),
        ([5, 70], ["50%"], "another unit"),
        (["$5", "$7"], ["5 €"], "another unit"),
        ([5, 70], [timedelta(days=1)], "durations"),
        ([5, 70], [True], "true and false"),
        ([5, 70], [datetime(2024, 1, 1)], "text"),
        (ISO, [20240131], "not a date"),
        (["low", "high"] * 2, [1, 2], "another type"),
        (["low", "high"] * 2, [date(2024, 1, 1)], "another type"),
    ],
)
def test_a_cell_that_may_mean_something_else_than_in_training_is_refused(trained, given, message):
    with pytest.raises(sh.InputError, match=message):
        read(learnt(trained), given)


@pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")
@pytest.mark.parametrize(
    ("column", "given", "expected"),
    [
        ({"kind": "number", "mean": 0.1, "unit": "%"}, ["50"], [[50]]),
        ({"kind": "number", "mean": 0.1}, ["50%"], [[0.5]]),
        ({"kind": "date", "mean": 0, "day_first": True}, ["01/02/1970", "01/13/1970"], [[1], [12]]),
        ({"kind": "category", "levels": ["Ayr", "Bath"], "has_reference": True}, ["Bath.", "7"], [[0], [0]]),
    ],
)
def test_a_version_1_model_reads_cells_as_it_always_did(column, given, expected):
    saved = migrate({"encoding": {"columns": [column | {"name": "x"}]}, "sds": [1.0]})
    assert read(read_terms(saved["terms"]).encoding, given) == expected


@pytest.mark.parametrize("levels", ["az", "za", "amz"])
@pytest.mark.parametrize("estimator", [sh.Ridge(0.1), sh.Lasso(0.1), sh.Ridge(0)], ids=repr)
def test_an_unseen_level_gets_the_weighted_average_effect_in_interactions_too(estimator, levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.choice(list(levels), 90), "size": rng.normal(size=90)})
    y, weights = (X.plan == levels[0]) * (5 + X["size"]) + rng.normal(size=90), rng.uniform(1, 9, 90)
    model = estimator.set_params(interactions=["plan*size"]).fit(X, y, weights)
    with pytest.warns(sh.DataWarning, match="average effect"):
        unseen = model.predict(pd.DataFrame({"plan": ["new"], "size": [2.0]}))
    assert unseen == pytest.approx(np.average(model.predict(X.assign(size=2.0)), weights=weights))


def test_an_arrow_column_with_a_half_hour_zone_is_read_as_instants_with_a_zone():
    table = pa.table({"x": pa.array([0, 86_400], pa.timestamp("s", "+05:30"))})
    encoded = learn_encoding(table)
    assert (encoded.matrix.tolist(), encoded.encoding.column(0).clock) == ([[0], [1]], "zoned")


def test_an_arrow_batch_is_matched_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
    model = sh.Ridge(0).fit(pa.RecordBatch.from_pandas(X), X.a)
    np.testing.assert_allclose(model.predict(pa.RecordBatch.from_pandas(X[["b", "a"]])), X.a, atol=1e-12)


@pytest.mark.parametrize(
    ("usual", "rare"),
    [
        ("Bath", "Bath."),
        ("Bath", '"BATH"'),
        ("St Ives", "St. Ives"),
        ("USA", "U.S.A."),
        ("full-time", "Full time"),
        ("O'Neil", "O’Neil"),
        ("A", "A."),
    ],
)
def test_spellings_that_differ_in_idle_punctuation_are_one_level(usual, rare):
    for cells in [usual] * 3 + [rare] + ["zz"] * 2, [usual] * 4 + ["zz"] * 2:
        assert learnt(cells).column(0).levels == (usual, "zz")
        assert read(learnt(cells), [rare]) == [[0]]


@pytest.mark.parametrize(
    "levels",
    [["C", "C#", "C++"], ["A", "A+", "A-"], ["1.0a", "10a"], [".NET", "NET"], ["<5", ">5"], ["1.1", "11"]],
)
def test_levels_whose_punctuation_has_a_meaning_stay_apart(levels):
    assert set(learnt(levels * 3, categorical=["x"]).column(0).levels) == set(levels)


def coded_table():
    numbers = np.random.default_rng(0).normal(size=40).round(2)
    days = [date(2020, 1, 1) + timedelta(int(i)) for i in range(40)]
    return pl.DataFrame(
        {
            "typed": [-999.0] * 8 + [None] + list(numbers[9:]),
            "text": [f"{x}".replace(".", ",") for x in numbers[3:]] + ["9999"] * 3,
            "day": days[:38] + [date(9999, 12, 31)] * 2,
            "zeros": np.where(numbers > 0, 1e4 + numbers, 0),
        }
    )


def test_codes_are_missing_in_training_and_at_predict_and_are_announced():
    table = coded_table()
    with pytest.warns(sh.DataWarning, match="-999 in 'typed'; 9999 in 'text'; 9999-12-31 in 'day'"):
        encoded = learn_encoding(table)
    blanked = table.with_columns(
        pl.col("typed").replace(-999, None),
        pl.col("text").replace("9999", None),
        day=table["day"][:38].extend_constant(None, 2),
    )
    expected = learn_encoding(blanked).matrix
    saved = read_terms(write_terms(Terms.of(encoded.encoding))).encoding
    np.testing.assert_array_equal(encoded.matrix, expected)
    np.testing.assert_array_equal(saved.transform(table[:1]), expected[:1])
    assert "Missing in 9 rows, counting -999" in saved.column(0).describe()


@pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")
@pytest.mark.parametrize("given", [None, [0], {"typed": [], "zeros": "0.0"}])
def test_chunks_give_the_same_codes_and_counts(given):
    table = coded_table()
    missing = MissingValues.of(given, table.columns)
    whole = learn_encoding(table, missing=missing).encoding
    for ours, theirs in zip(tallied(table, missing).columns, whole.columns, strict=True):
        assert structs.replace(ours, mean=theirs.mean) == theirs


@pytest.mark.parametrize("given", [[-1, "n.k."], {"X": [-1, "n.k."]}])
def test_values_that_the_user_calls_missing_are_so_at_predict_even_if_training_had_none(given):
    missing = MissingValues.of(given, ["x"])
    for cells in [-1, 5], ["n.k.", "5"], ["-1,0", "5"]:
        assert read(learnt([1, 3], missing=missing), cells) == [[2], [5]]
    assert read(learnt([1, -1, 3], missing=missing), [-1]) == [[2, 1]]
    assert learnt(["a", "n.k.", "b", "a"], missing=missing).column(0).levels == ("a", "b", "")


def test_an_empty_list_says_that_a_column_has_no_codes():
    assert read(learnt([1, 2, 3, 999, 999], missing=MissingValues.of({"x": []}, ["x"])), [999]) == [[999]]


def test_the_air_quality_codes_are_found_and_the_census_caps_are_not(data_file):
    with pytest.warns(sh.DataWarning, match="-200 in"):
        air = learn_encoding(read_table(data_file("as_saved/AirQualityUCI.csv"))).encoding
    assert air.missing_codes == dict.fromkeys(air.names[2:], "-200")
    assert not learn_encoding(read_table(data_file("adult.csv.gz"))).encoding.missing_codes


@pytest.mark.parametrize("streamed", [[], ["--stream"]])
@pytest.mark.parametrize(
    ("written", "given", "options", "expected"),
    [
        ("{}%", "50", [], None),
        ("{}", "50%", [], None),
        ("${}", "€50", [], None),
        ("{}%", "50%", [], 50),
        ("{},0", "1.234", [], 1234),
        ("{},0", "1.234", ["--decimal", "."], 1.234),
    ],
)
def test_the_command_keeps_a_files_notation(written, given, options, expected, streamed, tmp_path, capsys):
    train, new, out = tmp_path / "train.csv", tmp_path / "new.csv", tmp_path / "out.csv"
    train.write_text("x;y\n" + "".join(f"{written.format(k)};{k}\n" for k in range(60)), encoding="utf-8")
    new.write_text(f"x,other\n{given},a\n", encoding="utf-8")
    model = str(tmp_path / "model")
    assert main(["fit", str(train), "--target", "y", "--lam", "0", "--out", model, *streamed]) == 0
    status = main(["predict", model, str(new), "--out", str(out), *options, *streamed])
    if expected is None:
        assert status and "Column 'x'" in capsys.readouterr().err
    else:
        assert pd.read_csv(out).prediction.item() == pytest.approx(expected)


@pytest.mark.parametrize(("code", "missing"), [(-999, None), (7.5, {"a": [7.5]})])
def test_a_code_late_in_a_streamed_file_gives_the_model_in_memory(code, missing, tmp_path):
    rng = np.random.default_rng(0)
    a = rng.normal(size=300)
    table = pl.DataFrame(
        {"a": np.where(np.arange(300) < 290, a, code), "b": rng.normal(size=300), "y": 2 * a}
    )
    for part, rows in enumerate(table.iter_slices(100)):
        rows.write_parquet(tmp_path / f"{part}.parquet")
    out, options = tmp_path.with_name(f"{tmp_path.name} model"), ["--missing", "a=7.5"] if missing else []
    main(["fit", str(tmp_path), "--target", "y", "--lam", "0", "--stream", "--out", str(out), *options])
    streamed = sh.load(out / "model.json")
    assert streamed.coef_[0] == pytest.approx(2, abs=0.01)
    in_memory = sh.Ridge(0, missing=missing).fit(table.drop("y"), table["y"])
    np.testing.assert_allclose(streamed.predict(table), in_memory.predict(table), atol=1e-8)
    assert ("Read -999 as missing in column 'a'" in streamed.summary()) == (missing is None)


@pytest.mark.parametrize(("rows_in_a_file", "shops"), [(1200, 1200), (3600, 1200), (1200, 3600)])
def test_a_streamed_id_is_kept_if_it_repeats_after_its_first_rows(rows_in_a_file, shops, tmp_path):
    rng = np.random.default_rng(0)
    shop = np.arange(3600) % shops
    table = pl.DataFrame(
        {"shop_id": shop, "b": rng.normal(size=3600), "y": shop / 500 + rng.normal(size=3600)}
    )
    for part, rows in enumerate(table.iter_slices(rows_in_a_file)):
        rows.write_parquet(tmp_path / f"{part}.parquet")
    out = tmp_path.with_name(f"{tmp_path.name} model")
    main(["fit", str(tmp_path), "--target", "y", "--lam", "0", "--stream", "--out", str(out)])
    assert ("shop_id" in sh.load(out).feature_names_) == (shops < 3600)
