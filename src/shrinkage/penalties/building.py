"""Builds the penalty that a formulation describes, in the solvers' units."""

from typing import Any, Protocol

import numpy as np

from shrinkage.arrays import Array
from shrinkage.penalties.bounded import BoundedPenalty
from shrinkage.penalties.bounded_groups import BoundedGroupPenalty
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.grouped import GroupPenalty


class PenaltyOptions(Protocol):
    """The fields of a `Formulation` that define its penalty."""

    @property
    def factors(self) -> Array: ...
    @property
    def l1_ratio(self) -> float: ...
    @property
    def bounds(self) -> Array | None: ...
    @property
    def groups(self) -> Array | None: ...
    @property
    def within_groups(self) -> float: ...


def build_penalty(
    options: PenaltyOptions, s: Array | float, scale: Array, y_scale: float, s_y: float, unit: float
) -> Penalty:
    """The penalty on θ_j = β_j/(scale_j·y_scale), with one more entry for the free intercept.

    l1_j = l1_ratio·f_j·s_j·scale_j/y_scale and l2_j = (1 − l1_ratio)·f_j·(s_j·scale_j)²/s_y, in the
    symbols of docs/maths.md. A column with a scale of 0 is left out of the model.
    """
    p, usable, ratio = len(scale), scale > 0, options.l1_ratio
    # A column that is left out gets some penalty, so that it does not count as free.
    relative, factors = np.where(usable, s * scale, 1.0), np.where(usable, options.factors, 1.0)
    l1, l2 = np.zeros(p + 1), np.zeros(p + 1)
    if ratio > 0:
        l1[:p] = factors * relative * (ratio / y_scale)
    if ratio < 1:
        l2[:p] = factors * relative**2 * ((1 - ratio) / s_y)

    box: dict[str, Any] = {}
    if options.bounds is not None:
        lower, upper = options.bounds / (np.where(usable, scale, 1) * y_scale)
        box = {"lower": np.append(lower, -np.inf), "upper": np.append(upper, np.inf)}
    if options.groups is None or ratio == 0:
        return (BoundedPenalty if box else Penalty)(l1, l2, ratio, unit, **box)

    # A group's norm is weighted by the root of its size. A column left out is a group of its own.
    sizes = np.bincount(options.groups, options.factors < np.inf)[options.groups]
    roots = np.append(np.sqrt(sizes).clip(1), 1)
    return (BoundedGroupPenalty if box else GroupPenalty)(
        l1 * roots,
        l2,
        ratio,
        unit,
        labels=np.append(np.where(usable, options.groups, p + np.arange(p)), 2 * p),
        norm_weight=1 - options.within_groups,
        single_weights=options.within_groups / roots,
        **box,
    )
