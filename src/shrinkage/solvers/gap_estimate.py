"""Estimates of the duality gap from a gradient alone, which tell a Newton loop when to ask for a proof.

They are the terms of `problem.certificate`, to second order in the scaling of the dual point. θ and
gradients are (problems, outputs, columns), a gradient is minus the loss's, and gaps are in the loss's units.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.penalties import Penalty

# A Hessian from another θ may misjudge the projection's effect on the gradient by this share.
_HESSIAN_ERROR = 0.3
# Standardised free columns seldom exceed this, so a projection moves no η by more than this times its size.
_LARGEST_ENTRY = 10.0


class GapEstimate(NamedTuple):
    gaps: Array
    # The factor that should bring the projected residual into the dual set.
    shrink: Array


def target_gap(penalty: Penalty, tol: float) -> float:
    """The gap to reach. With an L2 term it is near the true distance, which must be within tol/100."""
    return tol if penalty.l1_ratio == 1 else tol / 100


def _gaps(
    family: Family, penalties: Array, losses: Array, paired: Array, shrink: Array, conjugate: Array
) -> Array:
    """Adds up the gap's terms. `paired` is gradient·θ over the penalised columns."""
    second_order = family.rowwise and family.residual_bound == np.inf
    scaling = 2 * (1 - shrink) ** 2 if second_order else 1 - shrink
    return penalties + conjugate - shrink * paired + scaling * losses


def estimate_gaps(
    family: Family,
    penalty: Penalty,
    lams: Array,
    theta: Array,
    losses: Array,
    gradient: Array,
    penalties: Array,
) -> Array:
    """The gaps where no Hessian is at hand. `penalties` is the penalty's value at each θ."""
    free = penalty.unpenalised(lams[0], theta)
    # Projecting out the free columns moves the other gradients by up to about their own, which only
    # the lasso's gap feels to first order.
    unmet = np.abs(gradient[..., free]).max((1, 2))
    worst = (
        gradient + np.copysign(0.5 * unmet[:, None, None], gradient) if penalty.l1_ratio == 1 else gradient
    )
    paired = np.einsum("lkj,lkj,j->l", gradient, theta, ~free)
    gaps = _gaps(family, penalties, losses, paired, *penalty.dual(worst, lams, free))
    return gaps + unmet**2 / np.maximum(losses, 1e-300)


def estimate_gaps_with_hessian(
    family: Family,
    penalty: Penalty,
    lams: Array,
    theta: Array,
    losses: Array,
    gradient: Array,
    H: Array,
    projection: Array,
    free: Array,
) -> GapEstimate:
    """The gaps, and a `shrink` with some margin, for a proof whose scaling must be chosen beforehand.

    Args:
        family: In the units of θ.
        H: An approximate Hessian, shaped as for `minimise_quadratic`.
        projection: The Newton step in the `free` columns, zero elsewhere, shaped like θ.
        free: The columns whose gradient the proof projects out, from `Penalty.unpenalised`.
    """
    correction = (projection.reshape(-1, len(H)) @ H).reshape(theta.shape)
    projected = gradient - correction
    shrink, conjugate = penalty.dual(
        projected + np.copysign(_HESSIAN_ERROR * correction, projected), lams, free
    )
    if penalty.l1_ratio == 1:
        shrink = shrink * (1 - 1e-12)
    # The projection may push a residual past the edge of the family's own dual domain.
    moves = np.abs(projection[..., -1]) + _LARGEST_ENTRY * np.abs(projection[..., :-1]).sum(2)
    shrink = np.minimum(shrink, 1 / (1 + moves.max(1) / family.residual_bound))
    paired = np.einsum("lkj,lkj,j->l", projected, theta, ~free)
    gaps = _gaps(family, penalty.value(theta, lams), losses, paired, shrink, conjugate)
    return GapEstimate(gaps + (gradient * projection).sum((1, 2)), shrink)
