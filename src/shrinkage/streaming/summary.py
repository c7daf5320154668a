"""What the first pass keeps: each fold's moments, and a sample of rows for the report.

Moments about one origin move to another, d further down, by P + d·sᵀ + s·dᵀ + W·d·dᵀ, where s is
the row of P for the column of ones. Merged moments are taken about their common mean, and a fold
trains on the merge of the others, so that no large sum is ever subtracted from another.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import reduce
from operator import iadd

import numpy as np

from shrinkage.arrays import Array
from shrinkage.devices import to_host
from shrinkage.problem.moments import Moments
from shrinkage.selection.cross_validation import KEPT_ROWS
from shrinkage.streaming.block import Block
from shrinkage.streaming.moments import moments_by_fold
from shrinkage.streaming.positions import lottery
from shrinkage.streaming.strata import Scarce

# The sample of a wide table has fewer rows, to stay within 20 MB.
_KEPT_CELLS = 2_500_000
# Of the rows so far, this many times the sample's size stay in the draw. At the smallest size,
# 200, that is 7 standard deviations more than it needs.
_SPARE = 1.5


def weight_of(moments: Moments) -> float:
    return float(moments.products[-2, -2])


def merge_moments(parts: Iterable[Moments]) -> Moments:
    parts = list(parts)
    base = max(parts, key=weight_of).origin
    origins, sums = np.array([part.origin for part in parts]), np.array([part.products[-2] for part in parts])
    weights = sums[:, -2:-1]
    origin = base + (sums + weights * (origins - base)).sum(0) / weights.sum()
    origin[-2] = 0
    moves = origins - origin
    cross = moves.T @ (sums + weights / 2 * moves)
    return Moments(reduce(iadd, (part.products for part in parts), cross + cross.T), origin)


@dataclass(frozen=True)
class KeptRows:
    """Rows first in every field. `tickets` are their numbers in the lottery."""

    tickets: Array
    positions: Array
    folds: Array
    X: Array
    y: Array
    weights: Array
    offset: Array

    @classmethod
    def of(cls, block: Block) -> "KeptRows":
        tickets, size = lottery(block.positions), _sample_size(block.X.shape[1])
        rows = np.flatnonzero(tickets * block.positions < _SPARE * size)
        rows = rows[np.argsort(tickets[rows])[:size]]
        offset = np.zeros(len(rows)) if block.offset is None else block.offset[rows]
        X = to_host(block.take(rows)).T
        return cls(
            tickets[rows],
            block.positions[rows],
            block.folds[rows],
            X,
            block.y.T[rows],
            block.weights[rows],
            offset,
        )

    @classmethod
    def winners(cls, parts: "tuple[KeptRows, ...]") -> "KeptRows":
        """In the order of the data."""
        joined = cls(*(np.concatenate([getattr(part, own.name) for part in parts]) for own in fields(cls)))
        rows = np.argsort(joined.tickets)[: _sample_size(joined.X.shape[1])]
        return joined.only(rows[np.argsort(joined.positions[rows])])

    def only(self, rows: Array) -> "KeptRows":
        return KeptRows(*(getattr(self, own.name)[rows] for own in fields(self)))


def _sample_size(columns: int) -> int:
    return int(np.clip(_KEPT_CELLS // columns, 200, KEPT_ROWS))


@dataclass(frozen=True)
class Summary:
    moments: dict[int, Moments]
    candidates: tuple[KeptRows, ...]
    rows: int
    without_target: int = 0
    scarce: Scarce = field(default_factory=Scarce)

    @classmethod
    def of(cls, block: Block) -> "Summary":
        with np.errstate(over="ignore", invalid="ignore"):
            moments = moments_by_fold(block)
        kept = KeptRows.of(block)
        return cls(moments, (kept,) if len(kept.tickets) else (), len(block.weights))

    @property
    def finite(self) -> bool:
        return all(np.isfinite(own.products.diagonal()).all() for own in self.moments.values())

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Summary") -> "Summary":
        moments = self.moments | other.moments
        for fold in self.moments.keys() & other.moments.keys():
            moments[fold] = merge_moments([self.moments[fold], other.moments[fold]])
        kept = self.candidates + other.candidates
        if kept and sum(len(part.tickets) for part in kept) > _SPARE * _sample_size(kept[0].X.shape[1]):
            kept = (KeptRows.winners(kept),)
        rows, without_target = self.rows + other.rows, self.without_target + other.without_target
        return Summary(moments, kept, rows, without_target, self.scarce + other.scarce)
