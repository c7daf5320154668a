"""The constrained form: the least loss with size(θ) ≤ t.

    size = Σ f_j·|s_j θ_j| for the lasso, and Σ f_j·(s_j θ_j)² for ridge.

For the elastic net it is what `lam` multiplies. The size of the penalised solution falls as `lam`
rises, so the multiplier is the root of size(lam) = t, or 0 if there is none.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from shrinkage.errors import InputError
from shrinkage.path.grid import DEEP, automatic_grid
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment

# The ratio between values of `lam` on the way to the root: near enough for a good warm start.
_STRIDE = 4.0
# A size that grows by less than this factor in one stride is levelling off, so the budget may be slack.
_LEVELLING = 1.02
# A loss this near the least, over the null loss, cannot be told from it.
_SAME_LOSS = 1e-13
# The root's precision in log(lam), and so about the relative error of the size.
_PRECISION = 1e-11


class BudgetSearch:
    def __init__(self, solver: PathSolver, budget: float) -> None:
        self.solver, self.budget = solver, budget
        self.solved: dict[float, Segment] = {}

    def size(self, one: Segment) -> float:
        scaling = self.solver.scaling
        value = scaling.penalty.take(one.columns).value(one.theta, np.ones(1))[0] * scaling.y_scale**2
        return float(value) * (2 if scaling.penalty.l1_ratio == 0 else 1)

    def at(self, log_lam: float) -> Segment:
        """The exact solution, starting from the nearest one known."""
        if log_lam not in self.solved:
            lams = np.exp([log_lam])
            nearest = min(self.solved, key=lambda known: abs(known - log_lam), default=None)
            self.solved[log_lam] = (
                next(self.solver.solve(lams, 0.0))
                if nearest is None
                else self.solver.polish(replace(self.solved[nearest], lams=lams))
            )
        return self.solved[log_lam]

    def _excess(self, log_lam: float) -> float:
        """How far the size is over the budget, bounded so that the root finder's steps stay sensible."""
        size = self.size(self.at(log_lam))
        return 2 * size / (size + self.budget) - 1

    def solve(self) -> Segment:
        """The solution, whose `lam` is the multiplier."""
        stride, high = np.log(_STRIDE), float(np.log(automatic_grid(self.solver, DEEP)[0]))
        if self.budget == 0:
            return self.at(high)
        while self._excess(high) > 0:
            high += stride
        unpenalised = None
        while self._excess(low := high - stride) < 0:
            last = self.at(low)
            if unpenalised is None and self.size(last) <= _LEVELLING * self.size(self.at(high)):
                unpenalised = self._unpenalised()
                if unpenalised and self.size(unpenalised) <= self.budget:
                    return unpenalised
            # Of many unpenalised solutions the smallest is the path's limit, which may fit the budget.
            least = unpenalised.losses - unpenalised.gaps if unpenalised else 0.0
            if last.losses[0] - (unpenalised.losses[0] if unpenalised else 0.0) <= _SAME_LOSS:
                return replace(last, lams=np.zeros(1), gaps=np.maximum(last.losses - least, 0))
            if last.gaps[0] > 1e-3 or low < -600:
                raise InputError(
                    f"budget={self.budget:g} is larger than the size of any model that can be computed "
                    f"({self.size(last):.4g}), and there is no unpenalised optimum. Give a smaller budget."
                )
            high = low
        return self.at(brentq(self._excess, low, high, xtol=_PRECISION))

    def _unpenalised(self) -> Segment | None:
        """The solution at lam = 0, or None if the classes are separated."""
        try:
            return next(self.solver.solve(np.zeros(1), 0.0))
        except InputError:
            return None
