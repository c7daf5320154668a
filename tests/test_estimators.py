import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkage as sh

ESTIMATORS = [sh.Ridge(), sh.Lasso(), sh.ElasticNet(), sh.LogisticRegression()]


def sample(estimator=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 5)) * [1, 10, 100, 1, 1]
    y = X[:, 0] - 0.1 * X[:, 1] + rng.normal(size=90)
    return X, np.where(y > 0, "up", "down") if isinstance(estimator, sh.LogisticRegression) else y


LOG_LINK = [
    sh.PoissonRegression(),
    sh.NegativeBinomialRegression(),
    sh.GammaRegression(),
    sh.TweedieRegression(),
]


@parametrize_with_checks(ESTIMATORS + LOG_LINK)
def test_estimators_follow_scikit_learns_rules(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_scores_as_scikit_learns_lasso_does():
    X, y = sample()
    lams = [0.01, 0.1, 1.0]
    ours = GridSearchCV(make_pipeline(StandardScaler(), sh.Lasso()), {"lasso__lam": lams}, cv=3).fit(X, y)
    peer = make_pipeline(StandardScaler(), linear_model.Lasso(tol=1e-12))
    theirs = GridSearchCV(peer, {"lasso__alpha": lams}, cv=3).fit(X, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"])
    assert ours.best_params_["lasso__lam"] == theirs.best_params_["lasso__alpha"]


def test_a_table_with_text_goes_through_cross_val_score():
    X, y = sample()
    table = pd.DataFrame({"a": X[:, 0], "sign": np.where(y > 0, "plus", "minus")})
    assert cross_val_score(sh.Ridge(), table, y, cv=3).mean() > 0.4


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "cv", [KFold(3, shuffle=True, random_state=1), GroupKFold(3)], ids=["rows", "groups"]
)
def test_a_model_with_a_splitter_survives_pickling(estimator, cv):
    X, y = sample(estimator)
    X = pd.DataFrame(X).assign(kind=["a", "b", "c"] * 30)
    groups = np.arange(90) // 9 if isinstance(cv, GroupKFold) else None
    model = clone(estimator).set_params(cv=cv).fit(X, y, groups=groups)
    again = pickle.loads(pickle.dumps(model))
    assert np.array_equal(again.predict(X), model.predict(X))
    assert again.cv_.n_folds == 3
    assert again.summary() == model.summary()


def test_a_log_target_is_fitted_on_the_log_scale_and_predicted_in_its_own_units():
    X, y = sample()
    model = sh.Ridge(lam=0, log_target=True).fit(X, np.exp(y))
    on_log_scale = linear_model.LinearRegression().fit(X, y)
    assert model.coef_ == pytest.approx(on_log_scale.coef_)
    assert model.predict(X) == pytest.approx(np.exp(on_log_scale.predict(X)))


def test_a_log_target_names_the_row_that_is_not_positive():
    with pytest.raises(sh.InputError, match=r"row 2, counting from 0: -1"):
        sh.Lasso(log_target=True).fit(np.eye(4), [1, 2, -1, 3])


def test_the_summary_and_the_report_name_the_target_and_the_features(tmp_path):
    X, y = sample()
    model = sh.Lasso().fit(pd.DataFrame(X, columns=["area", *"bcde"]), pd.Series(y, name="price"))
    model.report(tmp_path / "report.html")
    for text in (model.summary(), (tmp_path / "report.html").read_text()):
        assert "price" in text and "area" in text
    assert model.summary().to_dict()["coefficients"]["area"] == model.coef_[0]


@pytest.mark.parametrize("method", ["report", "save"])
def test_an_unfitted_model_writes_nothing(method, tmp_path):
    with pytest.raises(NotFittedError):
        getattr(sh.Lasso(), method)(tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_importing_the_package_loads_nothing_heavy():
    heavy = {"numpy", "numba", "sklearn", "polars", "matplotlib"}
    code = f"import sys, shrinkage; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_resolves():
    assert all(getattr(sh, name) for name in sh.__all__)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("labels", [None, (" no", " yes"), (False, True), (1, 2)], ids=str)
def test_a_score_leaves_out_the_rows_with_no_target_as_the_fit_did(library, labels):
    x = np.random.default_rng(0).normal(size=(2, 60))
    y = (x[0] + x[1]).tolist() if labels is None else [labels[int(high)] for high in x[0] + x[1] > 0]
    table, target = library.DataFrame({"x": x[0]}), library.Series([None] * 10 + y[10:])
    model = (sh.Ridge if labels is None else sh.LogisticRegression)(0.1).fit(table, target)
    metric = metrics.r2_score if labels is None else metrics.accuracy_score
    assert model.score(table, target) == pytest.approx(metric(y[10:], model.predict(table)[10:].tolist()))
