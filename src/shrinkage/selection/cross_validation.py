"""The one cross-validation loop: down the grid in stages, as far as the held-out error calls for."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.collect import collect
from shrinkage.path.limit import within_limit
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.results import CrossValidation
from shrinkage.selection import stopping
from shrinkage.selection.validator import Plan, Stage, Validator

# A deviance is a difference of large terms. Under this share of the null model's it is rounding, even
# negative, and must not choose lam.
_LEAST_DEVIANCE = 1e-10
# The tolerance tightens with the error, but not below this.
_TIGHTEST = 1e-11


@dataclass(frozen=True)
class Validated:
    """The result, with the solver and the solutions that polishing one of them needs."""

    result: CrossValidation
    solver: PathSolver
    segments: list[Segment]

    def solution(self, index: int) -> Segment:
        for segment in self.segments:
            if index < len(segment.lams):
                break
            index -= len(segment.lams)
        return segment[index : index + 1]


def cross_validate(validator: Validator, plan: Plan) -> Validated:
    """The path on all rows and its curve of held-out error, at the best blend if the fit is relaxed."""
    stage, solver, scoring = _joined(_stages(validator, plan)), validator.solver, plan.scoring
    if scoring and np.isnan(stage.mean).any():
        raise InputError(f"The {scoring.name} is undefined on every fold's held-out rows. Use fewer folds.")
    higher_is_better = bool(scoring and scoring.higher_is_better)
    null_mean, null_se = validator.null_error()
    mean = stage.mean
    if solver.data.family.non_negative and not scoring:
        mean = np.maximum(mean, _LEAST_DEVIANCE * null_mean)

    blends = solver.blends
    by_blend = mean.reshape(-1, len(blends))
    best = int(by_blend.max(0).argmax() if higher_is_better else by_blend.min(0).argmin())
    chosen, solver.blends = slice(best, None, len(blends)), (blends[best],)
    segments = [segment[chosen] for segment in stage.segments]
    result = CrossValidation(
        mean=mean[chosen],
        se=stage.se[chosen],
        error_name=scoring.name if scoring else solver.data.family.error_name,
        null_mean=null_mean,
        null_se=null_se,
        n_folds=validator.n_folds,
        fold_errors=stage.fold_errors[:, chosen] if len(stage.fold_errors) else None,
        fold_gaps=stage.gaps[chosen],
        path=collect(solver, segments, len(by_blend)),
        held_out=validator.held_out(stage.predictions[chosen]),
        higher_is_better=higher_is_better,
        by_blend=dict(zip(blends, by_blend.T, strict=True)) if len(blends) > 1 else None,
    )
    return Validated(result, solver, segments)


def _stages(validator: Validator, plan: Plan) -> list[Stage]:
    solver = validator.solver
    grid = plan.grid(solver)
    if plan.max_features is not None:
        allowed = sum(len(part.lams) for part in within_limit(solver, grid, plan.tol, plan.max_features))
        grid = grid[: allowed // len(solver.blends)]
        solver.rewind()
    if plan.lams is not None or plan.max_features is not None:
        return [validator.stage(grid, plan.tol)]

    # Only the family's own loss is smooth enough to say that it has turned upward.
    lams = grid if plan.scoring else stopping.first_stage(solver, grid, validator.decomposed)
    stages, tol, extra = list[Stage](), plan.tol, plan.through
    while len(lams):
        if extra is not None and extra >= lams[-1]:
            lams, extra = np.union1d(lams, [extra])[::-1].copy(), None
        stages.append(validator.stage(lams, tol))
        curve = _curve(validator, plan, stages, grid)
        lams = stopping.next_stage(solver, grid, curve)
        if not plan.scoring:  # The tolerance is a share of the null loss, and must be small beside the rest.
            left = 10 * curve.mean.min() / max(curve.null, 1e-300)
            tol = max(plan.tol * min(1, left), min(plan.tol, _TIGHTEST))
    last = np.array([] if extra is None else [extra])
    if plan.stride is None and solver.data.smooth:
        least_gain = 0.0 if plan.scoring else tol / 100 * curve.null
        stride = plan.stride_for(solver.data, solver.n_rows)
        last = np.union1d(last, stopping.refinements(curve, stride, least_gain))[::-1].copy()
    return [*stages, validator.stage(last, tol)] if len(last) else stages


def _curve(validator: Validator, plan: Plan, stages: list[Stage], grid: Array) -> stopping.Curve:
    """The errors so far on the regular grid, each value's at its best blend, with lower being better."""
    blends, sign = len(validator.solver.blends), -1 if plan.scoring and plan.scoring.higher_is_better else 1
    mean = sign * np.concatenate([stage.mean for stage in stages])
    se = np.concatenate([stage.se for stage in stages])
    lams = np.concatenate([segment.lams for stage in stages for segment in stage.segments])
    best = blends * np.arange(len(mean) // blends) + mean.reshape(-1, blends).argmin(1)
    if plan.through is not None and plan.through not in grid:
        best = best[lams[best] != plan.through]
    last = stages[-1].segments[-1][-blends:][:1]
    return stopping.Curve(lams[best], mean[best], se[best], validator.null_error()[0], last)


def _joined(stages: list[Stage]) -> Stage:
    """The stages as one, in the order of decreasing `lam`."""
    if len(stages) == 1:
        return stages[0]
    segments = [segment for stage in stages for segment in stage.segments]
    lams = np.concatenate([segment.lams for segment in segments])
    order: slice | Array = slice(None)
    if (np.diff(lams) > 0).any():
        singles = [segment[i : i + 1] for segment in segments for i in range(len(segment.lams))]
        order = np.argsort(-lams)
        segments = [singles[i] for i in order]
    return Stage(
        segments=segments,
        mean=np.concatenate([stage.mean for stage in stages])[order],
        se=np.concatenate([stage.se for stage in stages])[order],
        fold_errors=np.hstack([stage.fold_errors for stage in stages])[:, order],
        gaps=np.concatenate([stage.gaps for stage in stages])[order],
        predictions=np.concatenate([stage.predictions for stage in stages])[order],
    )
