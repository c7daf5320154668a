"""Cross-validation: the path on all rows and on each fold's, and the curve of held-out error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.collect import collect
from shrinkage.path.grid import DEEP, LENGTH, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.limit import within_limit
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.results import CrossValidation, HeldOut
from shrinkage.selection import curve
from shrinkage.selection.approximate_loo import ApproximateLeaveOneOut
from shrinkage.selection.folds import Fold
from shrinkage.selection.k_fold import Folds
from shrinkage.selection.leave_one_out import LeaveOneOut
from shrinkage.selection.scoring import Scoring
from shrinkage.selection.validator import Stage, Validator

# Enough held-out predictions to draw residuals, a ROC curve and calibration.
KEPT_ROWS = 5000


@dataclass(frozen=True)
class Plan:
    """`lams` decrease, or are None for the automatic grid. `progress` is told (fits done, fits in all)."""

    lams: Array | None = None
    tol: float = 1e-4
    keep_all: bool = False
    progress: Callable[[int, int], None] | None = None
    scoring: Scoring | None = None
    max_features: int | None = None
    # Every how many values of the automatic grid are tried.
    stride: int = 1


@dataclass(frozen=True)
class Validated:
    """The result, and what polishing one of its solutions needs."""

    result: CrossValidation
    training: InMemorySolver
    segments: list[Segment]

    def solution(self, index: int) -> Segment:
        for segment in self.segments:
            if index < len(segment.lams):
                break
            index -= len(segment.lams)
        return segment[index : index + 1]


def rows_to_keep(data: Data, plan: Plan) -> Array:
    n = len(data.weights)
    if plan.keep_all or n <= KEPT_ROWS:
        return np.ones(n, bool)
    keep = np.zeros(n, bool)
    keep[np.random.default_rng(0).choice(n, KEPT_ROWS, replace=False, shuffle=False)] = True
    return keep


def held_out(data: Data, rows: Array, predictions: Array) -> HeldOut:
    """From (lams, outputs, rows) predictions."""
    if len(data.y) == 1:
        return HeldOut(rows, data.y[0, rows], data.weights[rows], predictions[:, 0])
    y = data.y[:, rows].argmax(0) if data.family.has_classes else data.y[:, rows].T
    return HeldOut(rows, y, data.weights[rows], predictions.transpose(0, 2, 1))


def _judge(data: Data, folds: list[Fold] | None, plan: Plan) -> Validator:
    count, keep = LENGTH if plan.lams is None else len(plan.lams), rows_to_keep(data, plan)
    if folds is not None:
        return Folds(data, folds, count, keep, plan.progress, plan.scoring)
    if data.family.quadratic and data.smooth and not plan.scoring:
        return LeaveOneOut(data, keep)
    return ApproximateLeaveOneOut(data, count, keep, plan.scoring)


def _follow(judge: Validator, plan: Plan) -> list[Stage]:
    """Goes down the grid in stages, as far as the curve of held-out error calls for."""
    whole, data, blends = judge.whole, judge.whole.data, len(judge.whole.blends)
    grid = automatic_grid(whole, DEEP)[:: plan.stride] if plan.lams is None else plan.lams
    if plan.max_features is not None:
        grid = grid[
            : sum(len(part.lams) for part in within_limit(whole, grid, plan.tol, plan.max_features)) // blends
        ]
        whole.warm_start = None
    if plan.lams is not None or plan.max_features is not None:
        return [judge.stage(grid, plan.tol)]

    # Only the family's own loss is smooth enough to say that it has turned upward.
    lams, tol, stages = grid if plan.scoring else curve.first_stage(whole, grid), plan.tol, []
    sign = -1 if plan.scoring and plan.scoring.higher_is_better else 1
    while len(lams):
        stages.append(judge.stage(lams, tol))
        mean, se = (np.concatenate([getattr(stage, name) for stage in stages]) for name in ("mean", "se"))
        best = blends * np.arange(len(mean) // blends) + (sign * mean).reshape(-1, blends).argmin(1)
        tried = np.concatenate([segment.lams for stage in stages for segment in stage.segments])[best]
        null, last = judge.null_error()[0], stages[-1].segments[-1][-blends:][:1]
        so_far = curve.Tried(tried, sign * mean[best], se[best], null, last, len(data.everything.rows))
        lams = curve.next_stage(whole, grid, so_far)
        # The tolerance is a share of the null loss, and must stay small beside what is left.
        if not plan.scoring:
            tol = max(plan.tol * min(1, 10 * mean.min() / max(null, 1e-300)), min(plan.tol, 1e-11))
    return stages


def cross_validate(data: Data, folds: list[Fold] | None, plan: Plan) -> Validated:
    """With no folds, leave-one-out from the fit on all rows, which needs `can_approximate`."""
    judge = _judge(data, folds, plan)
    stages, whole, scoring = _follow(judge, plan), judge.whole, plan.scoring
    mean, se, gaps, predictions = (
        np.concatenate([getattr(stage, name) for stage in stages]) if stages[1:] else getattr(stages[0], name)
        for name in ("mean", "se", "gaps", "predictions")
    )
    if scoring and np.isnan(mean).any():
        raise InputError(f"The {scoring.name} is undefined on every fold's held-out rows. Use fewer folds.")
    higher, segments = (
        bool(scoring and scoring.higher_is_better),
        [part for stage in stages for part in stage.segments],
    )

    by_blend = mean.reshape(-1, len(whole.blends))
    at = int(by_blend.max(0).argmax() if higher else by_blend.min(0).argmin())
    chosen, curves = slice(at, None, len(whole.blends)), dict(zip(whole.blends, by_blend.T, strict=True))
    segments, whole.blends = [segment[chosen] for segment in segments], (whole.blends[at],)
    null_mean, null_se = judge.null_error()
    result = CrossValidation(
        mean=mean[chosen],
        se=se[chosen],
        error_name=scoring.name if scoring else data.family.error_name,
        null_mean=null_mean,
        null_se=null_se,
        n_folds=len(data.everything.rows if folds is None else folds),
        fold_errors=None if folds is None else np.hstack([stage.fold_errors for stage in stages])[:, chosen],
        fold_gaps=gaps[chosen],
        path=collect(whole, segments, len(by_blend)),
        held_out=held_out(data, judge.kept, predictions[chosen]),
        higher_is_better=higher,
        by_blend=curves if len(curves) > 1 else None,
    )
    return Validated(result, whole, segments)
