"""skglm, at a single lam."""

import numpy as np
import skglm

from benchmarks.contestants import Entry, column_major
from benchmarks.problem import Fit


def prepare(problem, task):
    X, y, (lam,) = column_major(problem), problem.y, problem.lams
    kind = skglm.Lasso if problem.family == "gaussian" else skglm.SparseLogisticRegression
    kind(alpha=1e-2, max_iter=2).fit(X[:200, :20].copy(), y[:200])  # compiles, outside the clock
    return Entry(
        lambda: kind(alpha=lam).fit(X, y),
        lambda model: Fit(model.coef_.reshape(1, -1), np.ravel(model.intercept_)),
    )
