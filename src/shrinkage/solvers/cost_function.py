"""J(θ) = loss(θ) + lam·Σ_j (l1_j |θ_j| + l2_j θ_j²/2) and its gradient, as the classic solvers see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.penalties import Penalty
from shrinkage.problem.certificate import Certificate, certify
from shrinkage.problem.objective import Problem

# At this gap the coefficients have about six digits, and float64 has little more to give.
EXACT = 1e-14


def penalised(loss: float, descent: Array, theta: Array, penalty: Penalty, lam: float) -> tuple[float, Array]:
    """J, and the gradient of all but its L1 part. θ is (outputs, columns); `descent` is minus the loss's."""
    return float(loss + penalty.value(theta[None], np.array([lam]))[0]), lam * penalty.l2 * theta - descent


@dataclass(frozen=True)
class Descent:
    """The last θ, the cost at the start and after each iteration, and whether those ran out."""

    theta: Array
    costs: Array
    cut_short: bool


@dataclass(frozen=True)
class Cost:
    problem: Problem
    lam: float

    @cached_property
    def columns(self) -> Array:
        return np.arange(self.problem.design.shape[1])

    @cached_property
    def block(self) -> ColumnBlock:
        return self.problem.design.take(self.columns, np.float64)

    @cached_property
    def stiffness(self) -> Array:
        """Each coefficient's curvature relative to the others', for columns of unit size."""
        return 1 + self.lam * self.problem.penalty.l2

    def zeros(self) -> Array:
        return np.zeros((len(self.problem.loss.y), len(self.columns)))

    def __call__(self, theta: Array) -> tuple[float, Array]:
        threads.checkpoint()
        loss, descent = self.problem.loss.with_gradient(self.block, theta[None])
        return penalised(loss[0], descent[0], theta, self.problem.penalty, self.lam)

    def proof(self, theta: Array) -> Certificate:
        return certify(self.problem, self.columns, theta[None], np.array([self.lam]), self.block)
