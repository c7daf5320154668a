"""The predictor-corrector: a path from one compiled loop, which keeps its place between calls."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import continuation, packing
from shrinkage.kernels import quadratic_model as model
from shrinkage.kernels.active_set_loop import Problems
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.one_problem import TILE
from shrinkage.penalties import Structure
from shrinkage.problem.objective import Problem
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.policy import corrector_times


def can_correct(problem: Problem) -> bool:
    """Whether the compiled loop has this loss and penalty."""
    plain = problem.penalty.structure is Structure.ELASTIC_NET
    return plain and problem.loss.family.rowwise and len(problem.loss.y) == 1


class PredictorCorrector:
    """Solves decreasing values in turn. `start` is a θ, in these columns, near the first solution."""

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
        state["pass_time"], state["pair_time"] = corrector_times(design, columns)
        state["run"] = max(1, 128 // m) if dense else padded // TILE
        scratch, sums = (packing.rows_of_lanes(size, np.float32) for size in (TILE if dense else n, m))
        cross = packing.rows_of_lanes(-(-m // WIDTH) * (m + 4), np.float32).reshape(-1, m + 4, WIDTH)
        self.work = model.Workspace(vectors, rows, np.empty(m, np.intp), states, scratch, sums, cross)
        self.buffers = continuation.Buffers(lanes, np.empty(m + 1, np.intp), np.empty(m, np.float32))

        solver = ActiveSet(np.empty((m, m)), *np.zeros((3, m)))
        quadratic = Problems(solver.G, np.zeros((1, m)), np.zeros(1), np.zeros(1), solver.l1, solver.l2)
        self.solver = model.InnerSolver(quadratic, solver.factor, solver.theta, np.zeros((1, m)))

    @property
    def last_lam(self) -> float:
        return float(self.state["last_lam"])

    def solve(self, lams: Array, goal: float) -> Array:
        """θ for as many of the first values as it can finish. `goal` is a gap in the loss's units."""
        self.state["goal"] = 0.7 * goal
        out = np.empty((len(lams), len(self.centre)))
        out = out[: self.kernel(self.Z, self.work, self.solver, self.buffers, lams.copy(), out)]
        out[:, -1] += out @ self.centre
        return out
