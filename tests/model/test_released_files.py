"""Files of a released version open for ever, and predict what they did. Never edit those in `version-1/`."""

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
def test_a_released_file_predicts_and_explains_as_it_did(file, tmp_path):
    rows = file.parent.parent / ("rows.svm" if "svmlight" in file.parent.name else "rows.csv")
    more = ["--times", "1,3", "--strata", "site"] if "cox" in file.parent.name else []
    assert main(["predict", str(file), str(rows), "--out", str(tmp_path / "now.csv"), *more]) == 0
    now, then = pd.read_csv(tmp_path / "now.csv"), pd.read_csv(file.with_name("predictions.csv"))
    pd.testing.assert_frame_equal(now, then, rtol=1e-12)
    model = sh.load(file)
    model.report(tmp_path / "report.html")
    assert "Certified optimal" in model.summary()


@pytest.mark.parametrize("file", sorted(HERE.glob(f"version-{VERSION}/*/model.json")), ids=name_of)
def test_what_is_written_does_not_change_while_the_version_stays(file, tmp_path):
    sh.load(file).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(file.read_text())


def test_the_files_of_this_version_give_every_key_a_value():
    saved = [json.loads(file.read_text()) for file in HERE.glob(f"version-{VERSION}/*/model.json")]
    assert [key for key in saved[0] if not any(each[key] for each in saved)] == []
