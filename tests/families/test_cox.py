"""Times that differ only by rounding are tied, and the loss is the partial likelihood."""

import numpy as np
import pytest
from reference import Objective, make

import shrinkage as sh
from shrinkage.families.cox import Survival, events_up_to
from shrinkage.families.partial_likelihood import RiskSets, cox_loss


@pytest.mark.parametrize("kind", ["cox", "start_stop"])
def test_rounding_in_starts_and_stops_changes_no_fit(kind):
    X, y = make(kind)
    rounded = y.copy()
    origin = np.random.default_rng(0).uniform(40, 80, rounded[:, :-1].shape)
    rounded[:, :-1] = np.abs((y[:, :-1] / 10 + origin) - origin)
    assert len(np.unique(rounded[:, -2])) > len(np.unique(y[:, -2]))
    exact, rough = (sh.fit_path(X, each, "cox", lams=[0]).coefs for each in (y, rounded))
    np.testing.assert_allclose(rough, exact, atol=1e-9)


@pytest.mark.parametrize(
    "stop", [1.7e9 + np.arange(50.0), 1e-12 * np.arange(1, 51), np.geomspace(1e-9, 1e9, 50)]
)
def test_distinct_times_stay_apart_in_any_units(stop):
    np.testing.assert_array_equal(Survival(np.full(50, -np.inf), stop, np.zeros(50, int)).stop, stop)


def test_an_interval_that_is_only_rounding_is_refused():
    with pytest.raises(sh.InputError, match="never at risk"):
        Survival(np.array([0.3, 0.0]), np.array([0.1 + 0.2, 1.0]), np.zeros(2, int))


def test_an_event_counts_at_a_time_that_it_equals_but_for_rounding():
    assert events_up_to(np.array([0.1 + 0.2, 0.5]), np.array([0.299, 0.3, np.inf])).tolist() == [0, 1, 2]


def test_the_loss_of_given_rows_is_the_partial_likelihood():
    X, y = make("start_stop")
    weights, strata = np.random.default_rng(1).integers(0, 3, len(y)), np.arange(len(y)) % 2
    objective = Objective(X, y, "cox", sample_weight=weights, strata=strata)
    found = cox_loss(Survival(y[:, 0], y[:, 1], strata), y[:, 2], weights / weights.sum(), X.T[:2])
    np.testing.assert_allclose(found, [objective.loss(X[:, [j]]) for j in range(2)])


@pytest.mark.parametrize("efron", [True, False])
def test_sums_over_risk_sets_are_those_of_the_table_of_who_is_at_risk(efron):
    rng, n = np.random.default_rng(0), 700
    start, strata, events = rng.integers(0, 60, n), rng.integers(0, 3, n), rng.random(n) < 0.6
    stop, weights, eta = start + rng.integers(1, 90, n), rng.uniform(0.5, 2, n), rng.normal(size=(2, n))
    sets = RiskSets(Survival(start * 1.0, stop * 1.0, strata, efron), events, weights)

    rows = np.flatnonzero(events)[np.lexsort([stop[events], strata[events]])]
    same, time = strata == strata[rows, None], stop[rows, None]
    tied = same & (stop == time) & events
    earlier = np.tril(tied[:, rows], -1).sum(1)
    at_risk = (same & (start < time) & (time <= stop)) - efron * tied * (earlier / tied.sum(1))[:, None]
    np.testing.assert_allclose(sets.gather(eta), eta @ at_risk.T, atol=1e-11)
    np.testing.assert_allclose(sets.scatter(eta[:, rows]), eta[:, rows] @ at_risk, atol=1e-11)
    risk, omega = weights * np.exp(eta), tied @ weights / tied.sum(1)
    np.testing.assert_allclose(sets.hazards(eta).expected, risk * (omega / (risk @ at_risk.T) @ at_risk))
