import sqlite3

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh


@pytest.fixture
def model(run, houses):
    run("fit houses.csv --target price --lam 0.5 --out m")
    return sh.load("m/model.json")


@pytest.mark.parametrize("reading", ["--stream", "--no-stream"])
def test_predict_keeps_keys_as_written_and_explains(run, model, houses, reading):
    houses.assign(id=["=A1", *(f"{row:03}" for row in range(1, 90))]).to_csv("new.csv", index=False)
    said = run(f"predict m new.csv --explain --keep id,area {reading}")
    assert [line.split(",")[0] for line in said.out.splitlines()[:3]] == ["id", "'=A1", "001"]
    table = said.table()
    assert table.area.tolist() == houses.area.tolist() and {"baseline", "area (effect)", "town"} <= set(table)
    assert table.iloc[:, 3:].sum(axis=1).to_numpy() == pytest.approx(model.predict(houses))


def test_a_kept_column_is_no_feature_of_a_model_of_an_array(run):
    X = np.random.default_rng(0).normal(size=(20, 2))
    model = sh.Ridge(0.1).fit(X, X[:, 0])
    model.save("m.json")
    pd.DataFrame({"id": range(20), "a": X[:, 0], "b": X[:, 1]}).to_csv("t.csv", index=False)
    assert run("predict m.json t.csv --keep id").table().prediction.to_numpy() == pytest.approx(
        model.predict(X)
    )


def test_the_exported_query_runs(run, model, houses):
    connection = sqlite3.connect(":memory:")
    houses.to_sql("homes", connection)
    query = run("export m --to sql --table homes --dialect sqlite --keep index").out
    result = pd.read_sql(query, connection).sort_values("index")
    connection.close()
    assert result.prediction.to_numpy() == pytest.approx(model.predict(houses), rel=1e-9)


def test_a_rating_table_goes_to_standard_output_or_to_a_workbook(run, model):
    towns = run("export m --to csv").table().query("term == 'town'")
    assert run("export m --out rates.xlsx").status == 0
    sheet = pd.read_excel("rates.xlsx", "2 town", engine="openpyxl")
    assert sheet.value.tolist() == towns.value.tolist() == ["Ayr", "Bath", "Cork", "(other)"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export m", "--to sql"),
        ("export m --to pdf", "xlsx"),
        ("export m --to csv --table t", "--table is for --to sql"),
        ("export m --to sql --dialect oracle", "duckdb, sqlite or postgres"),
        ("export m --to csv --out m/model.json", "would overwrite"),
        ("predict m houses.csv --keep nothing", "no column 'nothing'"),
        ("evaluate m houses.csv --times 3", "Cox"),
        ("evaluate m houses.csv --out houses.csv", "would overwrite"),
    ],
)
def test_a_mistake_names_its_cause(run, model, line, cause):
    assert cause in run(line).error()
