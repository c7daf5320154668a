"""The record of how the training rows spread over one term, which the model file holds."""

import math
import sys
from typing import Annotated

from msgspec import Meta, Struct

from shrinkage.terms.lookup import Axis

_Total = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class Tally(Struct, frozen=True, forbid_unknown_fields=True):
    """The training rows nearest to each point of a grid. The last axis runs fastest.

    Attributes:
        size: The sd of the term's effect over those rows.
        weights: The total weight, exposure or time at risk at each point. A number's neighbouring points
            are pooled at the middle one. Empty if no target was tallied.
        actual: For each output, the target's total at each point.
        expected: Likewise the predictions' total.
        estimated: Whether a sample of the rows was tallied, and scaled up.
    """

    term: str
    axes: Annotated[tuple[Axis, ...], Meta(min_length=1)]
    size: Annotated[float, Meta(ge=0, le=1e300)]
    rows: tuple[Annotated[int, Meta(ge=0, lt=2**62)], ...]
    weights: tuple[_Total, ...] = ()
    actual: tuple[tuple[_Total, ...], ...] = ()
    expected: tuple[tuple[_Total, ...], ...] = ()
    estimated: bool = False

    def __post_init__(self) -> None:
        totals = (self.weights, *self.actual, *self.expected) if self.weights or self.actual else ()
        points = math.prod(axis.size for axis in self.axes)
        if any(len(own) != points for own in (self.rows, *totals)) or len(self.actual) != len(self.expected):
            raise ValueError("a tally needs a value for each point")
