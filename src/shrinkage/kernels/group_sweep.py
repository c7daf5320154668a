"""Block coordinate descent on a Gram matrix, for sixteen problems at once.

It minimises Σ_k (φ_kᵀGφ_k/2 − c_kᵀφ_k) + Σ_g (a·bar_g·‖φ_g‖ + r·ridge_g·‖φ_g‖²/2) over the outputs
k, each group a run of columns, by a proximal step of length 1/curvature_g for one group at a time.
"""

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum, sqrt
from shrinkage.kernels import transcendental  # noqa: F401  Gives lanes their sqrt.
from shrinkage.kernels.jit import index, kernel
from shrinkage.kernels.lanes import any_nonzero, load, store, zero

# The rows of `state`. A problem is finished when no group's gradient moves by more than ENOUGH.
A, R, ENOUGH, MOVED = range(4)
# Groups at zero are looked at in one sweep of this many, and in the last.
_PATROL = 8


@kernel
def sweeps(G: Array, C: Array, groups: tuple, phi: Array, state: Array, work: tuple, most: int) -> bool:
    """Whether all problems finished within `most` sweeps. C and φ are (outputs·columns, 16)."""
    starts, curvature, threshold, ridge = groups
    used, active, proposed = work
    m, nothing = len(G), zero(phi)
    outputs, a, r, settled = len(phi) // m, load(state, A, 0), load(state, R, 0), False
    for sweep in range(most):
        patrol, moved, count = settled or sweep % _PATROL == 0, nothing, 0
        for g in range(len(threshold)):
            for j in range(starts[g], starts[g + 1]):
                active[count] = j
                count += used[g]
        for g in range(len(threshold)):
            if not (patrol or used[g]):
                continue
            squares, at = nothing, 0
            for k in range(outputs):
                base = k * m
                for j in range(starts[g], starts[g + 1]):
                    row, s0, s1, s2, s3 = G[j], nothing, nothing, nothing, nothing
                    for t in range(index(0), index(count & ~3), index(4)):
                        j0, j1, j2, j3 = (
                            active[t],
                            active[t + index(1)],
                            active[t + index(2)],
                            active[t + index(3)],
                        )
                        s0, s1 = (
                            s0 + load(phi, base + j0, 0) * row[j0],
                            s1 + load(phi, base + j1, 0) * row[j1],
                        )
                        s2, s3 = (
                            s2 + load(phi, base + j2, 0) * row[j2],
                            s3 + load(phi, base + j3, 0) * row[j3],
                        )
                    for left in range(count & ~3, count):
                        s0 += load(phi, base + active[left], 0) * row[active[left]]
                    z = load(C, base + j, 0) - (s0 + s1 + s2 + s3) + load(phi, base + j, 0) * curvature[g]
                    store(proposed, at, 0, z)
                    squares, at = squares + z * z, at + 1
            kept = maximum(1.0 - a * threshold[g] / maximum(sqrt(squares), 1e-300), 0.0) / (
                curvature[g] + r * ridge[g]
            )
            squares, at, entering = nothing, 0, not used[g] and any_nonzero(kept)
            for k in range(outputs):
                for j in range(starts[g], starts[g + 1]):
                    value = load(proposed, at, 0) * kept
                    change = value - load(phi, k * m + j, 0)
                    store(phi, k * m + j, 0, value)
                    squares, at = squares + change * change, at + 1
            moved, used[g] = maximum(moved, squares * (curvature[g] * curvature[g])), any_nonzero(kept)
            for j in range(starts[g], starts[g + 1]):
                active[count] = j
                count += entering
        store(state, MOVED, 0, sqrt(moved))
        settled = not any_nonzero(maximum(sqrt(moved) - load(state, ENOUGH, 0), 0.0))
        if settled and patrol:
            return True
    return False
