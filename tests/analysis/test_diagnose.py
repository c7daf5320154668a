import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

import shrinkage as sh
from shrinkage.analysis.diagnosis import probes

FOLDS = KFold(10, shuffle=True, random_state=1)


def linear(n=200, p=5, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :3].sum(1) + noise * rng.normal(size=n)


def curved(n=300, p=4):
    X, y = linear(n, p)
    return X, y + 2 * X[:, 0] * X[:, 1]


def test_the_verdict_is_right_on_problems_of_known_truth(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2]), *sys.path])
    from benchmarks.diagnosis import outcomes

    seeds = [seed for seed in range(20_000, 20_050) if seed % 5]  # The others may be large.
    known = [
        (case.truth, verdict.replace("no signal", "good")) for case, verdict in outcomes(seeds) if case.truth
    ]
    assert {truth for truth, _ in known} == {"underfit", "good", "overfit"}
    # About 35 problems measure accuracy to ± 5%, so this is two standard errors under the promised 90%.
    assert np.mean([truth == verdict for truth, verdict in known]) >= 0.8


@pytest.mark.parametrize("lam", ["cv", "1se", "bic"])
def test_a_tuned_model_of_a_noisy_target_is_good(lam):
    found = sh.diagnose(sh.Lasso(lam), *linear(noise=4))
    assert (found.verdict, found.remedy) == ("good", None)


def test_the_errors_and_the_gain_are_those_of_separate_fits():
    X, y = linear(60, 40)

    def held_out(lam):
        peer = linear_model.Ridge(alpha=lam * 54)
        return np.mean((y - cross_val_predict(peer, X, y, cv=FOLDS)) ** 2)

    found = sh.diagnose(sh.Ridge(1e-3, cv=FOLDS, standardize=False), X, y)
    assert (found.verdict, found.remedy.action) == ("overfit", "raise lam")
    assert found.held_out_error == pytest.approx(held_out(1e-3))
    assert found.remedy.gain == pytest.approx(1 - held_out(found.remedy.lam) / held_out(1e-3))
    fitted = linear_model.Ridge(alpha=0.06).fit(X, y).predict(X)
    assert found.training_error == pytest.approx(np.mean((y - fitted) ** 2))


def test_the_held_out_log_loss_is_that_of_separate_fits():
    X, y = linear()
    found = sh.diagnose(sh.LogisticRegression(5.0, cv=FOLDS, standardize=False), X, y > 0)
    peer = linear_model.LogisticRegression(C=1 / (5 * 180), tol=1e-10)
    chances = cross_val_predict(peer, X, y > 0, cv=FOLDS, method="predict_proba")
    assert found.held_out_error == pytest.approx(log_loss(y > 0, chances), rel=1e-3)
    assert (found.verdict, found.remedy.action) == ("underfit", "lower lam")


@pytest.mark.parametrize("n", [1000, 30_000])
def test_variance_and_learning_curve_follow_least_squares_theory(n):
    p = 40
    found = sh.diagnose(sh.Ridge(0), *linear(n, p, noise=2))
    assert found.variance == pytest.approx(4 * (p + 1) / n, rel=0.3)
    curve = found.learning_curve
    assert curve.held_out == pytest.approx(4 * (1 + (p + 1) / (curve.x - p - 2)), rel=0.15)
    assert curve.training == pytest.approx(4 * (1 - (p + 1) / curve.x), rel=0.2)


@pytest.mark.parametrize("degree", [2, 3, 4, 5])
def test_the_probe_finds_the_degree_that_is_missed(degree):
    rng = np.random.default_rng(degree)
    x = rng.uniform(-1, 1, (300, 2))
    y = np.polynomial.Legendre.basis(degree)(x[:, 1]) + 0.1 * rng.normal(size=300)
    found = sh.diagnose(sh.Ridge(), x, y)
    assert (found.verdict, found.remedy.degree) == ("underfit", degree)
    assert found.remedy.terms[0] == f"x1^{degree}"
    assert found.remedy.gain == pytest.approx(1 - 0.01 / y.var(), abs=0.05)
    assert sh.diagnose(sh.Ridge(degree=degree), x, y).verdict == "good"


def test_the_probe_finds_a_product_of_features_that_do_nothing_alone():
    X, y = linear(1000, 30)
    found = sh.diagnose(sh.LogisticRegression(), X, 3 * X[:, 17] * X[:, 24] + 0.3 * y > 0)
    assert (found.verdict, found.remedy.terms[0]) == ("underfit", "x17*x24")


def test_terms_are_named_from_a_table_with_categories_and_gaps():
    X, y = linear(400, 3)
    table = pd.DataFrame(X, columns=["age", "dose", "size"]).assign(arm=np.resize(["a", "b", "c"], 400))
    y = y + 4 * table["dose"] * (table["arm"] == "b")
    table.loc[::9, "size"] = np.nan
    found = sh.diagnose(sh.Lasso(), table, y)
    assert found.verdict == "underfit"
    assert found.remedy.terms[0].startswith("dose*arm") and found.remedy.terms[0].endswith("b")
    assert sh.diagnose(sh.Lasso(degree=2), table, y).verdict == "good"


@pytest.mark.parametrize(
    ("name", "target", "sep"), [("diamonds.csv.gz", "price", ","), ("winequality_white.csv", "quality", ";")]
)
def test_the_advice_on_a_table_with_outliers_can_be_followed_and_pays(data_file, name, target, sep):
    table = pd.read_csv(data_file(name), sep=sep)
    y = table.pop(target)
    found = sh.diagnose(sh.Ridge(), table, y)
    remedy = found.remedy
    assert found.verdict == "underfit" and f"Add splines for {remedy.splines[0]}" in str(found)
    better = sh.Ridge(interactions=remedy.terms, splines=remedy.splines).fit(table, y)
    assert 1 - better.cv_.mean.min() / found.held_out_error > remedy.gain / 2


def test_the_learning_curve_shows_the_gain_that_is_quoted_for_more_rows():
    X, y = linear(8000, 200)
    found = sh.diagnose(sh.Ridge(), X, y + np.random.default_rng(1).standard_t(3, 8000))
    (more,), curve = (r for r in found.remedies if r.action == "more rows"), found.learning_curve
    assert more.gain == pytest.approx(1 - curve.held_out[-1] / curve.held_out[-2])


def test_ridge_that_can_only_shrink_everything_is_told_of_the_lasso():
    found = sh.diagnose(sh.Ridge(), *linear(100, 2000, noise=0.3))
    assert found.training_error > 0.75 * found.held_out_error
    assert (found.verdict, found.remedy.action) == ("overfit", "fewer features")


def test_fewer_features_are_advised_where_no_lam_is_enough():
    found = sh.diagnose(sh.Ridge(), *linear(80, 200, noise=0.3))
    assert (found.verdict, found.remedy.action, found.remedy.degree) == ("overfit", "fewer features", None)
    found = sh.diagnose(sh.Ridge(degree=4), *linear(80, 4, noise=0.3))
    assert (found.verdict, found.remedy.action, found.remedy.degree) == ("overfit", "fewer features", 1)


def test_a_fold_chooses_and_builds_its_terms_without_its_held_out_rows(monkeypatch):
    X, y = curved(100)
    table, seen, build = pd.DataFrame(X).add_prefix("c"), [], probes._with_columns
    table.iloc[::7, 0] = np.nan

    def watched(*arguments):
        data = build(*arguments)
        seen.append(data.matrix.X[:80])
        return data

    monkeypatch.setattr(probes, "_with_columns", watched)
    model = sh.Ridge(cv=[(np.arange(80), np.arange(80, 100))])
    sh.diagnose(model, table, y)
    table.iloc[80:, :2] += 0.01
    sh.diagnose(model, table, y)
    np.testing.assert_allclose(*seen, atol=1e-12)


def test_separable_classes_with_no_penalty_overfit():
    X, y = linear(60, 30)
    assert sh.diagnose(sh.LogisticRegression(0), X, y > 0).verdict == "overfit"


def test_more_features_than_rows_with_no_penalty_overfit():
    found = sh.diagnose(sh.Lasso(0), *linear(50, 70))
    assert found.verdict == "overfit"
    assert np.isfinite([found.held_out_error, found.variance, *found.learning_curve.held_out]).all()


def test_a_fitted_model_gets_the_same_diagnosis_and_none_is_changed():
    X, y = curved()
    model = sh.Lasso(0.05)
    before = sh.diagnose(model, X, y).to_dict()
    assert not hasattr(model, "coef_")
    assert sh.diagnose(model.fit(X, y), X, y).to_dict() == before


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_do_not_matter(unit):
    X, y = curved()
    ours, scaled = sh.diagnose(sh.Lasso(), X, y), sh.diagnose(sh.Lasso(), X * unit + 1e3 * unit, y * unit)
    assert scaled.remedy.terms == ours.remedy.terms
    assert scaled.remedy.gain == pytest.approx(ours.remedy.gain, abs=1e-3)


def test_rows_of_no_weight_do_not_count():
    X, y = linear(400)
    y[:200] += 5 * X[:200, 0] ** 2
    assert sh.diagnose(sh.Ridge(), X, y).verdict == "underfit"
    assert sh.diagnose(sh.Ridge(), X, y, sample_weight=np.arange(400) >= 200).verdict == "good"


def test_groups_keep_a_model_from_being_tested_on_near_copies_of_its_rows():
    X, y = (np.repeat(values, 8, 0) for values in linear(40, 30))
    y = y + 0.01 * np.random.default_rng(0).normal(size=320)  # Exact copies would share a fold anyway.
    found = sh.diagnose(sh.Ridge(1e-5), X, y, groups=np.arange(320) // 8)
    assert found.verdict == "overfit" and found.learning_curve.held_out.min() > 1
    assert sh.diagnose(sh.Ridge(1e-5), X, y).held_out_error < 0.5


def test_copies_within_a_group_do_not_make_a_gain_look_surer():
    (X, y), ids = linear(40, 10, noise=2), np.arange(40)

    def remedy(copies):
        groups = ids.repeat(copies)
        folds = [(np.flatnonzero(groups % 5 != k), np.flatnonzero(groups % 5 == k)) for k in range(5)]
        found = sh.diagnose(sh.Ridge(1e-4, cv=folds), X[groups], y[groups], groups=groups)
        return next(remedy for remedy in found.remedies if remedy.action == "raise lam")

    assert remedy(9).se == pytest.approx(remedy(1).se, rel=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        sh.Ridge(cv="loo"),
        sh.Ridge(cv="time"),
        sh.Ridge(cv=2),
        sh.Ridge("evidence"),
        sh.Ridge(0.1, solver="lbfgs"),
        sh.Lasso(budget=3),
        sh.ElasticNet(standardize=False, fit_intercept=False),
        sh.Lasso(penalty_factor=[0, 1, 1, np.inf]),
        sh.LogisticRegression(l1_ratio=1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.float32, sp.csr_array])
def test_every_kind_of_model_is_told_of_the_product(model, form):
    X, y = curved()
    y = np.digitize(y, [-1, 1]) if isinstance(model, sh.LogisticRegression) else y
    found = sh.diagnose(model, form(X), y)
    assert (found.verdict, found.remedy.terms[0]) == ("underfit", "x0*x1")


def test_what_a_model_already_has_is_not_missed():
    X, y = curved()
    product = 2 * X[:, 0] * X[:, 1]
    assert sh.diagnose(sh.Ridge(degree="cv"), X, y).verdict == "good"
    assert sh.diagnose(sh.Ridge(interactions=["x0*x1"]), X, y).verdict == "good"
    assert sh.diagnose(sh.Ridge(), X, y, offset=product).verdict == "good"
    assert sh.diagnose(sh.LogisticRegression(), X, y > 0, offset=1.7 * product).verdict == "good"
    assert sh.diagnose(sh.Ridge(degree=2, penalty_factor=np.ones(14)), X, y).verdict == "good"


@pytest.mark.parametrize("case", ["constant y", "constant X", "exact", "three rows", "rare class"])
def test_degenerate_data_gets_a_verdict(case):
    X, y = linear(3 if case == "three rows" else 100)
    X = 0 * X + 0.1 if case == "constant X" else X
    y = {"constant y": 0 * y + 3, "exact": X[:, 0], "rare class": np.arange(len(y)) < 3}.get(case, y)
    found = sh.diagnose((sh.LogisticRegression if case == "rare class" else sh.Lasso)(), X, y)
    assert found.verdict in {"exact": ["good"], "three rows": ["good", "no signal"]}.get(case, ["no signal"])


def test_a_coin_flip_is_said_to_be_unpredicted():
    rng = np.random.default_rng(0)
    found = sh.diagnose(sh.LogisticRegression(), rng.normal(size=(500, 5)), rng.random(500) < 0.5)
    assert found.verdict == "no signal" and "nothing is predicted" in str(found)


def test_it_reads_as_text_and_as_json():
    X, y = curved()
    found = sh.diagnose(sh.Ridge(), pd.DataFrame(X, columns=["a\x1b[2J", "b", "c", "d"]), y)
    assert "Raise the degree to 2, for terms such as a\\x1b[2J*b" in str(found)
    values = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert values["remedy"]["terms"] == ["a\x1b[2J*b"]
    assert values["learning_curve"]["x"][-1] == 270
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.parametrize("model", [sh.Ridge, linear_model.Ridge(), None])
def test_only_an_estimator_of_ours_is_taken(model):
    with pytest.raises(sh.InputError, match="takes a shrinkage estimator"):
        sh.diagnose(model, *linear())
