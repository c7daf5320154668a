"""One value of `lam` by a solver that the user names, certified like any other solution."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.penalties import Penalty
from shrinkage.problem.data import Data
from shrinkage.problem.objective import Problem
from shrinkage.problem.scaling import Scaling
from shrinkage.solvers.cost_function import Cost
from shrinkage.solvers.gradient_descent import descend
from shrinkage.solvers.policy import Method

# Some seconds on a small problem. A well-conditioned one needs under a hundred.
MAX_ITER = 100_000
# The normal equation's square matrix may have this side: 800 MB, and about a minute to solve.
_MOST_NORMAL = 10_000


@dataclass(frozen=True)
class Solved:
    """One exact solution, with the cost (in the user's units) at the start and after each iteration."""

    solver: PathSolver
    solution: Segment
    costs: Array
    iterations: int
    cut_short: bool = False

    @classmethod
    def directly(cls, solver: PathSolver, solution: Segment, iterations: int = 1) -> "Solved":
        """Records a solution from a solver that keeps no history, so with only the final cost."""
        scaling = solver.scaling
        penalty = scaling.penalty.take(solution.columns).value(solution.theta, solution.lams)
        costs = (solution.losses * solver.null_loss + penalty) * scaling.y_scale**2
        return cls(solver, solution, costs, iterations)


def by_normal_equation(data: Data, lam: float) -> Solved:
    """(XᵀWX + lam·D)θ = XᵀWy, or its equal in the row space where the rows are fewer than the columns."""
    n, p = len(data.everything.rows), data.matrix.shape[1]
    route, side = (Method.ROW_SPACE, n) if p > n and lam > 0 else (Method.MOMENTS, p)
    if side > _MOST_NORMAL:
        raise InputError(
            f"solver='normal' would need a {side:,} by {side:,} matrix (the limit is {_MOST_NORMAL:,}). "
            "Use solver='auto', 'lbfgs' or 'cg'."
        )
    solver = InMemorySolver.on_all_rows(data, route=route)
    return Solved.directly(solver, next(solver.solve(np.array([lam]), 0.0)))


def by_iteration(
    data: Data, lam: float, method: str, learning_rate: float | None, max_iter: int | None
) -> Solved:
    solver = InMemorySolver.on_all_rows(data, route=Method.WORKING_SET)
    if data.family.can_separate:
        # Both refuse separated classes, along which these solvers would creep on with no sign of it.
        solver.null_gradient()
        if lam == 0:
            next(solver.solve(np.zeros(1), 0.0))
    scaling, cost, limit = solver.scaling, Cost(solver.problem, lam), max_iter or MAX_ITER
    if learning_rate:
        units = _textbook_units(data, scaling)
        problem = Problem.on(data, solver.matrix, solver.sample, units)
        with np.errstate(over="ignore", invalid="ignore"):
            descent = descend(Cost(problem, lam), float(learning_rate), limit)
        theta, costs = _from_user(scaling, *units.to_user(cost.columns, descent.theta)), descent.costs
    else:
        if method == "gd":
            descent = descend(cost, None, limit)
        else:
            from shrinkage.solvers.scipy_minimisers import minimise_with_scipy

            descent = minimise_with_scipy(cost, method, limit)
        theta, costs = descent.theta, descent.costs * scaling.y_scale**2
    proof = cost.proof(theta)
    solution = Segment(np.array([lam]), cost.columns, theta[None], proof.gaps, proof.losses, (method,))
    return Solved(solver, solution, costs, len(costs) - 1, descent.cut_short)


def _textbook_units(data: Data, scaling: Scaling) -> Scaling:
    """The textbook's units for a learning rate: y as given, and x as given or as (x − mean)/s."""
    used, centre, scale = scaling.scale > 0, scaling.centre.copy(), 1.0 * (scaling.scale > 0)
    if data.standardize:
        s = scaling.sd if data.rules.scales is None else data.rules.scales(scaling.sd)
        scale[:-1] /= np.where(s > 0, s, 1)
    else:
        centre[:-1] = 0
    ratio, old = scale / np.where(used, scaling.scale, 1) + ~used, scaling.penalty
    penalty = Penalty(old.l1 * ratio * (scaling.y_scale or 1.0), old.l2 * ratio**2, old.l1_ratio)
    return replace(
        scaling, centre=centre, scale=scale, y_centre=0 * scaling.y_centre, y_scale=1.0, penalty=penalty
    )


def _from_user(scaling: Scaling, coefs: Array, intercepts: Array) -> Array:
    """The inverse of `Scaling.to_user`."""
    raw = np.column_stack([coefs, intercepts - scaling.y_centre + coefs @ scaling.centre[:-1]])
    unit = scaling.scale * scaling.y_scale
    return raw / np.where(unit > 0, unit, np.inf)
