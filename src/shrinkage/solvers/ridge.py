"""Ridge from one decomposition: θ = D^(−1/2)·(A + lam)⁻¹·D^(−1/2)·c, for every `lam` at once.

A is D^(−1/2)·G·D^(−1/2), D = diag(l2), once the free columns are projected out. With A = Q·T·Qᵀ and T
tridiagonal, a value needs only a solve with T + lam. That form takes a third of an eigensystem's time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.problem.certificate import solve_semidefinite

# A decomposition is off by 1e-16 of the largest eigenvalue, which must be small beside `lam`.
_SMALLEST_LAM = 1e-10
# Up to this many values are quicker by a Cholesky factor each.
_FEW_LAMS = 2
_ENTRIES_AT_ONCE = 1 << 20
# LAPACK's blocked methods want this much room for each column, and some to spare.
_BLOCK, _SPARE_ROOM = 64, 5000


class _Tridiagonal:
    """A = Q·T·Qᵀ, with Q kept as Householder reflections."""

    def __init__(self, A: Array) -> None:
        reduce = partial(lapack.dsytrd, A.T, lower=True, lwork=_BLOCK * len(A))
        packed, self.diagonal, beside, self.scales, _ = threads.interruptible(reduce, 2 * len(A) ** 3)
        self.reflections, self.beside = np.asfortranarray(packed[1:, :-1]), np.append(beside, 0)

    def _rotate(self, vectors: Array, how: str) -> Array:
        """Q, or for "T" its transpose, times each vector along the last axis."""
        flat = vectors.reshape(-1, len(self.diagonal)).copy()
        room = _BLOCK * len(flat) + _SPARE_ROOM
        flat[:, 1:] = lapack.dormqr("L", how, self.reflections, self.scales, flat[:, 1:].T, room)[0].T
        return flat.reshape(vectors.shape)

    def solve(self, right: Array, lams: Array) -> Array:
        """(A + lam)⁻¹ times each of `right`, which is (lams or 1, outputs, columns)."""
        rotated = np.broadcast_to(self._rotate(right, "T"), (len(lams), *right.shape[1:]))
        # The values' systems stand one after another, as a single one.
        diagonal, beside = (self.diagonal + lams[:, None]).ravel(), np.tile(self.beside, len(lams))[:-1]
        solved = lapack.dptsv(diagonal, beside, rotated.swapaxes(0, 1).reshape(right.shape[1], -1).T)[2]
        return self._rotate(solved.T.reshape(right.shape[1], len(lams), -1), "N").swapaxes(0, 1)


class RidgeSolver:
    """Minimises θᵀGθ/2 − cᵀθ + lam·Σ l2_j θ_j²/2."""

    def __init__(self, G: Array, l2: Array) -> None:
        self.size, used = len(G), G.diagonal() > 0
        self.free, self.penalised = np.flatnonzero(used & (l2 == 0)), np.flatnonzero(used & (l2 > 0))
        self.root, of_free = 1 / np.sqrt(l2[self.penalised]), G.take(self.free, 1)
        self.A, self.free_gram = G.take(self.penalised, 0).take(self.penalised, 1), of_free[self.free]
        # How the free coefficients fall as each of the others rises.
        self.regression = self._solve_free(cross := of_free[self.penalised])
        if len(self.free):
            self.A -= np.dot(self.regression, cross.T)
        self.A *= self.root
        self.A *= self.root[:, None]
        self._last_solver: tuple[float, Callable[[Array], Array]] | None = None

    def _solve_free(self, right: Array) -> Array:
        if len(self.free) > 1:
            return solve_semidefinite(self.free_gram, right)
        return right / self.free_gram.diagonal()

    def split(self, C: Array) -> tuple[Array, Array]:
        """For each row of C: the right-hand side that goes with A, and the free coefficients on their own."""
        free = C.take(self.free, 1)
        return (C.take(self.penalised, 1) - free @ self.regression.T) * self.root, self._solve_free(free)

    @threads.lazy
    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = threads.interruptible(lambda: np.linalg.eigh(self.A), 10 * len(self.A) ** 3)
        return np.maximum(values, 0), vectors

    @threads.lazy
    def _tridiagonal(self) -> _Tridiagonal:
        return _Tridiagonal(self.A)

    def _solver_at(self, lam: float) -> Callable[[Array], Array]:
        """Multiplies columns by (A + lam)⁻¹."""
        shifted = self.A.copy()
        shifted.flat[:: len(shifted) + 1] += lam + 1e-15 * self.A.diagonal()
        try:
            factor = threads.interruptible(partial(np.linalg.cholesky, shifted), len(shifted) ** 3).T
        except np.linalg.LinAlgError:  # Rounding has left it indefinite.
            return lambda b: threads.interruptible(partial(np.linalg.solve, shifted, b), len(shifted) ** 3)
        return lambda b: lapack.dpotrs(factor, b)[0]

    def _solve_one(self, right: Array, lam: float) -> Array:
        threads.checkpoint()
        if not self._last_solver or self._last_solver[0] != lam:
            self._last_solver = None  # Freed before its successor is made.
            self._last_solver = lam, self._solver_at(lam)
        return self._last_solver[1](right.T).T

    def _solve_many(self, right: Array, lams: Array, in_all: int) -> Array:
        # An eigensystem repays its cost where there are many more vectors to solve for than it has.
        if "spectrum" in vars(self) or in_all * right.shape[1] > 2 * len(self.A):
            values, vectors = self.spectrum
            return _times(_times(right, vectors) / (values + lams[:, None, None]), vectors.T)
        return self._tridiagonal.solve(right, lams)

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
        if len(self.penalised):
            decomposed = in_all > _FEW_LAMS or "spectrum" in vars(self) or "_tridiagonal" in vars(self)
            together = decomposed & (lams > _SMALLEST_LAM * self.A.diagonal().max())
            if together.any():
                own = right if len(right) == 1 else right[together]
                penalised[together] = self._solve_many(own, lams[together], in_all)
            for i in np.flatnonzero(~together):
                penalised[i] = self._solve_one(right[i % len(right)], lams[i])
        penalised *= self.root
        theta[..., self.penalised] = penalised
        theta[..., self.free] = base - _times(penalised, self.regression)


def _times(values: Array, matrix: Array) -> Array:
    """values @ matrix as one product, which NumPy would make for each leading index."""
    count, outputs, size = values.shape
    return (values.reshape(count * outputs, size) @ matrix).reshape(count, outputs, matrix.shape[1])
