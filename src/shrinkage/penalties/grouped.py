"""The group and sparse-group elastic net. A group g is its columns in every output. With φ = l1·θ it is

    lam · Σ_g (norm_weight·‖φ_g‖₂ + single_g·‖φ_g‖₁ + ridge_g·‖φ_g‖²/2).

For a gradient γ in φ, let e = ‖soft(γ_g, lam·single_g)‖₂. The conjugate is
(e − lam·norm_weight)₊²/(2·lam·ridge_g), and with no ridge the dual set is e ≤ lam·norm_weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import group_norms
from shrinkage.penalties.elastic_net import Penalty, Structure, inverse, soft_threshold


@dataclass(frozen=True)
class Layout:
    """Group g is the columns order[starts[g]:starts[g + 1]], and column j is in group number[j]."""

    order: Array
    starts: Array
    number: Array

    @cached_property
    def first(self) -> Array:
        """The first column of each group."""
        return self.order[self.starts[:-1]]

    def sums(self, values: Array) -> Array:
        """Sums over the outputs and the columns of each group."""
        values = values.sum(-2)
        if len(self.starts) > len(self.order):
            return values.take(self.order, -1)
        return np.add.reduceat(values.take(self.order, -1), self.starts[:-1], -1)

    def norms(self, values: Array, weights: Array | None = None) -> Array:
        """‖weights_g·values_g‖₂ for each group."""
        weights = np.ones(len(self.order)) if weights is None else weights
        return group_norms.norms(values, weights, self.order, self.starts)

    def spread(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Repeats each group's value for each of its coefficients."""
        return np.broadcast_to(values.take(self.number, -1)[..., None, :], shape)


@dataclass(frozen=True, kw_only=True)
class GroupPenalty(Penalty, structure=Structure.GROUPS):
    """The group penalty. `labels` and `single_weights` have an entry for each column."""

    labels: Array
    norm_weight: float
    single_weights: Array

    @cached_property
    def layout(self) -> Layout:
        _, number, sizes = np.unique(self.labels, return_inverse=True, return_counts=True)
        return Layout(np.argsort(number, kind="stable"), np.append(0, np.cumsum(sizes)), number)

    @property
    def is_sparse(self) -> bool:
        """Whether single coefficients of a group in use can be zero."""
        return self.norm_weight < 1

    @cached_property
    def ridge(self) -> Array:
        """ridge_g, for each group."""
        return (self.l2 * self._inverse_l1**2)[self.layout.first]

    @cached_property
    def _least_squared_l1(self) -> Array:
        """The least l1² in each group, or 1 in a free one."""
        return np.minimum.reduceat(
            np.where(self.free, 1, self.l1**2)[self.layout.order], self.layout.starts[:-1]
        )

    @cached_property
    def metric(self) -> Array:
        """Proportional to l1² within a group, which makes its penalty a plain norm."""
        return np.where(self.free, 1, self.l1**2) / self._least_squared_l1[self.layout.number]

    def negligible(self, lam: float) -> Array:
        return self.layout.sums(1.0 * ~super().negligible(lam)[None])[self.layout.number] == 0

    def _norm(self, theta: Array) -> Array:
        total = self.layout.norms(theta, self.l1).sum(-1)
        if not self.is_sparse:
            return total
        return self.norm_weight * total + np.abs(theta).sum(1) @ (self.l1 * self.single_weights)

    def sizes(self, theta: Array) -> Array:
        return self.layout.norms(theta, self.l1)[self.layout.number]

    def prox(self, z: Array, steps: Array) -> Array:
        steps = self._steps_in_phi(steps)
        return self._shrink_groups(self._shrink_singles(z, steps), steps)

    def _steps_in_phi(self, steps: Array) -> Array:
        """The step of each (problem, group), for the plain distance in φ."""
        steps = steps[:, 0]
        by_group = steps.take(self.layout.first, 1) if steps.shape[1] > 1 else steps
        return by_group * self._least_squared_l1

    def _shrink_singles(self, z: Array, steps: Array) -> Array:
        if not self.is_sparse:
            return z
        thresholds = steps.take(self.layout.number, 1) * (self.single_weights * self._inverse_l1)
        return soft_threshold(z, thresholds[:, None].astype(z.dtype, copy=False))

    def _shrink_groups(self, z: Array, steps: Array) -> Array:
        norms = np.maximum(self.layout.norms(z, self.l1), 1e-300)
        kept = np.maximum(norms - steps * self.norm_weight, 0) / (norms * (1 + steps * self.ridge))
        kept[:, self.free[self.layout.first]] = 1
        return z * self.layout.spread(kept.astype(z.dtype, copy=False), z.shape)

    def _entry_lams(self, gradient: Array, weights: Array) -> Array:
        """For each group, the `lam` at which gradient·weights is on the edge of the dual set."""
        layout = self.layout
        if not self.is_sparse:
            return layout.norms(gradient, weights)
        singles = self.single_weights[layout.first]
        return group_norms.dual_norms(
            gradient * weights, layout.order, layout.starts, self.norm_weight, singles
        )

    def _ridge_conjugate(self, norms: Array, lams: Array) -> Array:
        over = np.maximum(norms - self.norm_weight * lams[:, None], 0)
        return over**2 @ inverse(self.ridge, self.ridge == 0) / (2 * lams)

    def dual(self, gradient: Array, lams: Array, unpenalised: Array) -> tuple[Array, Array]:
        lams, weights = np.maximum(lams, 1e-300), inverse(self.l1, unpenalised)
        if self.l1_ratio == 1:
            return lams / np.maximum(self._entry_lams(gradient, weights).max(1), lams), np.zeros(len(lams))
        if self.is_sparse:
            gradient = soft_threshold(gradient, lams[:, None, None] * (self.single_weights * self.l1))
        return np.ones(len(lams)), self._ridge_conjugate(self.layout.norms(gradient, weights), lams)

    def entry_lam(self, gradient: Array) -> Array:
        return self.layout.spread(self._entry_lams(gradient, self._inverse_l1), gradient.shape).copy()

    def whole_groups(self, marked: Array) -> Array:
        return self.layout.spread(self.layout.sums(marked) > 0, marked.shape).copy()

    def clip_to_kinks(self, line: Array, start: Array) -> Array:
        if self.is_sparse:
            return Penalty.clip_to_kinks(self, line, start)
        return line * (self.layout.spread(self.layout.sums(line * start) > 0, line.shape) | self.free)
