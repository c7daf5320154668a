"""Approximate leave-one-out: one Newton step from the fit on all rows, on the features in use.

    η_i without row i ≈ η_i − w_i·r_i·q_i / (1 − w_i·v_i·q_i),   q_i = z_iᵀ(ZᵀWVZ + lam·D)⁻¹z_i

for residual r and curvature v. The columns keep the whole data's scaling.
"""

import numpy as np
from scipy.linalg import solve_triangular

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.errors import InputError
from shrinkage.metrics.held_out import mean_and_se, row_errors
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.results import HeldOut
from shrinkage.selection.validator import Plan, Stage, held_out_rows, rows_to_keep
from shrinkage.solvers.policy import MOST_GRAM, Method
from shrinkage.solvers.row_space import RowSpace

# Leverage is kept below 1 by this much, where a row is fitted exactly.
_ALONE = 1e-6
# A measure that is no mean over rows gets its standard error from this many interleaved batches.
_BATCHES = 10
_ROWS_AT_ONCE = 4096


def can_approximate(data: Data) -> bool:
    """Whether one Newton step is defined, and nothing else is learnt from the row left out."""
    simple = len(data.y) == 1 and data.family.rowwise and data.groups is None and data.bounds is None
    return simple and data.adapt is None and data.blends == (1.0,)


class ApproximateLeaveOneOut:
    """The `Validator` for leave-one-out from the fit on all rows."""

    def __init__(self, data: Data, plan: Plan) -> None:
        keep, self.n_folds = rows_to_keep(data, plan), len(data.everything.rows)
        self.solver = InMemorySolver.on_all_rows(data, plan.n_lams(data))
        self.decomposed = data.smooth and self.solver.route is not Method.WORKING_SET
        self.data, self.scoring, rows = data, plan.scoring, data.everything.rows
        self.keep, self.kept = keep[rows], rows[keep[rows]]
        problem = self.solver.problem
        # Leverages are the same in the row space, which for wide ridge is far smaller.
        wide = data.smooth and len(rows) < min(data.matrix.shape[1], MOST_GRAM)
        self.basis = RowSpace(problem).reduced if wide else problem

    def _left_out(self, block: ColumnBlock, ridge: Array, eta: Array) -> Array:
        found, n = self.solver.problem.loss.evaluate(eta.copy()[None, None]), len(eta)
        curvature = found.curvature.diagonal[0, 0]
        H = block.gram(curvature, np.arange(n))
        H.flat[:: len(H) + 1] += ridge + 1e-12 * H.diagonal().max(initial=1e-280)
        whitening = solve_triangular(np.linalg.cholesky(H), np.eye(len(H)), lower=True).T
        parts = (
            block.rows(np.arange(run.start, run.stop)) @ whitening for run in threads.slices(n, _ROWS_AT_ONCE)
        )
        spread = np.concatenate([np.vecdot(part, part) for part in parts])
        return eta - found.residual[0, 0] * spread / np.maximum(1 - curvature * spread, _ALONE)

    def _predict(self, one: Segment, null: bool = False) -> Array:
        """Held-out η, (1, 1, rows), in the user's units."""
        solver, smooth = self.solver, self.data.smooth and not null
        problem, columns = (
            (self.basis, np.arange(self.basis.design.shape[1])) if smooth else (solver.problem, one.support())
        )
        if len(columns) > MOST_GRAM + 1:
            raise InputError(
                f"Leave-one-out would need a matrix of {len(columns):,} features squared. "
                "Use cv=10, or max_features."
            )
        eta = solver.problem.design.dot(one.theta, one.columns)[0, 0]
        # Leaving a row out tips a constant model against it, which a measure of ranks or hits magnifies.
        if not (null and self.scoring):
            block = problem.design.take(columns, np.float64)
            eta = self._left_out(block, one.lams[0] * problem.penalty.l2[columns], eta)
        if self.data.family.standardizes_y:
            eta = eta * solver.scaling.y_scale + solver.scaling.y_centre
        offset = solver.problem.loss.offset
        return (eta if offset is None else eta + offset[0])[None, None]

    def _score(self, eta: Array) -> tuple[float, float]:
        data, rows, weights = self.data, self.data.everything.rows, self.data.everything.weights
        if self.scoring is None:
            mean, se = mean_and_se(row_errors(data.family, data.y[:, rows], eta)[0], weights)
            return float(mean), float(se)
        batches = [slice(k, None, _BATCHES) for k in range(min(_BATCHES, len(rows)))]
        values = np.array([self.scoring.measure(data, rows[batch], eta[..., batch])[0] for batch in batches])
        return self.scoring.measure(data, rows, eta)[0], float(mean_and_se(values, np.ones(len(values)))[1])

    def stage(self, lams: Array, tol: float) -> Stage:
        def scored(one: Segment) -> tuple[float, float, Array]:
            eta = self._predict(one)
            return *self._score(eta), self.data.family.mean(eta[0][:, self.keep])

        segments = list(self.solver.solve(lams, tol))
        points = [segment[i : i + 1] for segment in segments for i in range(len(segment.lams))]
        mean, se, predictions = map(np.array, zip(*threads.each(scored, points, most=2), strict=True))
        gaps = np.concatenate([segment.gaps for segment in segments])
        return Stage(segments, mean, se, np.zeros((0, len(lams))), gaps, predictions)

    def null_error(self) -> tuple[float, float]:
        return self._score(self._predict(self.solver.intercept_only(), null=True))

    def held_out(self, predictions: Array) -> HeldOut:
        return held_out_rows(self.data, self.kept, predictions)
