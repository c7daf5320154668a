"""Steps for wide least squares with a group penalty, by the alternating direction method of multipliers.

It alternates x = (H + ρ)⁻¹(…), the loss's part, with z = prox(…), the penalty's. The inverse comes
from one matrix of rows × rows, and takes out the correlations that slow a gradient method.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.penalty import GroupPenalty
from shrinkage.solvers.steps import Stepper, Subproblem

_MOST_ITERATIONS = 300
_OVERSHOOT = 1.8
# ρ over the penalty's mean curvature, and its cap. Much below this, z is slow to settle its zeros.
_RHO = 1.5


class SplittingSteps(Stepper):
    """It works in root·θ, where each group's penalty is a plain norm."""

    def __init__(self, sub: Subproblem, penalty: GroupPenalty) -> None:
        self.sub, self.penalty = sub, penalty
        self.root, self.least = np.sqrt(penalty.metric[0]), penalty.metric[1]
        self.Z = sub.block.rows(np.arange(sub.block.shape[0]))
        self.Z *= np.sqrt(sub.loss.weights[:, None])
        self.Z /= self.root.astype(self.Z.dtype)
        self.rho = 0.0

    def _invert(self, theta: Array, lam: float) -> None:
        sizes = np.sqrt(self.penalty.layout.sums((theta * self.penalty.l1) ** 2))
        bend = lam * np.median(self.least) / sizes[sizes > 0].mean() if sizes.any() else 1.0
        self.rho = _RHO * float(np.clip(bend, 1e-4, 1))
        kernel = self.Z @ self.Z.T + self.rho * np.eye(len(self.Z), dtype=self.Z.dtype)
        self.solved = np.linalg.inv(kernel) @ self.Z

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        lams, dtype, layout = self.sub.lams[lanes], self.Z.dtype, self.penalty.layout
        if not self.rho:
            self._invert(theta[len(lanes) // 2], lams[len(lanes) // 2])
        starts, pulls = (theta * self.root).astype(dtype), (gradient / self.root / self.rho).astype(dtype)
        steps = (lams / self.rho)[:, None] * self.least
        bars = (steps / np.sqrt(self.least) * (layout.sums(~self.penalty.free[None]) > 0)).astype(dtype)
        damping = (1 / (1 + steps * self.penalty.ridge)).astype(dtype)

        def iterate(run: slice) -> Array:
            start, enough = starts[run], None
            v, fixed = start + pulls[run], pulls[run] - start
            for _ in range(_MOST_ITERATIONS):
                threads.checkpoint()
                kept = np.maximum(1 - bars[run] / np.maximum(np.sqrt(layout.sums(v * v)), 1e-30), 0)
                z = v * layout.spread(kept * damping[run], v.shape)
                right = (2 * z - v + fixed).reshape(-1, v.shape[2])
                right -= (right @ self.Z.T) @ self.solved
                move = right.reshape(v.shape) + (start - z)
                v += _OVERSHOOT * move
                moved = np.abs(move).max((1, 2))
                enough = moved * np.maximum(reduction[run], 1e-4) if enough is None else enough
                if (moved <= enough).all():
                    break
            return z

        halves = threads.slices(len(lanes), 8 if theta.shape[1] > 1 else 16)
        return np.concatenate(threads.each(iterate, halves)) / self.root
