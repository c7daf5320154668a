"""Exact solutions of penalised quadratics on one Gram matrix, each starting from the one before."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels import active_set_loop as kernel

# Operations between two looks for Ctrl-C: about a tenth of a second.
_BUDGET = 3e8


def empty_factor(m: int, box: tuple[Array, Array] | None = None) -> kernel.Factor:
    """The loop's memory for m features, before its first call."""
    state, work = np.zeros(kernel.REFINEMENTS + 1), np.zeros((kernel.ORIGIN + 1, m))
    state[kernel.SIZE] = -1
    work[kernel.LOWER], work[kernel.UPPER] = box or (-np.inf, np.inf)
    return kernel.Factor(np.empty((m, m)), np.zeros(m, np.intp), np.zeros(m), state, work)


class ActiveSet:
    """Minimises θᵀGθ/2 − cᵀθ + a·Σ l1_j |θ_j| + r·Σ l2_j θ_j²/2 in a box. It keeps its factor."""

    def __init__(
        self, G: Array, l1: Array, l2: Array, start: Array, box: tuple[Array, Array] | None = None
    ) -> None:
        self.G, self.l1, self.l2, self.theta = G, l1, l2, start.copy()
        self.factor = empty_factor(len(G), box)

    def idle(self) -> Array:
        """Marks the features that are at zero and outside the factor."""
        idle = self.theta == 0
        idle[self.factor.active[: max(int(self.factor.state[kernel.SIZE]), 0)]] = False
        return idle

    def replace(self, changed: Array, l1: Array, l2: Array, box: tuple[Array, Array], room: int) -> None:
        """Puts new features in the place of idle ones, or after the last, and keeps the factor.

        The arrays cover all the features. The caller fills the `changed` rows and columns of G, which has
        `room` for that many features if it had to grow.
        """
        old, m, (U, active, sign, state, work) = len(self.theta), len(l1), self.factor
        if m > len(self.G):
            G, size = self.G, max(int(state[kernel.SIZE]), 0)
            self.G, grown = np.empty((room, room)), np.empty((room, room))
            self.G[:old, :old], grown[:size, :size] = G[:old, :old], U[:size, :size]
            U, more = grown, room - len(G)
            active, sign, work = (
                np.pad(active, (0, more)),
                np.pad(sign, (0, more)),
                np.pad(work, ((0, 0), (0, more))),
            )
        self.l1, self.l2, self.theta = l1, l2, np.append(self.theta, np.zeros(m - old))
        work[kernel.LOWER, :m], work[kernel.UPPER, :m] = box
        work[kernel.RIDGE, changed] = state[kernel.FACTORED_RIDGE] * l2[changed]
        self.factor = kernel.Factor(U, active, sign, state, work)

    def solve(self, C: Array, a: Array, r: Array, slack: float = 1e-10) -> Array:
        """One row for each (c, a, r). A single row of C serves them all."""
        out, done = np.empty((len(a), len(self.theta))), 0
        r = r * self.l2.any()  # Or the factor would be made again for each new r.
        model = kernel.Problems(self.G, np.ascontiguousarray(C), np.ascontiguousarray(a), r, self.l1, self.l2)
        while done < len(a):
            threads.checkpoint()
            done = kernel.solve(model, self.factor, self.theta, done, slack, _BUDGET, out)
        # Rounding can make it diverge on a singular G. The certificate will then ask for better.
        return out if np.isfinite(out).all() else np.zeros_like(out)
