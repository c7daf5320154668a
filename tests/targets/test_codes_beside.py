"""Codes for missing in weights, exposures and Cox times, and rows with no exposure."""

import shlex

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(size=80), "years": rng.uniform(0.5, 2, 80), "n": rng.poisson(2, 80)})
TABLE["died"] = np.arange(80) % 2


def coded(code, rows):
    return TABLE.assign(years=TABLE.years.mask(TABLE.index.isin(rows), code))


@pytest.mark.parametrize("role", ["sample_weight", "exposure", "offset"])
@pytest.mark.parametrize("code", [-999, 9999])
def test_a_code_beside_the_target_is_refused(role, code):
    with pytest.raises(sh.InputError, match=rf"'years'.*code for missing.*row 4: {code}\)"):
        sh.PoissonRegression(0.1).fit(coded(code, [3]), "n", **{role: "years"})


def test_a_weight_that_looks_like_a_code_can_be_confirmed():
    table = coded(999, [3])
    model = sh.Ridge(0, missing={"years": []}).fit(table[["x", "n", "years"]], "n", sample_weight="years")
    assert model.coef_[0] == pytest.approx(np.polyfit(table.x, table.n, 1, w=np.sqrt(table.years))[0])


@pytest.mark.parametrize("code", [-999, 9999])
def test_rows_with_a_coded_time_are_left_out(code):
    with pytest.warns(sh.DataWarning, match=f"'years' has {code} in 3 rows"):
        model = sh.CoxRegression(0.1).fit(coded(code, [0, 1, 2]), ["years", "died"])
    assert model.coef_ == pytest.approx(sh.CoxRegression(0.1).fit(TABLE[3:], ["years", "died"]).coef_)


def test_a_far_time_with_no_events_is_the_end_of_the_study():
    assert sh.CoxRegression(0.1).fit(coded(999, [0, 2, 4]), ["years", "died"]).model_.rows == 80


def test_late_events_are_real_if_censored_rows_were_followed_as_long():
    table = coded(99, [1, 3])
    table.loc[[0, 2], "years"] = 60.0, 150.0
    assert sh.CoxRegression(0.1).fit(table, ["years", "died"]).model_.rows == 80


def test_a_coded_status_is_not_taken_for_censoring():
    table = TABLE.assign(died=[-999, *TABLE.died[1:]])
    with pytest.raises(sh.InputError, match="--missing 'died=-999'"):
        sh.CoxRegression(0.1, event=1).fit(table, ["years", "died"])
    model = sh.CoxRegression(0.1, event=1, missing={"died": [-999]}).fit(table, ["years", "died"])
    assert model.model_.rows == 79


def test_no_exposure_is_counted_in_training_and_predicts_nothing():
    table = TABLE.assign(years=TABLE.years * (TABLE.n > 0))
    model = sh.GammaRegression(0.1).fit(table, "n", exposure="years")
    assert f"Left out {sum(TABLE.n == 0)} rows with no weight or exposure." in model.summary()
    assert model.predict(table, exposure="years") == pytest.approx(
        table.years * model.predict(table, exposure=1)
    )
    with pytest.raises(sh.InputError, match="negative"):
        model.predict(table, exposure=-1)


def test_a_suggested_option_can_be_pasted_into_a_shell():
    y = pd.DataFrame({"years": TABLE.years, "patient's state": ["alive", "it's $(over)"] * 40})
    with pytest.raises(sh.InputError) as refusal:
        sh.CoxRegression(0.1).fit(TABLE[["x"]], y)
    option = str(refusal.value).rpartition("--event ")[2].removesuffix(".")
    assert shlex.split(option) == ["patient's state=it's $(over)"]
