"""What the first pass keeps: each fold's moments, a sample of the rows, and what decides the folds."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import add
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.devices import to_host
from shrinkage.problem.moments import Moments
from shrinkage.results import KEPT_ROWS
from shrinkage.selection.copies import CopySample
from shrinkage.selection.dealing import Census, lottery
from shrinkage.streaming.block import RowBlock
from shrinkage.streaming.block_moments import merge_moments, moments_by_fold
from shrinkage.targets.response import TargetSummary

# The sample of a wide table has fewer rows, to stay within 20 MB, but at least this many.
_KEPT_CELLS, _FEWEST_KEPT = 2_500_000, 200
# Of the rows so far, this many times the sample's size stay in the draw. At the smallest size,
# that is 7 standard deviations more than it needs.
_SPARE = 1.5


@dataclass(frozen=True)
class KeptRows:
    """A sample of rows, which come first in every field. `tickets` are their numbers in the lottery.

    `X` is sparse where the moments are.
    """

    tickets: Array
    positions: Array
    folds: Array
    X: DenseOrSparse
    y: Array
    weights: Array
    offset: Array
    removed_offset: Array

    @classmethod
    def of(cls, block: RowBlock, sparse: bool) -> "KeptRows":
        tickets, size = lottery(block.positions), KEPT_ROWS if sparse else _sample_size(block.X)
        rows = np.flatnonzero(tickets * block.positions < _SPARE * size)
        rows = rows[np.argsort(tickets[rows])[:size]]
        zeros = np.zeros(len(rows))
        return cls(
            tickets=tickets[rows],
            positions=block.positions[rows],
            folds=block.folds[rows],
            X=block.X.on(rows).tocsc().tocsr() if sparse else to_host(block.take(rows)).T,
            y=block.y.T[rows],
            weights=block.weights[rows],
            offset=zeros if block.offset is None else block.offset[rows],
            removed_offset=zeros if block.removed_offset is None else block.removed_offset[rows],
        )

    @classmethod
    def drawn_from(cls, parts: "tuple[KeptRows, ...]") -> "KeptRows":
        """The rows with the smallest tickets, in the order of the data."""
        joined = cls(*(_stacked([getattr(part, own.name) for part in parts]) for own in fields(cls)))
        rows = np.argsort(joined.tickets)[: _sample_size(joined.X)]
        return joined.only(rows[np.argsort(joined.positions[rows])])

    def only(self, rows: Array) -> "KeptRows":
        return KeptRows(*(getattr(self, own.name)[rows] for own in fields(self)))


def _sample_size(X: Any) -> int:
    return KEPT_ROWS if sp.issparse(X) else int(np.clip(_KEPT_CELLS // X.shape[1], _FEWEST_KEPT, KEPT_ROWS))


def _stacked(parts: list[DenseOrSparse]) -> DenseOrSparse:
    return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)


@dataclass(frozen=True)
class FirstPass:
    """The summary of some blocks. Summaries of different blocks add up, and None is a part not asked for.

    Attributes:
        candidates: Rows that may be in the sample.
        features: For each fold, what its rows show of the features that products and splines are made of.
        ends: Those of the `RowBlock`s together.
    """

    moments: dict[int, Moments] = field(default_factory=dict)
    candidates: tuple[KeptRows, ...] = ()
    target: TargetSummary | None = None
    census: Census | None = None
    copies: CopySample | None = None
    features: dict[int, Any] = field(default_factory=dict)
    ends: Array | None = None

    @classmethod
    def of(cls, block: RowBlock, sparse: bool) -> "FirstPass":
        with np.errstate(over="ignore", invalid="ignore"):
            moments = moments_by_fold(block, sparse)
        kept = KeptRows.of(block, sparse)
        return cls(moments, (kept,) if len(kept.tickets) else (), ends=block.ends)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(own.products.diagonal()).all() for own in self.moments.values())

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "FirstPass") -> "FirstPass":
        moments, features = self.moments | other.moments, self.features | other.features
        for fold in self.moments.keys() & other.moments.keys():
            moments[fold] = merge_moments([self.moments[fold], other.moments[fold]])
        for fold in self.features.keys() & other.features.keys():
            features[fold] = self.features[fold] + other.features[fold]
        kept = self.candidates + other.candidates
        if kept and sum(len(part.tickets) for part in kept) > _SPARE * _sample_size(kept[0].X):
            kept = (KeptRows.drawn_from(kept),)
        return FirstPass(
            moments=moments,
            candidates=kept,
            target=_sum(self.target, other.target),
            census=_sum(self.census, other.census),
            copies=_sum(self.copies, other.copies),
            features=features,
            ends=_sum(self.ends, other.ends, _outer_ends),
        )


def _outer_ends(first: Array, second: Array) -> Array:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def _sum(first: Any, second: Any, merge: Callable[[Any, Any], Any] = add) -> Any:
    return second if first is None else first if second is None else merge(first, second)
