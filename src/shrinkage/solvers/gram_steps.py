"""Newton steps from one Hessian that neighbouring `lam` values share, solved exactly.

Each value scales the shared Hessian by the curvature that its last step really met.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Curvature
from shrinkage.kernels.quadratic_model import DAMPING
from shrinkage.problem.objective import hessian
from shrinkage.solvers.policy import hessian_is_cheap
from shrinkage.solvers.quadratic import ActiveSetSolver, QuadraticSolver, solver_for
from shrinkage.solvers.steps import Stepper, Subproblem

# Steps on one Hessian. By then the values still unfinished are far from the one it was made for.
_STALE_AFTER = 4
# A cheap Hessian is renewed once it misjudges a step's change of gradient by this share.
_OUTDATED = 0.02
# A halved step's support can have dependent columns, or some with no curvature, and their factor would be
# all rounding. So the diagonal gains these shares of itself and of its largest entry.
_DEPENDENT, _FLAT = 1e-10, 1e-15


class GramSteps(Stepper):
    """Exact steps. Inside, θ is (problems, parts, size), with a part for each uncoupled output."""

    cheap = True

    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.careful, self.steps = sub, careful, 0
        self.parts = 1 if sub.loss.family.coupled else len(sub.working_set)
        self.at = np.flatnonzero(sub.working_set[0] if self.parts > 1 else sub.working_set)
        self.penalty = sub.penalty.take(self.at % sub.block.shape[1]).at(sub.lams[-1])
        self.exact = sub.loss.family.quadratic and sub.block.dtype == np.float64 and not careful
        self.misled = self.outdated = False
        self.renewable = hessian_is_cheap(sub)
        self.rescale = np.ones(len(sub.lams))
        if self.renewable and not sub.loss.family.quadratic:
            self.curvature = np.empty(sub.block.shape[0], sub.block.dtype)
        self.solver: QuadraticSolver

    def _inside(self, values: Array) -> Array:
        return values.reshape(len(values), self.parts, -1).take(self.at, 2)

    def _times(self, values: Array) -> Array:
        return (values.reshape(-1, len(self.H)) @ self.H).reshape(values.shape)

    def _refresh(self, theta: Array, lam: float) -> None:
        sub, penalty = self.sub, self.penalty
        if self.curvature is None:
            curvature = sub.curvature(theta[None])
        else:
            curvature = Curvature(self.curvature[None, None], sub.loss.weights)
        every_row = self.exact or self.misled or self.steps >= (1 if self.careful else 3) * _STALE_AFTER
        rows, counts = sub.hessian_rows(curvature, sub.block.shape[0] if every_row else len(self.at))
        self.H = hessian(sub.block, curvature, sub.working_set, rows, counts)
        if sub.block.dtype == np.float32:
            self.H.flat[:: len(self.H) + 1] *= 1 + DAMPING
        self.ridge, self.rescale[:] = 0.0, 1
        self.solver = solver_for(penalty)(self.H, penalty)
        if isinstance(self.solver, ActiveSetSolver):
            if not sub.loss.family.quadratic:
                diagonal = self.H.diagonal()
                np.fill_diagonal(self.H, diagonal * (1 + _DEPENDENT) + _FLAT * diagonal.max())
            # The L2 term joins the smooth part, so that one factor serves every value.
            self.ridge = self.solver.fixed_ridge = 0.0 if self.exact else lam

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        lams, inside, middle = self.sub.lams[lanes], self._inside(theta), len(lanes) // 2
        slow = self.careful and self.steps >= 2 * _STALE_AFTER
        stale = self.outdated if self.renewable else self.steps % _STALE_AFTER == 0
        if self.steps == 0 or (not self.sub.loss.family.quadratic and (stale or slow)):
            self._refresh(theta[middle], lams[middle])
        self.steps += 1

        rescale, gradient, shape = self.rescale[lanes], self._inside(gradient), inside.shape
        if self.ridge:
            gradient -= (lams - self.ridge * rescale)[:, None, None] * self.penalty.l2 * inside
        C = gradient / rescale[:, None, None] + self._times(inside)
        solved = self.solver.solve(C, lams / rescale, inside, self.slack)
        out = np.zeros_like(theta)
        out.reshape(*shape[:2], -1)[..., self.at] = solved
        return out

    def observe(self, lanes: Array, step: Array, gradient_change: Array) -> None:
        if not self.steps:
            return
        step, change = self._inside(step), self._inside(gradient_change)
        expected = self._times(step)
        if self.renewable:
            self.outdated = bool(np.linalg.norm(change - expected) > _OUTDATED * np.linalg.norm(expected))
            return
        ridge = (step * step).sum(1) @ self.penalty.l2 if self.ridge else 0.0
        met = (step * change).sum((1, 2)) + self.sub.lams[lanes] * ridge
        modelled = (expected * step).sum((1, 2)) + self.ridge * ridge
        usable = (met > 0) & (modelled > 1e-24 * self.penalty.unit)
        # A sample of rows that missed a direction shows as a step far too long.
        self.misled |= bool((met > 10 * modelled)[usable].any())
        self.rescale[lanes[usable]] = np.clip(met[usable] / modelled[usable], 0.05, 20)
