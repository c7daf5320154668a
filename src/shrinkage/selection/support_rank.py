"""The lasso's degrees of freedom on a table of categories: the rank of the columns in use.

All the levels of a category add up to the intercept, and nested levels to their parent. So equally good
solutions can use different numbers of columns, but they span one space (Tibshirani and Taylor, 2012).
"""

import numpy as np
from scipy.linalg.lapack import dpstrf

from shrinkage.arrays import Array
from shrinkage.path.path_solver import PathSolver
from shrinkage.selection.information import GRAM_RESOLUTION, estimable

# With more columns a factor for each value would cost more than the path, so they are only counted.
_MOST_COLUMNS = 1500


class SupportRank:
    """Keeps one Gram matrix for a whole path."""

    def __init__(self, solver: PathSolver) -> None:
        self.solver, self.columns = solver, estimable(solver)
        data = solver.data
        self.may_be_tied = (
            bool(data.rules.categories) and data.outputs == 1 and len(self.columns) <= _MOST_COLUMNS
        )
        self._gram: Array | None = None

    def redundant(self, chosen: Array) -> int:
        """How many of these coefficients, (outputs, columns), add nothing to the span of the others."""
        if not self.may_be_tied or chosen.sum() < 2:
            return 0
        if self._gram is None:
            # Any positive curvature gives the same rank.
            intercept, zero = np.array([len(self.columns) - 1]), np.zeros((1, 1))
            gram = self.solver.hessian(intercept, zero, self.columns[None], expected=True)
            roots = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
            self._gram = gram / roots / roots[:, None]
        at = np.flatnonzero(chosen[0, self.columns])
        _, _, rank, _ = dpstrf(self._gram[np.ix_(at, at)].T, tol=GRAM_RESOLUTION, overwrite_a=True)
        return len(at) - rank
