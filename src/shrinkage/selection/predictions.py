"""A training set's solutions, applied to any rows."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array
from shrinkage.design.interfaces import Matrix
from shrinkage.design.rules import ColumnRules
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.scaling import Scaling


class UnseenLevels(NamedTuple):
    """The columns of a category's levels, and those of them that the training rows lack."""

    levels: slice
    unseen: Array

    def average_effect(self, scaling: Scaling, columns: Array, theta: Array) -> Array:
        """The mean effect of the levels over the training rows, which is what an unseen level gets."""
        own = slice(*np.searchsorted(columns, [self.levels.start, self.levels.stop]))
        return theta[..., own] @ (scaling.scale[columns[own]] * level_shares(scaling)[columns[own]])


def level_shares(scaling: Scaling) -> Array:
    """Each indicator's training mean. With no intercept it is not centred, and that is its mean square."""
    return scaling.centre if scaling.scale[-1] else np.where(scaling.scale > 0, scaling.scale, np.inf) ** -2.0


def unseen_levels(rules: ColumnRules, scaling: Scaling) -> list[UnseenLevels]:
    """Each category of which the training rows lack some level."""
    if not rules.categories or scaling.sd.all():
        return []
    absent = (scaling.sd == 0) & (level_shares(scaling)[:-1] < 0.5)
    found = (UnseenLevels(slice(a, b), a + np.flatnonzero(absent[a:b])) for a, b in rules.categories)
    return [category for category in found if len(category.unseen)]


def fold_basis(data: Formulation, scaling: Scaling, fill_moves: Array, centre: Array) -> Any:
    """A sparse matrix that gives each of a sample's columns as a sum of shared ones, (x − centre, 1).

    A sample's column is the shared one, plus a multiple of some indicators: one that marks a missing value
    moves its fill to the sample's mean, and one of an unseen level gives each other level its share.
    """
    p = len(centre)
    columns, indicators, moves = [data.fills[:, 0]], [data.fills[:, 1]], [fill_moves]
    for levels, unseen in unseen_levels(data.rules, scaling):
        columns.append(np.arange(p)[levels].repeat(len(unseen)))
        indicators.append(np.tile(unseen, levels.stop - levels.start))
        moves.append(level_shares(scaling)[columns[-1]])
    column, indicator, move = map(np.concatenate, (columns, indicators, moves))
    constants = np.append(centre - scaling.centre[:p], 0) + np.bincount(
        column, move * centre[indicator], p + 1
    )
    own = np.arange(p + 1)
    rows = np.concatenate([own, own, column])
    entries = np.concatenate([np.ones(p + 1), constants, move]) * scaling.scale[rows]
    basis = sp.csr_array((entries, (rows, np.concatenate([own, np.full(p + 1, p), indicator]))))
    basis.eliminate_zeros()
    return basis


def linear_predictor(
    solver: InMemorySolver, matrix: Matrix, rows: Array, columns: Array, theta: Array
) -> Array:
    """η for these rows of `matrix`, as (problems, outputs, rows) in the user's units and with the offset."""
    scaling, offset = solver.scaling, solver.data.offset
    if len(columns) == 1:  # The intercept alone needs nothing from the matrix.
        eta = np.repeat(theta * scaling.scale[-1], len(rows), 2)
    else:
        eta = matrix.design(rows, scaling.centre, scaling.scale).dot(theta, columns)
        for category in unseen_levels(solver.data.rules, scaling):
            at = np.flatnonzero(_row_sums(matrix, rows, category.unseen) > 0.5)
            eta[..., at] += category.average_effect(scaling, columns, theta)[..., None]
    if solver.data.family.standardizes_y:
        eta *= scaling.y_scale
        eta += scaling.y_centre[:, None]
    return eta if offset is None else eta + offset.take(rows, 1)


def _row_sums(matrix: Matrix, rows: Array, columns: Array) -> Array:
    """Each of these rows' sum over these columns, as they are stored."""
    p = matrix.shape[1]
    design = matrix.design(rows, np.append(np.zeros(p), -1.0), np.append(np.ones(p), 0.0))
    return design.dot(np.ones((1, 1, len(columns) + 1)), np.append(columns, p))[0, 0]
