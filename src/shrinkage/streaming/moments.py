"""A block's sums for the first pass: Σ w·(z − origin)(z − origin)ᵀ over each fold's rows."""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.tiles import add_tiles
from shrinkage.devices import to_host
from shrinkage.kernels.dense_products import Gram
from shrinkage.problem.moments import Moments
from shrinkage.streaming.block import Block


@dataclass(frozen=True)
class _Fold:
    """Its rows in a block, their √w, and √w·(z − origin) for the columns after x."""

    rows: Array
    roots: Array
    extra: Array
    origin: Array

    @classmethod
    def of(cls, block: Block, rows: Array) -> "_Fold":
        roots, y = np.sqrt(block.weights[rows]), block.y.take(rows, 1)
        heaviest = roots.argmax()
        x = to_host(block.X[int(rows[heaviest]), :])
        extra = np.vstack([y[:-1] - y[:-1, heaviest, None], np.ones(len(rows)), y[-1] - y[-1, heaviest]])
        return cls(rows, roots, extra * roots, np.concatenate([x, y[:-1, heaviest], [0], y[-1:, heaviest]]))


def moments_by_fold(block: Block) -> dict[int, Moments]:
    """The moments of z = (x, y but its last output, 1, that output), about each fold's heaviest row."""
    folds = {number: _Fold.of(block, rows) for number, rows in block.by_fold()}
    if isinstance(block.X, np.ndarray):
        matrix = DenseMatrix(block.X)
        return {number: Moments(_on_cpu(matrix, fold), fold.origin) for number, fold in folds.items()}
    return {number: Moments(_on_device(block, fold), fold.origin) for number, fold in folds.items()}


def _on_cpu(matrix: DenseMatrix, fold: _Fold) -> Array:
    n, p = matrix.shape
    columns, ones = np.arange(p), np.ones(p)

    def fill(run: slice, tile: Array) -> None:
        matrix.gather(fold.rows[run], columns, fold.origin[:p], ones, fold.roots[run], tile)
        tile[:, p:] = fold.extra[:, run].T

    # The block's length, not the fold's, says whether the compiled product is worth loading.
    gram = Gram(len(fold.origin), n, np.float64, "F" if matrix.flip else "C")
    add_tiles(gram, fill, slice(0, len(fold.rows)))
    return gram.result()


def _on_device(block: Block, fold: _Fold) -> Array:
    device, p = block.device, block.X.shape[1]
    origin, products = device.put(fold.origin[:p, None]), device.zeros((len(fold.origin),) * 2)
    for run in threads.slices(len(fold.rows), device.tile // p):
        x = (block.take(fold.rows[run]) - origin) * device.put(fold.roots[run])
        z = device.xp.concat([x, device.put(fold.extra[:, run])])
        products += z @ z.T
    return to_host(products)
