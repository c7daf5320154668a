"""What folds need to be solved together: one design for them all, and each fold's θ as coefficients of it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array
from shrinkage.design.interfaces import Design
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.selection.folds import Fold
from shrinkage.selection.predictions import fold_basis

# Where a fold's column is this many times smaller than the whole's, shared sums keep too few of its digits.
_MOST_STRETCH = 100.0


class Shortcut(Protocol):
    """Solves the path on all rows and every fold's, for less than a path each."""

    def solve(self, lams: Array, tol: float) -> list[Segment]:
        """For positive values: the solutions on all rows, then each fold's. A failure's gap is infinite."""


def fold_labels(data: Data, folds: list[Fold]) -> Array | None:
    """For each row with weight, the fold that holds it out, or else the number of folds.

    None unless each fold trains on all the other rows, and no row is held out twice.
    """
    if any(fold.train is not None for fold in folds):
        return None
    labels = np.full(len(data.weights), len(folds), np.min_scalar_type(len(folds)))
    for number, fold in enumerate(folds):
        labels[fold.test] = number
    held_out = sum(len(fold.test) for fold in folds)
    return labels[data.everything.rows] if np.count_nonzero(labels < len(folds)) == held_out else None


@dataclass(frozen=True)
class SharedRows:
    """All the rows, for solvers of which the first trains on them all and each other leaves out a fold.

    Attributes:
        design: Standardised on all rows. It keeps the intercept and the columns that a model leaves out.
        bases: For each solver, the sparse matrix for which θ·basis are coefficients of `design`.
        shares: Each solver's share of the total weight.
    """

    solvers: list[InMemorySolver]
    labels: Array
    design: Design
    bases: list[Any]
    shares: Array

    @classmethod
    def of(cls, solvers: list[InMemorySolver], labels: Array) -> "SharedRows":
        data, scaling = solvers[0].data, solvers[0].scaling
        scale, sample = np.where(scaling.scale > 0, scaling.scale, 1.0), data.everything
        to_design = sp.diags_array(1 / scale)
        # On all rows, missing values stay filled as they are.
        moves, centre = [0 * solvers[0].moves, *(own.moves for own in solvers[1:])], scaling.centre[:-1]
        bases = [
            fold_basis(data, own.scaling, move, centre) @ to_design
            for own, move in zip(solvers, moves, strict=True)
        ]
        held_out = np.bincount(labels, sample.weights, len(solvers))
        shares = np.append(1.0, (1 - np.eye(len(solvers)))[:-1] @ held_out)
        return cls(solvers, labels, data.matrix.design(sample.rows, scaling.centre, scale), bases, shares)

    def keeps_digits(self, solver: int) -> bool:
        """Whether sums on the shared design are exact enough to prove this solver's solutions."""
        return bool(self.bases[solver].diagonal().max() <= _MOST_STRETCH)
