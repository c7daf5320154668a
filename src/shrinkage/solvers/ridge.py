"""Ridge from one decomposition: θ = D^(−1/2)·V·(Vᵀ·D^(−1/2)·c)/(d + lam), for every `lam` at once.

(d, V) is the eigensystem of D^(−1/2)·G·D^(−1/2), D = diag(l2), once the free columns are projected out.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.solvers.policy import SOLVES_PER_EIGEN

# Eigenvalues are off by 1e-16 of the largest, which must be small beside `lam`.
_SMALLEST_LAM = 1e-10
_ENTRIES_AT_ONCE = 1 << 20


class RidgeSolver:
    """Minimises θᵀGθ/2 − cᵀθ + lam·Σ l2_j θ_j²/2."""

    def __init__(self, G: Array, l2: Array) -> None:
        self.size, used = len(G), G.diagonal() > 0
        self.free, self.penalised = np.flatnonzero(used & (l2 == 0)), np.flatnonzero(used & (l2 > 0))
        self.root = 1 / np.sqrt(l2[self.penalised])
        self.A, self.free_gram = G[np.ix_(self.penalised, self.penalised)], G[np.ix_(self.free, self.free)]
        # How the free coefficients fall as each of the others rises.
        self.regression = np.zeros((len(self.penalised), 0))
        if len(self.free):
            cross = G[np.ix_(self.penalised, self.free)]
            self.regression = solve_semidefinite(self.free_gram, cross)
            self.A -= self.regression @ cross.T
        self.A *= self.root
        self.A *= self.root[:, None]

    def split(self, C: Array) -> tuple[Array, Array]:
        """For each row of C: the right-hand side that goes with A, and the free coefficients on their own."""
        free = C[:, self.free]
        base = solve_semidefinite(self.free_gram, free) if len(self.free) else free
        return (C[:, self.penalised] - free @ self.regression.T) * self.root, base

    @threads.lazy
    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = threads.interruptible(lambda: np.linalg.eigh(self.A), 10 * len(self.A) ** 3)
        return np.maximum(values, 0), vectors

    def _solve_one(self, b: Array, lam: float) -> Array:
        shifted = self.A.copy()
        shifted.flat[:: len(shifted) + 1] += lam + 1e-15 * self.A.diagonal()
        return threads.interruptible(lambda: np.linalg.solve(shifted, b), len(shifted) ** 3)

    def solve_each(self, C: Array, lams: Array) -> Array:
        """θ as (lams, outputs, columns), given one row of C for each output."""
        right, base = self.split(C)
        theta = np.zeros((len(lams), len(C), self.size))
        for run in threads.slices(len(lams), _ENTRIES_AT_ONCE // C.size):
            self._fill(theta[run], right[None], base, lams[run], len(lams))
        return theta

    def solve(self, C: Array, lams: Array) -> Array:
        """One row for each (c, lam). A single row of C serves them all."""
        right, base = self.split(C)
        theta = np.zeros((len(lams), 1, self.size))
        self._fill(theta, right[:, None], base[:, None], lams, len(lams))
        return theta[:, 0]

    def _fill(self, theta: Array, right: Array, base: Array, lams: Array, in_all: int) -> None:
        """Writes θ, (lams, outputs, columns), for `split`'s parts. `in_all` counts all the values."""
        penalised = np.empty((*theta.shape[:2], len(self.penalised)))
        spectral = (lams > _SMALLEST_LAM * self.A.diagonal().max(initial=0)) & (
            in_all > SOLVES_PER_EIGEN or "spectrum" in vars(self)
        )
        if spectral.any():
            values, vectors = self.spectrum
            rotated = _times(right, vectors) / (values + lams[:, None, None])
            penalised[spectral] = _times(rotated[spectral], vectors.T)
        for i in np.flatnonzero(~spectral):
            threads.checkpoint()
            penalised[i] = self._solve_one(right[i % len(right)].T, lams[i]).T
        penalised *= self.root
        theta[..., self.penalised], theta[..., self.free] = (
            penalised,
            base - _times(penalised, self.regression),
        )


def _times(values: Array, matrix: Array) -> Array:
    """values @ matrix as one product, which NumPy would make for each leading index."""
    count, outputs, size = values.shape
    return (values.reshape(count * outputs, size) @ matrix).reshape(count, outputs, matrix.shape[1])
