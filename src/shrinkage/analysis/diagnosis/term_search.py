"""A search for the powers and products of features that explain a residual.

A term is a product of polynomials, one for each of its features and orthonormal on the training rows,
so that terms overlap little. They enter one at a time, and those are kept that maximise

    Σ_k [ −n·log(1 − share of the residual that term k explains) / inflation − 2·log(competitors / k) ],

where `competitors` counts the terms of its degree or lower: the best of many must do more than one alone.
`inflation` is 1 unless the noise is larger where the term is.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, islice
from math import comb
from typing import TypeAlias

import numpy as np

from shrinkage.arrays import Array

# A term's features, sorted, each as often as its power: (0, 0, 1) is x0²·x1.
Term: TypeAlias = tuple[int, ...]

HIGHEST = 5
# Every product is listed up to the degree that gives this many: degree 5 for 5 features, 3 for 10.
_MOST_LISTED, _MOST_MIXED = 300, 10
# With more features than a degree can list, its products are of the leading few: about this many.
_LISTED_OF_MANY = 60
_SHORTLIST = 64
# Enough rows to rank the listed terms: one that explains 3% of the residual stands out.
_RANKING_ROWS = 400
# Each term pays at least this much, as under AIC with a margin for small samples.
_LEAST_PRICE = 3.0
# The search ends when its criterion has fallen this far below its best.
_PATIENCE = 6.0
# Other missed terms look like noise too, so a term's evidence is divided by this at the most.
_MOST_INFLATION = 5.0
# A column with less than this share of its square left is a combination of the others.
_DEPENDENT = 1e-8


def highest_degree(degree: int) -> int:
    """The highest degree searched: at least two more, as a symmetric target gains nothing from one."""
    return max(HIGHEST, degree + 2)


class Basis:
    """Polynomials of (features, rows) values, learnt on the first `len(weights)` rows alone."""

    def __init__(self, values: Array, weights: Array, highest: int) -> None:
        n = len(weights)
        # A polynomial runs away outside the rows that it was fitted on, and one such row would hide its gain.
        x = values.clip(values[:, :n].min(1, keepdims=True), values[:, :n].max(1, keepdims=True))
        x = x - (x[:, :n] @ weights)[:, None]
        self.table, self.weights, self.highest = np.zeros((highest + 1, *x.shape)), weights, highest
        self.table[0] = 1
        for power in range(1, highest + 1):
            new = x * self.table[power - 1]
            before = new[:, :n] ** 2 @ weights
            for lower in self.table[max(power - 2, 0) : power]:
                new -= ((new[:, :n] * lower[:, :n]) @ weights)[:, None] * lower
            size = new[:, :n] ** 2 @ weights
            self.table[power] = new / np.sqrt(np.where(size > _DEPENDENT * before, size, np.inf))[:, None]

    def values(self, terms: list[Term], rows: slice = slice(None)) -> Array:
        """The terms' values, as (terms, rows)."""
        return _products(self.table[..., rows], *_factors(terms))

    def search(
        self, residual: Array, weights: Array, above: int, origins: Array, freedom: int
    ) -> dict[Term, float]:
        """The terms of a degree over `above` that explain an (outputs, rows) residual, with their worth.

        Features of the same origin, such as two levels of a category, are never multiplied.
        `freedom` is the number of coefficients that a term adds.
        """
        n, count = len(weights), self.table.shape[1]
        roots = np.sqrt(weights / weights.sum())
        linear = self.table[1, : count if count < n / 3 else 0, :n]
        known = np.vstack([roots, linear * roots])
        inverse = np.linalg.inv(known @ known.T + _DEPENDENT * np.eye(len(known)))

        def unexplained(columns: Array) -> Array:
            return columns - (columns @ known.T @ inverse) @ known

        residual = unexplained(residual * roots)
        if not (size := np.linalg.norm(residual)) > 0:
            return {}
        residual /= size
        origin, ranked = origins.tolist(), self._ranked(residual * roots, roots**2, above)
        allowed = (term for term in ranked if len({origin[j] for j in term}) == len(set(term)))
        terms = list(islice(allowed, _SHORTLIST))
        columns = self.values(terms, slice(n)) * roots
        columns /= np.maximum(np.linalg.norm(columns, axis=1, keepdims=True), 1e-150)
        columns = unexplained(columns)
        competitors = np.array([_competitors(count, len(term), above) for term in terms])
        effective = 1 / (self.weights @ self.weights) - len(known)
        overlap = columns @ residual.T
        inflation = _inflation(columns, residual, overlap, self.weights)
        chosen = _forward(columns @ columns.T, overlap, effective, competitors, inflation, freedom)
        return {terms[at]: worth for at, worth in chosen}

    def _ranked(self, weighted: Array, weights: Array, above: int) -> Iterator[Term]:
        """Ranks the terms by what each explains alone, favouring low degrees as the search does."""
        n, count = len(weights), self.table.shape[1]
        terms, powers, features, prices = _listed(count, self.highest, above)
        few = slice(0, n, -(-n // _RANKING_ROWS))
        columns = _products(self.table[..., few].astype(np.float32), powers, features)
        scores = ((columns @ weighted[:, few].T.astype(np.float32)) ** 2).sum(1).astype(np.float64)
        scores /= np.square(columns, out=columns) @ weights[few].astype(np.float32) + 1e-30
        scores *= n * n / columns.shape[1]
        # A feature's own powers are few and the likeliest terms, so they are ranked on every row.
        own, table = np.flatnonzero(~powers[:, 1:].any(1)), self.table[..., :n]
        alone = ((table @ weighted.T) ** 2).sum(2) / (table**2 @ weights + 1e-300)
        scores[own] = n * alone[powers[own, 0], features[own, 0]]
        if count > _MOST_MIXED and above < 2:
            x, (first, second) = self.table[1, :, :n], np.triu_indices(count, 1)
            squares = x * x
            # Two rare features may meet in one row. Its own residual is then the measure of the noise.
            local = n * (weighted**2).sum(0) / _MOST_INFLATION
            noise = np.maximum((squares * weights) @ squares.T, (squares * local) @ squares.T)
            products = sum(((x * row) @ x.T) ** 2 for row in weighted) / (noise + 1e-300)
            pairs = np.where(second >= _MOST_MIXED, n * products[first, second], 0)
            best = np.argsort(-pairs)[: min(_SHORTLIST, np.count_nonzero(pairs))]
            terms = [*terms, *zip(first[best].tolist(), second[best].tolist(), strict=True)]
            scores = np.append(scores, pairs[best])
            prices = np.append(prices, np.full(len(best), 2 * np.log(_competitors(count, 2, above))))
        return (terms[i] for i in np.argsort(prices - scores).tolist())


def _products(table: Array, powers: Array, features: Array) -> Array:
    out = table[powers[:, 0], features[:, 0]]
    for slot in range(1, powers.shape[1]):
        out *= table[powers[:, slot], features[:, slot]]
    return out


def _inflation(columns: Array, residual: Array, overlap: Array, weights: Array) -> Array:
    """How much noisier than the rest the rows are where each term is large, once it has been fitted.

    A high power lives on a few extreme rows. Where those are the noisy ones, it would seem to explain much.
    """
    squares = columns * columns
    sizes = squares.sum(1) + _DEPENDENT
    left = np.zeros_like(columns)
    for row, own in zip(residual, overlap.T, strict=True):
        left += (row - (own / sizes)[:, None] * columns) ** 2
    on_term = (squares * left) @ (1 / weights) / sizes
    return (on_term / (left.sum(1) + _DEPENDENT)).clip(1, _MOST_INFLATION)


def _forward(
    gram: Array, overlap: Array, rows: float, competitors: Array, inflation: Array, freedom: int
) -> list[tuple[int, float]]:
    """Forward selection, which returns each kept column with its worth and overwrites its arguments.

    `gram` and `overlap` are the products of unit columns with each other and with a unit residual.
    """
    left, total, best, kept = 1.0, 0.0, 0.0, 0
    chosen: list[tuple[int, float]] = []
    while len(chosen) < min(len(gram), rows / 2) and total > best - _PATIENCE and left > _DEPENDENT:
        sizes = gram.diagonal()
        drops = (overlap**2).sum(1) / np.where(sizes > 1e3 * _DEPENDENT, sizes, np.inf)
        prices = np.maximum(2 * np.log(competitors / (len(chosen) + 1)), _LEAST_PRICE) + 2 * (freedom - 1)
        evidence = -freedom * (rows - len(chosen) - 1) * np.log(np.maximum(1 - drops / left, _DEPENDENT))
        worth = evidence / inflation - prices
        if not drops[at := int(worth.argmax())] > 0:
            break
        chosen.append((at, float(worth[at])))
        left, total, along = left - drops[at], total + worth[at], gram[:, at, None] / sizes[at]
        overlap -= along * overlap[at]
        gram -= along * gram[at]
        if total > best:
            best, kept = total, len(chosen)
    return chosen[:kept]


@cache
def _competitors(count: int, degree: int, above: int) -> float:
    """The number of terms that compete, doubled for each further degree as low ones are the likelier."""
    return (comb(count + degree, degree) - comb(count + above, above)) * 2.0 ** (degree - above - 1)


@cache
def _listed(count: int, highest: int, above: int) -> tuple[list[Term], Array, Array, Array]:
    """Each feature's powers and the leading features' products, with their factors and prices."""
    terms: list[Term] = []
    for degree in range(above + 1, highest + 1):
        mixed = min(count, _MOST_MIXED)
        most = (
            _MOST_LISTED if degree == 2 or comb(count + degree, degree) <= _MOST_LISTED else _LISTED_OF_MANY
        )
        while comb(mixed + degree, degree) > most and mixed > 1:
            mixed -= 1
        terms += combinations_with_replacement(range(mixed), degree)
        terms += [(feature,) * degree for feature in range(mixed, count)]
    return terms, *_factors(terms), 2 * np.log([_competitors(count, len(term), above) for term in terms])


def _factors(terms: list[Term]) -> tuple[Array, Array]:
    """The powers and the features, each (terms, most factors), padded with powers of 0."""
    factors = list(map(_counted, terms))
    most = max(map(len, factors))
    table = np.array([own + ((0, 0),) * (most - len(own)) for own in factors])
    return table[..., 1], table[..., 0]


@cache
def _counted(term: Term) -> tuple[tuple[int, int], ...]:
    return tuple(Counter(term).items())
