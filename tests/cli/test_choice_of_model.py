"""`--model auto`, and the options that imply one kind of model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

import shrinkage as sh


@pytest.fixture
def curved(tmp_path):
    """The table in curved.csv."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (300, 3)), columns=["a", "b", "c"]).round(3)
    table["y"] = (table.a**2 + table.b + rng.normal(0, 0.3, 300)).round(3)
    table.to_csv(tmp_path / "curved.csv", index=False)
    return table


def test_curved_data_gets_the_additive_model_that_python_fits(run, curved):
    found = run("fit curved.csv --target y --json --out model").json()
    assert found["model"] == "additive"
    assert found["held_out_error"]["mean"] == pytest.approx(0.3**2, rel=0.25)
    X = curved.drop(columns="y")
    expected = sh.AdditiveRegressor().fit(X, curved.y).predict(X)
    assert run("predict model/model.json curved.csv").table().iloc[:, -1].to_numpy() == pytest.approx(
        expected
    )


def test_one_wild_prediction_does_not_save_the_linear_model(run, curved):
    curved.assign(b=[1e4, *curved.b[1:]]).to_csv("wild.csv", index=False)
    assert run("fit wild.csv --target y --json").json()["model"] == "additive"


def test_straight_data_keeps_exactly_the_linear_model(run, houses):
    auto, linear = (
        run(f"fit houses.csv --target price --json --model {kind}").json() for kind in ("auto", "linear")
    )
    assert auto["model"] == "linear" and auto["coefficients"] == linear["coefficients"]


def test_the_two_models_are_compared_on_the_same_rows(run, curved, tmp_path):
    curved.assign(fold=np.arange(300) % 3).to_csv(tmp_path / "folds.csv", index=False)
    run("fit folds.csv --target y --folds fold --out model")
    linear = run("fit folds.csv --target y --folds fold --model linear --json").json()
    comparison = sh.load("model/model.json").model_.comparison
    assert comparison.linear == pytest.approx(linear["held_out_error"]["mean"], rel=1e-3)


@pytest.mark.parametrize(
    "option", ["--lam cv", "--degree 1", "--penalty ridge", "--no-standardize", "--relax"]
)
def test_an_option_of_linear_models_implies_one(run, curved, option):
    assert run(f"fit curved.csv --target y --json {option}").json()["model"] == "linear"
    assert option.split()[0] in run(f"fit curved.csv --target y --model additive {option}").error()


def test_the_additive_options_reach_the_fit(run, curved):
    assert run("fit curved.csv --target y --monotone b=1 --shape a=steps --pairs a*c --out model").status == 0
    options = sh.load("model/model.json").get_params()
    assert (options["monotone"], options["shape"], options["pairs"]) == (
        {"b": 1},
        {"a": "steps"},
        [["a", "c"]],
    )
    assert "--lam" in run("fit curved.csv --target y --monotone b=1 --lam 1").error()


def test_sparse_text_is_left_unscaled_where_that_is_better(run, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(8 / np.arange(1, 1501), (300, 1500))
    X = TfidfTransformer().fit_transform(sparse.csr_matrix(counts))
    score = X[:, :30] @ rng.normal(size=30)
    dump_svmlight_file(X, score > np.median(score), str(tmp_path / "text.svm"))
    auto, scaled = (run(f"fit text.svm --json --model {kind}").json() for kind in ("auto", "linear"))
    assert auto["held_out_error"]["mean"] < 0.8 * scaled["held_out_error"]["mean"]


def test_a_clash_names_the_option_as_it_was_typed(run, houses):
    assert "--no-intercept is for" in run("fit houses.csv --target price --pairs 0 --no-intercept").error()


def test_a_multiplicative_model_is_scored_on_a_target_that_turns_negative(run, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 3, (600, 2)), columns=["a", "b"])
    table["y"] = np.exp(table.a + table.b + rng.normal(0, 0.1, 600))
    table.to_csv(tmp_path / "old.csv", index=False)
    assert "effects multiply" in run("fit old.csv --target y --model additive --out m").out
    table.loc[3, "y"] = -2
    table.to_csv(tmp_path / "new.csv", index=False)
    errors = run("predict m new.csv").table().prediction - table.y
    outcome = run("evaluate m new.csv --json --out m")
    assert outcome.json()["mean_squared_error"] == pytest.approx(np.mean(errors**2)) and not outcome.err
    assert sh.load(tmp_path / "m").score(table, table.y) == pytest.approx(outcome.json()["r_squared"])
