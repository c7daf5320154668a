"""Steps of real jobs that need no code around the commands."""

import numpy as np
import pytest
from sklearn import linear_model

import shrinkage as sh


def test_a_textbooks_lambda_is_given_as_a_fraction(run, houses):
    line = "fit houses.csv --target price --drop town --penalty ridge --no-standardize --json --lam"
    peer = linear_model.Ridge(alpha=30).fit(houses[["area", "rooms"]], houses.price)
    assert list(run(line, "30/90").json()["coefficients"].values()) == pytest.approx(peer.coef_)
    assert "'1/0'" in run(line, "1/0").error()


def test_a_fit_with_no_penalty_is_not_called_a_lasso(run, houses):
    assert run("fit houses.csv --target price --lam 0").out.startswith("Unpenalised regression of 'price'")


def test_an_exposure_of_one_gives_the_rate(run, houses):
    run("fit houses.csv --target price --exposure rooms --lam 0.1 --out model")
    totals, rates = (run(f"predict model houses.csv {more}").table() for more in ("", "--exposure 1"))
    assert (rates.prediction * houses.rooms).tolist() == pytest.approx(totals.prediction.tolist())
    assert "positive" in run("predict model houses.csv --exposure=-1").error()


def test_python_gives_the_commands_scores_and_an_interval_follows_its_prediction(run, houses):
    table = houses.assign(sold=np.arange(90) % 3 > 0)
    table.to_csv("sales.csv", index=False)
    run("fit sales.csv --target price --event sold --model linear --out model")
    scores = sh.load("model").evaluate(table, ["price", "sold"], times=[130])
    assert scores == pytest.approx(run("evaluate model sales.csv --times 130 --json").json())
    columns = run("predict model sales.csv --times 130 --interval 0.9").table().columns
    assert list(columns) == ["prediction", "lower", "upper", "survival_130"]


def test_a_warning_comes_once_however_many_columns_are_asked_for(run, houses):
    run("fit houses.csv --target price --model linear --out model")
    houses.assign(town="Derby").to_csv("new.csv", index=False)
    warned = run("predict model new.csv --interval 0.8 --explain").err
    assert warned.count("\n") == 1 and "more parts" not in warned


def test_the_page_has_the_table_of_effects(run, houses, tmp_path):
    houses.assign(town=houses.town.replace("Bath", "<b>")).to_csv("marked.csv", index=False)
    run("fit marked.csv --target price --lam 0 --infer town --out model")
    assert "<td>town=Ayr against &lt;b&gt;</td>" in (tmp_path / "model/report.html").read_text()


def test_bands_and_directions_are_put_in_words(run, houses):
    summary = run("fit houses.csv --target price --shape steps --monotone area=1 --pairs 0").out
    assert "The effect of 'area' may only rise." in summary
    assert "(under " in summary and " and over)" in summary


def test_rows_with_one_rate_are_tied_whatever_their_exposure(run, houses):
    run("fit houses.csv --target price --exposure area --penalty lasso --lam 1e9 --out model")
    assert run("evaluate model houses.csv --json").json()["gini"] == 0


@pytest.mark.parametrize(
    "fit, again",
    [
        ("--target price --event sold --strata town", "--strata town"),
        ("--target sold --trials rooms", "--trials rooms"),
    ],
)
def test_a_model_remembers_the_columns_of_its_strata_and_trials(run, houses, fit, again):
    houses.assign(sold=1 * (np.arange(90) % 3 > 0)).to_csv("sales.csv", index=False)
    run(f"fit sales.csv {fit} --lam 0.1 --out model")
    assert (
        run("evaluate model sales.csv --json").json()
        == run(f"evaluate model sales.csv {again} --json").json()
    )
