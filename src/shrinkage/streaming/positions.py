"""What is drawn at random for a row. It depends on the row's position and the seed, never on its block."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import inner, kernel


@inner
def _mixed(number: Any, seed: Any) -> Any:
    """SplitMix64: 64 well-mixed bits for a whole number."""
    bits = (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _scramble(numbers: Array, seed: int, out: Array) -> None:
    for i in range(len(numbers)):
        out[i] = _mixed(numbers[i], seed)


@kernel
def _deal(positions: Array, count: int, seed: int, out: Array) -> None:
    start, first = -count, np.int64(0)
    for i in range(len(positions)):
        if not 0 <= positions[i] - start < count:
            run = positions[i] // count
            start, first = run * count, np.int64(_mixed(run, seed) % np.uint64(count))
        fold = positions[i] - start + first
        out[i] = fold if fold < count else fold - count


def scramble(numbers: Array, seed: int) -> Array:
    out = np.empty(len(numbers), np.uint64)
    _scramble(numbers.astype(np.int64, copy=False), seed, out)
    return out


def random_folds(positions: Array, count: int, seed: int) -> Array:
    """Each run of `count` rows is dealt to all the folds, from a random first one, to keep them equal."""
    out = np.empty(len(positions), np.intp)
    _deal(positions, int(count), seed, out)
    return out


def lottery(positions: Array) -> Array:
    """A uniform number for each row. The rows with the smallest are a random sample."""
    return scramble(positions, 1) / 2.0**64
