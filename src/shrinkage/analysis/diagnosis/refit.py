"""The model fitted again on some rows, learning nothing from the others."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import choose_route
from shrinkage.path.segment import join
from shrinkage.problem.data import Data, Sample
from shrinkage.selection.predictions import linear_predictor

# Only errors are read from these fits, to two or three digits.
TOL = 1e-3


def training_on(data: Data, sample: Sample, lams: int) -> InMemorySolver:
    return InMemorySolver(data.learnt_on(sample), lambda: sample, choose_route(data, lams))


class Refit:
    def __init__(self, training: InMemorySolver, lams: Array, tol: float) -> None:
        self.training, self.solutions = training, join(training.solve(lams, tol))

    @classmethod
    def at(cls, data: Data, sample: Sample, lam: float, tol: float) -> "Refit":
        return cls(training_on(data, sample, 1), np.array([lam]), tol)

    def eta(self, rows: Array) -> Array:
        """(lams, outputs, rows), for sorted rows."""
        training, solutions = self.training, self.solutions
        return linear_predictor(training, training.matrix, rows, solutions.columns, solutions.theta)


def training_errors(training: InMemorySolver, losses: Array) -> Array:
    """From the solvers' shares of the null loss."""
    return losses * (training.data.family.error_scale * training.null_loss * training.scaling.y_scale**2)


def class_of(data: Data) -> Array:
    """Each row's class; 0 throughout for a numeric target."""
    if not data.family.has_classes:
        return np.zeros(len(data.weights), np.intp)
    return data.y[0].astype(np.intp) if len(data.y) == 1 else data.y.argmax(0)


class Draws:
    """Random rows that keep each class's share, and at least one row of it."""

    def __init__(self, data: Data, rng: np.random.Generator) -> None:
        self.classes, self.rng = class_of(data), rng

    def of(self, rows: Array, count: int, replace: bool = False) -> Array:
        """About `count` of the rows, sorted."""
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
