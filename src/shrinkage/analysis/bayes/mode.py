"""A fitted model as the mode of the posterior exp(−N·J(θ)/φ).

J is the objective in the solvers' units and N = Σw. φ is the noise variance for least squares,
under the prior 1/φ. Other families with a free scale take φ as known, at its estimate from the
residuals, and for the rest it is 1. Free coefficients have flat priors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.selection.complexity import degrees_of_freedom
from shrinkage.selection.criteria import row_count
from shrinkage.selection.information import Information, estimable, information
from shrinkage.selection.standard_errors import dispersion
from shrinkage.solvers.policy import Method


@dataclass(frozen=True)
class Mode:
    """The fitted θ, as (outputs, columns) in the solvers' units, and the objective around it."""

    solver: InMemorySolver
    theta: Array
    lam: float

    @classmethod
    def of(cls, data: Data, coef: Array, intercept: Array, lam: float) -> "Mode":
        """The mode from coefficients in the user's units."""
        solver = InMemorySolver.on_all_rows(data, route=Method.WORKING_SET)
        scaling, coef = solver.scaling, coef if data.kept is None else coef[:, data.kept]
        raw = np.column_stack([coef, intercept - scaling.y_centre + coef @ scaling.centre[:-1]])
        unit = scaling.scale * scaling.y_scale
        return cls(solver, raw / np.where(unit > 0, unit, np.inf), lam)

    @cached_property
    def count(self) -> float:
        return row_count(self.solver)

    @cached_property
    def information(self) -> Information:
        scaling = self.solver.scaling
        chosen = np.tile(estimable(self.solver), (len(self.theta), 1))
        free = scaling.penalty.free | (self.lam == 0)
        return information(self.solver, np.arange(len(free)), self.theta, chosen, free)

    @cached_property
    def at_mode(self) -> tuple[float, Array]:
        """The loss, and minus its gradient in the coefficients that count."""
        problem = self.solver.problem
        found = problem.loss.evaluate(
            problem.design.dot(self.theta[None], np.arange(self.theta.shape[1])), False
        )
        return float(found.value[0]), problem.design.tdot(found.residual)[0][self.information.chosen]

    def objectives(self) -> Array:
        """For least squares, each target's share of the objective."""
        penalty, columns = self.solver.scaling.penalty, np.arange(self.theta.shape[1])
        penalties = penalty.value(self.theta[:, None], np.full(len(self.theta), self.lam))
        return self.solver.pearson(columns, self.theta) / 2 + penalties

    def dispersion(self) -> float:
        """φ for a family other than least squares."""
        solver, columns = self.solver, np.arange(self.theta.shape[1])
        if not solver.data.family.free_scale:
            return 1.0
        point = Segment(np.array([self.lam]), columns, self.theta[None], np.zeros(1), np.zeros(1))
        df = degrees_of_freedom(solver, point)
        if df >= self.count:
            raise InputError(
                f"The fit leaves none of {self.count:g} rows to measure the dispersion. Raise lam."
            )
        return float(dispersion(solver, columns, self.theta, df, self.count)[0])

    @property
    def objective(self) -> float:
        penalty = self.solver.scaling.penalty
        return self.at_mode[0] + float(penalty.value(self.theta[None], np.array([self.lam]))[0])
