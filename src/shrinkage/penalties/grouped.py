"""The group penalty lam · (Σ_g ‖l1_g·θ_g‖ + Σ_j l2_j θ_j²/2). A group is its columns in every output.

Within a group l2_j = ridge_g·l1_j², so with e = ‖g_g/l1_g‖ its conjugate is (e − lam)₊²/(2·lam·ridge_g).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import group_norms
from shrinkage.penalties.elastic_net import Penalty, inverse


@dataclass(frozen=True)
class Layout:
    """Group g is the columns order[starts[g]:starts[g + 1]], and column j is in group number[j]."""

    order: Array
    starts: Array
    number: Array

    def sums(self, values: Array) -> Array:
        """Over outputs and the columns of each group."""
        values = values.sum(-2)
        if len(self.starts) > len(self.order):
            return values.take(self.order, -1)
        return np.add.reduceat(values.take(self.order, -1), self.starts[:-1], -1)

    def norms(self, values: Array, weights: Array) -> Array:
        return group_norms.norms(values, weights, self.order, self.starts)

    def spread(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Each group's value, for each of its coefficients."""
        return np.broadcast_to(values.take(self.number, -1)[..., None, :], shape)


@dataclass(frozen=True, kw_only=True)
class GroupPenalty(Penalty):
    labels: Array

    @cached_property
    def layout(self) -> Layout:
        _, number, sizes = np.unique(self.labels, return_inverse=True, return_counts=True)
        return Layout(np.argsort(number, kind="stable"), np.append(0, np.cumsum(sizes)), number)

    @cached_property
    def ridge(self) -> Array:
        return (self.l2 * self._inverse_l1**2)[self.layout.order[self.layout.starts[:-1]]]

    @cached_property
    def metric(self) -> tuple[Array, Array]:
        """l1²/least, the only metric in which the prox is simple, and each group's least l1²."""
        squares = np.where(self.free, 1, self.l1**2)
        least = np.minimum.reduceat(squares[self.layout.order], self.layout.starts[:-1])
        return squares / least[self.layout.number], least

    def negligible(self, lam: float) -> Array:
        return self.layout.sums(1.0 * ~super().negligible(lam)[None])[self.layout.number] == 0

    def _norm(self, theta: Array) -> Array:
        return self.layout.norms(theta, self.l1).sum(-1)

    def dual(self, gradient: Array, lams: Array, unpenalised: Array) -> tuple[Array, Array]:
        lams, pull = np.maximum(lams, 1e-300), self.layout.norms(gradient, inverse(self.l1, unpenalised))
        if self.l1_ratio == 1:
            return lams / np.maximum(pull.max(1), lams), np.zeros(len(lams))
        over = np.maximum(pull - lams[:, None], 0)
        return np.ones(len(lams)), over**2 @ inverse(self.ridge, self.ridge == 0) / (2 * lams)

    def entry_lam(self, gradient: Array) -> Array:
        return self.layout.spread(self.layout.norms(gradient, self._inverse_l1), gradient.shape).copy()

    def whole_groups(self, working_set: Array) -> Array:
        return self.layout.spread(self.layout.sums(working_set) > 0, working_set.shape).copy()

    def clip_to_kinks(self, line: Array, start: Array) -> Array:
        return line * (self.layout.spread(self.layout.sums(line * start) > 0, line.shape) | self.free)

    def prox(self, z: Array, steps: Array) -> Array:
        """The minimiser of penalty(θ) + Σ (l1·(θ − z))²/(2·steps), with a step for each problem and group."""
        norms = self.layout.norms(z, self.l1)
        kept = np.maximum(1 - steps / np.maximum(norms, 1e-300), 0) / (1 + steps * self.ridge)
        return z * np.where(self.free, 1, self.layout.spread(kept, z.shape))
