"""Proportional hazards. Its loss is no sum over rows, so `problem.cox` evaluates it from risk sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families.base import Family, Target


@dataclass(frozen=True)
class Survival:
    """Each row is at risk over (start, stop], among the rows of its stratum, a code from 0."""

    start: Array
    stop: Array
    strata: Array
    efron: bool = True

    def take(self, rows: Array) -> "Survival":
        return Survival(self.start[rows], self.stop[rows], self.strata[rows], self.efron)


class Cox(Family):
    """y is 1 where a row ends in an event. The mean is the hazard relative to the baseline's."""

    name = "cox"
    error_name = "partial-likelihood deviance"
    error_scale = 2.0
    target = Target.SURVIVAL
    rowwise = False

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 700.0))

    def link(self, mean: Array) -> Array:
        return np.zeros_like(mean)

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        raise TypeError("The Cox loss is not a sum over rows.")

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        raise TypeError("The Cox loss is not a sum over rows.")
