"""A group penalty inside a box lower ≤ θ ≤ upper that holds zero, in the symbols of `grouped`.

Let s be a group's soft-thresholded vector and b the box. The minimiser in the box of
D·‖φ‖²/2 − sᵀφ + T·‖φ‖ is clip(s, k·b)/k, where k solves ‖clip(s, k·b)‖·(1 − D/k) = T. That gives the
prox. For the conjugate, any k splits s into clip(s, k·b), which the norm answers for, and the rest,
which the box does. Every k gives an upper bound, so the certificate does not rest on the root's accuracy.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.group_norms import clip_at_roots
from shrinkage.penalties.bounded import BoundedPenalty
from shrinkage.penalties.elastic_net import Structure, inverse, soft_threshold
from shrinkage.penalties.grouped import GroupPenalty


@dataclass(frozen=True, kw_only=True)
class BoundedGroupPenalty(GroupPenalty, BoundedPenalty, structure=Structure.GROUPS):
    def _reach(self, direction: Array) -> Array:
        """How far each coefficient may go from zero, on the side that `direction` points to."""
        return np.where(direction > 0, self.upper, -self.lower)

    def _clipped(self, sizes: Array, reach: Array, D: Array, T: Array) -> Array:
        """min(sizes, k·reach) for each group's k, taken just below the root. All are in the units of φ."""
        layout = self.layout
        clipped = np.ascontiguousarray(sizes * (reach > 0), np.float64)
        reach = np.ascontiguousarray(np.where(reach > 0, reach, np.inf), np.float64)
        terms = np.empty((2, len(sizes), len(layout.first)))
        terms[0], terms[1] = D, T
        clip_at_roots(clipped, reach, layout.order, layout.starts, *terms)
        return clipped

    def _in_phi(self, reach: Array) -> Array:
        return reach * np.where(self.free, 1, self.l1)

    def prox(self, z: Array, steps: Array) -> Array:
        steps = self._steps_in_phi(steps)
        s = self._shrink_singles(z, steps)
        sizes, reach = np.abs(s) * self.l1, self._in_phi(self._reach(s))
        clipped = self._clipped(sizes, reach, 1 + steps * self.ridge, steps * self.norm_weight)
        shrunk = self._shrink_groups(np.copysign(clipped * self._inverse_l1, s), steps)
        # A coefficient on its bound must be exactly there.
        shrunk = np.where((clipped < sizes) & (shrunk != 0), np.copysign(np.inf, s), shrunk)
        return np.clip(np.where(self.free, z, shrunk), *self.box).astype(z.dtype, copy=False)

    def dual(self, gradient: Array, lams: Array, unpenalised: Array) -> tuple[Array, Array]:
        # Columns with no penalty to speak of are only in a box.
        boxed = self.negligible(lams[0])
        shrink, conjugate = BoundedPenalty.dual(self, gradient * boxed, lams, unpenalised)
        lams, reach = np.maximum(lams, 1e-300), self._in_phi(self._reach(gradient))
        weights = inverse(self.l1, boxed)
        if self.l1_ratio == 1:
            needed = lams / np.maximum(self._entry_lams(gradient * np.isinf(reach), weights).max(1), lams)
            # The conjugate is convex and zero at zero, so scaling its argument scales this bound on it.
            conjugate = conjugate * np.minimum(needed / np.maximum(shrink, 1e-300), 1)
            shrink = np.minimum(shrink, needed)
        scaled = gradient * (shrink[:, None, None] * weights)
        sizes = np.abs(soft_threshold(scaled, lams[:, None, None] * self.single_weights))
        clipped = self._clipped(sizes, reach, lams[:, None] * self.ridge, lams[:, None] * self.norm_weight)
        conjugate += ((sizes - clipped) * np.where(np.isinf(reach), 0, reach)).sum((1, 2))
        return shrink, conjugate + self._ridge_conjugate(self.layout.norms(clipped), lams)

    def entry_lam(self, gradient: Array) -> Array:
        return super().entry_lam(gradient * (self._reach(gradient) > 0))

    def clip_to_kinks(self, line: Array, start: Array) -> Array:
        return np.clip(super().clip_to_kinks(line, start), *self.box)
