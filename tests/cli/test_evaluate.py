from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from readable import table
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import linear_model, metrics

import shrinkage as sh


@pytest.fixture
def rows(tmp_path):
    """Those of new.csv. The models are fitted to the others in old.csv."""
    table().to_csv(tmp_path / "old.csv", index=False)
    table(seed=2).to_csv(tmp_path / "new.csv", index=False)
    return table(seed=2)


def scored(run, target, *more):
    others = set(table().columns) - {"age", "dose", "town", *target.split()}
    assert (
        run(
            f"fit old.csv --lam 0.05 --penalty ridge --drop {','.join(others)} --out m --target {target}"
        ).status
        == 0
    )
    return run("evaluate m new.csv --json", *more).json(), sh.load("m/model.json")


def test_calibration_and_the_brier_score_of_two_classes_equal_scikit_learns(run, rows):
    scores, model = scored(run, "sick")
    y, chance = rows.sick == "yes", model.predict_proba(rows)[:, 1]
    peer = linear_model.LogisticRegression(C=np.inf, tol=1e-10).fit(logit(chance)[:, None], y)
    assert scores["calibration_slope"] == pytest.approx(peer.coef_.item(), rel=1e-6)
    shift = brentq(lambda a: expit(a + logit(chance)).mean() - y.mean(), -5, 5)
    assert scores["calibration_intercept"] == pytest.approx(shift)
    assert scores["brier_score"] == pytest.approx(metrics.brier_score_loss(y, chance))


def test_the_brier_score_of_several_classes_equals_scikit_learns(run, rows):
    scores, model = scored(run, "stage")
    assert scores["brier_score"] == pytest.approx(
        metrics.brier_score_loss(rows.stage, model.predict_proba(rows))
    )


def test_the_calibration_slope_of_a_number_is_that_of_least_squares(run, rows):
    scores, model = scored(run, "number")
    assert scores["calibration_slope"] == pytest.approx(np.polyfit(model.predict(rows), rows.number, 1)[0])
    assert scores["calibration_intercept"] == pytest.approx((rows.number - model.predict(rows)).mean())


def test_the_gini_and_calibration_of_a_rate_are_weighted_by_exposure(run, rows):
    scores, model = scored(run, "count --exposure years")
    rate = model.predict(rows, exposure=1)
    # The area under the gains curve is the chance that a claim is ranked above a unit of exposure.
    area = metrics.roc_auc_score(
        np.repeat([1, 0], 300), np.r_[rate, rate], sample_weight=np.r_[rows["count"], rows.years]
    )
    assert scores["gini"] == pytest.approx(2 * area - 1)
    peer = linear_model.PoissonRegressor(alpha=0, tol=1e-10).fit(
        np.log(rate)[:, None], rows["count"] / rows.years, rows.years
    )
    assert scores["calibration_slope"] == pytest.approx(peer.coef_.item(), rel=1e-6)
    assert scores["calibration_intercept"] == pytest.approx(np.log(rows["count"].sum() / (rate @ rows.years)))


def test_a_cox_models_measures_equal_those_of_rs_survival_package(run):
    k = np.arange(80)
    rows = pd.DataFrame(
        {"x": k * 7 % 10, "time": 1 + k * 11 % 13 * (12 - k * 7 % 10) // 12, "event": 1 * (k % 4 != 1)}
    )
    rows[:40].to_csv("old.csv", index=False)
    rows[40:].to_csv("new.csv", index=False)
    run("fit old.csv --target time --event event --lam 0 --out m")
    scores = run("evaluate m new.csv --times 3,6,99 --json").json()
    # From coxph, survfit, the weights of rttright, and predict(type="expected").
    theirs = {"brier_score_3": 0.141660181, "brier_score_6": 0.180399554, "calibration_slope": 2.3301433}
    assert {name: scores[name] for name in theirs} == pytest.approx(theirs, rel=1e-6)
    assert scores["calibration_intercept"] == pytest.approx(0.000275973478, abs=1e-8)
    assert scores["brier_score_99"] is None


def test_perfectly_separated_classes_have_no_calibration_slope(run):
    pd.DataFrame({"x": range(10), "y": [0] * 5 + [1] * 5}).to_csv("t.csv", index=False)
    run("fit t.csv --target y --lam 0.1 --out m")
    assert run("evaluate m t.csv --json").json()["calibration_slope"] is None


@pytest.mark.parametrize("reading", ["--stream", "--no-stream"])
@pytest.mark.parametrize(
    ("target", "picture"),
    [
        ("sick", "ROC curve"),
        ("count --exposure years", "gains"),
        ("time --event died", "survival by risk group"),
    ],
)
def test_it_writes_a_report_on_the_new_rows(run, rows, target, picture, reading):
    scores, _ = scored(run, target, "--out", "new.html", reading)
    page = Path("new.html").read_text(encoding="utf-8")
    assert (
        f"New rows: {picture}" in page and "new.csv" in page and f"{scores['calibration_slope']:.6g}" in page
    )
    assert (f"<td>{(rows.town == 'Bath').sum()}</td>" in page) == (reading == "--no-stream")
