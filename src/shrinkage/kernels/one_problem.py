"""Products of a float32 matrix with one problem's vectors, for a loop that is itself compiled.

Here the lanes are sixteen consecutive rows, and rows come in tiles of 64. A vector is given twice:
`lanes` is `vector` in rows of 16. A sparse Z is (starts, rows, values) by column, and is taken in
a single run of tiles. A dense Z is (tiles, columns, 64), which a pass reads in order, and the same
in rows of 16. Only the branch for the Z at hand is compiled.
"""

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inner
from shrinkage.kernels.lanes import WIDTH, load, prefetch, store, zero

TILE = 4 * WIDTH


@inner
def _is_full(rows: Array, start: int, stop: int) -> bool:
    """Whether a sparse column skips no row, as a table's numbers do not. Its loops can then be vectorised."""
    return stop > start and rows[stop - index(1)] == stop - start - index(1)


@inner
def add_times(
    Z: tuple, first: int, last: int, columns: Array, theta: Array, vector: Array, lanes: Array
) -> None:
    """vector += Σ θ_j·z_j over `columns`, on a run of tiles."""
    if len(Z) == 3:
        starts, rows, values = Z
        for j in columns:
            value, start, stop = theta[j], index(starts[j]), index(starts[j + 1])
            if _is_full(rows, start, stop):
                for i in range(stop - start):
                    vector[i] += value * values[start + i]
            else:
                for k in range(start, stop):
                    vector[rows[k]] += value * values[k]
        return
    tiles, packed = Z
    for t in range(first, last):
        a, b = load(lanes, 4 * t, 0), load(lanes, 4 * t + 1, 0)
        c, d = load(lanes, 4 * t + 2, 0), load(lanes, 4 * t + 3, 0)
        for j in columns:
            at, value = 4 * (t * tiles.shape[1] + j), theta[index(j)]
            a, b = a + load(packed, at, 0) * value, b + load(packed, at + 1, 0) * value
            c, d = c + load(packed, at + 2, 0) * value, d + load(packed, at + 3, 0) * value
        store(lanes, 4 * t, 0, a)
        store(lanes, 4 * t + 1, 0, b)
        store(lanes, 4 * t + 2, 0, c)
        store(lanes, 4 * t + 3, 0, d)


@inner
def add_transposed(Z: tuple, first: int, last: int, vector: Array, lanes: Array, sums: Array) -> None:
    """Adds z_j·vector, on a run of tiles, to the sum of the lanes of sums[j], for every column."""
    if len(Z) == 3:
        starts, rows, values = Z
        for j in range(len(starts) - 1):
            total, start, stop = 0.0, index(starts[j]), index(starts[j + 1])
            if _is_full(rows, start, stop):
                for i in range(stop - start):
                    total += vector[i] * values[start + i]
            else:
                for k in range(start, stop):
                    total += vector[rows[k]] * values[k]
            sums[j, 0] += total
        return
    tiles, packed = Z
    m = tiles.shape[1]
    for t in range(first, last):
        a, b = load(lanes, 4 * t, 0), load(lanes, 4 * t + 1, 0)
        c, d = load(lanes, 4 * t + 2, 0), load(lanes, 4 * t + 3, 0)
        for j in range(m):
            at = 4 * (t * m + j)
            for line in range(4):
                prefetch(packed, 64 * (at + 4 * m * (last - first) + line))
            left = load(packed, at, 0) * a + load(packed, at + 1, 0) * b
            right = load(packed, at + 2, 0) * c + load(packed, at + 3, 0) * d
            store(sums, j, 0, load(sums, j, 0) + (left + right))


@inner
def _add_tile(tile: Array, columns: Array, scratch: Array, out: Array) -> None:
    """out[b] += Σ_i tile[columns[b], i]·scratch[i]. It may write three rows more."""
    last = len(columns) - 1
    for b in range(0, len(columns), 4):
        z0, z1 = tile[columns[b]], tile[columns[min(b + 1, last)]]
        z2, z3 = tile[columns[min(b + 2, last)]], tile[columns[min(b + 3, last)]]
        # Eight sums, because each waits on its own last addition.
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = zero(out)
        for i in range(TILE // 2):
            k = i + TILE // 2
            x, y = load(scratch, i, 0), load(scratch, k, 0)
            s0, s1, s2, s3 = s0 + x * z0[i], s1 + x * z1[i], s2 + x * z2[i], s3 + x * z3[i]
            t0, t1, t2, t3 = t0 + y * z0[k], t1 + y * z1[k], t2 + y * z2[k], t3 + y * z3[k]
        store(out, b, 0, load(out, b, 0) + (s0 + t0))
        store(out, b + 1, 0, load(out, b + 1, 0) + (s1 + t1))
        store(out, b + 2, 0, load(out, b + 2, 0) + (s2 + t2))
        store(out, b + 3, 0, load(out, b + 3, 0) + (s3 + t3))


@inner
def add_cross(Z: tuple, columns: Array, known: int, v: Array, scratch: Array, out: Array) -> None:
    """Adds Σ v·z_a·z_b to out[(a − known) // 16, b, (a − known) % 16], for a ≥ known and b ≤ a.

    a and b are positions in `columns`. For a sparse Z, `scratch` is zero before and after.
    """
    if len(Z) == 3:
        starts, rows, values = Z
        for first in range(known, len(columns), WIDTH):
            new, sums = columns[first : first + WIDTH], out[(first - known) // WIDTH]
            for a in range(len(new)):
                for k in range(index(starts[new[a]]), index(starts[new[a] + 1])):
                    scratch[rows[k], a] = v[rows[k]] * values[k]
            for b in range(first + len(new)):
                end = starts[columns[b] + 1]
                for start in range(starts[columns[b]], end, TILE):  # Short sums stay accurate in float32.
                    total = zero(sums)
                    for k in range(index(start), index(min(start + TILE, end))):
                        total += load(scratch, rows[k], 0) * values[k]
                    store(sums, b, 0, load(sums, b, 0) + total)
            for a in range(len(new)):
                for k in range(index(starts[new[a]]), index(starts[new[a] + 1])):
                    scratch[rows[k], a] = 0
        return
    tiles = Z[0]
    for t in range(len(tiles)):
        for first in range(known, len(columns), WIDTH):
            last = min(first + WIDTH, len(columns))
            for a in range(first, last):
                source = tiles[t, columns[a]]
                for line in range(4):
                    prefetch(source, tiles.strides[0] + 64 * line)
                for i in range(index(TILE)):
                    scratch[i, index(a - first)] = source[i] * v[index(t * TILE) + i]
            _add_tile(tiles[t], columns[:last], scratch, out[(first - known) // WIDTH])
