"""Newton steps from one Hessian that neighbouring `lam` values share, solved exactly.

Each value scales the shared Hessian by the curvature that its last step really met.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.quadratic_model import DAMPING
from shrinkage.penalties import BoundedPenalty, GroupPenalty
from shrinkage.problem.objective import hessian
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.group_descent import GroupDescent
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.solvers.steps import Stepper, Subproblem

# Steps on one Hessian. By then the values still unfinished are far from the one it was made for.
_STALE_AFTER = 4
# A halved step's support can have dependent columns, or some with no curvature, and their factor would be
# all rounding. So the diagonal gains these shares of itself and of its largest entry.
_DEPENDENT, _FLAT = 1e-10, 1e-15


class GramSteps(Stepper):
    """θ is (problems, parts, size) in here: one part, or one for each output if they share the Hessian."""

    cheap = True

    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.careful, self.steps = sub, careful, 0
        self.parts = 1 if sub.loss.family.coupled else len(sub.working_set)
        self.at = np.flatnonzero(sub.working_set[0] if self.parts > 1 else sub.working_set)
        self.penalty = sub.penalty.take(self.at % sub.block.shape[1])
        self.penalised = sub.lams[-1] > 0 and not self.penalty.free.all()
        self.exact = sub.loss.family.quadratic and sub.block.dtype == np.float64 and not careful
        self.misled = False
        self.rescale = np.ones(len(sub.lams))
        self.solver: ActiveSet | GroupDescent | RidgeSolver

    def _inside(self, values: Array) -> Array:
        return values.reshape(len(values), self.parts, -1).take(self.at, 2)

    def _times(self, values: Array) -> Array:
        return (values.reshape(-1, len(self.H)) @ self.H).reshape(values.shape)

    def _refresh(self, theta: Array, lam: float, start: Array) -> None:
        sub, penalty = self.sub, self.penalty
        curvature = sub.curvature(theta[None])
        every_row = self.exact or self.misled or self.steps >= (1 if self.careful else 3) * _STALE_AFTER
        rows, counts = sub.hessian_rows(curvature, sub.block.shape[0] if every_row else len(self.at))
        self.H = hessian(sub.block, curvature, sub.working_set, rows, counts)
        if sub.block.dtype == np.float32:
            self.H.flat[:: len(self.H) + 1] *= 1 + DAMPING
        self.ridge, self.rescale[:], self.downward = 0.0, 1, True
        if penalty.smooth or not (self.penalised or isinstance(penalty, BoundedPenalty)):
            self.solver = RidgeSolver(self.H, penalty.l2 * self.penalised)
        elif self.penalised and isinstance(penalty, GroupPenalty):
            self.solver = GroupDescent(self.H, penalty)
        else:
            if not sub.loss.family.quadratic:
                diagonal = self.H.diagonal()
                np.fill_diagonal(self.H, diagonal * (1 + _DEPENDENT) + _FLAT * diagonal.max())
            self.solver = ActiveSet(self.H, penalty.l1 * self.penalised, penalty.l2, start, penalty.box)
            # The L2 term joins the smooth part, so that one factor serves every value.
            self.ridge = 0.0 if self.exact else lam

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        lams, inside, middle = self.sub.lams[lanes], self._inside(theta), len(lanes) // 2
        slow = self.careful and self.steps >= 2 * _STALE_AFTER
        if self.steps == 0 or (
            not self.sub.loss.family.quadratic and (self.steps % _STALE_AFTER == 0 or slow)
        ):
            self._refresh(theta[middle], lams[middle], inside[0, 0])
        self.steps += 1

        rescale, gradient, shape = self.rescale[lanes], self._inside(gradient), inside.shape
        if self.ridge:
            gradient -= (lams - self.ridge * rescale)[:, None, None] * self.penalty.l2 * inside
        C, a = gradient / rescale[:, None, None] + self._times(inside), lams / rescale
        if isinstance(self.solver, GroupDescent):
            solved = self.solver.solve(C, a, a, inside, self.slack)
        elif isinstance(self.solver, RidgeSolver):
            solved = self.solver.solve(C.reshape(-1, shape[2]), a.repeat(self.parts))
        else:
            # Walk back the way we came, from the support that the factor already has.
            order, self.downward = slice(None, None, 1 if self.downward else -1), not self.downward
            a = a.repeat(self.parts)[order]
            r = np.full(len(a), self.ridge) if self.ridge else a
            solved = self.solver.solve(C.reshape(-1, shape[2])[order], a, r, self.slack)[order]
        out = np.zeros_like(theta)
        out.reshape(*shape[:2], -1)[..., self.at] = solved.reshape(shape)
        return out

    def observe(self, lanes: Array, step: Array, gradient_change: Array) -> None:
        if not self.steps:
            return
        step = self._inside(step)
        ridge = (step * step).sum(1) @ self.penalty.l2 if self.ridge else 0.0
        met = (step * self._inside(gradient_change)).sum((1, 2)) + self.sub.lams[lanes] * ridge
        modelled = (self._times(step) * step).sum((1, 2)) + self.ridge * ridge
        usable = (met > 0) & (modelled > 1e-24 * self.penalty.unit)
        # A sample of rows that missed a direction shows as a step far too long.
        self.misled |= bool((met > 10 * modelled)[usable].any())
        self.rescale[lanes[usable]] = np.clip(met[usable] / modelled[usable], 0.05, 20)
