"""Cox's loss Σ_t ω_t·log S_t − Σ_i w_i·y_i·η_i, measured from the saturated model's.

There is a term t for each event. S_t is Σ w·e^η over its risk set; by Efron's rule the l-th of d
tied events leaves out l/d of their own sum. ω_t is the mean weight of the tied events.

It is apart from `cox` because it needs the kernels, which prediction must not load.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families.cox import Survival
from shrinkage.kernels import risk_sets

# A row's hazard is at least e to this power of the largest, so that no sum underflows.
_LEAST_EXPONENT = -650.0


class Hazards(NamedTuple):
    """For each problem: the loss; each row's w·e^η and expected events; and each term's S_t.

    `risk` and `sums` are relative to the problem's largest hazard.
    """

    loss: Array
    risk: Array
    expected: Array
    sums: Array


def cox_loss(survival: Survival, events: Array, weights: Array, eta: Array) -> Array:
    """The loss of these rows, for η of shape (..., rows). It is a sum under the weights, not a mean."""
    sets = RiskSets(survival, (events > 0) & (weights > 0), weights)
    return sets.hazards(eta.reshape(-1, len(weights))).loss.reshape(eta.shape[:-1])


def _count_up_to(known: Array, values: Array) -> Array:
    """How many of the sorted `known` are at most each value. Searching in order stays in the cache."""
    order, counts = np.argsort(values), np.empty(len(values), np.intp)
    counts[order] = np.searchsorted(known, values[order], "right")
    return counts


class RiskSets:
    """The rows at risk at each event. `events` is a mask, and has no row of zero weight."""

    def __init__(self, survival: Survival, events: Array, weights: Array) -> None:
        self.survival, self.events, self.weights = survival, events, weights
        times = np.unique(survival.stop[events])
        span = len(times) + 1

        def key(values: Array) -> Array:
            return survival.strata * span + _count_up_to(times, values)

        stops = key(survival.stop)
        self.keys, ties = np.unique(stops[events], return_counts=True)
        self.times, self.strata = times[self.keys % span - 1], self.keys // span
        first, last = (_count_up_to(self.keys, keys) for keys in (key(survival.start), stops))
        time = np.where(events, last - 1, len(ties))
        self.event_time = np.repeat(np.arange(len(ties)), ties)
        tied_weight = np.bincount(time, weights, len(ties) + 1)[self.event_time]
        rank = np.arange(len(self.event_time)) - (np.cumsum(ties) - ties)[self.event_time]
        removed = rank / ties[self.event_time] * survival.efron
        self.omega = tied_weight / ties[self.event_time]
        self.saturated = self.omega @ np.log(tied_weight * (1 - removed))
        by_row = (at.astype(np.uint32) for at in (first, last, time))
        fresh = np.diff(self.strata, prepend=-1) != 0
        self._sets = *by_row, fresh, self.event_time.astype(np.uint32), removed

    def _apply(self, kernel: Any, values: Array, length: int) -> Array:
        out = np.empty((len(values), length))
        kernel(np.ascontiguousarray(values, np.float64), self._sets, np.empty((2, len(self.keys) + 1)), out)
        return out

    def gather(self, x: Array) -> Array:
        """Sums (problems, rows) over the risk set of each term."""
        return self._apply(risk_sets.gather, x, len(self.omega))

    def scatter(self, c: Array) -> Array:
        """The transpose of `gather`: sums (problems, terms) over those at which each row is at risk."""
        return self._apply(risk_sets.scatter, c, len(self.weights))

    def hazards(self, eta: Array) -> Hazards:
        """Evaluates the loss at η, (problems, rows)."""
        shifted = eta - eta.max(1, keepdims=True)
        risk = risk_sets.exp(np.maximum(shifted, _LEAST_EXPONENT, out=shifted))
        risk *= self.weights
        sums = np.maximum(self.gather(risk), 1e-300)
        expected = self.scatter(self.omega / sums)
        expected *= risk
        loss = risk_sets.log(sums) @ self.omega - shifted @ (self.weights * self.events) - self.saturated
        return Hazards(loss, risk, expected, sums)
