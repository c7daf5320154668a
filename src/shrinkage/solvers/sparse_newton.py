"""An elastic net on a sparse matrix, from one compiled loop that keeps its place between values of `lam`."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.sparse import SparseDesign
from shrinkage.kernels import packing, row_terms, sparse_model, sparse_span
from shrinkage.kernels import sparse_newton as kernel
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.sparse_screen import Screen
from shrinkage.penalties import Penalty
from shrinkage.problem.objective import Problem
from shrinkage.solvers.policy import sparse_newton_patience

# Entries read between two looks for Ctrl-C: about a quarter of a second.
_PAUSE = 3e8
# On the way to a distant value, a few steps are taken each time that `lam` falls by this factor.
_STRIDE = 3.0
# The loop's estimate of the gap is nearly the certificate's, so it aims at this share of the goal.
_AIM = 0.95


def _model(problem: Problem, design: SparseDesign, lam: float) -> tuple[sparse_model.Model, Array]:
    """A model with no columns yet, and its rows in rows of 16. Those outside the sample have no weight."""
    (n, p), loss = design.matrix.shape, problem.loss
    padded, sample = (n // WIDTH + 1) * WIDTH, slice(n) if design.all_rows else design.rows
    lanes = packing.rows_of_lanes(sparse_model.ROWS * padded // WIDTH, np.float64)
    rows = lanes.reshape(sparse_model.ROWS, padded)
    rows[sparse_model.Y], rows[sparse_model.Y, sample] = loss.y[0, 0], loss.y[0]
    rows[sparse_model.WEIGHT, sample] = loss.weights
    if loss.offset is not None:
        rows[sparse_model.OFFSET, sample] = loss.offset[0]
    states = np.zeros(1, sparse_model.STATE)
    # The loop begins a value when `lam` changes, so this must differ even from the first one.
    states["lam"], states["reach"] = lam * (1 + 1e-12), np.inf if loss.family.quadratic else kernel.REACH
    # Only the pages that a working set fills are ever given memory.
    most = design.matrix.entries + sparse_model.PADDING * (p + 1)
    entries = tuple(np.empty(most, dtype) for dtype in (np.uint32, np.float32, np.float32))
    singles, (order, listed) = (
        np.zeros((sparse_model.SINGLES, padded), np.float32),
        np.empty((2, p), np.uint32),
    )
    columns, seed = np.empty(p, sparse_model.COLUMN), np.ones(1, np.uint64)
    return sparse_model.Model(columns, entries, rows, singles, order, listed, states, seed), lanes


def _span(model: sparse_model.Model) -> sparse_span.Span:
    memory = sparse_span.MEMORY
    return sparse_span.Span(
        moves=np.zeros(memory, sparse_span.MOVE),
        columns=np.empty((len(model.columns), memory)),
        rows=np.zeros((sparse_span.ROWS, model.rows.shape[1])),
        system=np.empty((memory, memory + 1)),
    )


def _screen(penalty: Penalty, scale: Array, gradient: Array) -> Screen:
    """At first every column that may be used counts as nearby."""
    weights, usable = (penalty.l1 if penalty.l1_ratio == 1 else penalty.l2)[:-1], np.flatnonzero(scale)
    # A free column's error, once the certificate has projected it out, falls on the lightest penalty.
    lightest = weights.min(where=weights > 0, initial=weights.max() or 1.0)
    nearby = np.empty(len(scale), np.uint32)
    nearby[: len(usable)] = usable
    return Screen(
        scale=scale,
        l1=penalty.l1[:-1],
        l2=penalty.l2[:-1],
        inverse_weight=1 / np.where(weights > 0, weights, lightest),
        gradient=gradient[:-1].copy(),
        is_working=np.zeros(len(scale), bool),
        place=np.zeros(len(scale), np.intp),
        nearby=nearby,
        nearby_count=np.array([len(usable)]),
    )


class SparseNewton:
    """Solves decreasing values in turn. `start` and its `gradient` are a solution at `lam`."""

    def __init__(self, problem: Problem, lam: float, start: Array, gradient: Array) -> None:
        design, family, penalty = problem.design, problem.loss.family, problem.penalty
        assert isinstance(design, SparseDesign)
        self.start = start[:-1].copy()
        self.X, centre = design.stored_columns()
        self.centre = (centre * design.scale)[:-1]

        states = np.zeros(1, kernel.STATE)
        state = self.state = states[0]
        state["lasso"], state["quadratic"] = penalty.l1_ratio == 1, family.quadratic
        state["intercept"], state["shape"] = problem.intercept, family.shape
        state["terms"] = row_terms.address_of(family.terms)
        state["noise"] = 1e-13 * max(penalty.unit, problem.null_loss)
        state["bias"] = start[-1] - self.start @ self.centre
        state["loss"] = state["scanned_lam"] = np.inf
        model, lanes = _model(problem, design, lam)
        self.columns, self.model_state = model.columns, model.states[0]
        self.work = model, _span(model), _screen(penalty, design.scale[:-1], gradient), lanes, states

    @property
    def failed(self) -> bool:
        """Whether it gave up on the last value that it returned."""
        return bool(self.state["failed"])

    def _solve(self, lam: float, goal: float) -> None:
        self.state["patience"] = sparse_newton_patience(int(self.model_state["size"]))
        while not kernel.solve(self.X, self.work, self.start, lam, goal, self.model_state["work"] + _PAUSE):
            threads.checkpoint()
        threads.checkpoint()

    def solve(self, lams: Array, goal: float) -> tuple[Array, Array]:
        """The columns in use, and θ in them for each value, up to the first on which it `failed`.

        `goal` is a gap in the loss's units, or 0 for exact solutions.
        """
        used, found = np.append(np.zeros(len(self.centre), bool), True), []
        for lam in lams:
            last = float(self.model_state["lam"])
            stages = round(np.log(last / lam) / np.log(_STRIDE))
            for stage in range(1, stages):
                self._solve(last * (lam / last) ** (stage / stages), kernel.ROUGH)
            self._solve(lam, _AIM * goal)
            working = self.columns[: self.model_state["size"]]
            in_use = np.flatnonzero(working["theta"])
            used[support := working["column"][in_use]] = True
            found.append((support, working["theta"][in_use], self.state["bias"]))
            if self.failed:
                break
        columns, place = np.flatnonzero(used), np.empty(len(used), np.intp)
        place[columns], out = np.arange(len(columns)), np.zeros((len(found), len(columns)))
        for row, (support, values, bias) in zip(out, found, strict=True):
            row[place[support]], row[-1] = values, bias + values @ self.centre[support]
        return columns, out
