"""The commands on folders, globs and files that they stream."""

import json

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.io import large, pieces


@pytest.fixture
def parts(houses, tmp_path, monkeypatch):
    """The houses with a fold and a class, in all.csv and in three files under parts/."""
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 400)
    table = houses.assign(fold=np.arange(90) % 3, dear=(houses.price > 135).astype(int))
    table.to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "parts").mkdir()
    for i in range(3):
        table[30 * i : 30 * i + 30].to_parquet(tmp_path / "parts" / f"{i}.parquet", index=False)
    return table


@pytest.mark.parametrize("source", ["parts", "parts/*.parquet", "all.csv --stream"])
@pytest.mark.parametrize("columns", ["--target price --drop dear", "--target dear --drop price"])
def test_streamed_fit_and_predictions_equal_those_in_memory(run, parts, source, columns):
    options = f"{columns} --folds fold --categorical rooms --unpenalised area --penalty ridge --tol 1e-7"
    assert run(f"fit all.csv {options} --out whole").status == 0
    assert run(f"fit {source} {options} --out streamed").status == 0
    ours, theirs = run(f"predict streamed {source}").table(), run("predict whole all.csv").table()
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("options", ["", "--lower 0", "--degree 2 --lam bic"])
def test_the_model_does_not_depend_on_the_free_memory(run, houses, monkeypatch, caplog, options):
    caplog.set_level("INFO", "shrinkage")
    command = f"fit houses.csv --target price --json {options}"
    roomy = json.loads(run(command).out)
    assert "Pass 1" not in caplog.text
    monkeypatch.setattr(large, "free_memory", lambda: 1e3)
    tight = json.loads(run(command).out)
    assert "Pass 1" in caplog.text
    assert tight["lam"] == pytest.approx(roomy["lam"])
    assert tight["coefficients"] == pytest.approx(roomy["coefficients"], rel=1e-5)


def test_a_damaged_part_leaves_no_output(run, parts, tmp_path):
    assert run("fit parts --target price --out model").status == 0
    (tmp_path / "old.csv").write_text("kept")
    (tmp_path / "parts" / "2.parquet").write_bytes((tmp_path / "parts" / "2.parquet").read_bytes()[:900])
    before = set(tmp_path.iterdir())
    for line in (
        "predict model parts",
        "predict model parts --out old.csv",
        "fit parts --target price --out new",
    ):
        assert "2.parquet" in run(line).error()
    assert set(tmp_path.iterdir()) == before and (tmp_path / "old.csv").read_text() == "kept"


def test_predictions_never_replace_a_part(run, parts):
    assert run("fit parts --target price --out model").status == 0
    assert "overwrite" in run("predict model parts --out parts/1.parquet").error()
    assert run("predict model parts --out scores.csv").status == 0
    np.testing.assert_allclose(
        pd.read_csv("scores.csv").prediction, sh.load("model/model.json").predict(parts)
    )
