"""What is drawn at random for a row. It depends on the row's position and the seed, never on its block."""

import numpy as np

from shrinkage.arrays import Array


def scramble(numbers: Array, seed: int) -> Array:
    """SplitMix64: 64 well-mixed bits for each whole number."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def random_folds(positions: Array, count: int, seed: int) -> Array:
    """Each run of `count` rows is dealt to all the folds, from a random first one, to keep them equal."""
    first = (scramble(positions // count, seed) % np.uint64(count)).astype(np.intp)
    return (positions + first) % count


def lottery(positions: Array) -> Array:
    """A uniform number for each row. The rows with the smallest are a random sample."""
    return scramble(positions, 1) / 2.0**64
