"""The elastic net lam · Σ_j (l1_j |θ_j| + l2_j θ_j²/2), which is also the base of every other penalty.

θ and gradients are (problems, outputs, columns), with one `lam` for each problem.
"""

from dataclasses import dataclass, fields
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from shrinkage.arrays import Array

# A penalty that moves a gradient by less than this share of its unit cannot be told from none.
NEGLIGIBLE = 1e-11


class Structure(Enum):
    """What specialised solvers may assume of a penalty. One that is GENERAL is solved through its prox."""

    ELASTIC_NET = auto()
    BOX = auto()
    GROUPS = auto()
    GENERAL = auto()


@dataclass(frozen=True)
class Penalty:
    """The elastic net. A subclass overrides `value`, `prox`, `dual` and `entry_lam`.

    Every array has an entry for each column. `unit` is the size that the loss's gradients typically have.
    """

    structure: ClassVar[Structure] = Structure.ELASTIC_NET

    l1: Array
    l2: Array
    l1_ratio: float
    unit: float = 1.0

    def __init_subclass__(cls, structure: Structure = Structure.GENERAL) -> None:
        cls.structure = structure

    def take(self, columns: Array) -> Self:
        """The penalty on these columns alone."""
        if len(columns) == len(self.l1) and (columns[1:] > columns[:-1]).all():
            return self
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= {name: value[columns] for name, value in values.items() if isinstance(value, np.ndarray)}
        return type(self)(**values)

    def at(self, lam: float) -> "Penalty":
        """Itself, or only its bounds where it has no other effect at this `lam`."""
        return self if lam > 0 and not self.free.all() else self.bounds_only()

    def bounds_only(self) -> "Penalty":
        """The same bounds, if there are any, with every weight zero."""
        return Penalty(np.zeros(len(self.l1)), np.zeros(len(self.l1)), self.l1_ratio, self.unit)

    @cached_property
    def smooth(self) -> bool:
        """Whether it is a plain quadratic, so that a linear solve minimises a quadratic loss."""
        return self.structure is Structure.ELASTIC_NET and not self.l1.any()

    @property
    def separable(self) -> bool:
        """Whether it is an elastic net in a box, as coordinate descent and the active-set method need."""
        return self.structure in (Structure.ELASTIC_NET, Structure.BOX)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest θ."""
        return np.full(len(self.l1), -np.inf), np.full(len(self.l1), np.inf)

    @cached_property
    def free(self) -> Array:
        """The columns with no penalty at any `lam`."""
        return (self.l1 == 0) & (self.l2 == 0)

    @cached_property
    def _least_weight(self) -> float:
        return float(np.maximum(self.l1, self.l2).min(where=~self.free, initial=1.0))

    def negligible(self, lam: float) -> Array:
        """The columns whose penalty at this `lam` is lost in rounding."""
        if lam * self._least_weight >= NEGLIGIBLE * self.unit:
            return self.free
        return (lam * self.l1 < NEGLIGIBLE * self.unit) & (lam * self.l2 < NEGLIGIBLE**2 * self.unit)

    def unpenalised(self, lam: float, theta: Array, columns: Array | slice = slice(None)) -> Array:
        """The columns with no penalty and on no bound, whose dual gradient is zero. θ is in `columns`."""
        return self.negligible(lam)

    def runs(self, lams: Array) -> list[slice]:
        """Cuts decreasing values into runs that leave the same columns unpenalised."""
        last = self.negligible(lams[-1])
        if last is self.free or np.count_nonzero(last) == np.count_nonzero(self.negligible(lams[0])):
            return [slice(0, len(lams))]
        return [slice(i, i + 1) for i in range(len(lams))]

    @cached_property
    def typical_lam(self) -> float:
        """The `lam` at which the penalty is about as strong as the loss."""
        return self.unit / max(float((self.l1 + self.l2).sum()) / len(self.l1), 1e-300)

    @property
    def float32_limit(self) -> float:
        """The `lam` below which float32 rounding in a gradient is not small beside the penalty."""
        return 3e-6 * self.typical_lam

    def value(self, theta: Array, lams: Array) -> Array:
        total: Array | float = 0.0
        if self.l1_ratio > 0:
            total += self._norm(theta)
        if self.l1_ratio < 1:
            total += 0.5 * (theta * theta).sum(1) @ self.l2
        return lams * total

    def _norm(self, theta: Array) -> Array:
        return np.abs(theta).sum(1) @ self.l1

    @cached_property
    def metric(self) -> Array:
        """The weight of each column in the distance that `prox` uses."""
        return np.ones(len(self.l1))

    def prox(self, z: Array, steps: Array) -> Array:
        """The minimiser of penalty(θ) + Σ_j metric_j·(θ_j − z_j)²/(2·steps_j), at lam = 1, in z's type.

        `steps` is (problems, 1, 1), or (problems, 1, columns) and equal within a group.
        """
        return (soft_threshold(z, steps * self.l1) / (1 + steps * self.l2)).astype(z.dtype, copy=False)

    def sizes(self, theta: Array) -> Array:
        """For one problem, the norm of l1·θ over each column's group; here, over the column alone."""
        return np.linalg.norm(theta, axis=0) * self.l1

    def dual(self, gradient: Array, lams: Array, unpenalised: Array) -> tuple[Array, Array]:
        """The factor that scales a residual into the dual set, and the penalty's conjugate there.

        The gradient of `unpenalised` columns is taken to be zero.
        """
        lams = np.maximum(lams, 1e-300)
        size = np.abs(gradient)
        if self.l1_ratio == 1:
            size *= inverse(self.l1, unpenalised)
            return lams / np.maximum(size.max((1, 2)), lams), np.zeros(len(lams))
        if self.l1_ratio > 0:
            size -= lams[:, None, None] * self.l1
            np.maximum(size, 0, out=size)
        size *= size
        return np.ones(len(lams)), (size @ inverse(self.l2, unpenalised)).sum(1) / (2 * lams)

    def entry_lam(self, gradient: Array) -> Array:
        """The `lam` below which each coefficient would leave zero at this gradient; 0 for a free one."""
        return np.abs(gradient) * self._inverse_l1

    @cached_property
    def _inverse_l1(self) -> Array:
        return inverse(self.l1, self.l1 == 0)

    def whole_groups(self, marked: Array) -> Array:
        """Extends a mask of (outputs, columns) to all the coefficients that enter or leave with them."""
        return marked

    def clip_to_kinks(self, line: Array, start: Array) -> Array:
        """Points on a line from `start`, stopped where they cross a kink or a bound."""
        return line if self.l1_ratio == 0 else line * ((line * start > 0) | self.free)


def soft_threshold(z: Array, t: Array) -> Array:
    """The minimiser of (θ − z)²/2 + t|θ|."""
    return z - np.clip(z, -t, t)


def inverse(values: Array, skip: Array) -> Array:
    """1/values, and 0 where `skip`."""
    return 1 / np.where(skip, np.inf, values)
