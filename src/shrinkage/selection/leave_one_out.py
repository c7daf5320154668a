"""Exact leave-one-out for ridge, from the one decomposition that gives its path.

Without row i the penalty stands beside a loss of weight 1 − w_i, so with λ_i = lam·(1 − w_i)

    held-out residual = r_i(λ_i) / (1 − h_i(λ_i)),   h_i(λ) = w_i·z_iᵀ(G + λ·D)⁻¹z_i,

where r(λ) is the residual of the fit on all rows. The columns keep the whole data's scaling.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.kernels.leverage import uneven_sums
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.problem.data import Data
from shrinkage.results import HeldOut
from shrinkage.selection.validator import Plan, Stage, held_out_rows, rows_to_keep
from shrinkage.solvers.policy import Method

_ROWS_AT_ONCE = 1024
# Bytes for each entry of the matrix that is decomposed. With no other route, it may take many memory budgets.
_SQUARE_BYTES, _MOST_BUDGETS = 24, 10
# With more columns than this for each row, the row space is the cheaper to decompose.
_WIDE = 1.5
# A row with 1 − h below this is the only one that some free column has, and cannot be predicted.
_ALONE = 1e-11


class LeaveOneOut:
    """The `Validator` for ridge's leave-one-out."""

    decomposed = True

    def __init__(self, data: Data, plan: Plan) -> None:
        keep, self.n_folds = rows_to_keep(data, plan), len(data.everything.rows)
        rows, p = data.everything.rows, data.matrix.shape[1]
        if _SQUARE_BYTES * min(len(rows), p) ** 2 > _MOST_BUDGETS * data.memory_budget:
            raise InputError(
                f"Leave-one-out on {len(rows):,} rows and {p:,} features needs a matrix too large "
                "to decompose. Use cv=10."
            )
        route = Method.ROW_SPACE if p > _WIDE * len(rows) else Method.MOMENTS
        self.solver = InMemorySolver.on_all_rows(data, route=route)
        self.data, self.keep, self.kept = data, keep[rows], rows[keep[rows]]

    def _residuals(self, lams: Array, run: slice) -> Array:
        """Held-out residuals, (lams, rows), in the solvers' units; NaN where there is none."""
        problem, (ridge, C) = self.solver.decomposed, self.solver.ridge
        (right,), (base,) = ridge.split(C)
        (values, vectors), weights = ridge.spectrum, problem.loss.weights[run]
        Z = problem.design.rows_in(run)
        penalised, free = Z.take(ridge.penalised, 1), Z.take(ridge.free, 1)
        # Centring has already solved for the intercept, which adds 1 to each zᵀG⁻¹z.
        of_free = float(problem.intercept and self.solver.quadratic is not None)
        target = problem.loss.y[0, run]
        if len(ridge.free):
            penalised -= free @ ridge.regression.T
            target = target - free @ base
            of_free += (solve_semidefinite(ridge.free_gram, free) * free).sum(1)
        rotated, along = penalised @ (vectors * ridge.root[:, None]), right @ vectors
        if weights.min() == weights.max():
            inverse = 1 / (values + lams[:, None] * (1 - weights[0]))
            fitted, spread = (inverse * along) @ rotated.T, inverse @ np.square(rotated, out=rotated).T
        else:
            fitted, spread = np.empty((2, len(lams), len(weights)))
            uneven_sums(rotated, along, values, np.ascontiguousarray(lams), 1 - weights, fitted, spread)
        spread += of_free
        spread *= -weights
        spread += 1
        spread[spread < _ALONE] = np.nan
        return np.divide(np.subtract(target, fitted, out=fitted), spread, out=fitted)

    def stage(self, lams: Array, tol: float) -> Stage:
        _ = self.solver.ridge[0].spectrum, self.solver.decomposed  # Made once, for the path and the threads.
        segments = list(self.solver.solve(lams, tol))
        sample, scale = self.data.everything, self.solver.scaling.y_scale

        def part(run: slice) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                residuals = self._residuals(np.maximum(lams, 1e-300), run)
            kept, weights = residuals[:, self.keep[run]], sample.weights[run]
            squares = np.square(residuals, out=residuals)
            counted = np.full(len(lams), weights.sum())
            if np.isnan(squares.sum()):
                counted, squares = ~np.isnan(squares) @ weights, np.nan_to_num(squares)
            return np.stack([counted, squares @ weights, (squares * squares) @ weights]), kept

        sums, kept = zip(*threads.each(part, threads.slices(len(sample.rows), _ROWS_AT_ONCE)), strict=True)
        counted, first, second = np.sum(sums, 0)
        if counted.min() < 0.5:
            raise InputError(
                f"At lam={lams[counted.argmin()]:g} the fit passes through most rows, so leave-one-out "
                "has no closed form. Use larger values, or cv=10."
            )
        mean = first / counted
        se = np.sqrt(np.maximum(second / counted - mean**2, 0) / (len(sample.rows) - 1))
        predictions = (self.data.y[0, self.kept] - scale * np.hstack(kept))[:, None]
        gaps = np.concatenate([segment.gaps for segment in segments])
        return Stage(segments, mean * scale**2, se * scale**2, np.zeros((0, len(lams))), gaps, predictions)

    def null_error(self) -> tuple[float, float]:
        loss = self.solver.problem.loss
        squares = (loss.y[0] / (1 - loss.weights * self.data.fit_intercept)) ** 2
        mean, unit = squares @ loss.weights, self.solver.scaling.y_scale**2
        se = np.sqrt((squares - mean) ** 2 @ loss.weights / (len(squares) - 1))
        return float(mean * unit), float(se * unit)

    def held_out(self, predictions: Array) -> HeldOut:
        return held_out_rows(self.data, self.kept, predictions)
