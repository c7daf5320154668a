"""The quickest route to a path.

Least squares with few enough columns works on its moments, and a pure L2 penalty on wide data in
the row space. All else walks.
"""

from enum import Enum

from shrinkage.problem.data import Data
from shrinkage.solvers.newton import QUICK_ROUNDS


class Route(Enum):
    MOMENTS = "moments"
    ROW_SPACE = "row space"
    WORKING_SET = "working_set"


def choose_route(data: Data, lams: int, samples: int = 1) -> Route:
    """The cheapest for this many values on each of this many samples, by estimates in nanoseconds."""
    matrix, n, p = data.matrix, len(data.everything.rows), data.matrix.shape[1]
    ridge, side, windows = data.smooth, min(n, p), 2 + lams / 12
    if data.max_rounds and data.max_rounds < QUICK_ROUNDS:
        return Route.WORKING_SET
    one_pass = matrix.entries * (0.5 if matrix.dense else 2) + 3 * min(lams, 16) * (n + p)
    decomposing = side**3 * (0.02 + 0.12 * min(lams / 10, 1))
    if ridge:
        passes = 100.0 if matrix.dense else 12.0
    elif matrix.dense:
        passes = 4 if lams <= 2 else 1.2
    else:  # Sweeps slow down as the support nears the number of rows.
        passes = 4 if n > 1.5 * p else 12
    walking = windows * (passes * one_pass + 1e6)
    if ridge:  # An interpolant stands for about four windows.
        walking = (1 + lams / 50) * (1.5 * passes * one_pass + 1e6) + 2 * windows * one_pass
    if ridge and p > 1.5 * n:
        by_rows = matrix.cross_products_cost() * n / p + decomposing + windows * 4 * one_pass
        return (
            Route.ROW_SPACE if 40 * n * n <= data.memory_budget and by_rows < walking else Route.WORKING_SET
        )
    if not data.family.quadratic:
        return Route.WORKING_SET
    if 24 * p * p > data.memory_budget or (data.groups is not None and not ridge and p > n):
        return Route.WORKING_SET
    if matrix.dense and not ridge:  # Each window forms and factors the Gram matrix of its own columns.
        used = (0.6 * p if n > p else 0.4 * n) * (0.8 if lams <= 2 else 1)
        walking += windows * used**2 * (n + used) / 200
    solving = decomposing if ridge else p * p * (6 + min(lams, 100) / 6)
    return Route.MOMENTS if matrix.cross_products_cost() / samples + solving < walking else Route.WORKING_SET
