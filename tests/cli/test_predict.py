"""`predict` and `evaluate`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import shrinkage as sh


def fitted(run, options="--target price"):
    assert run(f"fit houses.csv --out out {options}").status == 0
    return sh.load("out/model.json")


@pytest.mark.parametrize("options", ["", "--log-target"])
def test_predictions_are_the_models_own_to_the_last_digit(run, houses, options):
    model = fitted(run, f"--target price {options}")
    houses[["town", "rooms", "area"]].rename(columns=str.upper).to_csv("new.tsv", sep="\t", index=False)
    header, *lines = run("predict out/model.json new.tsv").out.splitlines()
    predictions = list(map(float, lines))
    assert (header, predictions) == ("prediction", model.predict(houses).tolist())
    assert np.mean(predictions) == pytest.approx(houses.price.mean(), rel=0.02)


def test_classes_come_with_their_probabilities(run, houses):
    model = fitted(run, "--target town")
    table = run("predict out houses.csv").table()
    assert list(table) == ["prediction", "probability_Ayr", "probability_Bath", "probability_Cork"]
    assert table.prediction.tolist() == model.predict(houses).tolist()
    assert table.iloc[:, 1:].to_numpy() == pytest.approx(model.predict_proba(houses))


def test_an_offset_is_read_from_the_same_column(run, houses):
    model = fitted(run, "--target price --offset area")
    expected = model.predict(houses, offset=np.zeros(90)) + houses.area
    assert run("predict out houses.csv").table().prediction.tolist() == pytest.approx(expected.tolist())
    error = run("evaluate out houses.csv --json").json()["mean_squared_error"]
    assert error == pytest.approx(metrics.mean_squared_error(houses.price, expected))


def test_a_model_fitted_on_an_array_takes_columns_by_position(run, houses):
    X = houses[["area", "rooms"]]
    model = sh.Ridge().fit(X.to_numpy(), houses.price.to_numpy())
    model.save("model.json")
    X.to_csv("new.csv", index=False)
    assert run("predict model.json new.csv").table().prediction.tolist() == pytest.approx(
        model.predict(X).tolist()
    )


def test_an_unseen_level_gets_one_warning_and_a_prediction(run, houses):
    fitted(run)
    Path("new.csv").write_text("area,rooms,town\n80,2,York\n?,2,Ely\n")
    outcome = run("predict out new.csv")
    assert np.isfinite(outcome.table().prediction).tolist() == [True, True]
    assert outcome.err.startswith("Warning: Levels unseen") and outcome.err.count("\n") == 1


def test_labels_stay_text_in_a_spreadsheet(run, houses):
    labels = np.array(["=1+1", "@SUM(A1)", "-1", "+", "<script>"])[pd.qcut(houses.area, 5, labels=False)]
    houses.assign(kind=labels).to_csv("houses.csv", index=False)
    fitted(run, "--target kind --lam 0.01")
    assert set(run("predict out houses.csv").table().prediction) == {
        "'=1+1",
        "'@SUM(A1)",
        "-1",
        "+",
        "<script>",
    }


@pytest.mark.parametrize("victim", ["houses.csv", "out/model.json", "link"])
def test_out_never_overwrites_an_input(run, houses, victim):
    fitted(run)
    Path("link").symlink_to("houses.csv")
    before = Path(victim).read_bytes()
    assert "would overwrite the input" in run(f"predict out houses.csv --out {victim}").error()
    assert Path(victim).read_bytes() == before


def test_out_holds_what_would_be_printed(run, houses):
    fitted(run)
    assert run("predict out houses.csv --out new.csv") == (0, "", "")
    assert Path("new.csv").read_text() == run("predict out houses.csv").out


@pytest.mark.parametrize("options", ["", "--log-target"])
def test_regression_scores_are_scikit_learns(run, houses, options):
    model = fitted(run, f"--target price {options}")
    houses.assign(price=houses.price.mask(houses.index < 5)).to_csv("new.csv", index=False)
    scores = run("evaluate out new.csv --weight rooms --json").json()
    assert (scores["rows"], scores["rows_without_target"]) == (85, 5)
    known = houses[5:]
    for name in ("mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r_squared"):
        metric = getattr(metrics, name, metrics.r2_score)
        assert scores[name] == pytest.approx(
            metric(known.price, model.predict(known), sample_weight=known.rooms)
        )
    assert f"{scores['r_squared']:.6g}" in run("evaluate out new.csv --weight rooms").out


def test_class_scores_are_scikit_learns_however_the_labels_are_spelled(run, houses):
    dear = houses.price > 135
    houses.assign(dear=dear).to_csv("houses.csv", index=False)
    model = fitted(run, "--target dear --drop price,area --lam 0.01")
    houses.assign(dear=dear * 1.0).to_csv("new.csv", index=False)
    scores = run("evaluate out new.csv --json").json()
    probability = model.predict_proba(houses)[:, 1]
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(dear, probability))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(dear, probability))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(dear, model.predict(houses)))


@pytest.mark.parametrize(
    ("line", "new", "message"),
    [
        (
            "predict out new.csv",
            "aera,rooms,price\n1,2,3",
            "lacks 1 of the model's columns: 'area'. Did you mean",
        ),
        ("predict out new.csv", "area,rooms,price\n1,2,3\nbig,2,3", "row 2: 'big'"),
        ("predict out new.csv", "1 1:0.5", "needs named columns"),
        ("predict houses.csv out/model.json", "", "not a shrinkage model file"),
        ("predict nothing.json new.csv", "", "'nothing.json': No such file"),
        ("predict out houses.csv --out no/new.csv", "", "'no/new.csv': No such file"),
        ("evaluate out new.csv", "area,rooms,price\n1,2,3", "no column 'town'"),
        ("evaluate out new.csv", "area,rooms,price,town\n1,2,3,?\n1,2,3,York", "'York' in row 2"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(run, houses, line, new, message):
    fitted(run, "--target town --lam 0.1")
    Path("new.csv").write_text(new)
    assert message in run(line).error()


def test_keeping_the_exposure_does_not_change_how_it_is_read(run, tmp_path):
    (tmp_path / "old.csv").write_text("x,size,n\n" + "".join(f"{k % 5},{k + 1},{k % 7}\n" for k in range(40)))
    assert run("fit old.csv --target n --exposure size --lam 0 --out m").status == 0
    (tmp_path / "new.csv").write_text("x;size\n1;1.500\n1;3\n")
    first, second = run("predict m new.csv --decimal , --keep size").table().prediction
    assert first == pytest.approx(500 * second)
