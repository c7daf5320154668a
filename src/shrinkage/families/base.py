"""What a family must give: its loss, the loss's derivatives and its dual.

η is (problems, outputs, rows) and y is (outputs, rows). The residual is minus the loss's gradient
in η. The dual of a residual u is min over η of loss(y, η) + u·η.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from shrinkage.arrays import Array

# e^80 is still finite in float32, and the probability there is 1 to 34 digits.
LARGEST_EXPONENT = 80.0
# Curvature is kept above this, so that a saturated row cannot make a Newton step infinite.
FLATTEST = 1e-14
# Rounding may take a dual point this far outside its domain. Any further, its value falls with this slope.
DOMAIN_SLACK, INFEASIBLE = 1e-13, 1e30
TINY = 1e-300
_MOST_NULL_STEPS = 200


def poisson_intercepts(without_offset: Array, weights: Array, offset: Array) -> Array:
    """The best intercepts beside an offset under Poisson's loss, from those without it."""
    largest = offset.max()
    return without_offset - np.log(np.exp(offset - largest) @ weights) - largest


@dataclass(frozen=True)
class Curvature:
    """Each row's weighted second derivative in η: `diagonal`, and off it −weights·shares·sharesᵀ."""

    # Whether rows have no second derivative in common.
    separable: ClassVar[bool] = True

    diagonal: Array
    weights: Array
    shares: Array | None = None

    def times(self, step: Array) -> Array:
        """Multiplies a step in η by the Hessian. It may overwrite `step`."""
        if self.shares is None:
            return np.multiply(step, self.diagonal, out=step)
        step -= (self.shares * step).sum(1, keepdims=True)
        step *= self.shares
        return np.multiply(step, self.weights, out=step)

    def on(self, tile: slice) -> "Curvature":
        shares = None if self.shares is None else self.shares[..., tile]
        return Curvature(self.diagonal[..., tile], self.weights[tile], shares)

    def of(self, lane: int) -> "Curvature":
        one = slice(lane, lane + 1)
        return Curvature(self.diagonal[one], self.weights, None if self.shares is None else self.shares[one])


class Target(Enum):
    """What y may hold."""

    REAL = "any number"
    NON_NEGATIVE = "a count or an amount from 0"
    POSITIVE = "an amount above 0"
    CLASSES = "a class"
    SURVIVAL = "a time and whether it ended in the event"


class Family(ABC):
    """A loss, with its link, its kind of target and its null fit.

    `terms` and `dual` use only arithmetic and `elementwise`, unless the outputs are `coupled`.
    """

    name: str
    # What cross-validation reports, and how many times the mean loss that is.
    error_name = "mean loss"
    error_scale = 1.0
    target = Target.REAL
    # Whether the loss's Hessian is the same at every η, so that the moments of X and y determine a fit.
    quadratic = False
    # Whether the solvers see y less its offset, centred and scaled. The loss must depend on y − η alone.
    standardizes_y = False
    # Whether the noise has a size of its own, which a likelihood must estimate.
    free_scale = False
    # Whether an exposure makes y a rate and weights it. Otherwise its logarithm is an offset.
    exposure_is_weight = False
    # Whether the outputs' second derivatives mix, as classes' do.
    coupled = False
    # Whether unpenalised features can take the optimum to infinity, by predicting some rows perfectly.
    can_separate = True
    # Whether y may have a column for each of several targets.
    several_targets = False
    # Whether y may be the share of some trials that succeeded.
    takes_proportions = False
    # Whether there is one output, and |loss‴| ≤ loss″ at every η.
    self_concordant = False
    # Whether the loss is a sum over rows.
    rowwise = True
    # The family's own parameter, which the formulas are given.
    shape = 0.0
    # The option that gives it.
    shape_name: str | None = None

    @property
    def has_classes(self) -> bool:
        return self.target is Target.CLASSES

    @property
    def non_negative(self) -> bool:
        return self.target in (Target.NON_NEGATIVE, Target.POSITIVE)

    @property
    def positive(self) -> bool:
        return self.target is Target.POSITIVE

    @property
    def residual_bound(self) -> float:
        """The largest |residual|, if the loss reaches that slope at a finite η and goes on straight."""
        return np.inf

    def in_units(self, y_scale: float) -> "Family":
        """Where `standardizes_y`, the family for y/y_scale. Its loss is this one's over y_scale²."""
        return self

    def for_certificate(self) -> "Family":
        """The same loss, with the curvature by which a projection of the residual should be weighted."""
        return self

    def explainable_share(self, y: Array, weights: Array) -> float:
        """About the share of the null loss that is not from gross outliers. `tol` is multiplied by it."""
        return 1.0

    def null_intercepts(self, y: Array, weights: Array, offset: Array | None = None) -> Array:
        """The best intercept of each output with no features. The weights sum to 1."""
        intercepts = self.link(y @ weights)
        if offset is None:
            return intercepts
        if self.standardizes_y:
            return intercepts - offset @ weights
        intercepts = poisson_intercepts(intercepts, weights, offset)  # Newton's method corrects this start.
        for _ in range(_MOST_NULL_STEPS):
            _, residual, curvature = self.terms(y, (intercepts[:, None] + offset)[None], self.shape)
            step = (residual[0] @ weights) / (curvature[0] @ weights)
            intercepts = intercepts + np.clip(step, -1, 1)
            if np.abs(step).max() < 1e-12:
                break
        return intercepts

    def pilot(self, y: Array, weights: Array) -> "Family":
        """The family to fit first, where `shape` is not given and `estimate_shape` must find it."""
        raise NotImplementedError

    def estimate_shape(self, y: Array, mean: Array, weights: Array) -> float:
        """Estimates `shape` from the pilot fit's held-out means. The weights sum to 1."""
        raise NotImplementedError

    def with_shape(self, shape: float) -> "Family":
        other = copy(self)
        other.shape = float(shape)
        return other

    def unit(self, mean: float) -> float:
        """The size of the curvature, and so of the gradients, where y has this mean."""
        return 1.0

    def pearson(self, y: Any, eta: Any) -> Any:
        """(y − μ)²/V(μ): the squared residual over the curvature that y = μ would give."""
        residual = self.terms(y, eta, self.shape)[1]
        return residual * residual / self.terms(self.mean(eta), eta, self.shape)[2]

    def saturated(self, y: Array, weights: Array) -> float:
        """The least that the mean loss can be."""
        return 0.0

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The expected y."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The η at which y has this mean."""

    @staticmethod
    @abstractmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        """The loss, the residual and the second derivative in η."""

    @staticmethod
    @abstractmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        """The dual value; hugely negative where u is outside the dual's domain."""
