"""Loops over a dense matrix. Each reads along the rows in memory; Fortran order comes transposed."""

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, kernel


@kernel
def gather(
    X: Array, outer: Array, inner: Array, shift: Array, scale: Array, row_scale: Array, flip: bool, out: Array
) -> None:
    """out = (X[rows, columns] − shift) · scale · row_scale. With `flip`, X and out are transposed."""
    count = index(len(inner))
    if count == 0:
        return
    consecutive = True
    for b in range(1, len(inner)):
        consecutive &= inner[b] == inner[0] + b
    first = index(inner[0])
    for a in range(len(outer)):
        source, target = X[outer[a]], out[a]
        if flip:
            centre, factor = shift[a], scale[a]
            if consecutive:
                for b in range(count):
                    target[b] = (source[first + b] - centre) * factor * row_scale[b]
            else:
                for b in range(count):
                    target[b] = (source[index(inner[b])] - centre) * factor * row_scale[b]
        else:
            factor = row_scale[a]
            if consecutive:
                for b in range(count):
                    target[b] = (source[first + b] - shift[b]) * scale[b] * factor
            else:
                for b in range(count):
                    target[b] = (source[index(inner[b])] - shift[b]) * scale[b] * factor


@kernel
def power_sums(X: Array, weights: Array, shift: Array, start: int, stop: int, flip: bool, out: Array) -> None:
    """Adds Σ w·d and Σ w·d², d = x − shift, to out's two rows, over X[start:stop] as it lies in memory."""
    first, second = out[0], out[1]
    for a in range(start, stop):
        source = X[a]
        if flip:
            total = squares = 0.0
            for b in range(index(len(source))):
                d = source[b] - shift[a]
                total += weights[b] * d
                squares += weights[b] * d * d
            first[a], second[a] = total, squares
        else:
            weight = weights[a]
            for b in range(index(len(source))):
                d = source[b] - shift[b]
                first[b] += weight * d
                second[b] += weight * d * d
