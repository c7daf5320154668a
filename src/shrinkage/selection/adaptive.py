"""The adaptive lasso's penalty factors: 1/|θ_j| from a cross-validated ridge fit, so that the features
which that fit finds strong are shrunk least."""

from dataclasses import replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.problem.data import Data
from shrinkage.selection.approximate_loo import can_approximate
from shrinkage.selection.cross_validation import Plan, cross_validate
from shrinkage.selection.folds import random_folds

# Leave-one-out does not depend on the order of rows; past this many columns or rows folds are cheaper.
_MOST_FOR_LOO = 500


def adaptive_factors(data: Data) -> Array:
    """From the rows with weight alone. The strongest feature, or group, keeps the factor that it had."""
    ridge, rows = replace(data, l1_ratio=0.0, groups=None, bounds=None, blends=(1.0,)), data.everything.rows
    folds = None
    if not (can_approximate(ridge) and min(len(rows), data.matrix.shape[1]) <= _MOST_FOR_LOO):
        strata = (
            data.y.argmax(0)
            if data.family.coupled
            else 1 * (data.y[0] > 0)
            if data.survival or data.family.has_classes
            else None
        )
        folds = random_folds(rows, 5, np.random.default_rng(0), strata)
    validated = cross_validate(ridge, folds, Plan(stride=4))
    best, scaling = validated.solution(validated.result.index_min), validated.training.scaling
    theta = best.on(np.arange(len(scaling.scale)))[0, :, :-1]
    # Each coefficient as the penalty measures it.
    squares = (theta**2).sum(0) * scaling.penalty.l2[:-1] / np.where(data.factors > 0, data.factors, 1)
    if data.groups is not None:
        squares = (np.bincount(data.groups, squares) / np.bincount(data.groups).clip(1))[data.groups]
    size = np.sqrt(squares / max(squares.max(), 1e-300))
    return data.factors / np.maximum(size, 1e-8)
