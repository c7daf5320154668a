"""What a solution pays for its size: df = trace((H + lam·P)⁺·H), and the evidence's log determinant.

H and P are the Hessians of the loss and of the penalty in the active set. For the lasso df is the rank of the
active set. The determinant is Σ log(1 + d/lam) + log det H_ff, where d is H's spectrum in the metric of the
L2 penalty, and f the free coefficients.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve

from shrinkage.arrays import Array
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.penalties import GroupPenalty
from shrinkage.selection.criteria import search_cost
from shrinkage.selection.information import (
    GRAM_RESOLUTION,
    Information,
    active_set,
    distinct_outputs,
    estimable,
    information,
    require_side,
)
from shrinkage.selection.support_rank import SupportRank


@dataclass(frozen=True)
class Point:
    """One solution, and all that its criterion needs except the dispersion.

    Attributes:
        loss: The mean loss, or for the evidence the objective.
        extra: The evidence's log determinant, or what a relaxed fit pays for its search.
        free_rank: The number of independent unpenalised coefficients of each output.
    """

    solution: Segment
    df: float
    loss: float
    extra: float = 0.0
    free_rank: int = 0

    @property
    def lam(self) -> float:
        return float(self.solution.lams[0])

    @property
    def columns(self) -> Array:
        return self.solution.columns

    @property
    def theta(self) -> Array:
        return self.solution.theta[0]


class Complexity:
    """Measures the solutions of one path. Neighbours often share a Hessian or a support."""

    def __init__(self, solver: PathSolver, for_evidence: bool = False) -> None:
        self.solver, self.for_evidence, self._rank = solver, for_evidence, SupportRank(solver)
        self._last: tuple[Information, Array] | None = None

    def point(self, one: Segment) -> Point:
        """A penalised solution with its degrees of freedom."""
        solver, lam, penalty = self.solver, one.lams[0], self.solver.scaling.penalty
        chosen, loss = active_set(solver, one.columns, one.theta[0], lam), one.losses[0] * solver.null_loss
        if isinstance(penalty, GroupPenalty):
            return Point(one, _group_df(solver, penalty, one, chosen), loss)
        if penalty.l1_ratio == 1:
            return Point(one, _parameter_count(solver, chosen) - self._rank.redundant(chosen), loss)
        chosen, copies = distinct_outputs(solver, chosen)
        local, spectrum = self._spectrum(one, chosen)
        df = copies * (local.free_rank + float((spectrum / (spectrum + lam)).sum()))
        if not self.for_evidence:
            return Point(one, df, loss)
        if lam == 0:
            return Point(one, df, loss, np.inf)
        objective = loss + penalty.take(one.columns).value(one.theta, one.lams)[0]
        log_det = copies * (float(np.log1p(spectrum / lam).sum()) + local.free_log_det)
        return Point(one, df, objective, log_det, local.free_rank)

    def _spectrum(self, one: Segment, chosen: Array) -> tuple[Information, Array]:
        solver, penalty = self.solver, self.solver.scaling.penalty
        if not (solver.data.family.quadratic and self._last and np.array_equal(self._last[0].chosen, chosen)):
            local = information(solver, one.columns, one.theta[0], chosen, penalty.free)
            spectrum = local.spectrum(penalty.l2)
            self._last = local, spectrum[spectrum > 0]
        return self._last

    def relaxed_point(self, penalised: Segment, blended: Segment, blend: float, crowded: bool) -> Point:
        """A blend of a solution and its refit, whose degrees of freedom are blended alike."""
        solver, point = self.solver, self.point(penalised)
        if np.array_equal(penalised.theta, blended.theta):  # There is no refit, or nothing to relax.
            return replace(point, solution=blended)
        used = np.zeros_like(estimable(solver))
        used[penalised.support()] = True
        refitted = active_set(solver, blended.columns, blended.theta[0], 0.0) & used
        df = blend * point.df + (1 - blend) * _parameter_count(solver, refitted)
        # Shrinkage is what pays for the lasso's search. A refit takes back 1 − blend² of that loss.
        candidates = estimable(solver) & ~solver.scaling.penalty.free
        search = search_cost(candidates.sum(), (candidates & used).sum()) if crowded else 0.0
        return Point(blended, df, blended.losses[0] * solver.null_loss, (1 - blend**2) * search)


def degrees_of_freedom(solver: PathSolver, solution: Segment) -> float:
    """The effective degrees of freedom of one penalised solution, the intercept's included."""
    return Complexity(solver).point(solution).df


def _parameter_count(solver: PathSolver, chosen: Array) -> float:
    """The number of these coefficients, less one for each column that all the classes use."""
    spare = chosen.all(0).sum() if solver.data.family.coupled else 0
    return float(chosen.sum() - spare)


def _group_df(solver: PathSolver, penalty: GroupPenalty, one: Segment, chosen: Array) -> float:
    """Returns trace((H + lam·P)⁺·H).

    A group's norm ‖Wθ‖ has the Hessian W·(I − uuᵀ)·W/‖Wθ‖, for u along Wθ.
    """
    at = np.nonzero(chosen)[1]
    if not len(at):
        return 0.0
    require_side(len(at), solver)
    full = np.zeros(chosen.shape)
    full[:, one.columns] = one.theta[0]
    weights, labels = penalty.l1[at], penalty.labels[at]
    weighted, together = weights * full[chosen], labels[:, None] == labels
    norms = np.sqrt(together @ weighted**2)
    norms[norms == 0] = np.inf
    along = weights * weighted / norms**1.5
    of_norms = np.diag(weights**2 / norms) - together * np.outer(along, along)
    P = penalty.norm_weight * of_norms + np.diag(penalty.l2[at])
    H = solver.hessian(one.columns, one.theta[0], chosen)
    # The small ridge makes a direction that neither the data nor the penalty sees count as nothing.
    system = H + one.lams[0] * P + GRAM_RESOLUTION * H.diagonal().max() * np.eye(len(at))
    scale = 1 / np.sqrt(system.diagonal())
    return float(np.trace(solve(scale[:, None] * system * scale, scale[:, None] * H * scale, assume_a="sym")))
