"""out[j, i] = (X[rows[i], j] − origins[slots[i], j])·roots[i], in one sweep on the CPU."""

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, kernel


@kernel
def gather_by_columns(X: Array, rows: Array, slots: Array, origins: Array, roots: Array, out: Array) -> None:
    for j in range(X.shape[1]):
        for i in range(len(rows)):
            out[j, i] = X[index(rows[i]), j] - origins[index(slots[i]), j]
        # Apart, so that the compiler cannot multiply first and lose the digits of a large column.
        for i in range(len(rows)):
            out[j, i] *= roots[i]


@kernel
def gather_by_rows(X: Array, rows: Array, slots: Array, origins: Array, roots: Array, out: Array) -> None:
    for i in range(len(rows)):
        row, origin, root = X[rows[i]], origins[slots[i]], roots[i]
        for j in range(len(row)):
            out[j, i] = row[j] - origin[j]
        for j in range(len(row)):
            out[j, i] *= root
