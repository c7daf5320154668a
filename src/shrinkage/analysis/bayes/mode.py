"""A fitted model as the mode of the posterior exp(−N·J(θ)/φ).

J is the objective in the solvers' units and N = Σw. φ is the noise variance for least squares,
under the prior 1/φ, and 1 for other families. Free coefficients have flat priors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route
from shrinkage.problem.data import Data
from shrinkage.selection.criteria import row_count
from shrinkage.selection.information import Information, information


@dataclass(frozen=True)
class Mode:
    """θ is (outputs, columns) in the solvers' units."""

    training: InMemorySolver
    theta: Array
    lam: float

    @classmethod
    def of(cls, data: Data, coef: Array, intercept: Array, lam: float) -> "Mode":
        """From coefficients in the user's units."""
        training = InMemorySolver(data, lambda: data.everything, Route.WORKING_SET)
        scaling, coef = training.scaling, coef if data.kept is None else coef[:, data.kept]
        raw = np.column_stack([coef, intercept - scaling.y_centre + coef @ scaling.centre[:-1]])
        unit = scaling.scale * scaling.y_scale
        return cls(training, raw / np.where(unit > 0, unit, np.inf), lam)

    @cached_property
    def count(self) -> float:
        return row_count(self.training)

    @cached_property
    def information(self) -> Information:
        scaling = self.training.scaling
        chosen = np.tile(scaling.scale > 0, (len(self.theta), 1))
        free = scaling.penalty.free | (self.lam == 0)
        return information(self.training, np.arange(len(free)), self.theta, chosen, free)

    @cached_property
    def at_mode(self) -> tuple[float, Array]:
        """The loss, and minus its gradient in the coefficients that count."""
        problem = self.training.problem
        found = problem.loss.evaluate(
            problem.design.dot(self.theta[None], np.arange(self.theta.shape[1])), False
        )
        return float(found.value[0]), problem.design.tdot(found.residual)[0][self.information.chosen]

    @property
    def objective(self) -> float:
        penalty = self.training.scaling.penalty
        return self.at_mode[0] + float(penalty.value(self.theta[None], np.array([self.lam]))[0])
