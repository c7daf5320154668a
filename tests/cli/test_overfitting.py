"""Terms, solvers, budgets, criteria, the diagnosis and selection, from the command line."""

import numpy as np
import pytest

import shrinkage as sh

FIT = "fit houses.csv --target price"


@pytest.mark.parametrize(
    ("words", "model"),
    [
        ("--degree 2", sh.Lasso(degree=2)),
        ("--degree cv", sh.Lasso(degree="cv")),
        ("--interactions area^2*rooms,area*town", sh.Lasso(interactions=["area^2*rooms", "area*town"])),
        ("--splines AREA", sh.Lasso(splines=["area"])),
        ("--penalty ridge --solver cg --lam 0.1", sh.Ridge(0.1)),
        ("--solver gd --learning-rate 0.5 --max-iter 5000 --lam 1", sh.Lasso(1)),
        ("--budget 10", sh.Lasso(budget=10)),
        ("--lam bic", sh.Lasso("bic")),
        ("--penalty ridge --lam evidence", sh.Ridge("evidence")),
    ],
)
def test_the_command_line_fits_and_predicts_as_python_does(run, houses, words, model):
    model.fit(houses.drop(columns="price"), houses.price)
    assert tuple(run(f"{FIT} {words} --json --out out").json()["coefficients"]) == model.feature_names_
    predicted = run("predict out houses.csv").table().prediction
    np.testing.assert_allclose(predicted, model.predict(houses), rtol=1e-6)


def test_an_svmlight_model_with_terms_predicts(run, tmp_path):
    (tmp_path / "d.svm").write_text("".join(f"{a * b} 1:{a} 2:{b}\n" for a in range(5) for b in range(5)))
    assert run("fit d.svm --degree 2 --lam 0 --out out").status == 0
    expected = np.outer(range(5), range(5)).ravel()
    np.testing.assert_allclose(run("predict out d.svm").table().prediction, expected, atol=1e-8)


def test_the_diagnosis_is_in_the_text_the_json_and_the_report(run, houses, tmp_path):
    line = f"{FIT} --penalty ridge --lam 1000 --diagnose"
    assert run(line, "--json").json()["diagnosis"]["verdict"] == "underfit"
    assert "underfit" in run(line, "--out", "out").out.lower()
    assert "underfit" in (tmp_path / "out" / "report.html").read_text().lower()


def test_select_finds_the_columns_that_matter_and_keeps_those_it_is_told_to(run, houses):
    line = "select houses.csv --target price --method best --criterion bic"
    assert run(line, "--json").json()["selected"] == ["area", "town"]
    assert run(line, "--json", "--keep", "rooms", "--drop", "town").json()["selected"] == ["area", "rooms"]
    assert "keeps 2 of 3 columns" in run("select houses.csv --target price").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --degree two", "degree is 'two'"),
        (f"{FIT} --solver lbfgs", "'auto' or 'gd'"),
        (f"{FIT} --budget 1 --lam 1", "only one"),
        (f"{FIT} --splines town", "numbers or dates"),
        (f"{FIT} --interactions area*price", "no column 'price'"),
        ("select houses.csv --target price --method froward", "forward"),
    ],
)
def test_a_bad_option_is_one_line(run, houses, line, message):
    assert message in run(line).error()
