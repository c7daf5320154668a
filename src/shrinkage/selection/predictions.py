"""A training set's solutions, applied to any rows."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.interfaces import Matrix
from shrinkage.path.in_memory import InMemorySolver


def linear_predictor(
    solver: InMemorySolver, matrix: Matrix, rows: Array, columns: Array, theta: Array
) -> Array:
    """η for these rows of `matrix`, as (problems, outputs, rows) in the user's units and with the offset."""
    scaling, offset = solver.scaling, solver.data.offset
    if len(columns) == 1:  # The intercept alone needs nothing from the matrix.
        eta = np.repeat(theta * scaling.scale[-1], len(rows), 2)
    else:
        eta = matrix.design(rows, scaling.centre, scaling.scale).dot(theta, columns)
    if solver.data.family.standardizes_y:
        eta *= scaling.y_scale
        eta += scaling.y_centre[:, None]
    return eta if offset is None else eta + offset.take(rows, 1)
