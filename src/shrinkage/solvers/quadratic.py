"""Exact minimisers of Σ_k (θ_kᵀHθ_k/2 − c_kᵀθ_k) + lam·penalty(θ), for any penalty."""

from typing import Protocol

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import Penalty, Structure
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.fista import Fista
from shrinkage.solvers.group_descent import GroupDescent
from shrinkage.solvers.ridge import RidgeSolver

# The share of its penalty by which a gradient may be off in a solution that counts as exact.
EXACT_SLACK = 1e-11
# Enough for ten digits at a condition number of about 1e6.
_MOST_PROXIMAL_STEPS = 20_000


class QuadraticSolver(Protocol):
    """Keeps what it has factored of one H, for any number of right-hand sides."""

    def __init__(self, H: Array, penalty: Penalty) -> None: ...

    def solve(self, C: Array, lams: Array, start: Array, slack: float) -> Array:
        """θ shaped like `start`, (problems, outputs, columns). C has that shape, or a single problem's."""


class LinearSolver:
    """Solves a penalty that is itself quadratic."""

    def __init__(self, H: Array, penalty: Penalty) -> None:
        self.ridge = RidgeSolver(H, penalty.l2)

    def solve(self, C: Array, lams: Array, start: Array, slack: float) -> Array:
        if len(C) < len(lams):
            return self.ridge.solve_each(C[0], lams)
        return self.ridge.solve(C.reshape(-1, C.shape[2]), lams.repeat(C.shape[1])).reshape(C.shape)


class ActiveSetSolver:
    """Solves an elastic net in a box. Only the first start is used: each problem goes on from the last."""

    def __init__(self, H: Array, penalty: Penalty) -> None:
        self.H, self.penalty, self.downward = H, penalty, True
        self.active_set: ActiveSet | None = None
        # If not 0, the multiple of the L2 term in place of each `lam`, so that one factor serves them all.
        self.fixed_ridge = 0.0

    def solve(self, C: Array, lams: Array, start: Array, slack: float) -> Array:
        penalty = self.penalty
        if self.active_set is None:
            self.active_set = ActiveSet(self.H, penalty.l1, penalty.l2, start[0, 0], penalty.box)
        # Every other call takes the problems backwards, from the support that the factor already has.
        order, self.downward = slice(None, None, 1 if self.downward else -1), not self.downward
        ridges = np.full(len(lams), self.fixed_ridge) if self.fixed_ridge else lams[order]
        theta = np.empty(start.shape)
        for k in range(C.shape[1]):
            theta[order, k] = self.active_set.solve(C[order, k], lams[order], ridges, slack)
        return theta


class ProximalSolver:
    """Solves any convex penalty, through its prox alone."""

    def __init__(self, H: Array, penalty: Penalty) -> None:
        self.H, self.penalty = H, penalty

    def solve(self, C: Array, lams: Array, start: Array, slack: float) -> Array:
        fista = Fista(self.penalty, lams, np.full(len(lams), self.H.diagonal().max() or 1.0))
        enough = slack * lams * self.penalty.l1.max() + 1e-14 * np.abs(C).max()
        gradient = C - start @ self.H
        return fista.minimise(
            lambda move: move @ self.H, start, gradient, _MOST_PROXIMAL_STEPS, enough=enough
        )


def solver_for(penalty: Penalty) -> type[QuadraticSolver]:
    """The quickest exact method that the penalty's structure allows."""
    if penalty.smooth:
        return LinearSolver
    if penalty.separable:
        return ActiveSetSolver
    return GroupDescent if penalty.structure is Structure.GROUPS else ProximalSolver


def minimise_quadratic(
    H: Array, C: Array, penalty: Penalty, lams: Array, start: Array, slack: float = EXACT_SLACK
) -> Array:
    """Minimises θᵀHθ/2 − cᵀθ + lam·penalty(θ) for each (c, lam). Neighbouring problems should be alike.

    Args:
        H: (columns, columns) if the outputs share it and do not interact. If they are coupled, as
            classes are, it has the side outputs·columns, one output after another.
        C: (problems, outputs, columns), or (1, outputs, columns) for all. For a Newton step from θ it
            is Hθ minus the loss's gradient.
        lams: One for each problem. At 0 only the penalty's bounds are left.
        start: A warm start inside the bounds, (problems, outputs, columns), the shape of the result.
    """
    shape = start.shape
    if len(H) != shape[2]:
        penalty = penalty.take(np.tile(np.arange(shape[2]), shape[1]))
        C, start = C.reshape(len(C), 1, -1), start.reshape(len(start), 1, -1)
    theta = np.empty(start.shape)
    for own, chosen in ((penalty.at(1.0), lams > 0), (penalty.at(0.0), lams == 0)):
        if not len(at := np.flatnonzero(chosen)):
            continue
        solver = solver_for(own)(H, own)
        for run in threads.slices(len(at), len(at) if own.separable else WIDTH):
            some = at[run]
            theta[some] = solver.solve(C if len(C) == 1 else C[some], lams[some], start[some], slack)
    return theta.reshape(shape)
