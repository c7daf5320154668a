"""An elastic net on a sparse matrix, from one compiled loop that keeps its place between values of `lam`."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.sparse import SparseDesign
from shrinkage.kernels import packing, sparse_loops, sparse_model
from shrinkage.kernels import sparse_newton as kernel
from shrinkage.kernels.lanes import WIDTH
from shrinkage.problem.objective import Problem
from shrinkage.solvers.policy import sparse_newton_patience

# Entries read between two looks for Ctrl-C: about a quarter of a second.
_PAUSE = 3e8
# On the way to a distant value, one Newton step is taken each time that `lam` falls by this factor.
_STRIDE = 3.0
# How far one column may move η at first. The loop adapts it.
_REACH = 30.0
# The loop's estimate of the gap is nearly the certificate's, so it aims at this share of the goal.
_AIM = 0.9


class SparseNewton:
    """Solves decreasing values in turn. `start` and its `gradient` are a solution at `lam`, in all columns.

    It reads the matrix where it lies. Rows outside the sample take part with no weight.
    """

    def __init__(self, problem: Problem, lam: float, start: Array, gradient: Array) -> None:
        design, loss, penalty = problem.design, problem.loss, problem.penalty
        assert isinstance(design, SparseDesign)
        (n, p), self.kernel = design.matrix.shape, kernel.compiled_loop(loss.family.terms)
        self.X, centre = design.stored_columns()
        self.centre = (centre * design.scale)[:-1]

        states = np.zeros(1, kernel.STATE)
        state = self.state = states[0]
        state["lasso"], state["quadratic"] = penalty.l1_ratio == 1, loss.family.quadratic
        state["intercept"], state["shape"] = problem.intercept, loss.family.shape
        state["noise"] = 1e-13 * max(penalty.unit, problem.null_loss)
        state["reach"] = np.inf if loss.family.quadratic else _REACH
        # The loop begins a value when `lam` changes, so this must differ even from the first one.
        state["loss"], state["last_lam"] = np.inf, lam * (1 + 1e-12)
        state["bias"] = start[-1] - start[:-1] @ self.centre

        vectors, weights = np.zeros((kernel.VECTORS, p)), (penalty.l1 if state["lasso"] else penalty.l2)[:-1]
        vectors[kernel.THETA], vectors[kernel.GRADIENT] = start[:-1], gradient[:-1]
        vectors[kernel.L1], vectors[kernel.L2] = penalty.l1[:-1], penalty.l2[:-1]
        vectors[kernel.SCALE] = design.scale[:-1]
        vectors[kernel.INVERSE_WEIGHT] = 1 / np.where(weights > 0, weights, weights.mean() or 1.0)

        padded, own = -(-n // WIDTH) * WIDTH, slice(n) if design.all_rows else design.rows
        lanes = packing.rows_of_lanes(kernel.ROWS * padded // WIDTH, np.float64)
        rows, used = lanes.reshape(kernel.ROWS, padded), np.flatnonzero(start[:-1])
        rows[kernel.Y], rows[kernel.Y, own], rows[kernel.WEIGHT, own] = loss.y[0, 0], loss.y[0], loss.weights
        rows[kernel.ETA, own] = state["bias"] if loss.offset is None else state["bias"] + loss.offset[0]
        if len(used):
            sparse_loops.add_columns(rows[kernel.ETA], self.X, used, start[used] * design.scale[used])
        roots, u, w = np.empty((3, padded), np.float32)
        self.work = kernel.Workspace(vectors, rows, lanes, roots, np.empty(p + 1, np.uint32), states)

        # Only the pages that a working set fills are ever given memory.
        A = (np.empty(design.matrix.entries + 1, dtype) for dtype in (np.uint32, np.float32))
        columns, order = np.empty(p, sparse_model.COLUMN), np.empty(p, np.uint32)
        self.model = sparse_model.Model(
            columns, next(A), next(A), u, w, order, np.zeros(1, sparse_model.STATE), np.ones(1, np.uint64)
        )

    @property
    def failed(self) -> bool:
        """Whether it gave up on the last value that it returned."""
        return bool(self.state["failed"])

    def _support(self) -> Array:
        watched = self.work.watched[: self.state["watched"]]
        return watched[self.work.vectors[kernel.THETA, watched] != 0]

    def _solve(self, lam: float, goal: float) -> None:
        self.state["patience"] = sparse_newton_patience(int(self.state["watched"]))
        spent = self.model.states[0]
        while not self.kernel(self.X, self.work, self.model, lam, goal, spent["work"] + _PAUSE):
            threads.checkpoint()
        threads.checkpoint()

    def solve(self, lams: Array, goal: float) -> tuple[Array, Array]:
        """The columns in use, and θ in them for each value, up to the first on which it `failed`.

        `goal` is a gap in the loss's units, or 0 for exact solutions.
        """
        theta, found = self.work.vectors[kernel.THETA], []
        used = np.append(np.zeros(len(theta), bool), True)
        for lam in lams:
            last = float(self.state["last_lam"])
            stages = round(np.log(last / lam) / np.log(_STRIDE))
            for stage in range(1, stages):
                self._solve(last * (lam / last) ** (stage / stages), kernel.ROUGH)
            self._solve(lam, _AIM * goal)
            used[support := self._support()] = True
            found.append((support, theta[support], self.state["bias"]))
            if self.failed:
                break
        columns = np.flatnonzero(used)
        out = np.zeros((len(found), len(columns)))
        for row, (support, values, bias) in zip(out, found, strict=True):
            row[np.searchsorted(columns, support)], row[-1] = values, bias + values @ self.centre[support]
        return columns, out
