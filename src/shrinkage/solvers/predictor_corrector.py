"""Candidate solutions along a path, from one compiled loop that keeps its place between calls."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.interfaces import Design
from shrinkage.kernels import continuation, packing
from shrinkage.kernels import quadratic_model as model
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.one_problem import TILE
from shrinkage.penalties import Penalty
from shrinkage.problem.objective import Problem
from shrinkage.solvers.active_set import ActiveSet

# The Hessian and its factor take 16 bytes times the square of this.
_MOST_COLUMNS = 1500
# A call takes no notice of Ctrl-C, and on this much lasts about a second.
_MOST_BYTES = 5e8


def can_follow(problem: Problem) -> bool:
    family = problem.loss.family
    return family.rowwise and len(problem.loss.y) == 1 and type(problem.penalty) is Penalty


def _times(design: Design, columns: Array) -> tuple[float, float]:
    """The nanoseconds for a pass over these columns, and for each entry of a Hessian."""
    n, m, entries = design.shape[0], len(columns), design.entries(columns)
    one_pass = entries * (0.05 if design.dense else 1.0) + 2 * n + 10 * m
    return one_pass, n / 200 if design.dense else entries / m / 30


def follows_quicker(problem: Problem, columns: Array, lams: int) -> bool:
    """Than the Newton loop, for a window of this many values."""
    design, n, m = problem.design, problem.design.shape[0], len(columns)
    if m > _MOST_COLUMNS or 4 * design.entries(columns) > min(1.1 * design.matrix.memory_budget, _MOST_BYTES):
        return False
    one_pass, pair = _times(design, columns)
    if problem.penalty.smooth:  # Every column is a member, and the factor changes with lam.
        return m**3 / 100 < (40 if design.dense else 3) * one_pass
    if design.dense:
        return True
    following = (4 + 2 * lams) * (one_pass + m * m) + (1 + lams / 2) * (m * m * pair + m**3 / 100)
    return following < 150 * one_pass + 750 * n * (lams > 1) + 7e6


class PredictorCorrector:
    """`start` is a θ, in these columns, near the first solution."""

    def __init__(self, problem: Problem, columns: Array, start: Array) -> None:
        design, loss, penalty = problem.design, problem.loss, problem.penalty.take(columns)
        (n, m), self.kernel = (design.shape[0], len(columns)), continuation.compiled_loop(loss.family.terms)
        self.Z, self.centre = design.for_one_problem(columns)
        padded, dense = -(-n // TILE) * TILE, problem.design.dense
        lanes = packing.rows_of_lanes(model.ROWS * padded // WIDTH, np.float32)
        rows = lanes.reshape(model.ROWS, padded)
        rows[model.Y, n:], rows[model.Y, :n], rows[model.WEIGHT, :n] = loss.y[0, 0], loss.y[0], loss.weights
        if loss.offset is not None:
            rows[model.OFFSET, :n] = loss.offset[0]

        vectors, lasso = np.zeros((model.VECTORS, m)), penalty.l1_ratio == 1
        vectors[model.L1], vectors[model.L2], vectors[model.SOLUTION] = penalty.l1, penalty.l2, start
        vectors[model.SOLUTION, -1] -= start @ self.centre
        weights = penalty.l1 if lasso else penalty.l2
        vectors[model.INVERSE_WEIGHT] = 1 / np.where(weights > 0, weights, weights.sum() / m or 1.0)

        states = np.zeros(1, model.STATE)
        state = self.state = states[0]
        state["stale_cost"], state["contraction"], state["lasso"] = np.inf, 1, lasso
        state["noise"], state["shape"] = 3e-7 * penalty.unit, loss.family.shape
        state["pass_time"], state["pair_time"] = _times(design, columns)
        state["run"] = max(1, 128 // m) if dense else padded // TILE
        scratch, sums = (packing.rows_of_lanes(size, np.float32) for size in (TILE if dense else n, m))
        cross = packing.rows_of_lanes(-(-m // WIDTH) * (m + 4), np.float32).reshape(-1, m + 4, WIDTH)
        self.work = vectors, rows, np.empty(m, np.intp), states, scratch, sums, cross
        self.buffers = lanes, np.empty(m + 1, np.intp), np.empty(m, np.float32)

        solver = ActiveSet(np.empty((m, m)), *np.zeros((3, m)))
        quadratic = solver.G, np.zeros((1, m)), np.zeros(1), np.zeros(1), solver.l1, solver.l2
        self.solver = quadratic, solver.factor, solver.theta, np.zeros((1, m))

    @property
    def last_lam(self) -> float:
        return float(self.state["last_lam"])

    def solve(self, lams: Array, goal: float) -> Array:
        """A row for each of the first values, as far as it got. `goal` is a gap, not over the null loss."""
        self.state["goal"] = 0.7 * goal
        out = np.empty((len(lams), len(self.centre)))
        out = out[: self.kernel(self.Z, self.work, self.solver, self.buffers, lams.copy(), out)]
        out[:, -1] += out @ self.centre
        return out
