"""Quadratics with a group penalty, on one Gram matrix: block sweeps, and Newton's method where they crawl.

It works in φ = l1·θ, where each group's penalty is a plain norm.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels import group_sweep as kernel
from shrinkage.kernels import packing
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import GroupPenalty, Penalty
from shrinkage.solvers.policy import group_sweeps

# Each step goes this much further than its safe length, which halves the sweeps on correlated columns.
_OVERSHOOT = 1.5
# Rounds of sweeps, with Newton steps between them.
_MOST_ROUNDS = 40
# Newton steps in a row, and the most coefficients that they take.
_NEWTON_STEPS, _MOST_NEWTON = 8, 3000


class GroupDescent:
    """Minimises Σ_k (θ_kᵀGθ_k/2 − c_kᵀθ_k) + lam·penalty(θ), for up to 16 problems at once."""

    def __init__(self, G: Array, penalty: Penalty) -> None:
        assert isinstance(penalty, GroupPenalty)
        self.order, starts, first = penalty.layout.order, penalty.layout.starts, penalty.layout.first
        self.sizes, l1, self.box = np.diff(starts), penalty.l1[self.order], penalty.box
        self.typical = np.median(l1[l1 > 0]) if l1.any() else 1.0
        self.unit = np.where(l1 > 0, l1 / self.typical, 1)
        self.G = G.take(self.order, 0).take(self.order, 1)
        self.G /= self.unit
        self.G /= self.unit[:, None]
        curvature = np.empty(len(self.sizes))
        for size in np.unique(self.sizes):
            members = starts[:-1][self.sizes == size, None] + np.arange(size)
            blocks = self.G[members[:, :, None], members[:, None, :]]
            curvature[self.sizes == size] = np.linalg.eigvalsh(blocks)[:, -1] / _OVERSHOOT
        weights = self.typical * (penalty.l1[first] > 0)
        lower, upper = (bound[self.order] * self.unit for bound in penalty.box)
        self.groups = kernel.Groups(
            starts=starts,
            curvature=np.maximum(curvature, 1e-14 * curvature.max() + 1e-300),
            norm=weights * penalty.norm_weight,
            single=weights * penalty.single_weights[first],
            ridge=penalty.ridge * self.typical**2,
            bounded=np.logical_or.reduceat(np.isfinite(lower) | np.isfinite(upper), starts[:-1]),
            lower=lower,
            upper=upper,
        )

    def solve(self, C: Array, lams: Array, start: Array, slack: float) -> Array:
        """θ, shaped like `start`. A gradient may be off by `slack` of its penalty."""
        (count, outputs, m), groups = start.shape, self.groups
        C, state = np.broadcast_to(C, start.shape).take(self.order, -1) / self.unit, np.zeros((3, WIDTH))
        state[kernel.LAM, :count] = lams
        state[kernel.ENOUGH, :count] = slack * lams * self.typical + 1e-14 * np.abs(C).max()
        packed_C, packed, proposed = (
            packing.zeros(WIDTH, outputs * size, float) for size in (m, m, self.sizes.max())
        )
        packed_C[:count] = C.reshape(count, -1)
        packed[:count] = (start.take(self.order, -1) * self.unit).reshape(count, -1)

        most, affordable = group_sweeps(count, outputs, m)
        for _ in range(_MOST_ROUNDS):
            threads.checkpoint()
            used = np.add.reduceat(packed.reshape(-1, m).any(0), groups.starts[:-1]) > 0
            work = used, np.zeros(2 * m + 1, np.uint32), proposed.T
            if kernel.sweeps(self.G, packed_C.T, groups, packed.T, state, work, most):
                break
            for lane in np.flatnonzero(state[kernel.MOVED] > state[kernel.ENOUGH]) if affordable else ():
                packed[lane] = self._newton(packed[lane].reshape(outputs, m), C[lane], lams[lane]).ravel()

        phi, theta = packed[:count].reshape(start.shape), np.empty_like(start)
        solved = phi / self.unit
        if groups.bounded.any():  # A coefficient on its bound must be exactly there.
            solved = np.where(phi >= groups.upper, np.inf, np.where(phi <= groups.lower, -np.inf, solved))
        theta[..., self.order] = solved
        return np.clip(theta, *self.box) if groups.bounded.any() else theta

    def _newton(self, phi: Array, c: Array, lam: float) -> Array:
        """Newton steps in the groups that are not zero, where the objective is smooth."""
        group, phi = np.repeat(np.arange(len(self.sizes)), self.sizes), phi.copy()
        for _ in range(_NEWTON_STEPS):
            threads.checkpoint()
            columns = np.flatnonzero((np.bincount(group, (phi * phi).sum(0)) > 0)[group])
            if not 0 < len(columns) * len(phi) <= _MOST_NEWTON:
                break
            G = np.kron(np.eye(len(phi)), self.G[np.ix_(columns, columns)])
            x, linear, at = phi[:, columns].ravel(), c[:, columns].ravel(), np.tile(columns, len(phi))
            moved = self._newton_step(G, linear, x, at, group[at], lam)
            phi[:, columns] = moved.reshape(len(phi), -1)
            if np.abs(moved - x).max() <= 1e-13 * np.abs(x).max():
                break
        return phi

    def _newton_step(self, G: Array, c: Array, x: Array, columns: Array, group: Array, lam: float) -> Array:
        """One damped step. x_i is a coefficient of columns[i], in group[i]."""
        weights, single, ridge = (
            lam * self.groups.norm,
            lam * self.groups.single[group],
            lam * self.groups.ridge[group],
        )
        lower, upper = self.groups.lower[columns], self.groups.upper[columns]
        # With an L1 term, a coefficient also stops at zero.
        floor = np.where((single > 0) & (x >= 0), 0, lower)
        ceiling = np.where((single > 0) & (x <= 0), 0, upper)

        def sums(values: Array) -> Array:
            return np.bincount(group, values, len(weights))

        norms = np.sqrt(sums(x * x))
        curvature, direction = weights[group] / norms[group], x / norms[group]
        slope = c - G @ x - ridge * x - single * np.sign(x)
        H = G - (group[:, None] == group) * np.outer(curvature * direction, direction)
        H.flat[:: len(H) + 1] += curvature + ridge + 1e-14 * G.diagonal() + 1e-300
        moving, step = (floor < x) & (x < ceiling), np.zeros(len(x))
        step[moving] = np.linalg.solve(
            H if moving.all() else H[np.ix_(moving, moving)], (slope - curvature * x)[moving]
        )
        for length in 0.5 ** np.arange(30):
            trial = np.clip(x + length * step, floor, ceiling)
            # A group that the step would turn around goes to zero instead.
            trial *= ((sums(trial * x) > 0) | (weights == 0))[group]
            change = trial - x
            growth = sums(change * (trial + x)) / (np.sqrt(sums(trial * trial)) + norms + 1e-300)
            if change @ (G @ change + ridge * change) / 2 + weights @ growth <= slope @ change:
                return trial
        return x
