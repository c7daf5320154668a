"""Cross-validation: the path on all rows and on each fold's, and the curve of held-out error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.collect import collect
from shrinkage.path.grid import DEEP, LENGTH, automatic_grid
from shrinkage.path.stretch import Stretch
from shrinkage.path.training import Route, Training
from shrinkage.problem.data import Data
from shrinkage.results import CrossValidation, HeldOut
from shrinkage.selection import curve
from shrinkage.selection.folds import Fold
from shrinkage.selection.judge import Judge, Stage
from shrinkage.selection.k_fold import Folds
from shrinkage.selection.leave_one_out import LeaveOneOut

# Enough held-out predictions to draw residuals, a ROC curve and calibration.
KEPT_ROWS = 5000


@dataclass(frozen=True)
class Plan:
    """`lams` decrease, or are None for the automatic grid. `progress` is told (fits done, fits in all)."""

    lams: Array | None = None
    tol: float = 1e-4
    keep_all: bool = False
    progress: Callable[[int, int], None] | None = None


@dataclass(frozen=True)
class Validated:
    """The result, and what polishing one of its solutions needs."""

    result: CrossValidation
    training: Training
    stretches: list[Stretch]

    def solution(self, index: int) -> Stretch:
        for stretch in self.stretches:
            if index < len(stretch.lams):
                break
            index -= len(stretch.lams)
        return stretch[index : index + 1]


def rows_to_keep(data: Data, plan: Plan) -> Array:
    n = len(data.weights)
    if plan.keep_all or n <= KEPT_ROWS:
        return np.ones(n, bool)
    keep = np.zeros(n, bool)
    keep[np.random.default_rng(0).choice(n, KEPT_ROWS, replace=False, shuffle=False)] = True
    return keep


def held_out(data: Data, rows: Array, predictions: Array) -> HeldOut:
    """From (lams, outputs, rows) predictions in any order of rows."""
    order = np.argsort(rows, kind="stable")
    rows, predictions = rows[order], predictions.take(order, -1)
    if len(data.y) == 1:
        return HeldOut(rows, data.y[0, rows], data.weights[rows], predictions[:, 0])
    return HeldOut(rows, data.y[:, rows].argmax(0), data.weights[rows], predictions.transpose(0, 2, 1))


def _first_stage(data: Data, route: Route, grid: Array) -> Array:
    """All of the grid where that is cheap, since the error can fall again after it has risen."""
    p = data.matrix.shape[1]
    decomposed = data.l1_ratio == 0 and route in (Route.MOMENTS, Route.ROW_SPACE)
    return grid if decomposed or p <= (500 if data.family.quadratic else 30) else grid[: curve.FIRST_STAGE]


def cross_validate(data: Data, folds: list[Fold] | None, plan: Plan) -> Validated:
    """With no folds, leave-one-out from the fit on all rows."""
    count, keep = LENGTH if plan.lams is None else len(plan.lams), rows_to_keep(data, plan)
    judge: Judge = (
        LeaveOneOut(data, keep) if folds is None else Folds(data, folds, count, keep, plan.progress)
    )
    whole = judge.whole
    grid = automatic_grid(whole, DEEP) if plan.lams is None else plan.lams
    lams, tol = _first_stage(data, whole.route, grid) if plan.lams is None else grid, plan.tol
    stages: list[Stage] = []
    while len(lams):
        stages.append(judge.stage(lams, tol))
        stretches = [stretch for stage in stages for stretch in stage.stretches]
        mean, se = (np.concatenate([getattr(stage, name) for stage in stages]) for name in ("mean", "se"))
        null_mean, null_se = judge.null_error()
        if plan.lams is not None:
            break
        tried = np.concatenate([stretch.lams for stretch in stretches])
        lams = curve.next_stage(grid, tried, mean, se, null_mean, stretches[-1].losses[-1], data.family.has_classes)
        # The tolerance is a share of the null loss, and must stay small beside what is left of it.
        tol = max(plan.tol * min(1, 10 * mean.min() / max(null_mean, 1e-300)), min(plan.tol, 1e-11))

    result = CrossValidation(
        mean=mean,
        se=se,
        error_name=data.family.error_name,
        null_mean=null_mean,
        null_se=null_se,
        n_folds=len(data.everything.rows if folds is None else folds),
        fold_errors=None if folds is None else np.hstack([stage.fold_errors for stage in stages]),
        fold_gaps=np.concatenate([stage.gaps for stage in stages]),
        path=collect(whole, stretches, len(mean)),
        held_out=held_out(data, judge.kept, np.concatenate([stage.predictions for stage in stages])),
    )
    return Validated(result, whole, stretches)
