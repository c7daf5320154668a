"""Quadratics with a group penalty, on one Gram matrix: block sweeps, and Newton's method where they crawl.

It works in φ = l1·θ, where each group's penalty is a plain norm.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels import group_sweep as kernel
from shrinkage.kernels import packing
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import GroupPenalty

# Each step goes this much further than its safe length, which halves the sweeps on correlated columns.
_OVERSHOOT = 1.5
# Rounds of sweeps, with Newton steps between them.
_MOST_ROUNDS = 40
_MOST_NEWTON = 3000


class GroupDescent:
    """Minimises Σ_k (θ_kᵀGθ_k/2 − c_kᵀθ_k) + a·Σ_g ‖l1_g·θ_g‖ + r·Σ l2_j θ_j²/2."""

    def __init__(self, G: Array, penalty: GroupPenalty) -> None:
        self.order, self.starts = penalty.layout.order, penalty.layout.starts
        self.sizes, l1 = np.diff(self.starts), penalty.l1[self.order]
        typical = np.median(l1[l1 > 0]) if l1.any() else 1.0
        self.unit = np.where(l1 > 0, l1 / typical, 1)
        self.threshold, self.ridge = typical * (l1[self.starts[:-1]] > 0), penalty.ridge * typical**2
        self.G = G.take(self.order, 0).take(self.order, 1)
        self.G /= self.unit
        self.G /= self.unit[:, None]
        self.curvature = np.empty(len(self.sizes))
        for size in np.unique(self.sizes):
            members = self.starts[:-1][self.sizes == size, None] + np.arange(size)
            blocks = self.G[members[:, :, None], members[:, None, :]]
            self.curvature[self.sizes == size] = np.linalg.eigvalsh(blocks)[:, -1] / _OVERSHOOT
        self.curvature = np.maximum(self.curvature, 1e-14 * self.curvature.max() + 1e-300)

    def solve(self, C: Array, a: Array, r: Array, start: Array, slack: Array | float) -> Array:
        """For up to 16 problems, shaped like `start`. A gradient may be off by `slack` of its penalty."""
        count, outputs, m = start.shape
        C, state = np.broadcast_to(C, start.shape).take(self.order, -1) / self.unit, np.zeros((4, WIDTH))
        state[kernel.A, :count], state[kernel.R, :count] = a, r
        state[kernel.ENOUGH, :count] = slack * a * self.threshold.max() + 1e-14 * np.abs(C).max()
        packed_C, packed, proposed = (
            packing.zeros(WIDTH, outputs * size, float) for size in (m, m, self.sizes.max())
        )
        packed_C[:count] = C.reshape(count, -1)
        packed[:count] = (start.take(self.order, -1) * self.unit).reshape(count, -1)

        groups = self.starts, self.curvature, self.threshold, self.ridge
        # As many sweeps as cost about the same as a Newton step for each problem.
        most = int(np.clip(count * outputs**2 * m / 10, 200, 5e8 / (outputs * m * m) + 10))
        affordable = most >= count * outputs**2 * m / 10
        for _ in range(_MOST_ROUNDS):
            threads.checkpoint()
            used = np.add.reduceat(packed.reshape(-1, m).any(0), self.starts[:-1]) > 0
            work = used, np.zeros(2 * m + 1, np.uint32), proposed.T
            if kernel.sweeps(self.G, packed_C.T, groups, packed.T, state, work, most):
                break
            for lane in np.flatnonzero(state[kernel.MOVED] > state[kernel.ENOUGH]) if affordable else ():
                packed[lane] = self._newton(
                    packed[lane].reshape(outputs, m), C[lane], a[lane], r[lane]
                ).ravel()
        theta = np.empty_like(start)
        theta[..., self.order] = packed[:count].reshape(start.shape) / self.unit
        return theta

    def _newton(self, phi: Array, c: Array, a: float, r: float) -> Array:
        """Newton steps in the groups that are not zero, where the objective is smooth."""
        group, phi = np.repeat(np.arange(len(self.sizes)), self.sizes), phi.copy()
        for _ in range(8):
            threads.checkpoint()
            columns = np.flatnonzero((np.bincount(group, (phi * phi).sum(0)) > 0)[group])
            if not 0 < len(columns) * len(phi) <= _MOST_NEWTON:
                break
            G, group_of = (
                np.kron(np.eye(len(phi)), self.G[np.ix_(columns, columns)]),
                np.tile(group[columns], len(phi)),
            )
            x, linear = phi[:, columns].ravel(), c[:, columns].ravel()
            moved = _newton_step(G, linear, x, group_of, a * self.threshold, r * self.ridge)
            phi[:, columns] = moved.reshape(len(phi), -1)
            if np.abs(moved - x).max() <= 1e-13 * np.abs(x).max():
                break
        return phi


def _newton_step(G: Array, c: Array, x: Array, group_of: Array, threshold: Array, ridge: Array) -> Array:
    def sums(values: Array) -> Array:
        return np.bincount(group_of, values, len(threshold))

    norms = np.sqrt(sums(x * x))
    norm_curvature, direction, slope = (
        threshold[group_of] / norms[group_of],
        x / norms[group_of],
        c - G @ x - ridge[group_of] * x,
    )
    H = G - (group_of[:, None] == group_of) * np.outer(norm_curvature * direction, direction)
    H.flat[:: len(H) + 1] += norm_curvature + ridge[group_of] + 1e-14 * G.diagonal() + 1e-300
    step = np.linalg.solve(H, slope - norm_curvature * x)
    # A group that the step would turn around goes to zero instead.
    for length in 0.5 ** np.arange(30):
        trial = x + length * step
        trial *= ((sums(trial * x) > 0) | (threshold == 0))[group_of]
        change = trial - x
        growth = sums(change * (trial + x)) / (np.sqrt(sums(trial * trial)) + norms + 1e-300)
        if change @ (G @ change + ridge[group_of] * change) / 2 + threshold @ growth <= slope @ change:
            return trial
    return x
