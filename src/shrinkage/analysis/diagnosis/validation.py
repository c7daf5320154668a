"""The validation curve: cross-validation on a coarse grid that passes through the model's own `lam`."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.analysis.diagnosis.case import Case
from shrinkage.analysis.diagnosis.findings import Curve
from shrinkage.arrays import Array
from shrinkage.families import Family, Target
from shrinkage.path.grid import DEEP, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.selection.cross_validation import cross_validate
from shrinkage.selection.k_fold import KFold
from shrinkage.selection.validator import Plan

# Only errors are read from these fits, to two or three digits.
_TOL = 1e-3
# Every third value of the usual grid: the least error moves by far less than a verdict needs.
_STRIDE = 3
# Classes that a plane separates have no fit at lam = 0, so this share of the grid's end stands in.
_ALMOST_NONE = 1e-3
# Probabilities are kept this far from 0 and 1, which is as near as float64 comes to 1.
_SUREST = 1e-16
# The tolerance is a share of the null loss, so it tightens with the error, by this factor at most.
_TIGHTEST = 1e-8


@dataclass(frozen=True)
class Validation:
    """The validation curve, and the held-out predictions behind it.

    Attributes:
        own: The position on the curve of the model's `lam`.
        best: That of the least held-out error.
        tested: For each fold, the held-out rows whose predictions were kept.
        etas: For each fold, those rows' linear predictor as (lams, outputs, rows).
        outlier_share: The share of the least held-out error that gross outliers cause, under a robust loss.
        tol: The tolerance that suits errors of this size.
    """

    curve: Curve
    own: int
    best: int
    null_error: float
    tested: list[Array]
    etas: list[Array]
    outlier_share: float
    tol: float

    def reducible(self, error: float) -> float:
        """A mean error without the part that gross outliers cause."""
        return float(error - self.outlier_share * self.curve.held_out[self.best])

    def gain_se(self, case: Case, old: int, new: int) -> float:
        """The standard error of the gain between two positions on the curve, from the rows that were kept."""
        rows, eta = np.concatenate(self.tested), np.concatenate([eta[[old, new]] for eta in self.etas], 2)
        return case.gain(rows, *case.paired_errors(rows, *eta)).se


def training_errors(solver: InMemorySolver, losses: Array, null_error: float) -> Array:
    """Training errors on the scale of the held-out ones, from losses over the solver's null loss."""
    data, family = solver.data, solver.data.family
    unit = family.error_scale * solver.null_loss * solver.scaling.y_scale**2
    if not family.rowwise:  # It grows with the risk sets, so it is measured from the null model's.
        return null_error - (1 - losses) * unit
    if not family.has_classes:
        return losses * unit
    return losses * unit + family.saturated(data.y.take(solver.sample.rows, 1), solver.sample.weights)


def _linear_predictor(family: Family, predictions: Array) -> Array:
    if family.has_classes:
        return family.link(predictions.clip(_SUREST, 1 - _SUREST))
    if family.target is Target.REAL:
        return family.link(predictions)
    positive = np.maximum(predictions, np.finfo(float).tiny)
    return np.log(positive) if family.target is Target.SURVIVAL else family.link(positive)


def validate(case: Case) -> Validation:
    """Cross-validates the model on a coarse grid."""
    data, lam, plan = case.data, case.lam, Plan(tol=_TOL, stride=_STRIDE)
    folds = KFold(data, case.folds, plan)
    if lam == 0 and not data.family.standardizes_y:
        lam = _ALMOST_NONE * automatic_grid(folds.solver, DEEP)[-1]
    validated = cross_validate(folds, replace(plan, through=lam))
    result, losses = validated.result, np.concatenate([segment.losses for segment in validated.segments])
    curve = Curve(
        result.lams, training_errors(folds.solver, losses, result.null_mean), result.mean, result.se
    )
    predictions = result.held_out.predictions.reshape(len(losses), len(folds.kept), data.outputs)
    eta = _linear_predictor(data.family, predictions.transpose(0, 2, 1))
    best = eta[result.index_min]
    errors, weights = case.paired_errors(folds.kept, best, best)[0], data.weights[folds.kept]
    return Validation(
        curve=curve,
        own=result.index_min if lam is None else int(np.argmax(curve.x == lam)),
        best=result.index_min,
        null_error=result.null_mean,
        tested=[fit.kept for fit in folds.fits],
        etas=[eta[..., places] for places in folds.places],
        outlier_share=float(case.outlier_excess(errors) @ weights / (errors @ weights or 1.0)),
        tol=_TOL * float(np.clip(10 * result.mean.min() / (result.null_mean or 1.0), _TIGHTEST, 1)),
    )
