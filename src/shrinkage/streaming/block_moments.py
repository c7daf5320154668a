"""Σ w·(z − origin)(z − origin)ᵀ over each fold's rows in a block, and the merging of such moments.

Moments about one origin move to another, d further down, by P + d·sᵀ + s·dᵀ + W·d·dᵀ, where s is
the row of P for the column of ones. Merged moments are taken about their common mean, and a fold
trains on the merge of the others, so that no large sum is ever subtracted from another.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.coded import CodedMatrix
from shrinkage.design.coded_table import CodedTable
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.tiles import add_tiles
from shrinkage.devices import to_host
from shrinkage.kernels.dense_products import Gram
from shrinkage.problem.moments import Moments
from shrinkage.streaming.block import RowBlock
from shrinkage.streaming.sparse_sums import SparseMoments, category_numbers, sparse_products


@dataclass(frozen=True)
class _Fold:
    """One fold's rows in a block. `extra` is z − origin for the columns after x, as (columns, rows)."""

    rows: Array
    weights: Array
    extra: Array
    origin: Array

    @classmethod
    def of(cls, block: RowBlock, rows: Array) -> "_Fold":
        weights, y = block.weights[rows], block.y.take(rows, 1)
        heaviest = weights.argmax()
        row = int(rows[heaviest])
        x = CodedMatrix(block.X).origin(row) if isinstance(block.X, CodedTable) else to_host(block.X[row, :])
        extra = np.vstack([np.ones(len(rows)), y - y[:, heaviest, None]])
        return cls(rows, weights, extra, np.concatenate([x, [0], y[:, heaviest]]))


def moments_by_fold(block: RowBlock, sparse: bool) -> dict[int, Moments]:
    """The moments of z = (x, 1, y), about each fold's heaviest row."""
    X, outputs = block.X, len(block.y)
    folds = ((number, _Fold.of(block, rows)) for number, rows in block.by_fold())
    if isinstance(X, CodedTable):
        return {number: _of_codes(X, fold, sparse) for number, fold in folds}
    products = partial(_on_cpu, DenseMatrix(X)) if isinstance(X, np.ndarray) else partial(_on_device, block)
    return {number: Moments(products(fold), fold.origin, outputs) for number, fold in folds}


def _of_codes(table: CodedTable, fold: _Fold, sparse: bool) -> Moments:
    rows, origin, outputs = fold.rows, fold.origin, len(fold.extra) - 1
    if sparse:
        products = sparse_products(table.on(rows), fold.weights, origin, fold.extra)
        return SparseMoments(products, origin, outputs, categories=category_numbers(table))
    matrix, one = CodedMatrix(table), table.shape[1]
    products = matrix.cross_products(rows, fold.weights, origin[:one], fold.extra)
    # Indicators are summed about 0. A level that every row has is moved to 1, where it has exactly no spread.
    for level in matrix.indicators[np.isclose(products[one, matrix.indicators], products[one, one])]:
        if matrix.column(level)[rows].all():
            origin[level], products[level], products[:, level] = 1, 0, 0
    return Moments(products, origin, outputs)


def _on_cpu(matrix: DenseMatrix, fold: _Fold) -> Array:
    n, p = matrix.shape
    # The block's length, not the fold's, says whether the compiled product is worth loading.
    gram = Gram(len(fold.origin), n, np.float64, "F" if matrix.flip else "C")
    add_tiles(
        gram, matrix.filler(fold.rows, fold.weights, fold.extra, fold.origin[:p]), slice(0, len(fold.rows))
    )
    return gram.result()


def _on_device(block: RowBlock, fold: _Fold) -> Array:
    device, p, roots = block.device, block.X.shape[1], np.sqrt(fold.weights)
    origin, products = device.put(fold.origin[:p, None]), device.zeros((len(fold.origin),) * 2)
    for run in threads.slices(len(fold.rows), device.tile // p):
        x = (block.take(fold.rows[run]) - origin) * device.put(roots[run])
        z = device.xp.concat([x, device.put(fold.extra[:, run] * roots[run])])
        products += z @ z.T
    return to_host(products)


def merge_moments(parts: Iterable[Moments]) -> Moments:
    parts = list(parts)
    heaviest = max(parts, key=lambda part: part.weight)
    origins, sums = np.array([part.origin for part in parts]), np.array([part.sums for part in parts])
    weights, base = sums[:, [heaviest.one]], heaviest.origin
    origin = base + (sums + weights * (origins - base)).sum(0) / weights.sum()
    origin[heaviest.one] = origin[heaviest.indicators] = 0
    moves = origins - origin
    stored: Any = sp.csr_array if isinstance(heaviest, SparseMoments) else np.asarray
    cross = stored(moves.T) @ stored(sums + weights / 2 * moves)
    products = reduce(iadd, (part.products for part in parts), cross + cross.T)
    return replace(heaviest, products=products, origin=origin)
