"""What cross-validation asks of a way to hold rows out."""

from dataclasses import dataclass
from typing import Protocol

from shrinkage.arrays import Array
from shrinkage.path.stretch import Stretch
from shrinkage.path.training import Training


@dataclass(frozen=True)
class Stage:
    """For some values of `lam`: the solutions on all rows, and how they do on held-out ones."""

    stretches: list[Stretch]
    mean: Array
    se: Array
    fold_errors: Array
    gaps: Array
    predictions: Array


class Judge(Protocol):
    whole: Training
    # The rows whose held-out predictions each stage returns, in its order.
    kept: Array

    def stage(self, lams: Array, tol: float) -> Stage:
        """Goes on down the path."""

    def null_error(self) -> tuple[float, float]:
        """The intercept-only model's held-out error and its standard error."""
