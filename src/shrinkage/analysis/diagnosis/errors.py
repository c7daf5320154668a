"""Each row's error, and the gain of one model over another on the same rows:

gain = 1 − Σ w·new / Σ w·old,   se² = Σ w²·(new − (1 − gain)·old)² / (Σ w·old)².

This is the standard error of a ratio. Unlike that of a difference, it stays small when a wild model's
error is all in one row, so that gross overfitting is never put down to chance. The rows of a group are
summed before the square, since they err together.
"""

import numpy as np

from shrinkage.analysis.diagnosis.case import Case
from shrinkage.arrays import Array
from shrinkage.problem.data import Data

# Probabilities are kept this far from 0 and 1, which is as near as float64 comes to 1.
_SUREST = 1e-16


def row_errors(data: Data, rows: Array, eta: Array) -> Array:
    """(models, rows), from η of shape (models, outputs, rows)."""
    family = data.family
    return family.error_scale * family.terms(data.y.take(rows, 1), eta, family.shape)[0].sum(1)


def to_eta(data: Data, means: Array) -> Array:
    if data.family.has_classes:
        means = means.clip(_SUREST, 1 - _SUREST)
    return data.family.link(means)


def gain(case: Case, rows: Array, old: Array, new: Array) -> tuple[float, float]:
    """With its standard error."""
    weights = case.data.weights[rows] / case.data.weights[rows].sum()
    if not (before := old @ weights) > 0:
        return 0.0, 0.0
    ratio = new @ weights / before
    parts = weights * ((new - ratio * old) / before)
    parts = parts if case.groups is None else np.bincount(case.groups[rows], parts)
    return float(1 - ratio), float(np.linalg.norm(parts))
