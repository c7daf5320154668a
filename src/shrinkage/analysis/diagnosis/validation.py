"""The validation curve: cross-validation on a coarse grid that passes through the model's own `lam`."""

from dataclasses import dataclass

import numpy as np

from shrinkage.analysis.diagnosis.errors import row_errors, to_eta
from shrinkage.analysis.diagnosis.findings import Curve
from shrinkage.analysis.diagnosis.refit import TOL, training_errors
from shrinkage.arrays import Array
from shrinkage.path.grid import DEEP, automatic_grid
from shrinkage.path.route import Route
from shrinkage.path.segment import join
from shrinkage.problem.data import Data
from shrinkage.selection.folds import Fold
from shrinkage.selection.k_fold import KFold
from shrinkage.selection.stopping import Curve as Tried
from shrinkage.selection.stopping import next_stage
from shrinkage.selection.validator import Plan, Stage

# Every third value of the usual grid: the least error moves by far less than a verdict needs.
_STRIDE = 3
# Where fits are dear they go in stages of about the depth that cross-validation's own have.
_FIRST_STAGE, _STAGE = 16, 8
# Classes that a plane separates have no fit at lam = 0, so this share of the grid's end stands in.
_ALMOST_NONE = 1e-3


@dataclass(frozen=True)
class Validation:
    """`own` and `best` are positions on the curve. `errors` is (lams, `tested` rows) for each fold."""

    curve: Curve
    own: int
    best: int
    null_error: float
    tested: list[Array]
    errors: list[Array]
    tol: float

    @property
    def gap(self) -> float:
        """The share of the least held-out error by which the least training error falls short of it."""
        least = self.curve.held_out[self.best]
        return float(1 - self.curve.training.min() / least) if least > 0 else 0.0


def validate(data: Data, folds: list[Fold], lam: float | None) -> Validation:
    """A `lam` of None is the best."""
    judge = KFold(data, folds, Plan(stride=_STRIDE))
    grid = automatic_grid(judge.solver, DEEP)[::_STRIDE]
    if lam == 0 and not data.family.quadratic:
        lam = _ALMOST_NONE * grid[-1]
    at_once = data.matrix.shape[1] <= (100 if judge.solver.route is Route.MOMENTS else 30)
    lams, pending, tol = grid if at_once else grid[:_FIRST_STAGE], lam, TOL
    stages: list[Stage] = []
    while len(lams):
        if pending is not None and (pending >= lams[-1] or judge.solver.route is Route.MOMENTS):
            lams, pending = np.unique(np.append(lams, pending))[::-1].copy(), None
        stages.append(judge.stage(lams, tol))
        tried, losses, mean, se = _joined(stages)
        null_error, regular = judge.null_error()[0], (tried != lam) | np.isin(tried, grid)
        last = join(stages[-1].segments)[-1:]
        so_far = Tried(tried[regular], mean[regular], se[regular], null_error, last)
        lams = next_stage(judge.solver, grid, so_far)
        lams, tol = lams[:_STAGE], TOL * np.clip(10 * mean.min() / (null_error or 1.0), 1e-8, 1)
    if pending is not None:
        stages.append(judge.stage(np.array([pending]), tol))

    tried, losses, mean, se = _joined(stages)
    order = np.argsort(-tried, kind="stable")
    curve = Curve(tried[order], training_errors(judge.solver, losses[order]), mean[order], se[order])
    predictions = np.concatenate([stage.predictions for stage in stages])[order]
    errors = row_errors(data, judge.kept, to_eta(data, predictions))
    best, tested = int(curve.held_out.argmin()), [run.kept for run in judge.fits]
    own = best if lam is None else int(np.argmax(curve.x == lam))
    by_fold = [errors[:, places] for places in judge.places]
    return Validation(curve, own, best, null_error, tested, by_fold, tol)


def _joined(stages: list[Stage]) -> tuple[Array, Array, Array, Array]:
    """Each value of `lam`, with its training loss, held-out error and standard error."""
    segments = [segment for stage in stages for segment in stage.segments]
    return (
        np.concatenate([segment.lams for segment in segments]),
        np.concatenate([segment.losses for segment in segments]),
        np.concatenate([stage.mean for stage in stages]),
        np.concatenate([stage.se for stage in stages]),
    )
