"""Whether unpenalised columns split the classes, so that the optimum lies at infinity."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.errors import InputError
from shrinkage.problem.certificate import MOST_FREE
from shrinkage.problem.loss import Loss
from shrinkage.problem.objective import hessian

# Along a separating direction Newton's method runs on until the curvature is all but gone.
_FLAT = 1e-9


def check_not_separated(block: ColumnBlock, loss: Loss, theta: Array) -> None:
    """Raises if, at this converged θ, the loss is flat along a direction that changes the predictions."""
    if loss.family.quadratic or theta.size > MOST_FREE:
        return
    active, rows = np.ones(theta.shape[1:], bool), np.arange(block.shape[0])
    at_end, at_zero = (
        hessian(block, loss.evaluate(block.dot(at)).curvature, active, rows) for at in (theta, 0 * theta)
    )
    values, vectors = np.linalg.eigh(at_zero)
    visible = values > 1e-7 * values[-1]
    whitening = vectors[:, visible] / np.sqrt(values[visible])
    if np.linalg.eigvalsh(whitening.T @ at_end @ whitening).min(initial=1) < _FLAT:
        raise separation_error()


def separation_error() -> InputError:
    return InputError(
        "There is separation in the data: unpenalised features predict some rows perfectly, so their "
        "coefficients would be infinite. Give those features a penalty: lam and penalty_factor above 0."
    )
