"""Exact least squares with an L1 term, from a Gram matrix and a factor that are kept from window to window.

Each column has a slot. One that joins the working set takes the slot of one that has left it, or a new
one, and only its own products are computed. The active-set method goes on from its last solution.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.problem.objective import Problem
from shrinkage.solvers.active_set import ActiveSet

# Room for this many times the columns at hand, so that the matrices are seldom copied.
_GROWTH = 1.5
# Limits on the entries, and on the number, of the columns whose products one thread computes at once.
_COPIED, _MOST_AT_ONCE = 1 << 21, 96


class KeptGram:
    """Solves windows of `lam` on working sets that change little. `start` is a θ in the first `columns`."""

    def __init__(self, problem: Problem, columns: Array, block: ColumnBlock, start: Array) -> None:
        self.problem, self.slots, self.last_lam = problem, columns.copy(), np.inf
        loss, penalty = problem.loss, problem.penalty.take(columns)
        self.weighted_y = (loss.y if loss.offset is None else loss.y - loss.offset) * loss.weights
        G = block.gram(loss.weights, np.arange(block.shape[0]))
        self.active_set = ActiveSet(G, penalty.l1, penalty.l2, start, penalty.box)
        self.c = block.tdot(self.weighted_y)

    def assign(self, wanted: Array) -> Array:
        """Gives a slot to each `wanted` column. Returns the slots that have changed."""
        new = np.setdiff1d(wanted, self.slots, assume_unique=True)
        vacant = np.flatnonzero(~np.isin(self.slots, wanted) & self.active_set.idle())[: len(new)]
        changed = np.append(vacant, len(self.slots) + np.arange(len(new) - len(vacant)))
        self.slots = np.append(self.slots, new[len(vacant) :])
        self.slots[vacant] = new[: len(vacant)]
        return changed

    def fill(self, changed: Array, block: ColumnBlock) -> None:
        """Computes the products of the `changed` slots. `block` has the columns of all slots, sorted."""
        (n, m), weights, penalty = (
            block.shape,
            self.problem.loss.weights,
            self.problem.penalty.take(self.slots),
        )
        self.active_set.replace(changed, penalty.l1, penalty.l2, penalty.box, int(_GROWTH * m))
        G, place = self.active_set.G, self.slots.argsort().argsort()
        self.c = block.tdot(self.weighted_y)[:, place]
        changed = changed[place[changed].argsort()]

        def part(run: slice) -> None:
            weighted = block.columns(place[changed[run]]).rows(np.arange(n)).T * weights
            products = block.tdot(weighted[None])[0][:, place]
            G[changed[run], :m] = products

        if len(changed):
            runs = threads.slices(len(changed), max(min(_COPIED // n, _MOST_AT_ONCE), 1))
            threads.each(part, runs, block.entries * len(changed))
            G[:m, changed] = G[changed, :m].T

    def solve(self, lams: Array, slack: float) -> Array:
        """θ for each value, in the sorted columns of all slots."""
        # Values already passed are solved again on the way back up, since each change of support is dear.
        passed = np.count_nonzero(lams >= self.last_lam)
        order = np.append(np.arange(passed)[::-1], np.arange(passed, len(lams)))
        theta = np.empty((len(lams), len(self.slots)))
        theta[order] = self.active_set.solve(self.c, lams[order], lams[order], slack)
        self.last_lam = lams[order[-1]]
        return theta[:, self.slots.argsort()]
