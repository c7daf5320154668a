import io
import os
from pathlib import Path

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import dump_svmlight_file, load_diabetes

import shrinkage as sh

FIT = "fit houses.csv --target price"
THIRDS = [(np.flatnonzero(np.arange(90) % 3 != k), np.arange(k, 90, 3)) for k in range(3)]


def test_least_squares_on_the_portland_houses_gives_the_published_values(run, data_file):
    summary = run("fit --target price --lam 0 --json", data_file("ng_houses.csv")).json()
    assert (summary["family"], summary["rows"], summary["lam"]) == ("gaussian", 47, 0)
    found = [summary["intercept"], *summary["coefficients"].values()]
    assert found == pytest.approx([89597.9095, 139.210674, -8738.01911])


def test_logistic_regression_on_heart_disease_gives_the_published_values(run, data_file):
    line = "fit --target chd --lam 0 --drop sbp,adiposity,typea --drop obesity,alcohol --json"
    summary = run(line, data_file("saheart.csv")).json()
    expected = {"tobacco": 0.0807, "ldl": 0.1676, "famhist=Present": 0.9241, "age": 0.0440}
    assert summary["family"] == "binomial"
    assert summary["coefficients"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("options", "l1_ratio"), [("", 0), ("--penalty lasso", 1), ("--max-features 3", 1)])
def test_classes_get_ridge_unless_features_are_to_be_chosen(run, houses, options, l1_ratio):
    houses.assign(price=houses.price > 135).to_csv("houses.csv", index=False)
    summary = run(f"{FIT} --lam 0.05 --json {options}").json()
    X = houses.drop(columns="price")
    expected = sh.LogisticRegression(lam=0.05, l1_ratio=l1_ratio).fit(X, houses.price > 135).coef_[0]
    assert [value for value in summary["coefficients"].values() if value] == pytest.approx(
        expected[expected != 0]
    )


def test_the_demo_compares_both_models_on_the_diabetes_data(run):
    summary = run("demo --json").json()
    X, y = load_diabetes(return_X_y=True, scaled=False)
    held_out = linear_model.RidgeCV(store_cv_results=True).fit(X / X.std(0), y).cv_results_.mean(0).min()
    assert summary["comparison"]["linear"] == pytest.approx(held_out, rel=0.03)
    assert summary["held_out_error"]["mean"] < 1.03 * held_out and summary["certified"]


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("", sh.Lasso()),
        ("--penalty ridge --folds loo", sh.Ridge(cv="loo")),
        ("--penalty elastic-net --lam 1se", sh.ElasticNet("1se")),
        ("--l1-ratio 0.2 --folds 4 --seed 3", sh.ElasticNet(l1_ratio=0.2, cv=4, random_state=3)),
        ("--folds time --log-target", sh.Lasso(cv="time", log_target=True)),
        (
            "--categorical ROOMS --unpenalised area",
            sh.Lasso(categorical=["rooms"], penalty_factor={"area": 0}),
        ),
        ("--lam 2 --no-standardize --no-intercept", sh.Lasso(2, standardize=False, fit_intercept=False)),
    ],
)
def test_options_mean_what_they_do_in_python(run, houses, options, estimator):
    summary = run(f"{FIT} --json {options}").json()
    estimator.fit(houses.drop(columns="price"), houses.price)
    assert summary["lam"] == pytest.approx(estimator.lam_)
    assert summary["coefficients"] == pytest.approx(
        dict(zip(estimator.feature_names_, estimator.coef_, strict=True))
    )


@pytest.mark.parametrize(
    ("option", "estimator", "argument"),
    [
        ("--weight", sh.Lasso(), "sample_weight"),
        ("--offset", sh.Lasso(), "offset"),
        ("--group", sh.Lasso(cv=THIRDS), None),
        ("--folds", sh.Lasso(cv=THIRDS), None),
    ],
)
def test_a_column_with_a_role_is_no_feature(run, houses, option, estimator, argument):
    extra = np.arange(90) % 3
    houses.assign(extra=extra).to_csv("houses.csv", index=False)
    summary = run(f"{FIT} --json {option} extra").json()
    estimator.fit(houses.drop(columns="price"), houses.price, **({argument: extra} if argument else {}))
    assert tuple(summary["coefficients"]) == estimator.feature_names_
    assert summary["held_out_error"]["mean"] == pytest.approx(estimator.cv_.mean.min())


@pytest.mark.parametrize(
    ("values", "family", "classes"),
    [
        (["yes", "no"], "binomial", ["no", "yes"]),
        (["TRUE", "FALSE"], "binomial", [False, True]),
        (["1", "2", "?"], "binomial", [1, 2]),
        (["a", "b", "c"], "multinomial", ["a", "b", "c"]),
        (["1", "2", "3"], "gaussian", None),
        (["$1,200.50", "$900", "n/a", "$15"], "gaussian", None),
    ],
)
def test_the_family_follows_the_target(run, houses, values, family, classes):
    houses.assign(price=np.resize(values, 90)).to_csv("houses.csv", index=False)
    summary = run(f"{FIT} --json").json()
    assert (summary["family"], summary["classes"]) == (family, classes)
    assert f"family {family}" in run(FIT).out


def test_an_untidy_file_on_standard_input_gives_the_clean_files_result(run, houses, monkeypatch):
    text = houses.rename(columns={"price": " Price "}).to_csv(sep=";", decimal=",", index=False)
    untidy = f"\ufeffSales in 2024\n\n{text}\n".replace("\n", "\r\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(untidy.encode())))
    found = run("fit - --target price --json").json()
    assert found["coefficients"] == run(f"{FIT} --json").json()["coefficients"]


def test_an_svmlight_file_needs_no_target_and_lines_up_at_predict(run):
    X = np.random.default_rng(0).normal(size=(40, 3))
    dump_svmlight_file(X, X @ [1, 2, 3], "train.svm", zero_based=True)
    Path("new.svm").write_text("0 1:1\n0 2:1 9:5\n")
    assert run("fit train.svm --lam 0 --out out").status == 0
    assert run("predict out new.svm").table().prediction.tolist() == pytest.approx([2, 3])
    assert run("evaluate out train.svm --json").json()["r_squared"] == pytest.approx(1)


def test_out_writes_the_model_and_the_report_and_nothing_else(run, houses):
    outcome = run(f"{FIT} --out a/b")
    assert (outcome.status, outcome.err) == (0, "")
    assert sorted(os.listdir("a/b")) == ["model.json", "report.html"]
    assert outcome.out.startswith(sh.load("a/b/model.json").summary())
    assert type(sh.load("a/b/model.json")) is sh.Lasso


def test_a_failed_write_leaves_no_folder(run, houses, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left on device" in run(f"{FIT} --out a/b").error()
    assert os.listdir() == ["houses.csv"]


def test_out_never_overwrites_the_input(run, houses):
    os.rename("houses.csv", "report.html")
    assert "would overwrite the input" in run("fit report.html --target price --out .").error()
    assert Path("report.html").read_text().startswith("area,")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit houses.csv --target prise", "no column 'prise'. Did you mean 'price'?"),
        ("fit houses.csv", "--target: one of 'area', 'rooms'"),
        ("fit house.csv --target price", "Did you mean 'houses.csv'?"),
        ("fit", "Missing argument"),
        ("fitt", "fit"),
        (f"{FIT} --sead 1", "--seed"),
        (f"{FIT} --drop aera", "Did you mean 'area'?"),
        (f"{FIT} --drop price", "both --target and --drop"),
        (f"{FIT} --drop area --unpenalised area", "both --drop and --unpenalised"),
        (f"{FIT} --drop area,rooms,town", "No column is left"),
        (f"{FIT} --lam -1", "not negative"),
        (f"{FIT} --lam nan", "finite"),
        (f"{FIT} --folds 1", "at least 2 folds"),
        (f"{FIT} --folds town --group rooms", "Leave out --group"),
        (f"{FIT} --penalty laso", "Did you mean 'lasso'?"),
        (f"{FIT} --penalty ridge --l1-ratio 0.5", "only one"),
        (f"{FIT} --family gausian", "Did you mean 'gaussian'?"),
        (f"{FIT} --family binomial", "'price' is continuous"),
        (f"{FIT} --weight town", "Column 'town' has text"),
        (f"{FIT} --out houses.csv/out", "'houses.csv' is a file"),
        ("fit houses.csv --target town --family gaussian", "Column 'town' has text"),
        ("fit houses.csv --target town --family binomial", "'town' has 3 classes"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(run, houses, line, message):
    assert message in run(line).error()
