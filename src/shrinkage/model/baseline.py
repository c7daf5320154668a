"""A Cox model's baseline hazard H₀(t) = Σ ω/S over the events up to t: S(t) = exp(−H₀(t)·e^η)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.families.cox import events_up_to
from shrinkage.targets.observations import Observations
from shrinkage.targets.survival import read_strata

if TYPE_CHECKING:
    from shrinkage.problem.data import Data


@dataclass(frozen=True, eq=False)
class Baseline:
    """One stratum's cumulative hazard where every feature is 0.

    Attributes:
        stratum: Its label as text; None if the model has no strata.
        times: The times of its events, rising.
        log_hazard: At each. A logarithm, because a row of zeros can lie very far from the data.
    """

    stratum: str | None
    times: Array
    log_hazard: Array

    def log_hazard_at(self, times: Array) -> Array:
        return np.append(-np.inf, self.log_hazard)[events_up_to(self.times, times)]

    def is_sound(self) -> bool:
        paired = self.times.ndim == 1 and self.times.shape == self.log_hazard.shape
        return paired and bool((np.diff(self.times) > 0).all())


def baselines(data: "Data", eta: Array, labels: tuple[str, ...]) -> tuple[Baseline, ...]:
    """Breslow's estimate, with Efron's correction if the fit had it. `eta` is for every row."""
    from shrinkage.families.partial_likelihood import RiskSets

    assert data.survival
    rows, weights = data.everything.rows, data.everything.weights
    survival, eta = data.survival.take(rows), eta[rows]
    sets, top = RiskSets(survival, data.y[0, rows] > 0, weights), eta.max()
    sums = np.maximum(sets.gather((weights * np.exp(np.maximum(eta - top, -300)))[None])[0], 1e-150)
    steps = np.bincount(sets.event_time, sets.omega / sums)
    names: tuple[str | None, ...] = labels or (None,)
    edges = np.searchsorted(sets.strata, np.arange(len(names) + 1))
    return tuple(
        Baseline(name, sets.times[first:last], np.log(np.cumsum(steps[first:last])) - top)
        for name, first, last in zip(names, edges, edges[1:], strict=False)
    )


def cumulative_hazard(baseline: tuple[Baseline, ...], times: Array, strata: Array, eta: float) -> Array:
    """H(t) at this η, for each row's time and stratum. NaN for a stratum that has no baseline."""
    hazards = np.full(len(times), np.nan)
    for own in baseline:
        rows = slice(None) if own.stratum is None else strata == own.stratum
        hazards[rows] = np.exp(np.minimum(own.log_hazard_at(times[rows]) + eta, 700))
    return hazards


def checked_times(times: Any) -> Array:
    """The times at which a user asks for survival."""
    times = np.atleast_1d(arrays.as_numbers(times, "times"))
    if times.ndim != 1 or not (times >= 0).all():
        raise InputError("times must be a list of numbers that are not negative or missing.")
    return times


def survival_curves(baseline: tuple[Baseline, ...], eta: Array, times: Any, given: Observations) -> Array:
    """(rows, times): the chance of no event up to and including each time."""
    times = checked_times(times)
    known = {each.stratum: each for each in baseline}
    strata = given.strata
    if (strata is None) != (None in known):
        had = (
            "with strata. Pass strata= for these rows too" if strata is None else "without strata. Omit them"
        )
        raise InputError(f"This model was fitted {had}.")
    labels, codes = read_strata(given, np.ones(len(eta), bool))
    logs = []
    for label in labels or (None,):
        if label not in known:
            raise InputError(f"The stratum {label!r} was not in the training data, so it has no baseline.")
        logs.append(known[label].log_hazard_at(times))
    return np.exp(-np.exp(np.minimum(np.array(logs)[codes] + eta[:, None], 700)))
