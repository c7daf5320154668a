"""Cox's loss Σ_t ω_t·log S_t − Σ_i w_i·y_i·η_i, measured from the saturated model's.

There is a term t for each event. S_t is Σ w·e^η over its risk set; by Efron's rule the l-th of d
tied events leaves out l/d of their own sum. ω_t is the mean weight of the tied events.

It is apart from `cox` because it needs the kernels, which prediction must not load.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families.cox import Survival
from shrinkage.kernels import risk_sets
from shrinkage.kernels.lanes import RUN, WIDTH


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
    return sets.loss(eta.reshape(-1, len(weights))).reshape(eta.shape[:-1])


def _plain(values: Array) -> Array:
    """The values in the one type that the kernels are compiled for."""
    return np.require(values, np.float64, ["C", "W"])


class RiskSets:
    """The rows at risk at each event. `events` is a mask, and has no row of zero weight.

    `times` and `strata` are those of each distinct time of an event, and `event_time` is each term's.
    """

    def __init__(self, survival: Survival, events: Array, weights: Array) -> None:
        self.survival, self.events, self.weights = survival, events, weights
        ranks, rows = survival.ranks, np.flatnonzero(events)
        of_events = ranks.stop[rows]
        by_rank = np.bincount(of_events, minlength=len(ranks.times))
        distinct = np.flatnonzero(by_rank > 0)
        self.times, self.strata, ties = ranks.times[distinct], ranks.strata[distinct], by_rank[distinct]
        edges, spare = np.append(0, np.cumsum(ties)), len(rows)
        self.event_time = np.repeat(np.arange(len(ties)), ties)

        tied_weight = np.bincount(of_events, weights[rows], len(by_rank))[distinct].repeat(ties)
        removed = (np.arange(spare) - edges[self.event_time]) / ties.repeat(ties) * survival.efron
        self.omega = tied_weight / ties.repeat(ties)
        self.saturated = self.omega @ np.log(tied_weight * (1 - removed))
        self.event_weights = _plain(weights * events)
        self._weights = risk_sets.Weights(_plain(weights), self.event_weights, self.omega)

        # The last term up to each rank, if it is of the same stratum.
        last = np.cumsum(by_rank) - 1
        in_stratum = np.append(self.strata.repeat(ties), -1)[last] == ranks.strata
        slot = np.where(in_stratum, last, spare).astype(np.uint32)
        stop, start = slot[ranks.stop], slot[ranks.start]
        never = np.flatnonzero(stop == start)  # Adding and subtracting their risk could cost digits.
        stop[never] = start[never] = spare
        stop[rows] = last[of_events] + 1 - by_rank[of_events]
        fresh = np.diff(self.strata, prepend=-1) != 0
        self._slots = risk_sets.Slots(stop, start, edges.astype(np.uint32), fresh, removed)

    def gather(self, x: Array) -> Array:
        """Sums (problems, rows) over the risk set of each term."""
        out = np.empty((len(x), len(self.omega) + 1))
        risk_sets.gather(_plain(x), self._slots, out)
        return out[:, :-1]

    def scatter(self, c: Array) -> Array:
        """The transpose of `gather`: sums (problems, terms) over those at which each row is at risk."""
        slots, out = np.empty((len(c), len(self.omega) + 1)), np.empty((len(c), len(self.weights)))
        slots[:, :-1] = c
        risk_sets.scatter(slots, self._slots, out)
        return out

    def _hazards(self, eta: Array, kept: int, expected: int) -> Hazards:
        """With `risk` and `sums` for `kept` problems, and the expected events for `expected`."""
        n, slots, run = len(self.weights), len(self.omega) + 1, np.ones(RUN)
        out = np.empty(len(eta)), np.empty((kept, n)), np.empty((expected, n)), np.empty((kept, slots))
        scratch = risk_sets.Scratch(np.empty(slots), run, run.reshape(-1, WIDTH))
        risk_sets.hazards(_plain(eta), self._slots, self._weights, scratch, out)
        return Hazards(out[0] - self.saturated, out[1], out[2], out[3][:, :-1])

    def hazards(self, eta: Array) -> Hazards:
        """Evaluates the loss at η, (problems, rows)."""
        return self._hazards(eta, len(eta), len(eta))

    def loss(self, eta: Array) -> Array:
        return self._hazards(eta, 1, 0).loss

    def loss_and_expected(self, eta: Array) -> tuple[Array, Array]:
        found = self._hazards(eta, 1, len(eta))
        return found.loss, found.expected
