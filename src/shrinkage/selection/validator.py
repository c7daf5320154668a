"""What cross-validation asks of a way to hold rows out."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment


@dataclass(frozen=True)
class Stage:
    """For some values of `lam`: the solutions on all rows, and how they do on held-out ones."""

    segments: list[Segment]
    mean: Array
    se: Array
    fold_errors: Array
    gaps: Array
    predictions: Array


class Validator(Protocol):
    whole: InMemorySolver
    # The rows whose held-out predictions each stage returns, sorted.
    kept: Array

    def stage(self, lams: Array, tol: float) -> Stage:
        """Goes on down the path."""

    def null_error(self) -> tuple[float, float]:
        """The intercept-only model's held-out error and its standard error."""


def mean_and_se(errors: Array, weights: Array) -> tuple[Array, Array]:
    """Over the first axis, leaving out NaN."""
    known = ~np.isnan(errors)
    shares = known * weights.reshape(-1, *[1] * (errors.ndim - 1))
    shares, errors = shares / np.maximum(shares.sum(0), 1e-300), np.where(known, errors, 0)
    mean = (shares * errors).sum(0)
    unit = np.abs(errors).max(0) + 1e-300  # The square of a squared error can overflow.
    se = np.sqrt((shares * ((errors - mean) / unit) ** 2).sum(0) / np.maximum(known.sum(0) - 1, 1)) * unit
    return np.where(known.any(0), mean, np.nan), se
