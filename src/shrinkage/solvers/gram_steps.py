"""Newton steps from one Hessian that neighbouring `lam` values share, solved exactly.

Each value scales the shared Hessian by the curvature that its last step really met.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.problem.objective import hessian
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.solvers.steps import Stepper, Subproblem

# Added to a float32 Hessian, relative to its diagonal, to cover its rounding.
_DAMPING = 2e-6
# Steps on one Hessian. By then the values still unfinished are far from the one it was made for.
_STALE_AFTER = 3


class GramSteps(Stepper):
    cheap = True

    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.careful, self.steps = sub, careful, 0
        self.exact = sub.loss.family.quadratic and sub.block.dtype == np.float64 and not careful
        self.at = np.flatnonzero(sub.chosen)
        columns = self.at % sub.block.shape[1]
        self.l1, self.l2 = sub.penalty.l1[columns], sub.penalty.l2[columns]
        self.by_support = sub.penalty.l1_ratio > 0 or not (sub.lams[-1] > 0 and self.l2.any())
        self.stretch = np.ones(len(sub.lams))

    def _refresh(self, theta: Array, lam: float, start: Array) -> None:
        sub = self.sub
        curvature = sub.curvature(theta[None])
        if self.exact or self.steps >= 3 * _STALE_AFTER:
            rows = np.arange(sub.block.shape[0]), 1.0
        else:
            rows = sub.hessian_rows(curvature, len(self.at))
        self.H = hessian(sub.block, curvature, sub.chosen, *rows)
        if sub.block.dtype == np.float32:
            self.H.flat[:: len(self.H) + 1] *= 1 + _DAMPING
        self.ridge, self.stretch[:] = lam, 1
        self.solver = (
            ActiveSet(self.H, self.l1, self.l2, start) if self.by_support else RidgeSolver(self.H, self.l2)
        )

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        lams, flat = self.sub.lams[lanes], theta.reshape(len(lanes), -1).take(self.at, 1)
        gradient = gradient.reshape(len(lanes), -1).take(self.at, 1)
        middle = len(lanes) // 2
        slow = self.careful and self.steps >= 2 * _STALE_AFTER and not self.sub.loss.family.quadratic
        if self.steps % _STALE_AFTER == 0 or slow:
            self._refresh(theta[middle], lams[middle], flat[0])
            self.downward = True
        self.steps += 1

        if isinstance(self.solver, RidgeSolver):
            stretch = self.stretch[lanes]
            solved = self.solver.solve(gradient / stretch[:, None] + flat @ self.H, lams / stretch)
        elif self.exact:
            solved = self.solver.solve(gradient + flat @ self.H, lams, lams)
        else:
            # The L2 term joins the smooth part, so that one factor serves every value.
            stretch, ridge = self.stretch[lanes], self.ridge * self.l2
            C = (gradient - lams[:, None] * self.l2 * flat) / stretch[:, None] + flat @ self.H + ridge * flat
            # Walk back the way we came, from the support that the factor already has.
            order = slice(None, None, 1 if self.downward else -1)
            solved = self.solver.solve(C[order], (lams / stretch)[order], np.full(len(lams), self.ridge))[
                order
            ]
            self.downward = not self.downward
        out = np.zeros_like(theta)
        out.reshape(len(lanes), -1)[:, self.at] = solved
        return out

    def observe(self, lanes: Array, step: Array, gradient_change: Array) -> None:
        if not self.steps:
            return
        step = step.reshape(len(lanes), -1).take(self.at, 1)
        change = gradient_change.reshape(len(lanes), -1).take(self.at, 1)
        ridge = (step * step) @ self.l2 * self.by_support
        met = (step * change).sum(1) + self.sub.lams[lanes] * ridge
        modelled = ((step @ self.H) * step).sum(1) + self.ridge * ridge
        usable = (met > 0) & (modelled > 1e-24)
        self.stretch[lanes[usable]] = np.clip(met[usable] / modelled[usable], 0.05, 20)
