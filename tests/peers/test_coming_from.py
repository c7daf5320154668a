"""Each row of the tables in docs/coming-from.md, against stored glmnet values or against scikit-learn."""

import itertools
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from peers.stored import (
    BOUNDS,
    CENSORED,
    COUNTING,
    FACTORS,
    FOLDS,
    LAMS,
    OFFSET,
    STRATA,
    TARGETS,
    THEIRS,
    WEIGHTS,
    D,
    X,
    Y,
)
from scipy.special import expit
from sklearn import datasets, linear_model
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import shrinkage as sh

PAGE = (Path(__file__).parents[2] / "docs" / "coming-from.md").read_text("utf-8")
RECIPES = {"np": np, "pd": pd}
for definition in re.findall(r"^def .*\n(?:(?:    .*)?\n)+", PAGE, re.MULTILINE):
    exec(definition, RECIPES)
CHECKED = set()

TIGHT = {"tol": 1e-10}
RAW = {"standardize": False, **TIGHT}
THEIRS_TIGHT = {"tol": 1e-12, "max_iter": 100_000}
TABLE = pd.DataFrame(
    {"a": D["x.1"], "b": D["x.2"]}
    | {name: [" abc"[code] for code in D[name]] for name in ("class", "stratum")}
)
fit_path = partial(sh.fit_path, lams=LAMS, **TIGHT)
cv_path = partial(sh.cv_path, X, lams=LAMS, cv=FOLDS, **TIGHT)


def checks(*rows):
    """Record which rows a test checks, by their first cells."""
    CHECKED.update(rows)
    return lambda test: test


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=0, atol=1e-4)


def assert_same_path(path, name):
    assert_close(path.coefs, THEIRS[name])
    if "multinomial" not in name:  # Its intercepts are free up to a constant.
        assert_close(path.intercepts, THEIRS[f"{name} intercepts"])


def test_every_row_of_the_page_is_checked():
    bodies = re.findall(r"^\|---.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    assert {
        row.split("|")[1].strip().replace("`", "") for body in bodies for row in body.splitlines()
    } == CHECKED


@checks("glmnet(x, y)", "fit$beta, fit$a0, fit$df")
def test_the_default_path_is_glmnets():
    path = sh.fit_path(X, Y)
    np.testing.assert_allclose(path.lams, THEIRS["grid"], rtol=1e-6)
    np.testing.assert_array_equal(path.n_features, THEIRS["grid df"])
    assert_close(path.coefs[[0, 9, 49]], THEIRS["grid path"])
    assert_close(path.intercepts[[0, 9, 49]], THEIRS["grid path intercepts"])


@checks("cv.glmnet(x, y)", "nfolds, foldid", "cv$cvm, cv$cvsd, cv$lambda.min, cv$lambda.1se")
def test_the_held_out_curve_is_cv_glmnets():
    cv = sh.cv_path(X, Y, cv=FOLDS)
    assert_close([cv.mean, cv.se], [THEIRS["grid cvm"], THEIRS["grid cvsd"]])
    assert_close([cv.lam_min, cv.lam_1se], THEIRS["grid chosen"])
    cv = cv_path(Y, **WEIGHTS)
    assert_close([cv.mean, cv.se], [THEIRS["cv weighted"], THEIRS["cv se weighted"]])
    assert sh.cv_path(X, Y, cv=10).n_folds == 10


@checks("The default model", "predict(cv, x, s = 0.1)")
def test_the_one_standard_error_rule_gives_glmnets_model():
    model = sh.Lasso(lam="1se", cv=FOLDS).fit(X, Y)
    assert_close([model.intercept_, *model.coef_], THEIRS["grid coef 1se"])
    assert_close(model.predict(X[:5], lam=0.1), THEIRS["grid predictions"])
    assert_close(sh.Lasso(cv=FOLDS).fit(X, Y).lam_, THEIRS["grid chosen"][0])


@checks("The default mix")
def test_estimators_named_regression_default_to_ridge():
    assert_close(
        sh.LogisticRegression(LAMS[-1], **TIGHT).fit(X, D["label"]).coef_, THEIRS["binomial ridge"][-6:]
    )
    assert {getattr(sh, name)().l1_ratio for name in sh.__all__ if name.endswith("Regression")} == {0}


@checks("alpha, lambda", "standardize, intercept")
@pytest.mark.parametrize(("standardize", "intercept"), list(itertools.product([True, False], repeat=2)))
def test_the_conversion_of_the_penalty_covers_every_case(standardize, intercept):
    options = {"standardize": standardize, "fit_intercept": intercept, **WEIGHTS}
    flags = f"{standardize} {intercept}".upper()
    offset = 4 * D["offset"]
    for alpha in (0, 0.4, 1):
        convert = partial(
            RECIPES["from_glmnet"],
            lambdas=LAMS,
            alpha=alpha,
            weights=D["weight"],
            standardize=standardize,
            intercept=intercept,
        )
        assert_same_path(
            fit_path(X, Y, offset=offset, **options, **convert(Y - offset)), f"gaussian {alpha} {flags}"
        )
        assert_same_path(
            fit_path(X, TARGETS, "multigaussian", **options, **convert(TARGETS)), f"mgaussian {alpha} {flags}"
        )
    for family, y in {
        "binomial": "label",
        "poisson": "count",
        "multinomial": "class",
        "gamma": "amount",
    }.items():
        assert_same_path(fit_path(X, D[y], family, 0.4, **options), f"{family} 0.4 {flags}")


@checks("weights, offset, newoffset", "predict")
def test_predict_with_an_offset_is_glmnets_response():
    model = sh.PoissonRegression(0.05, l1_ratio=1, **TIGHT).fit(X, D["count"], **WEIGHTS, **OFFSET)
    expected = model.predict(X[:5], offset=D["offset"][:5])
    assert_close([expected, np.log(expected)], [THEIRS["poisson response"], THEIRS["poisson link"]])


@checks("penalty.factor, exclude")
@pytest.mark.parametrize(
    ("name", "arguments", "factors", "excluded"),
    [
        ("factors", [Y], FACTORS, []),
        ("excluded", [Y], np.ones(6), [1, 3]),
        ("excluded with factors", [Y], FACTORS, [1, 3]),
        ("infinite factor", [D["label"], "binomial", 0.5], FACTORS, [3]),
        ("excluded gamma", [D["amount"], "gamma"], FACTORS, [1, 3]),
    ],
)
def test_rescaled_factors_give_glmnets_fit(name, arguments, factors, excluded):
    factors = factors.copy()
    factors[excluded] = np.inf
    assert_same_path(fit_path(X, *arguments, penalty_factor=RECIPES["glmnet_factors"](factors)), name)


@checks("lower.limits, upper.limits")
def test_bounds_are_glmnets_limits():
    assert_same_path(fit_path(X, Y, **BOUNDS), "bounded gaussian")


@checks("dfmax")
def test_max_features_ends_the_path_one_model_before_dfmax():
    np.testing.assert_array_equal(sh.fit_path(X, Y, max_features=3).n_features, THEIRS["dfmax df"][:-1])


@checks("thresh")
def test_tol_bounds_the_distance_from_glmnets_objective():
    def objective(coefs, intercepts):
        loss = ((Y - intercepts[:, None] - coefs @ X.T) ** 2).mean(1) / 2
        return loss + LAMS * np.abs(coefs).sum(1)

    path = fit_path(X, Y, standardize=False, tol=1e-3)
    least = objective(THEIRS["raw lasso"].reshape(3, 6), THEIRS["raw lasso intercepts"])
    assert (objective(path.coefs, path.intercepts) - least <= 1e-3 * Y.var() / 2).all()


@checks("relax = TRUE, gamma = 0.5")
def test_the_relaxed_lasso_is_glmnets():
    assert_same_path(fit_path(X, Y, relax=True), "relaxed gaussian")
    assert_close(fit_path(X, Y, relax=0.25).coefs, THEIRS["blended gaussian"])
    model = sh.Lasso(relax=True, cv=FOLDS).fit(X, Y)
    assert_close([model.intercept_, *model.coef_], THEIRS["relaxed choice"])


@checks('type.measure = "auc", "mae", "class"', "Held-out error for classes")
def test_held_out_scores_convert_to_glmnets_measures():
    classes = partial(cv_path, D["label"], "binomial")
    assert_close(cv_path(Y, scoring="mae").mean, THEIRS["cv mae"])
    assert_close(classes(scoring="auc").mean, THEIRS["cv binomial auc"])
    assert_close(1 - classes(scoring="accuracy").mean, THEIRS["cv binomial class"])
    assert_close(2 * classes(scoring="mae").mean, THEIRS["cv binomial mae"])
    assert_close(2 * classes().mean, THEIRS["cv binomial"])
    assert_close(2 * cv_path(D["class"], "multinomial").mean, THEIRS["cv multinomial"])


@checks("Held-out error for Cox")
def test_the_held_out_error_for_cox_ranks_the_penalties_as_glmnet_does():
    np.testing.assert_array_equal(cv_path(CENSORED, "cox").mean.argsort(), THEIRS["cv cox"].argsort())


@checks("keep = TRUE")
def test_kept_predictions_are_glmnets():
    held_out = cv_path(D["label"], "binomial", keep_predictions=True).held_out
    assert_close(held_out.predictions[:, held_out.rows.argsort()[:5]], expit(THEIRS["kept"]))


@checks("makeX(df)", "model.matrix(~ ., df)[, -1]")
def test_the_same_matrix_gives_glmnets_fit_of_a_table():
    gaps = TABLE.copy()
    gaps.loc[[2, 7], "a"] = gaps.loc[[4, 7], "class"] = np.nan
    for name, matrix in {
        "makeX": pd.get_dummies(TABLE, dtype=float),
        "makeX with gaps": RECIPES["make_x"](gaps),
        "model.matrix": pd.get_dummies(TABLE, dtype=float, drop_first=True),
    }.items():
        assert_same_path(fit_path(matrix, Y, l1_ratio=0.5), name)


LASSO = {"lam": LAMS[-1], "l1_ratio": 1, **TIGHT}
COX_ROW = '"cox" with Surv(time, event) or Surv(start, stop, event)'
# The row, the stored path, the estimator, y, and the other arguments of `fit`.
FAMILIES = [
    ('"gaussian"', "lasso", sh.Lasso(LAMS[-1], **TIGHT), Y, WEIGHTS),
    ('"mgaussian"', "multigaussian", sh.Lasso(LAMS[-1], **TIGHT), TARGETS, WEIGHTS),
    (
        '"binomial"',
        "proportions",
        sh.LogisticRegression(**LASSO),
        D["successes"] / D["trials"],
        {"trials": D["trials"]},
    ),
    (
        '"multinomial"',
        "grouped multinomial",
        sh.LogisticRegression(**LASSO, grouped=True),
        D["class"],
        WEIGHTS,
    ),
    ('"poisson"', "poisson", sh.PoissonRegression(**LASSO), D["count"], WEIGHTS | OFFSET),
    (
        "MASS::negative.binomial(theta)",
        "negative binomial",
        sh.NegativeBinomialRegression(**LASSO, dispersion=1 / 2),
        D["count"],
        OFFSET,
    ),
    ('Gamma("log")', "gamma", sh.GammaRegression(**LASSO), D["amount"], WEIGHTS),
    (
        "statmod::tweedie(p, link.power = 0)",
        "tweedie",
        sh.TweedieRegression(**LASSO, power=1.3),
        D["amount"] * D["event"],
        WEIGHTS,
    ),
    (COX_ROW, "start-stop efron", sh.CoxRegression(**LASSO | {"l1_ratio": 0.6}), COUNTING, OFFSET | STRATA),
    ("Tied times", "default cox", sh.CoxRegression(**LASSO, ties="breslow"), CENSORED, {}),
]


@checks(*(row for row, *_ in FAMILIES))
@pytest.mark.parametrize(
    ("name", "estimator", "y", "more"), [case for _, *case in FAMILIES], ids=[case[1] for case in FAMILIES]
)
def test_each_familys_estimator_gives_glmnets_fit(name, estimator, y, more):
    assert_close(estimator.fit(X, y, **more).coef_, THEIRS[name].reshape(len(LAMS), -1)[-1])


M = D["weight"].sum()
# The row, their estimator, ours, and y.
ESTIMATORS = [
    ("Lasso(alpha=a)", linear_model.Lasso(0.1, **THEIRS_TIGHT), sh.Lasso(0.1, **RAW), Y),
    (
        "positive=True",
        linear_model.Lasso(0.1, positive=True, **THEIRS_TIGHT),
        sh.Lasso(0.1, lower=0, **RAW),
        Y,
    ),
    ("Ridge(alpha=a)", linear_model.Ridge(5), sh.Ridge(5 / M, **RAW), TARGETS),
    ("LinearRegression()", linear_model.LinearRegression(), sh.Ridge(0), Y),
    *[
        (
            "LogisticRegression(C=c)",
            linear_model.LogisticRegression(C=0.3, **THEIRS_TIGHT),
            sh.LogisticRegression(1 / (0.3 * M), **RAW),
            D[y],
        )
        for y in ("label", "class")
    ],
    *[
        (
            "PoissonRegressor(alpha=a)",
            theirs(alpha=0.1, **THEIRS_TIGHT, **more),
            ours(0.1, **RAW, **more),
            D["amount"],
        )
        for theirs, ours, more in [
            (linear_model.PoissonRegressor, sh.PoissonRegression, {}),
            (linear_model.GammaRegressor, sh.GammaRegression, {}),
            (linear_model.TweedieRegressor, sh.TweedieRegression, {"power": 1.3}),
        ]
    ],
]


@checks(*(row for row, *_ in ESTIMATORS))
@pytest.mark.parametrize(
    ("theirs", "ours", "y"), [case for _, *case in ESTIMATORS], ids=[case[0] for case in ESTIMATORS]
)
def test_a_weighted_fit_is_scikit_learns(theirs, ours, y):
    assert_close(ours.fit(X, y, **WEIGHTS).coef_, theirs.fit(X, y, **WEIGHTS).coef_)
    assert_close(ours.predict(X), theirs.predict(X))


@checks("MultiTaskLasso(alpha=a)")
def test_several_targets_give_the_multi_task_lasso():
    theirs = linear_model.MultiTaskLasso(0.1, **THEIRS_TIGHT).fit(X, TARGETS)
    assert_close(sh.Lasso(0.1, **RAW).fit(X, TARGETS).coef_, theirs.coef_)


@checks("make_pipeline(StandardScaler(), LassoCV())")
def test_the_scaling_is_learnt_inside_each_fold():
    ours = sh.Lasso(cv=FOLDS).fit(X, Y)
    pipeline = make_pipeline(StandardScaler(), linear_model.Lasso(**THEIRS_TIGHT))
    near = ours.cv_.lams[ours.cv_.index_min + np.arange(-2, 3)]
    theirs = GridSearchCV(pipeline, {"lasso__alpha": near}, cv=FOLDS, scoring="neg_mean_squared_error").fit(
        X, Y
    )
    assert_close(ours.cv_.mean.min(), -theirs.best_score_)
    assert_close(ours.predict(X), theirs.predict(X))


@checks("alpha_, alphas_, mse_path_")
def test_the_errors_of_each_fold_are_lasso_cvs():
    ours = sh.Lasso(cv=FOLDS, **RAW).fit(X, Y)
    theirs = linear_model.LassoCV(alphas=ours.cv_.lams, cv=FOLDS, **THEIRS_TIGHT).fit(X, Y)
    assert_close(ours.cv_.fold_errors, theirs.mse_path_.T)
    assert_close(ours.lam_, theirs.alpha_)


@checks("ElasticNetCV(l1_ratio=[0.2, 0.9])")
def test_the_mix_is_chosen_as_elastic_net_cv_chooses_it():
    ours = sh.ElasticNet(l1_ratio=[0.2, 0.9], cv=FOLDS, **RAW).fit(X, Y)
    theirs = linear_model.ElasticNetCV(l1_ratio=[0.2, 0.9], alphas=ours.cv_.lams, cv=FOLDS, **THEIRS_TIGHT)
    assert_close(ours.coef_, theirs.fit(X, Y).coef_)


@checks("RidgeCV()")
def test_leave_one_out_errors_are_ridge_cvs():
    ours = sh.Ridge(cv="loo", standardize=False).fit(X, Y)
    theirs = linear_model.RidgeCV(ours.cv_.lams * (len(X) - 1), store_cv_results=True).fit(X, Y)
    assert_close(ours.cv_.mean, theirs.cv_results_.mean(0))


@checks('LogisticRegressionCV(scoring="roc_auc")')
def test_the_held_out_auc_is_scikit_learns():
    ours, y = sh.LogisticRegression(scoring="auc", cv=FOLDS, **RAW).fit(X, D["label"]), D["label"]
    theirs = linear_model.LogisticRegression(C=1 / (ours.lam_ * len(FOLDS[0][0])), **THEIRS_TIGHT)
    assert_close(ours.cv_.mean.max(), cross_val_score(theirs, X, y, cv=FOLDS, scoring="roc_auc").mean())


@checks('LassoLarsIC("bic")')
def test_bic_chooses_the_features_that_lars_does():
    X, y = datasets.load_diabetes(return_X_y=True)
    ours, theirs = sh.Lasso(lam="bic", standardize=False).fit(X, y), linear_model.LassoLarsIC("bic").fit(X, y)
    np.testing.assert_array_equal(np.sign(ours.coef_), np.sign(theirs.coef_))
    assert ours.lam_ == pytest.approx(theirs.alpha_, rel=0.1)  # One step of the grid.


@checks("lasso_path, enet_path")
def test_a_raw_path_without_an_intercept_is_scikit_learns():
    for theirs, mix in (linear_model.lasso_path, {}), (linear_model.enet_path, {"l1_ratio": 0.5}):
        ours = sh.fit_path(X, Y, fit_intercept=False, **RAW, **mix)
        assert_close(ours.coefs, theirs(X, Y, alphas=ours.lams, **THEIRS_TIGHT)[1].T)


@checks("PolynomialFeatures(2)")
def test_degree_two_makes_polynomial_features():
    theirs = make_pipeline(PolynomialFeatures(2), linear_model.Lasso(0.1, **THEIRS_TIGHT)).fit(X, Y)
    assert_close(sh.Lasso(0.1, degree=2, **RAW).fit(X, Y).predict(X), theirs.predict(X))


@checks("OneHotEncoder, SimpleImputer(add_indicator=True)")
def test_a_raw_table_is_encoded_as_scikit_learn_encodes_it():
    table = TABLE.assign(a=TABLE["a"].where(TABLE.index % 9 > 0))
    numbers = SimpleImputer(add_indicator=True).fit_transform(table[["a", "b"]])
    levels = OneHotEncoder(drop="if_binary", sparse_output=False).fit_transform(table[["class", "stratum"]])
    matrix = np.hstack([numbers, levels])
    theirs = linear_model.Ridge(5).fit(matrix, Y)
    assert_close(sh.Ridge(5 / len(Y), **RAW).fit(table, Y).predict(table), theirs.predict(matrix))


@checks("cross_val_score(LassoCV(), X, y)")
def test_the_nested_error_is_close_to_that_of_cross_val_score():
    folds = KFold(5)
    ours = sh.Lasso(nested=True, cv=folds, standardize=False).fit(X, Y).nested_
    theirs = -cross_val_score(linear_model.LassoCV(), X, Y, cv=folds, scoring="neg_mean_squared_error")
    assert ours.mean == pytest.approx(theirs.mean(), rel=0.01)  # The grids differ.
