import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from readable import fitted, table
from scipy.stats import CensoredData, ecdf
from sklearn.metrics import roc_auc_score

import shrinkage as sh
from shrinkage.report.page import render


@pytest.fixture
def ax():
    return Figure().subplots()


def figure_in_legend(ax):
    return float(re.search(r"(-?[.0-9]+)\)$", ax.get_legend().get_texts()[-1].get_text())[1])


@pytest.mark.parametrize("kind", [sh.PoissonRegression, sh.TweedieRegression])
@pytest.mark.parametrize("strength", [0, 0.5])
def test_gains_give_no_credit_for_knowing_the_exposure(kind, strength, ax):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(4000, 2)), rng.uniform(0.01, 1, 4000)
    model = kind(cv=3).fit(X, rng.poisson(2 * years * np.exp(strength * X[:, 0])), exposure=years)
    # A log-normal rate with σ = 0.5 has the Gini erf(σ/2).
    assert figure_in_legend(sh.plot.gains(model, ax)) == pytest.approx(0.276 if strength else 0, abs=0.03)


def test_calibration_shows_what_class_weights_do_to_probabilities(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    chance = 1 / (1 + np.exp(1.5 - X[:, 0]))
    y = rng.random(3000) < chance
    model = sh.LogisticRegression(class_weight="balanced", cv=3).fit(X, y)
    predicted, observed = sh.plot.calibration(model, ax).collections[0].get_offsets().T
    assert observed.mean() == pytest.approx(y.mean()) and (predicted > observed).all()
    said = re.search(r"run up to (\d+) percentage points too high", render(model.model_))
    assert int(said[1]) == pytest.approx(100 * (model.predict_proba(X)[:, 1] - chance).max(), abs=5)
    assert "too high" not in render(sh.LogisticRegression(cv=3).fit(X, y).model_)


def test_a_rare_class_has_its_curve_from_every_row(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 2))
    y = rng.random(30_000) < 0.001 * np.exp(X[:, 0])
    model, every = (sh.LogisticRegression(cv=3, keep_predictions=keep).fit(X, y) for keep in (False, True))
    held_out = every.cv_.held_out
    expected = roc_auc_score(held_out.y, held_out.predictions[every.cv_.index_min])
    assert figure_in_legend(sh.plot.roc(model, ax)) == pytest.approx(expected, abs=1e-3)
    assert "too few to draw" in render(model.model_.without_rows())


def test_survival_by_risk_group_is_each_groups_kaplan_meier_curve(ax):
    rows = table()
    model = sh.CoxRegression(cv=3).fit(rows[["dose", "smoker"]], rows[["time", "died"]])
    risk = model.cv_.held_out.predictions[model.cv_.index_min]
    top = rows[risk > np.quantile(risk, 0.75)]
    theirs = ecdf(CensoredData.right_censored(top.time, ~top.died)).sf
    times, chances = sh.plot.risk_groups(model, ax).lines[-1].get_data()
    np.testing.assert_allclose(chances[::2], theirs.evaluate(times[::2]))


def test_a_true_cox_model_is_calibrated_at_a_horizon(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1)) + 5
    times, ends = rng.exponential(np.exp(5 - X[:, 0])), rng.uniform(0, 3, 4000)
    model = sh.CoxRegression(cv=3).fit(X, np.column_stack([np.minimum(times, ends), times < ends]))
    predicted, observed = sh.plot.calibration(model, ax, time=1).collections[0].get_offsets().T
    assert np.ptp(predicted) > 0.7 and np.abs(predicted - observed).max() < 0.07


def test_a_curve_is_drawn_as_the_ratio_of_predictions(ax):
    model = fitted("cox")
    dose, ratio = sh.plot.effect(model, "dose", ax).lines[-1].get_data()
    hazards = model.predict(table().loc[[0] * len(dose)].assign(dose=dose))
    np.testing.assert_allclose(ratio / ratio[0], hazards / hazards[0])
    assert ax.get_ylabel() == "hazard ratio"


def test_every_level_is_drawn_and_its_label_stays_text(ax):
    X = pd.DataFrame({"town": ["$a^$", "b", "b", "c"] * 5})
    sh.plot.effect(sh.Ridge(0).fit(X, [1, 3, 3, 7] * 5), "town", ax).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$a^$", "b", "c"]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], [-2, 0, 4], atol=1e-9)


@pytest.mark.parametrize("name", ["curved", "targets", "additive"])
def test_each_term_can_be_drawn(name):
    for term in fitted(name).effects().term.unique():
        assert term in sh.plot.effect(fitted(name), term, Figure().subplots()).get_title()


def test_a_term_that_the_model_lacks_is_named(ax):
    with pytest.raises(sh.InputError, match="no effect of 'age'"):
        sh.plot.effect(fitted("empty"), "age", ax)
    with pytest.raises(sh.InputError, match="Did you mean 'dose'"):
        sh.plot.effect(fitted("lasso"), "does", ax)
