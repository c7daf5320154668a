"""Tests whether unpenalised columns split the classes, so that the optimum lies at infinity."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.errors import InputError
from shrinkage.problem.certificate import MOST_FREE
from shrinkage.problem.loss import Loss
from shrinkage.problem.objective import hessian

# Along a separating direction Newton's method runs on until this share of the curvature is left.
_FLAT = 1e-9
# A direction with less than this share of the largest curvature changes no prediction.
_INVISIBLE = 1e-7


def check_curvature(at_end: Array, at_null: Array) -> None:
    """Raises if a direction that is curved at the null model is flat at the converged θ.

    Both are Hessians in the unpenalised coefficients. Ask only where `Family.can_separate`.
    """
    values, vectors = np.linalg.eigh(at_null)
    visible = values > _INVISIBLE * values[-1]
    whitening = vectors[:, visible] / np.sqrt(values[visible])
    if np.linalg.eigvalsh(whitening.T @ at_end @ whitening).min(initial=1) < _FLAT:
        raise separation_error()


def check_not_separated(block: ColumnBlock, loss: Loss, theta: Array) -> None:
    """The same test for rows in memory, at a converged θ on the block's columns."""
    if not loss.family.can_separate or theta.size > MOST_FREE:
        return
    active, rows = np.ones(theta.shape[1:], bool), np.arange(block.shape[0])
    at_end, at_zero = (
        hessian(block, loss.evaluate(block.dot(at)).curvature, active, rows) for at in (theta, 0 * theta)
    )
    check_curvature(at_end, at_zero)


def separation_error() -> InputError:
    return InputError(
        "There is separation in the data: unpenalised features predict some rows perfectly, so their "
        "coefficients would be infinite. Give those features a penalty: lam and penalty_factor above 0."
    )
