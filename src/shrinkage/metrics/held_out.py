"""A family's own error on held-out rows, and its mean over folds. η is (models, outputs, rows)."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family

if TYPE_CHECKING:
    from shrinkage.problem.data import Data


def row_errors(family: Family, y: Array, eta: Array) -> Array:
    """Each row's squared error, log-loss or deviance, as (models, rows). η includes any offset."""
    return family.error_scale * family.terms(y, eta, family.shape)[0].sum(1)


def _error_on(data: "Data", rows: Array) -> Callable[[Array], Array]:
    loss = replace(data.loss(rows, data.weights[rows]), offset=None)
    return lambda eta: data.family.error_scale * loss.evaluate(eta, False).value


def total_error(data: "Data", rows: Array, eta: Array) -> Array:
    """Each model's weighted sum of errors on these rows. η includes any offset, and may be overwritten."""
    return _error_on(data, rows)(eta)


def added_error(data: "Data", train: Array, test: Array, *etas_of: Callable[[Array], Array]) -> Array:
    """The error that the test rows add to the training rows', for a loss that is no sum over rows.

    Scored alone, a fold's rows would have only each other in their risk sets. Each of `etas_of` gives η
    for some of the models.
    """
    both = np.flatnonzero(np.bincount(np.concatenate([train, test])))
    on_both, on_train, at = _error_on(data, both), _error_on(data, train), np.searchsorted(both, train)
    etas = (eta_of(both) for eta_of in etas_of)
    return np.concatenate([-on_train(eta.take(at, 2)) + on_both(eta) for eta in etas])


def mean_error(data: "Data", train: Array, test: Array, eta_of: Callable[[Array], Array]) -> float:
    """One model's weighted mean error on the test rows, in any family. `eta_of` gives η for some rows."""
    if data.family.rowwise:
        total = total_error(data, test, eta_of(test))
    else:
        total = added_error(data, train, test, eta_of)
    return total[0] / data.weights[test].sum()


def mean_and_se(errors: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean over the first axis and its standard error, leaving out NaN."""
    known = ~np.isnan(errors)
    shares = known * weights.reshape(-1, *[1] * (errors.ndim - 1))
    shares, errors = shares / np.maximum(shares.sum(0), 1e-300), np.where(known, errors, 0)
    mean = (shares * errors).sum(0)
    unit = np.abs(errors).max(0) + 1e-300  # The square of a squared error can overflow.
    se = np.sqrt((shares * ((errors - mean) / unit) ** 2).sum(0) / np.maximum(known.sum(0) - 1, 1)) * unit
    return np.where(known.any(0), mean, np.nan), se
