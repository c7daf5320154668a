"""Subsets for least squares, by updating one factorisation of the Gram matrix G.

Forward selection grows a Cholesky factor by rows C over all columns: adding column j lowers the RSS
by r_j²/d_j, with r = c − Cᵀz and d = diag(G − CᵀC). It reads only the chosen rows of G. Backward
selection downdates the inverse V: dropping j raises the RSS by β_j²/V_jj.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs, dpstrf, dtrtrs

from shrinkage import threads
from shrinkage.analysis.subsets.candidates import Candidates, Fit
from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver

# A column with less than this share of its variance unexplained by the others adds nothing.
_DEPENDENT = 1e-10
# Added to a singular Gram matrix. It balances its own bias against the rounding of an inverse this large.
_JITTER = 1e-8


class LeastSquares:
    """The searches for one target without bounds."""

    def __init__(self, solver: InMemorySolver, candidates: Candidates, surcharges: Array) -> None:
        self.surcharges = surcharges
        self.solver, self.candidates, self.quadratic = solver, candidates, solver.quadratic
        self.intercept, self.total = len(solver.scaling.scale) - 1, float(solver.scaling.y_scale > 0)
        self._rows: dict[int, Array] = {}
        if self.quadratic:
            self.c = self.quadratic.c
        else:
            loss = solver.problem.loss
            self.c = solver.problem.design.tdot(loss.y * loss.weights)[0]

    def _row(self, column: int) -> Array:
        if self.quadratic:
            return self.quadratic.G[column]
        if column not in self._rows:
            problem = self.solver.problem
            z = problem.design.dot(np.array([[1.0, 0.0]]), np.array([column, self.intercept]))
            self._rows[column] = problem.design.tdot(z * problem.loss.weights)[0]
        return self._rows[column]

    def _gram(self, columns: Array) -> Array:
        if self.quadratic:
            return self.quadratic.G[np.ix_(columns, columns)]
        problem = self.solver.problem
        used, at = np.unique(np.append(columns, self.intercept), return_inverse=True)
        block = problem.design.take(used, np.float64)
        return block.gram(problem.loss.weights, np.arange(block.shape[0]))[np.ix_(at[:-1], at[:-1])]

    def _record(self, groups: tuple[int, ...], columns: Array, beta: Array, rank: int) -> Fit:
        theta = np.zeros((1, len(columns) + 1))
        theta[0, :-1] = beta
        loss = max(self.total - self.c[columns] @ beta, 0.0) / 2
        df = rank + self.solver.data.fit_intercept
        return Fit(groups, np.append(columns, self.intercept), theta, float(loss), df)

    def _extras(self, fit: Fit) -> Array:
        """The surcharges in units of the mean squared error, at this fit's estimate of the noise."""
        rows = len(self.solver.data.everything.rows)
        return self.surcharges * 2 * fit.loss * rows / max(rows - fit.df, 1)

    def fit(self, groups: tuple[int, ...]) -> Fit:
        columns = self.candidates.with_forced(groups)
        factor, kept = _independent(self._gram(columns))
        columns = columns[kept]
        beta = dpotrs(factor, self.c[columns], lower=True)[0] if len(kept) else np.zeros(0)
        return self._record(groups, columns, beta, len(kept))

    def forward(self) -> Iterator[Fit]:
        candidates, r = self.candidates, self.c.copy()
        d, C = 1.0 * (self.solver.scaling.scale > 0), np.empty((16, len(r)))
        # For each group of several columns, its block of G − CᵀC.
        blocks = {g: self._gram(candidates.of(g)) for g in np.flatnonzero(candidates.widths > 1).tolist()}
        groups: list[int] = []
        columns: list[int] = []
        z: list[float] = []
        adding = candidates.forced
        while True:
            for j in adding.tolist():
                if d[j] > _DEPENDENT:
                    k, root = len(columns), np.sqrt(d[j])
                    C = np.vstack([C, np.empty_like(C)]) if k == len(C) else C
                    C[k] = (self._row(j) - C[:k, j] @ C[:k]) / root
                    columns.append(j)
                    z.append(r[j] / root)
                    r -= z[-1] * C[k]
                    d -= C[k] ** 2
                    for g, block in blocks.items():
                        block -= np.outer(part := C[k, candidates.of(g)], part)
            beta = dtrtrs(C[: len(z), columns], np.array(z))[0] if z else np.zeros(0)
            yield (fit := self._record(tuple(groups), np.array(columns, np.intp), beta, len(z)))
            if len(groups) == len(candidates):
                return
            threads.checkpoint()
            gains = candidates.sums(r * r / np.where(d > _DEPENDENT, d, np.inf))
            for g, block in blocks.items():
                factor, kept = _independent(block)
                right = r[candidates.of(g)[kept]]
                gains[g] = right @ dpotrs(factor, right, lower=True)[0] if len(kept) else 0
            gains -= self._extras(fit)
            gains[groups] = -np.inf
            groups.append(int(gains.argmax()))
            blocks.pop(groups[-1], None)
            adding = candidates.of(groups[-1])

    @cached_property
    def _full(self) -> tuple[Array, bool]:
        """[[V, β], [βᵀ, −RSS]] over the forced columns and then the groups', and whether G was singular."""
        columns = self.candidates.with_forced(range(len(self.candidates)))
        G, c = self._gram(columns), self.c[columns]
        singular = len(_independent(G)[1]) < len(G)
        V = np.tril(dpotri(dpotrf(G + singular * _JITTER * np.eye(len(G)), lower=True)[0], lower=True)[0])
        V += np.tril(V, -1).T
        beta = (V @ c)[:, None]
        return np.block([[V, beta], [beta.T, c @ beta - self.total]]), singular

    def backward(self) -> list[Fit]:
        candidates, (A, singular) = self.candidates, self._full
        A, left, fits = np.array(A, order="F"), list(range(len(candidates))), []
        columns, edges = candidates.with_forced(left), len(candidates.forced) + candidates.edges
        present, several = np.ones(len(columns), bool), np.flatnonzero(candidates.widths > 1).tolist()
        while True:
            threads.checkpoint()
            beta, groups = A[:-1, -1], tuple(left)
            # The jitter would blur the loss and the rank.
            fits.append(
                self.fit(groups)
                if singular
                else self._record(groups, columns[present], beta[present], present.sum())
            )
            if not left:
                return fits[::-1]
            costs, first = np.full(len(candidates), np.inf), edges[left]
            costs[left] = beta[first] ** 2 / A[first, first]
            for g in several:
                if present[edges[g]]:
                    own = slice(edges[g], edges[g + 1])
                    costs[g] = beta[own] @ np.linalg.solve(A[own, own], beta[own])
            left.remove(g := int((costs - self._extras(fits[-1])).argmin()))
            for j in range(edges[g], edges[g + 1]):
                pivot, present[j] = A[:, j].copy(), False
                A = dger(-1 / pivot[j], pivot, pivot, a=A, overwrite_a=True)

    def best(self) -> list[Fit]:
        from shrinkage.kernels.best_subset import branch_and_bound

        count, forced = len(self.candidates), len(self.candidates.forced)
        extras = self._extras((backward := self.backward())[-1])

        def charged(fit: Fit) -> float:
            return float(2 * fit.loss + extras[list(fit.groups)].sum())

        greedy = [min(pair, key=charged) for pair in zip(self.forward(), backward, strict=True)]
        best = np.array([charged(fit) for fit in greedy])
        winners, top = np.full(count + 1, -1), np.ascontiguousarray(self._full[0][forced:, forced:])
        widths = self.candidates.widths.astype(np.int64)
        threads.interruptible(lambda: branch_and_bound(top, widths, extras, best, winners), 2.0**count)
        return [
            known if bits < 0 else self.fit(tuple(g for g in range(count) if bits >> g & 1))
            for known, bits in zip(greedy, winners.tolist(), strict=True)
        ]


def _independent(G: Array) -> tuple[Array, Array]:
    """The Cholesky factor of a largest independent set of columns, and which they are."""
    if G.diagonal().max(initial=0) <= _DEPENDENT:
        return G[:0, :0], np.zeros(0, np.intp)
    factor, order, rank, _ = dpstrf(G, tol=_DEPENDENT, lower=True)
    return factor[:rank, :rank], order[:rank] - 1
