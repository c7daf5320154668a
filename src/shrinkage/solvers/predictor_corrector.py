"""The predictor-corrector: a path from one compiled loop, which keeps its place between calls."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import continuation, packing
from shrinkage.kernels import quadratic_model as model
from shrinkage.kernels.active_set_loop import Problems
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.one_problem import TILE
from shrinkage.penalties import Structure
from shrinkage.problem.objective import Problem, Variants
from shrinkage.solvers.active_set import empty_factor
from shrinkage.solvers.policy import corrector_times

# The least gap that passes in float32 can reach.
FLOAT32_GAP = 1e-8
# The loop aims at this share of the goal, since it only estimates its gap.
_MARGIN = 0.7
# A loss that rises by less than this share of its unit may have fallen, in exact arithmetic.
_NOISE = 3e-7
# A pass takes tiles in runs of about this many columns in all, which stay in the first cache.
_RUN_COLUMNS = 128


class _Loop(NamedTuple):
    """The arguments in which the loop keeps its place along one path."""

    work: model.Workspace
    solver: model.InnerSolver
    buffers: continuation.Buffers


def can_correct(problem: Problem) -> bool:
    """Whether the compiled loop has this loss and penalty."""
    plain = problem.penalty.structure is Structure.ELASTIC_NET
    return plain and problem.loss.family.rowwise and len(problem.loss.y) == 1


class PredictorCorrector:
    """Solves decreasing values in turn: for the problem, or for each of its `variants` on one copy of X.

    `start` is a θ in these columns, or one for each variant, near the first solution.
    """

    def __init__(
        self, problem: Problem, columns: Array, start: Array, variants: Variants | None = None
    ) -> None:
        design, loss, lasso = problem.design, problem.loss, problem.penalty.l1_ratio == 1
        weights, l1, l2 = variants or Variants.of(problem)
        (count, n), m = weights.shape, len(columns)
        self.kernel = continuation.compiled_loop(loss.family.terms)
        self.Z, self.centre = design.for_one_problem(columns)

        tiles, groups = -(-n // TILE), -(-m // WIDTH)
        scratch = model.ROWS * tiles * TILE // WIDTH
        sums = scratch + (TILE if design.dense else n)
        cross = sums + m
        length = cross + groups * (m + 4)
        lanes = packing.rows_of_lanes(count * length, np.float32).reshape(count, length, WIDTH)
        rows = lanes[:, :scratch].reshape(count, model.ROWS, -1)
        rows[:, model.Y, :n], rows[:, model.WEIGHT, :n] = loss.y[0], weights
        rows[:, model.Y, n:] = loss.y[0, 0]  # The last tile's spare rows have no weight, but need a valid y.
        if loss.offset is not None:
            rows[:, model.OFFSET, :n] = loss.offset[0]

        vectors = np.zeros((count, model.VECTORS, m))
        vectors[:, model.L1], vectors[:, model.L2] = l1.take(columns, 1), l2.take(columns, 1)
        vectors[:, model.SOLUTION] = start
        vectors[:, model.SOLUTION, -1] -= start @ self.centre
        sizes = vectors[:, model.L1 if lasso else model.L2]
        vectors[:, model.INVERSE_WEIGHT] = 1 / np.where(sizes > 0, sizes, sizes.sum() / sizes.size or 1.0)

        states = self.states = np.zeros(count, model.STATE)
        state = states[0]
        state["stale_cost"], state["contraction"], state["lasso"] = np.inf, 1, lasso
        state["noise"], state["shape"] = _NOISE * problem.penalty.unit, loss.family.shape
        state["pass_time"], state["pair_time"] = corrector_times(design, columns)
        state["run"] = max(1, _RUN_COLUMNS // m) if design.dense else tiles
        if count > 1:
            states[1:] = state

        self.loops = []
        for k, own in enumerate(lanes):
            in_lanes = own[scratch:sums], own[sums:cross], own[cross:].reshape(groups, -1, WIDTH)
            work = model.Workspace(vectors[k], rows[k], np.empty(m, np.intp), states[k : k + 1], *in_lanes)
            buffers = continuation.Buffers(own[:scratch], np.empty(m + 1, np.intp), np.empty(m, np.float32))
            self.loops.append(_Loop(work, _inner_solver(m), buffers))

    def last_lam(self, variant: int = 0) -> float:
        """The last value at which it read the rows, or 0 before the first."""
        return float(self.states[variant]["last_lam"])

    def solve(self, lams: Array, goal: float, variant: int = 0) -> Array:
        """θ for as many of the first values as it can finish. `goal` is a gap in the loss's units."""
        self.states[variant]["goal"] = _MARGIN * goal
        out = np.empty((len(lams), len(self.centre)))
        out = out[: self.kernel(self.Z, *self.loops[variant], lams.copy(), out)]
        out[:, -1] += out @ self.centre
        return out


def _inner_solver(m: int) -> model.InnerSolver:
    own, pair = np.zeros((5, m)), np.zeros(2)
    problems = Problems(np.empty((m, m)), own[:1], pair[:1], pair[1:], own[1], own[2])
    return model.InnerSolver(problems, empty_factor(m), own[3], own[4:])
