"""Counting ordered pairs in one pass over time, with the rows at risk held in a Fenwick tree by rank."""

from shrinkage.arrays import Array
from shrinkage.kernels.jit import inner, kernel


@inner
def _weight_below(tree: Array, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def concordant_weight(actions: Array, ranks: Array, weights: Array, tree: Array) -> tuple[float, float]:
    """The weight of pairs in the right order, and of all pairs. Action 0 leaves, 2 compares, others join."""
    right = pairs = 0.0
    for i in range(len(actions)):
        if actions[i] == 2:
            right += weights[i] * (_weight_below(tree, ranks[i]) + _weight_below(tree, ranks[i] + 1)) / 2
            pairs += weights[i] * _weight_below(tree, len(tree) - 1)
        else:
            at = ranks[i] + 1
            while at < len(tree):
                tree[at] += weights[i] if actions[i] else -weights[i]
                at += at & -at
    return right, pairs
