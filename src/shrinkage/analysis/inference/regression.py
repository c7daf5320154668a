"""An exact fit on some of the matrix's columns, with its rows' residuals and curvature."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkage import threads
from shrinkage.analysis.refit import ridge_on
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.families import FAMILIES, Target
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.problem.loss import Evaluation
from shrinkage.selection.information import GRAM_RESOLUTION, Information, estimable, information

# A rare level with no events has an infinite coefficient, which does the other estimates no harm. A ridge
# of this many rows' curvature keeps it finite, and moves the rest by far less than their standard errors.
_RIDGE_ROWS = 0.01
_ROWS_AT_ONCE = 4096


def each_target(data: Data) -> list[Data]:
    """For each of y's columns, the rows under a plain lasso penalty: no bounds, groups or rules for folds."""
    several = data.outputs > 1 and not data.family.coupled
    plain = Data(
        family=FAMILIES["gaussian"] if several else data.family,
        matrix=data.matrix,
        y=data.y,
        weights=data.weights,
        offset=data.offset,
        survival=data.survival,
        factors=data.factors,
        n_features=data.matrix.shape[1],
        fit_intercept=data.fit_intercept,
        rates=data.rates,
        mean_copies=data.mean_copies,
    )
    return [replace(plain, y=y[None]) for y in data.y] if several else [plain]


def events(data: Data) -> int:
    """The rows that limit what can be learnt: events, counts above 0, or rows outside the commonest class."""
    y = data.y[:, data.everything.rows]
    if data.family.target is Target.REAL:
        return y.shape[1]
    if data.family.has_classes:
        return int(np.count_nonzero(y < 1, axis=1).min().clip(max=np.count_nonzero(y)))
    return int(np.count_nonzero(y))


@dataclass(frozen=True, eq=False)
class Regression:
    """The fit on the sorted `columns` of a larger matrix. Its own arrays are in the solver's units."""

    columns: Array
    solver: InMemorySolver
    solution: Segment

    @classmethod
    def of(cls, data: Data, columns: Array, finite: bool = True) -> "Regression":
        """Fits without a penalty; or, if `finite`, with just enough to keep a coefficient from infinity."""
        solver = InMemorySolver.on_all_rows(ridge_on(data, columns))
        ridge = _RIDGE_ROWS * solver.scaling.penalty.unit / solver.n_rows
        lam = ridge if finite and data.family.can_separate else 0.0
        return cls(columns, solver, next(solver.solve(np.array([lam]), 0.0)))

    @cached_property
    def every_column(self) -> Array:
        return np.arange(len(self.solver.scaling.scale))

    @cached_property
    def theta(self) -> Array:
        """(outputs, columns), the intercept's last."""
        return self.solution.on(self.every_column)[0]

    @cached_property
    def chosen(self) -> Array:
        """Marks the entries of `theta` that are coefficients: not those of constant columns."""
        return np.tile(estimable(self.solver), (len(self.theta), 1))

    @cached_property
    def block(self) -> ColumnBlock:
        return self.solver.problem.design.take(self.every_column, np.float64)

    @cached_property
    def at_optimum(self) -> Evaluation:
        return self.solver.problem.loss.evaluate(self.block.dot(self.theta[None]))

    @cached_property
    def information(self) -> Information:
        return information(self.solver, self.every_column, self.theta, self.chosen, self.every_column >= 0)

    @property
    def residuals(self) -> Array:
        """Each row's weight times its residual, as (outputs, rows) in the user's units."""
        return self.at_optimum.residual[0] * self.solver.scaling.y_scale

    def leverages(self) -> Array:
        """Each row's leverage in the weighted least squares that approximates the fit."""
        weights, rows = self.at_optimum.curvature.diagonal[0].sum(0), np.arange(self.solver.n_rows)
        inverse = np.linalg.pinv(self.block.gram(weights, rows), GRAM_RESOLUTION, hermitian=True)
        tiles = (self.block.rows(rows[run]) for run in threads.slices(len(rows), _ROWS_AT_ONCE))
        return weights * np.concatenate([np.vecdot(Z @ inverse, Z) for Z in tiles])

    def working_weights(self) -> Array:
        """How much each row tells of a coefficient: its weight times its expected curvature."""
        return self.solver.curvature(self.every_column, self.theta, expected=True).diagonal[0].sum(0)
