"""The adaptive lasso's penalty factors, 1/|θ_j| from a cross-validated ridge fit.

The features that the ridge fit finds strong are then shrunk least.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.problem.data import Data
from shrinkage.selection.cross_validation import cross_validate
from shrinkage.selection.folds import Fold
from shrinkage.selection.validator import Plan
from shrinkage.selection.validator_choice import validator_for

# Ridge's error is smooth in lam, so every fourth value is enough.
_PLAN = Plan(stride=4)


def adaptive_factors(data: Data, folds_of: Callable[[Data], list[Fold] | None]) -> Array:
    """The factors that the rows with weight give. The strongest feature, or group, keeps its own."""
    ridge = replace(data, l1_ratio=0.0, groups=None, within_groups=0.0, bounds=None, blends=(1.0,), force=())
    validated = cross_validate(validator_for(ridge, folds_of(ridge), _PLAN), _PLAN)
    best, scaling = validated.solution(validated.result.index_min), validated.solver.scaling
    theta = best.on(np.arange(len(scaling.scale)))[0, :, :-1]
    # Each coefficient as the penalty measures it.
    squares = (theta**2).sum(0) * scaling.penalty.l2[:-1] / np.where(data.factors > 0, data.factors, 1)
    if data.groups is not None:
        squares = (np.bincount(data.groups, squares) / np.bincount(data.groups).clip(1))[data.groups]
    size = np.sqrt(squares / max(squares.max(), 1e-300))
    return data.factors / np.maximum(size, 1e-8)
