"""A block's sums for the first pass: Σ w·(z − origin)(z − origin)ᵀ over each fold's rows."""

from itertools import pairwise
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.problem.moments import Moments
from shrinkage.streaming.block import FEWEST_ROWS, Block
from shrinkage.streaming.devices import to_host
from shrinkage.streaming.gather import gather_by_columns, gather_by_rows

# The tiles that are sorted by fold together: 4 MB on a CPU, which the outer cache still holds.
_SORTED_TILES = 8


def moments_by_fold(block: Block) -> dict[int, Moments]:
    """The moments of z = (x, y but its last output, 1, that output), about each fold's heaviest row."""
    device, (n, p) = block.device, block.X.shape
    heaviest = {fold: rows[block.weights[rows].argmax()] for fold, rows in block.by_fold()}
    at, slots = np.array(list(heaviest.values())), np.searchsorted(list(heaviest), block.folds)
    x_origins, y_origins = np.ascontiguousarray(to_host(block.take(at)).T), block.y[:, at]
    roots = np.sqrt(block.weights)
    extra = np.insert(block.y - y_origins[:, slots], -1, 1, axis=0) * roots
    products = device.put(np.zeros((len(at), p + len(extra), p + len(extra))))
    # Sorting a run of rows by fold at once reads it once; a fold at a time would read it for each.
    for run in threads.slices(n, max(_SORTED_TILES * device.tile // p, FEWEST_ROWS * len(at))):
        rows = run.start + np.argsort(slots[run].astype(np.min_scalar_type(len(at))), kind="stable")
        z = _shifted(block, rows, slots[rows], x_origins, roots[rows], extra[:, rows])
        edges = np.searchsorted(slots[rows], np.arange(len(at) + 1)).tolist()
        for slot, (first, stop) in enumerate(pairwise(edges)):
            if first < stop:
                own = z[:, first:stop]
                products[slot, ...] += own @ own.T
    found = to_host(products)
    origins = np.hstack([x_origins, np.insert(y_origins, -1, 0, axis=0).T])
    return {fold: Moments(found[slot], origins[slot]) for slot, fold in enumerate(heaviest)}


def _shifted(block: Block, rows: Array, slots: Array, origins: Array, roots: Array, extra: Array) -> Any:
    """√w·(z − origin) as (columns, rows). `extra` is already that for the columns after x."""
    X, device = block.X, block.device
    if not isinstance(X, np.ndarray):
        own = device.xp.take(device.put(origins), device.put(slots), axis=0).T
        return device.xp.concat([(block.take(rows) - own) * device.put(roots), device.put(extra)])
    p, by_columns = X.shape[1], abs(X.strides[0]) < abs(X.strides[1])
    z = np.empty((p + len(extra), len(rows)), order="C" if by_columns else "F")
    (gather_by_columns if by_columns else gather_by_rows)(X, rows, slots, origins, roots, z)
    z[p:] = extra
    return z
