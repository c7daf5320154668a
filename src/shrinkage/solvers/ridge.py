"""Ridge from one decomposition: θ = D^(−1/2)·V·(Vᵀ·D^(−1/2)·c)/(d + lam), for every `lam` at once.

(d, V) is the eigensystem of D^(−1/2)·G·D^(−1/2), D = diag(l2), once the free columns are projected out.
"""

from functools import cached_property

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.penalty import Penalty
from shrinkage.problem.certificate import solve_semidefinite

# An eigendecomposition costs about as much as this many linear solves.
_FEW = 6
# Its eigenvalues are off by 1e-16 of the largest, which must be small beside `lam`.
_SMALLEST_LAM = 1e-10


class RidgeSolver:
    def __init__(self, G: Array, c: Array, penalty: Penalty) -> None:
        self.size = len(c)
        self.free = np.flatnonzero(penalty.free & (G.diagonal() > 0))
        self.held = np.flatnonzero(~penalty.free & (G.diagonal() > 0))
        self.root = 1 / np.sqrt(penalty.l2[self.held])
        self.A, self.b = G[np.ix_(self.held, self.held)], c[self.held]
        # The free coefficients are `base − θ·follow`.
        self.base, self.follow = np.zeros(0), np.zeros((len(self.held), 0))
        self.free_gram = G[np.ix_(self.free, self.free)]
        if len(self.free):
            cross = G[np.ix_(self.held, self.free)]
            solved = solve_semidefinite(self.free_gram, np.vstack([cross, c[self.free]]))
            self.follow, self.base = solved[:-1], solved[-1]
            self.A, self.b = self.A - self.follow @ cross.T, self.b - cross @ self.base
        self.A *= self.root
        self.A *= self.root[:, None]
        self.b = self.b * self.root

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = threads.interruptible(lambda: np.linalg.eigh(self.A), 10 * len(self.A) ** 3)
        return np.maximum(values, 0), vectors

    def _solve_one(self, lam: float) -> Array:
        shifted = self.A.copy()
        shifted.flat[:: len(shifted) + 1] += lam + 1e-15 * self.A.diagonal()
        return threads.interruptible(lambda: np.linalg.solve(shifted, self.b), len(shifted) ** 3)

    def solve(self, lams: Array) -> Array:
        held = np.empty((len(lams), len(self.held)))
        spectral = (lams > _SMALLEST_LAM * self.A.diagonal().max(initial=0)) & (len(lams) > _FEW)
        if spectral.any():
            values, vectors = self.spectrum
            held[spectral] = (self.b @ vectors / (values + lams[spectral, None])) @ vectors.T
        for i in np.flatnonzero(~spectral):
            threads.checkpoint()
            held[i] = self._solve_one(lams[i])
        held *= self.root
        theta = np.zeros((len(lams), self.size))
        theta[:, self.held], theta[:, self.free] = held, self.base - held @ self.follow
        return theta
