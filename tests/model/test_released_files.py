"""Files of a released version open for ever, and predict what they did. Never edit those in `version-*`."""

import json
from pathlib import Path

import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.model.model_file import VERSION

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("version-*/*/model.json"))


def name_of(file):
    return str(file.parent.relative_to(HERE))


@pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")
@pytest.mark.parametrize("file", MODELS, ids=name_of)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_file_predicts_and_explains_as_it_did(file, saved_again, tmp_path):
    rows = file.parent.parent / ("rows.svm" if "svmlight" in file.parent.name else "rows.csv")
    more = ["--times", "1,3", "--strata", "site"] if "cox" in file.parent.name else []
    if (options := file.with_name("options.txt")).exists():
        more = options.read_text().split()
    used = tmp_path / "again.json" if saved_again else file
    if saved_again:
        sh.load(file).save(used)
    assert main(["predict", str(used), str(rows), "--out", str(tmp_path / "now.csv"), *more]) == 0
    now, then = pd.read_csv(tmp_path / "now.csv"), pd.read_csv(file.with_name("predictions.csv"))
    pd.testing.assert_frame_equal(now, then, rtol=1e-12, atol=1e-12)
    model = sh.load(used)
    model.report(tmp_path / "report.html")
    assert "Certified optimal" in model.summary()


@pytest.mark.parametrize("file", MODELS, ids=name_of)
def test_a_released_file_that_is_saved_again_keeps_every_value(file, tmp_path):
    again = tmp_path / "again.json"
    sh.load(file).save(again)
    then, now = json.loads(file.read_text()), json.loads(again.read_text())
    assert now["version"] == VERSION
    assert all(now[key] == then[key] for key in then.keys() - {"version", "checksum", "encoding", "terms"})
    sh.load(again).save(tmp_path / "third.json")
    assert (tmp_path / "third.json").read_text() == again.read_text()
