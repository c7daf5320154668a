import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from readable import FEATURES, fitted, new_rows, table

import shrinkage as sh
from shrinkage.export.rating import rating_table, write_csv, write_workbook

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")


def written(write, model):
    file = io.BytesIO()
    write(rating_table(model.model_), file)
    return io.BytesIO(file.getvalue())


def by_hand(lines, cell):
    """One term's effect, by the method that the workbook states."""
    by_value = lines.set_index("value").effect
    if pd.isna(cell):
        return by_value.get("(missing)", by_value.get("(other)"))
    if "from" not in lines or lines["from"].isna().all():
        return by_value.get(str(cell).lower() if isinstance(cell, bool) else str(cell), by_value["(other)"])
    x = cell.timestamp() / 86400 if isinstance(cell, pd.Timestamp) else cell
    reached = lines[lines["from"] <= x]
    line = (reached.iloc[-1] if len(reached) else lines.iloc[0]).fillna({"from": 0})
    slopes = line.filter(regex="^per_unit").dropna()
    return line.effect + sum(slope * (x - line["from"]) ** power for power, slope in enumerate(slopes, 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: sh.PoissonRegression(0.01, categorical=["grade"]),
        lambda: sh.PoissonRegression(0.01, splines=["dose", "seen"], interactions=["age^2"]),
        lambda: sh.AdditiveRegressor("poisson", pairs=0, shape={"age": "steps"}),
    ],
    ids=["lines", "curves", "additive"],
)
def test_a_prediction_can_be_worked_out_from_the_table(make):
    rows, new = table(), new_rows()
    rows["seen"] = rows.seen.dt.normalize()
    model = make().fit(rows[FEATURES], rows["count"])
    used = model.effects().term.unique()
    new["seen (weekday)"] = new.seen.dt.day_of_week
    new["seen (season)"] = (new.seen - pd.Timestamp(0)) / pd.Timedelta(days=1) % 365.2425
    lines = pd.read_csv(written(write_csv, model), dtype={"value": str}).groupby("term")
    scores = [
        lines.get_group("(base)").effect.item()
        + sum(by_hand(lines.get_group(name), row[name]) for name in used)
        for row in new.to_dict("records")
    ]
    np.testing.assert_allclose(np.exp(scores), model.predict(new), rtol=1e-9)


def test_a_product_of_numbers_is_given_as_a_formula():
    rows = table()[["dose", "grade"]]
    model = sh.Ridge(0.1, interactions=["dose^2*grade"]).fit(rows, table().number)
    (line,) = pd.read_csv(written(write_csv, model)).query("term == 'dose*grade'").itertuples()
    ours = line.per_unit * rows.eval(line.multiplies.replace("×", "*").replace("^", "**"))
    np.testing.assert_allclose(ours, model.explain(rows)["dose*grade"], atol=1e-12)


def test_the_workbook_has_the_base_and_a_sheet_for_each_term():
    model = fitted("multinomial")
    sheets = pd.read_excel(written(write_workbook, model), None, engine="openpyxl")
    assert [name.split()[-1] for name in sheets] == ["base", *model.effects().term.unique()]
    baselines = model.explain(table()).filter(like="baseline").iloc[0]
    assert sheets["base"].effect.dropna().tolist() == pytest.approx(baselines.tolist())


def test_names_and_labels_that_look_like_formulas_stay_text():
    words = ["=1+1", "@SUM(A1)", "-2+3", "{=A1}", "mailto:a"]
    rows = pd.DataFrame({"=cmd|'[x]:/" + "😀" * 40: words * 4, "History": words[::-1] * 2 + words * 2})
    model = sh.Ridge(0.1).fit(rows, np.arange(20.0) ** 2)
    cells = [
        cell
        for sheet in openpyxl.load_workbook(written(write_workbook, model))
        for row in sheet
        for cell in row
    ]
    assert set(words) <= {cell.value for cell in cells}
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]
    lines = list(csv.DictReader(io.TextIOWrapper(written(write_csv, model), "utf-8")))
    assert {"'=1+1", "'@SUM(A1)", "'-2+3"} <= {line["value"] for line in lines}
    assert not [line for line in lines if line["term"].startswith("=")]


def test_a_column_named_like_the_base_does_not_take_its_place():
    rows = pd.DataFrame({"(base)": ["a", "b"] * 10})
    model = sh.Ridge(0).fit(rows, [5.0, 7.0] * 10)
    lines = pd.read_csv(written(write_csv, model))
    assert lines.effect[:3].tolist() == pytest.approx([5, 0, 2])


def test_a_product_of_too_many_levels_to_list_is_given_whole_as_formulas(monkeypatch):
    for module in ("effects", "tallying"):
        monkeypatch.setattr(f"shrinkage.model.{module}.MOST_POINTS", 50)
    rows = pd.DataFrame({"a": [f"a{k}" for k in range(35)] * 24, "b": ["u"] * 455 + ["v"] * 385})
    model = sh.Ridge(0.1, interactions=[("a", "b")]).fit(rows, np.random.default_rng(0).normal(size=840))
    lines = pd.read_csv(written(write_csv, model)).query("term == 'a*b'")
    formulas = lines.multiplies.str.replace(r"\[(\w) is (\w+)]", r"(\1 == '\2')", regex=True)
    new = rows.drop_duplicates()
    ours = [
        lines.per_unit @ [eval(formula.replace("×", "*"), row) for formula in formulas]
        for row in new.to_dict("records")
    ]
    np.testing.assert_allclose(ours, model.explain(new)["a*b"], atol=1e-12)
