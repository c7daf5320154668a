"""Subsamples of the rows, and the model refitted on one without learning from the other rows."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import choose_route
from shrinkage.path.segment import join
from shrinkage.problem.data import Data, Sample
from shrinkage.selection.dealing import strata_of
from shrinkage.selection.predictions import linear_predictor

# Only errors are read from these fits, to two or three digits.
TOL = 1e-3


def solver_on(data: Data, sample: Sample, lams: int) -> InMemorySolver:
    """The solver for `lams` values on one sample."""
    return InMemorySolver(data.learnt_on(sample), lambda: sample, choose_route(data, lams))


class Refit:
    """A solver's solutions for some values of `lam`."""

    def __init__(self, solver: InMemorySolver, lams: Array, tol: float) -> None:
        self.solver, self.solutions = solver, join(solver.solve(lams, tol))

    @classmethod
    def at(cls, data: Data, sample: Sample, lam: float, tol: float) -> "Refit":
        return cls(solver_on(data, sample, 1), np.array([lam]), tol)

    def eta(self, rows: Array) -> Array:
        """The linear predictor of sorted rows, as (lams, outputs, rows)."""
        solver, solutions = self.solver, self.solutions
        return linear_predictor(solver, solver.matrix, rows, solutions.columns, solutions.theta)


class Subsampler:
    """Draws random rows that keep each class's share, and at least one row of it.

    Events and counts above zero are classes here.
    """

    def __init__(self, data: Data, rng: np.random.Generator) -> None:
        self.classes, self.rng = strata_of(data.family, data.y), rng

    def draw(self, rows: Array, count: int, replace: bool = False) -> Array:
        """Returns about `count` of the rows, sorted."""
        if count >= len(rows) and not replace:
            return rows
        classes = self.classes[rows]
        sizes = np.bincount(classes)
        parts = [
            self.rng.choice(
                rows if size == len(rows) else rows[classes == label],
                max(1, round(size * count / len(rows))),
                replace,
                shuffle=False,
            )
            for label, size in enumerate(sizes.tolist())
            if size
        ]
        return np.sort(np.concatenate(parts))
