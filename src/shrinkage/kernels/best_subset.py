"""The least residual sum of squares for each number of groups of columns, by branch and bound.

A node is a fit, kept as A = [[V, β], [βᵀ, −RSS]] with V the inverse Gram matrix. Dropping column j
is the update A − A_j·A_jᵀ/A_jj (Furnival and Wilson). The node's groups are sorted by what dropping
each costs; child i drops the i-th and keeps those before it for good. No subset of a fit has a
smaller RSS, so a child is skipped unless it could beat the best known fit of some size below it.
"""

from functools import partial

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import inner, kernel


@inner
def _drop(A: Array, size: int, count: int) -> None:
    """Drops the first `count` of `size` columns, in the lower triangle."""
    for j in range(count):
        for a in range(j + 1, size):
            ratio = A[a, j] / A[j, j]
            for b in range(j + 1, a + 1):
                A[a, b] -= ratio * A[b, j]


@inner
def _gather(source: Array, at: Array, size: int, out: Array) -> None:
    for a in range(size):
        for b in range(a + 1):
            out[a, b] = source[max(at[a], at[b]), min(at[a], at[b])]


@partial(kernel, allocates=True)
def branch_and_bound(top: Array, widths: Array, extras: Array, best: Array, winners: Array) -> None:
    """Lowers best[k], the least RSS plus `extras` of k groups, and marks those in the bits of winners[k]."""
    count, side = len(widths), len(top)
    A, small, at = np.empty((count + 1, side, side)), np.empty((side, side)), np.empty(side, np.int64)
    # For each depth: the groups that may still be dropped, where each starts in A, and what it costs.
    groups, starts = np.empty((count + 1, count), np.int64), np.empty((count + 1, count), np.int64)
    costs, state = np.empty((count + 1, count)), np.empty((count + 1, 4), np.int64)
    for a in range(side):
        at[a] = a
    _gather(top, at, side, A[0])
    # For each depth, the extras of all its groups.
    paid, last = np.zeros(count + 1), 0
    for g in range(count):
        groups[0, g], starts[0, g] = g, last
        last += widths[g]
        paid[0] += extras[g]
    depth, loose, members, fresh = 0, count, (1 << count) - 1, True
    while depth >= 0:
        if fresh:
            node = A[depth]
            for i in range(loose):
                group, start = groups[depth, i], starts[depth, i]
                width = widths[group]
                if width == 1:
                    cost = node[last, start] ** 2 / node[start, start] - node[last, last]
                else:
                    for a in range(width):
                        at[a] = start + a
                    at[width] = last
                    _gather(node, at, width + 1, small)
                    _drop(small, width + 1, width)
                    cost = -small[width, width]
                charged = cost + paid[depth] - extras[group]
                if charged < best[count - depth - 1]:
                    best[count - depth - 1], winners[count - depth - 1] = charged, members ^ (1 << group)
                k = i
                while k and costs[depth, k - 1] < cost:
                    costs[depth, k], groups[depth, k] = costs[depth, k - 1], groups[depth, k - 1]
                    starts[depth, k] = starts[depth, k - 1]
                    k -= 1
                costs[depth, k], groups[depth, k], starts[depth, k] = cost, group, start
            state[depth, 0], state[depth, 1], state[depth, 2], state[depth, 3] = (
                loose,
                members,
                last,
                loose - 1,
            )
        # The cheapest children go first: their subtrees are small, and tighten the bounds.
        loose, members, last, i = state[depth, 0], state[depth, 1], state[depth, 2], state[depth, 3] - 1
        state[depth, 3], fresh = i, False
        if i < 0:
            depth -= 1
            continue
        paid[depth + 1] = paid[depth] - extras[groups[depth, i]]
        bound, to_beat = costs[depth, i] + paid[depth + 1], -np.inf
        for k in range(i + 1, loose):
            bound -= extras[groups[depth, k]]
            to_beat = max(to_beat, best[count - depth - loose + k - 1])
        if bound >= to_beat:
            continue
        size, width = 0, widths[groups[depth, i]]
        for k in range(i, loose):
            if k > i:
                groups[depth + 1, k - i - 1], starts[depth + 1, k - i - 1] = groups[depth, k], size
            for a in range(widths[groups[depth, k]]):
                at[size] = starts[depth, k] + a
                size += 1
        at[size] = last
        _gather(A[depth], at, size + 1, A[depth + 1])
        _drop(A[depth + 1], size + 1, width)
        members ^= 1 << groups[depth, i]
        depth, loose, last, fresh = depth + 1, loose - i - 1, size, True
