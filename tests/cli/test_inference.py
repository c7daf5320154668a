"""`fit --infer`, `predict --interval` and `select --fdr` give what Python gives."""

import subprocess
import sys

import numpy as np
import pytest

import shrinkage as sh


def test_fit_gives_the_effects_of_the_named_columns(run, houses):
    line = "fit houses.csv --target price --model linear --infer town,area"
    effects = run(f"{line} --json").json()["inference"]["effects"]
    expected = sh.infer(sh.Lasso(), houses, "price", ["town", "area"])
    assert [row["term"] for row in effects] == ["town=Bath", "town=Cork", "town", "area"]
    assert [row["p_value"] for row in effects] == pytest.approx(expected["p_value"].tolist())
    assert "town=Bath against Ayr" in run(line).out
    assert "'area'" in run("fit houses.csv --target price --infer aera").error()


def test_a_group_makes_the_errors_clustered(run, houses):
    houses.assign(street=np.arange(90) // 6).to_csv("streets.csv", index=False)
    assert "15 clusters" in run("fit streets.csv --target price --group street --infer area").out


def test_predict_adds_an_intervals_ends_without_numba(run, houses):
    run("fit houses.csv --target price --out model")
    for option, noise in (("", True), ("--of-mean", False)):
        table = run(f"predict model houses.csv --interval 0.8 {option}").table()
        expected = sh.load("model/model.json").predict_interval(houses, 0.8, noise=noise)
        np.testing.assert_allclose([table["lower"], table["upper"]], expected)
    assert "between 0 and 1" in run("predict model houses.csv --interval 90").error()
    code = (
        "import sys; from shrinkage.cli import main; "
        "sys.exit(main('predict model houses.csv --interval 0.8'.split()) or 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_select_keeps_columns_at_a_false_discovery_rate(run, houses):
    assert run("select houses.csv --target price --fdr 0.01 --json").json()["selected"] == ["area", "town"]
    assert "q-value" in run("select houses.csv --target price --fdr 0.01").out
