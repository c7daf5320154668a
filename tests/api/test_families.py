import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import linear_model, metrics
from sklearn.model_selection import KFold, cross_val_predict

import shrinkage as sh

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))
ETA = X @ [0.6, -0.5, 0, 0.2]
Y = ETA + RNG.normal(size=120)
COUNTS = RNG.poisson(np.exp(ETA))
AMOUNTS = np.exp(ETA) * RNG.gamma(2, size=120)
SURVIVAL = np.column_stack([np.ceil(10 * RNG.exponential(np.exp(-ETA))), RNG.random(120) < 0.7])
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(kind=RNG.choice(list("pqr"), 120))
STRATA = RNG.choice(["north", "south"], 120)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (sh.PoissonRegression(cv=3), COUNTS),
        (sh.NegativeBinomialRegression(0.1), COUNTS),
        (sh.GammaRegression(0.1), AMOUNTS),
        (sh.TweedieRegression(0.1, power=1), COUNTS),
        (sh.CoxRegression(0.1, ties="breslow"), SURVIVAL),
        (sh.Lasso(0.1), pd.DataFrame({"u": Y, "v": ETA})),
        (sh.Lasso(relax=True, nested=True, cv=3, lower=0, scoring="r2"), Y),
        (sh.LogisticRegression(0.02, l1_ratio=1, grouped=True), COUNTS.clip(0, 2)),
    ],
)
def test_every_kind_of_model_survives_its_file(estimator, y, tmp_path):
    estimator.fit(TABLE, y).save(tmp_path / "m.json")
    loaded = sh.load(tmp_path / "m.json")
    assert type(loaded) is type(estimator)
    assert np.array_equal(loaded.predict(TABLE), estimator.predict(TABLE))
    assert (loaded.score(TABLE, y), loaded.nested_) == (estimator.score(TABLE, y), estimator.nested_)


def test_the_tweedie_fit_and_its_score_are_scikit_learns():
    ours = sh.TweedieRegression(0.1, power=1.3, standardize=False).fit(X, COUNTS)
    peer = linear_model.TweedieRegressor(power=1.3, alpha=0.1, tol=1e-10).fit(X, COUNTS)
    assert ours.coef_ == pytest.approx(peer.coef_, abs=1e-5)
    assert ours.score(X, COUNTS) == pytest.approx(peer.score(X, COUNTS), abs=1e-5)


def test_a_poisson_standard_error_is_the_inverse_information():
    model, Z = sh.PoissonRegression(0).fit(X, COUNTS), np.column_stack([np.ones(120), X])
    expected = np.sqrt(np.diag(np.linalg.inv(Z.T * model.predict(X) @ Z)))
    assert model.model_.standard_errors[0] == pytest.approx(expected)


def test_the_dispersion_is_recovered():
    rng = np.random.default_rng(1)
    Z = rng.normal(size=(4000, 2))
    y = rng.poisson(np.exp(1 + Z[:, 0] / 2) * rng.gamma(2, 0.5, 4000))
    assert sh.NegativeBinomialRegression(0.01).fit(Z, y).dispersion_ == pytest.approx(0.5, rel=0.12)


def test_curvature_is_not_taken_for_dispersion_when_the_degree_is_chosen():
    rng = np.random.default_rng(1)
    Z = rng.uniform(-1.5, 1.5, (600, 1))
    y = rng.poisson(np.exp(1 + Z[:, 0] ** 2) * rng.gamma(10, 0.1, 600))
    model = sh.NegativeBinomialRegression(degree="cv", cv=3).fit(Z, y)
    assert (model.degree_, model.dispersion_) == (2, pytest.approx(0.1, rel=0.3))


@pytest.mark.parametrize("cv", [3, KFold(3), "time", [(np.arange(20, 120), np.arange(20))]], ids=type)
def test_a_fold_is_fitted_with_a_dispersion_that_its_held_out_rows_had_no_part_in(cv):
    def predictions(count):
        y = np.where(np.arange(120) == row, count, COUNTS + 1)
        found = sh.cv_path(X, y, "negative_binomial", lams=[0.05], cv=cv)
        return found.path.dispersion, found.held_out.predictions[0, found.held_out.rows == row]

    row = 0 if isinstance(cv, list) else 119
    (usual, before), (raised, after) = predictions(1), predictions(300)
    assert after == pytest.approx(before, rel=1e-12) and len(after) == 1
    assert raised > 5 * usual


@pytest.mark.parametrize("dispersion", [1e-9, 1e-14, 1e-20])
@pytest.mark.parametrize("p", [4, 150])
def test_a_tiny_dispersion_gives_the_poisson_path(dispersion, p):
    Z = np.hstack([X, np.random.default_rng(1).normal(size=(120, p - 4))])
    poisson = sh.fit_path(Z, COUNTS, "poisson", lams=np.geomspace(0.5, 0.05, 20), tol=1e-10)
    path = sh.fit_path(Z, COUNTS, "negative_binomial", lams=poisson.lams, dispersion=dispersion, tol=1e-10)
    assert path.training_error == pytest.approx(poisson.training_error, rel=1e-5)
    assert path.null_error == pytest.approx(poisson.null_error, rel=1e-7)
    assert path.coefs == pytest.approx(poisson.coefs, abs=1e-5)


@pytest.mark.parametrize("features", [X, TABLE])
def test_proportions_are_their_trials_written_out(features):
    trials = np.random.default_rng(1).integers(1, 6, 120)
    wins = np.random.default_rng(2).binomial(trials, 1 / (1 + np.exp(-ETA)))
    short = sh.LogisticRegression(0.05).fit(features, wins / trials, trials=trials)
    both = np.vstack([X, X]) if features is X else pd.concat([TABLE, TABLE])
    long = sh.LogisticRegression(0.05).fit(both, np.repeat([1, 0], 120), np.append(wins, trials - wins))
    assert short.coef_ == pytest.approx(long.coef_, abs=1e-6)


def test_class_weights_are_row_weights_in_the_held_out_error_too():
    y = Y > 1
    ours = sh.LogisticRegression(class_weight="balanced", cv=3).fit(X, y)
    plain = sh.LogisticRegression(cv=3).fit(X, y, 60 / np.bincount(y)[1 * y])
    assert ours.cv_.mean == pytest.approx(plain.cv_.mean)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_survival_curves_are_the_sums_over_risk_sets(ties, tmp_path):
    sh.CoxRegression(0.01, ties=ties).fit(X + 50, SURVIVAL, strata=STRATA).save(tmp_path / "m.json")
    model, (time, event) = sh.load(tmp_path / "m.json"), SURVIVAL.T
    risk, own, hazard = model.predict(X + 50), STRATA[0] == STRATA, 0
    for t in range(1, 8):
        died = own & (time == t) & (event == 1)
        gone = np.arange(died.sum()) / max(died.sum(), 1) * risk[died].sum() * (ties == "efron")
        hazard += (1 / (risk[own & (time >= t)].sum() - gone)).sum()
    curve = model.predict_survival(X[:1] + 50, [0, 7], strata=STRATA[:1])
    assert curve[0] == pytest.approx([1, np.exp(-hazard * risk[0])])


def test_every_form_of_a_survival_target_gives_one_fit():
    time, event = SURVIVAL.T
    structured = np.array(list(zip(event, time, strict=True)), [("dead", bool), ("days", float)])
    forms = structured, pl.DataFrame({"t": time, "e": event > 0}), np.column_stack([0 * time, SURVIVAL])
    for features in X, TABLE:
        expected = sh.CoxRegression(0.1).fit(features, SURVIVAL).coef_
        for y in forms:
            assert sh.CoxRegression(0.1).fit(features, y).coef_ == pytest.approx(expected, abs=1e-7)


def test_bounds_follow_their_columns_when_empty_ones_are_dropped():
    wide = sp.hstack([sp.csc_array((120, 20)), sp.csc_array(X)]).tocsc()
    coef = sh.Lasso(0.01, lower={21: -0.1}, upper={20: 0.2}).fit(wide, Y).coef_
    assert coef[20:22] == pytest.approx([0.2, -0.1])


def test_a_bound_on_a_column_leaves_its_products_free():
    model = sh.Ridge(0, degree=2, lower={0: 0}).fit(X[:, :1], -X[:, 0] - X[:, 0] ** 2)
    assert model.coef_[0] == 0 and model.coef_[1] < -0.5


def test_a_columns_levels_enter_together_however_the_group_is_written():
    forms = "columns", list("abcde"), {"g": ["kind"]}, {"kind": 0}, [0, 1, 2, 3, 4, 4, 4]
    first, *others = (sh.fit_path(TABLE, Y, feature_groups=form).coefs for form in forms)
    assert set((first[:, 4:] != 0).sum(1)) == {0, 3}
    assert all(np.array_equal(first, other) for other in others)


def test_a_list_of_mixes_picks_the_best_on_the_same_folds():
    alone = {mix: sh.cv_path(X, Y, l1_ratio=mix).mean.min() for mix in (0, 0.5, 1)}
    model = sh.ElasticNet(l1_ratio=list(alone), cv=10).fit(X, Y)
    assert (model.l1_ratio_, model.cv_.mean.min()) == (min(alone, key=alone.get), min(alone.values()))


def test_a_scikit_learn_scorer_agrees_with_the_built_in_one():
    y = np.where(Y > 0, "up", "down")
    own, peer = (sh.cv_path(X, y, "binomial", 1, [0.1, 0.01], 3, scoring=s) for s in ("auc", "roc_auc"))
    assert own.mean == pytest.approx(peer.mean)
    scorer = metrics.make_scorer(metrics.mean_absolute_error, greater_is_better=False)
    own, peer = (sh.cv_path(X, Y, lams=[0.1], offset=X[:, 2], scoring=s) for s in ("mae", scorer))
    assert own.mean == pytest.approx(-peer.mean)


def test_a_score_chooses_the_degree_upwards():
    assert sh.Ridge(degree="cv", scoring="r2", cv=3).fit(X[:, :2], X[:, 0] ** 2 + Y / 9).degree_ == 2


def test_nested_error_is_that_of_refitting_by_hand():
    predicted = cross_val_predict(sh.Lasso(cv=KFold(3)), X, Y, cv=KFold(3))
    nested = sh.Lasso(cv=KFold(3), nested=True).fit(X, Y).nested_
    assert nested.mean == pytest.approx(np.mean((Y - predicted) ** 2), rel=1e-6)


def test_predictions_along_the_path_are_those_of_a_fit_there():
    model = sh.Lasso().fit(X, Y)
    assert model.predict(X, lam=0.3) == pytest.approx(sh.Lasso(0.3).fit(X, Y).predict(X), abs=5e-3)
    with pytest.raises(sh.InputError, match="outside the fitted path"):
        model.predict(X, lam=100)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sh.PoissonRegression().fit(X, COUNTS - 1), "y is negative"),
        (lambda: sh.PoissonRegression().fit(TABLE, 0 * COUNTS), "zero in every row"),
        (lambda: sh.PoissonRegression().fit(X, SURVIVAL), "1d array"),
        (lambda: sh.GammaRegression().fit(X, COUNTS), "y is zero"),
        (lambda: sh.CoxRegression().fit(X, SURVIVAL - [5, 0]), "negative time"),
        (lambda: sh.CoxRegression().fit(X, SURVIVAL * [1, 0]), "no events"),
        (lambda: sh.CoxRegression().fit(X, SURVIVAL * [1, 3]), "which of them marks the event"),
        (lambda: sh.CoxRegression().fit(X, Y), r"\(time, event\)"),
        (lambda: sh.Ridge(solver="gd", lower=0).fit(X, Y), "unconstrained"),
        (lambda: sh.Lasso(lower=1, upper=-1).fit(X, Y), "crossed"),
        (lambda: sh.Lasso(lower=1).fit(X, Y), "exclude 0"),
        (lambda: sh.Lasso(feature_groups=[0, 1]).fit(X, Y), "2 labels, but X has 4"),
        (lambda: sh.Lasso(0.001, max_features=1).fit(X, Y), "max_features is 1"),
        (lambda: sh.Lasso(scoring="auc").fit(X, Y), "does not suit"),
        (lambda: sh.Lasso().fit(X, Y, strata=STRATA), "for the cox family"),
        (lambda: sh.Ridge(1, lower=0).fit(X, Y).posterior(), "bounds"),
        (lambda: sh.LogisticRegression().fit(X, COUNTS + 9, trials=9), "more than the trials"),
        (lambda: sh.fit_path(X, Y, power=1.2), "for the tweedie family"),
        (lambda: sh.cost(np.zeros(5), X, SURVIVAL, "cox"), "cox family"),
    ],
)
def test_a_refusal_names_its_cause(call, cause):
    with pytest.raises(sh.InputError, match=cause):
        call()


@pytest.mark.parametrize("levels", [3, 600])
def test_without_a_penalty_an_unseen_level_takes_the_mean_effect(levels, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"town": [f"t{k}" for k in rng.integers(levels, size=4000)]})
    y, weights = rng.normal(size=4000), rng.uniform(1, 2, 4000)
    sh.Ridge(0).fit(table, y, weights).save(tmp_path / "m.json")
    with pytest.warns(sh.DataWarning, match="unseen"):
        predicted = sh.load(tmp_path / "m.json").predict(pd.concat([table, pd.DataFrame({"town": ["new"]})]))
    assert predicted[-1] == pytest.approx(np.average(y, weights=weights))
