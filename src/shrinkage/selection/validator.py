"""What the cross-validation loop asks of a way to hold rows out, in either engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.metrics.scoring import Scoring
from shrinkage.path.grid import DEEP, LENGTH, automatic_grid
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.problem.formulation import Formulation
from shrinkage.results import KEPT_ROWS, HeldOut
from shrinkage.selection.stopping import default_stride

# With many outputs, fewer than `KEPT_ROWS` are kept: enough for this many predictions (32 MB), or else a few.
_KEPT_PREDICTIONS, _FEWEST_KEPT = 4_000_000, 20


@dataclass(frozen=True)
class Plan:
    """How to cross-validate.

    Attributes:
        lams: Decreasing values, or None for the automatic grid.
        keep_all: Keep every row's held-out predictions, not a sample's.
        progress: Told (fits done, fits planned), from any thread.
        scoring: None for the family's own loss.
        stride: Only one in this many values of the automatic grid is tried. None leaves it to the size.
        through: A value to try beside the automatic grid.
    """

    lams: Array | None = None
    tol: float = 1e-4
    keep_all: bool = False
    progress: Callable[[int, int], None] | None = None
    scoring: Scoring | None = None
    max_features: int | None = None
    stride: int | None = None
    through: float | None = None

    def n_lams(self, data: Data) -> int:
        """About how many values will be solved."""
        if self.lams is not None:
            return len(self.lams)
        return LENGTH // self.stride_for(data, len(data.everything.rows))

    def stride_for(self, data: Formulation, n_rows: int) -> int:
        """The stride on the automatic grid. A limit on the features needs every value, to come near it."""
        return self.stride or (default_stride(data, n_rows) if self.max_features is None else 1)

    def grid(self, solver: PathSolver) -> Array:
        """The values given, or those of the automatic grid that are tried."""
        if self.lams is not None:
            return self.lams
        return automatic_grid(solver, DEEP)[:: self.stride_for(solver.data, solver.n_rows)]


@dataclass(frozen=True)
class Stage:
    """The solutions on all rows for some values of `lam`, and how they do on held-out rows.

    Attributes:
        fold_errors: (folds, lams); no rows for leave-one-out from a single fit.
        gaps: The largest gap of any fold at each value.
        predictions: (lams, outputs, kept rows), each row's by the fold that held it out.
    """

    segments: list[Segment]
    mean: Array
    se: Array
    fold_errors: Array
    gaps: Array
    predictions: Array


class Validator(Protocol):
    """Solves the path on all rows and without each fold's, and scores the folds."""

    @property
    def solver(self) -> PathSolver:
        """The solver on all rows."""

    @property
    def n_folds(self) -> int: ...

    @property
    def decomposed(self) -> bool:
        """Whether one decomposition gives the whole path, so that more values cost next to nothing."""

    def stage(self, lams: Array, tol: float) -> Stage:
        """Goes on down the path, to these decreasing values."""

    def null_error(self) -> tuple[float, float]:
        """The intercept-only model's held-out error and its standard error, after the first stage."""

    def held_out(self, predictions: Array) -> HeldOut:
        """The kept rows, with these of the stages' predictions."""


def rows_to_keep(data: Data, plan: Plan) -> Array:
    """A mask of the rows whose held-out predictions are kept."""
    n, values = len(data.weights), plan.n_lams(data)
    most = int(np.clip(_KEPT_PREDICTIONS // (values * data.outputs), _FEWEST_KEPT, KEPT_ROWS))
    if plan.keep_all or n <= most:
        return np.ones(n, bool)
    keep = np.zeros(n, bool)
    keep[np.random.default_rng(0).choice(n, most, replace=False, shuffle=False)] = True
    return keep


def held_out_rows(data: Data, rows: Array, predictions: Array) -> HeldOut:
    """The public record of some rows in memory and their (lams, outputs, rows) predictions."""
    return held_out_record(data.family, rows, data.y[:, rows], data.weights[rows], predictions)


def held_out_record(family: Family, rows: Array, y: Array, weights: Array, predictions: Array) -> HeldOut:
    """The public record, from (outputs, rows) targets and (lams, outputs, rows) predictions."""
    if len(y) == 1:
        return HeldOut(rows, y[0], weights, predictions[:, 0])
    return HeldOut(rows, y.argmax(0) if family.has_classes else y.T, weights, predictions.transpose(0, 2, 1))
