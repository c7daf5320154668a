"""The validator that suits rows in memory and their folds."""

from shrinkage.problem.data import Data
from shrinkage.selection.approximate_loo import ApproximateLeaveOneOut
from shrinkage.selection.folds import Fold
from shrinkage.selection.k_fold import KFold
from shrinkage.selection.leave_one_out import LeaveOneOut
from shrinkage.selection.validator import Plan, Validator


def validator_for(data: Data, folds: list[Fold] | None, plan: Plan) -> Validator:
    """No folds means leave-one-out from the fit on all rows, which needs `can_approximate`."""
    if folds is not None:
        return KFold(data, folds, plan)
    if data.family.quadratic and data.smooth and not plan.scoring:
        return LeaveOneOut(data, plan)
    return ApproximateLeaveOneOut(data, plan)
