"""Fits on some of the rows, which learn nothing from the others, or on some of the columns."""

from dataclasses import replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.rules import ColumnRules
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import join
from shrinkage.problem.data import Data, Sample
from shrinkage.selection.dealing import strata_of
from shrinkage.selection.predictions import linear_predictor
from shrinkage.solvers.policy import choose_route


def solver_on(data: Data, sample: Sample, lams: int) -> InMemorySolver:
    """The solver for `lams` values on one sample."""
    return InMemorySolver(data.learnt_on(sample), lambda: sample, choose_route(data, lams))


def ridge_on(data: Data, columns: Array) -> Data:
    """The data with only these sorted columns, all under the same L2 penalty."""
    # A matrix needs a column, so the fit with none has one that its penalty factor leaves out.
    factors = np.ones(len(columns)) if len(columns) else np.array([np.inf])
    columns = columns if len(columns) else np.zeros(1, np.intp)
    return replace(
        data,
        matrix=data.matrix.columns(columns),
        kept=columns if data.kept is None else data.kept[columns],
        bounds=None if data.bounds is None else data.bounds[:, columns],
        factors=factors,
        l1_ratio=0.0,
        groups=None,
        adapt=None,
        rules=ColumnRules(),
    )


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

    def draw(self, rows: Array, count: int, repeats: bool = False) -> Array:
        """Returns about `count` of the rows, sorted."""
        if count >= len(rows) and not repeats:
            return rows
        classes = self.classes[rows]
        sizes = np.bincount(classes)
        parts = [
            self.rng.choice(
                rows if size == len(rows) else rows[classes == label],
                max(1, round(size * count / len(rows))),
                repeats,
                shuffle=False,
            )
            for label, size in enumerate(sizes.tolist())
            if size
        ]
        return np.sort(np.concatenate(parts))
