"""Block coordinate descent on a Gram matrix, for sixteen problems at once.

It minimises Σ_k (φ_kᵀGφ_k/2 − c_kᵀφ_k) + lam·Σ_g (norm_g·‖φ_g‖ + single_g·‖φ_g‖₁ + ridge_g·‖φ_g‖²/2)
over the outputs k, inside a box. Each group is a run of columns, and takes in turn a proximal step of
length 1/curvature_g. The penalties derive the prox.
"""

from typing import Any, NamedTuple

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum, minimum, sqrt
from shrinkage.kernels import transcendental  # noqa: F401  Gives lanes their sqrt.
from shrinkage.kernels.jit import index, inner, kernel
from shrinkage.kernels.lanes import any_nonzero, load, store, zero

# The rows of `state`. A problem is finished when no group's gradient moves by more than ENOUGH.
LAM, ENOUGH, MOVED = range(3)
# Groups at zero are looked at in one sweep of this many, and in the last.
_PATROL = 8
# Halvings that find a root to float64's precision.
BISECTIONS = 60


class Groups(NamedTuple):
    """Group g is the columns starts[g]:starts[g + 1]. `lower` and `upper` are for each column."""

    starts: Array
    curvature: Array
    norm: Array
    single: Array
    ridge: Array
    bounded: Array
    lower: Array
    upper: Array


@inner
def _boxed_squares(groups: Groups, g: int, proposed: Array, count: int, scale: Any) -> Any:
    """‖clip(scale·proposed)‖² over the group's `count` coefficients."""
    squares, first, size = zero(proposed), groups.starts[g], groups.starts[g + 1] - groups.starts[g]
    for at in range(count):
        j = first + at % size
        value = maximum(minimum(load(proposed, at, 0) * scale, groups.upper[j]), groups.lower[j])
        squares += value * value
    return squares


@inner
def _scale_in_box(groups: Groups, g: int, proposed: Array, count: int, unboxed: Any, lam: Any) -> Any:
    """The c at which clip(c·proposed) is the prox: the root of ‖clip(c·proposed)‖·(1 − D·c) = T·c."""
    squares = zero(proposed)
    for at in range(count):
        value = load(proposed, at, 0) * unboxed
        squares += value * value
    if not any_nonzero(
        maximum(squares * (1 - 1e-15) - _boxed_squares(groups, g, proposed, count, unboxed), 0.0)
    ):
        return unboxed
    D, T = groups.curvature[g] + lam * groups.ridge[g], lam * groups.norm[g]
    low, width = zero(proposed), unboxed
    for _ in range(BISECTIONS):
        width = width * 0.5
        c = low + width
        excess = sqrt(_boxed_squares(groups, g, proposed, count, c)) * (1.0 - D * c) - T * c
        low += width * minimum(maximum(excess * 1e300, 0.0), 1.0)  # Lanes cannot branch.
    return low


@kernel
def sweeps(G: Array, C: Array, groups: Groups, phi: Array, state: Array, work: tuple, most: int) -> bool:
    """Whether all problems finished within `most` sweeps. C and φ are (outputs·columns, 16)."""
    starts, curvature, norm, single, ridge, bounded, lower, upper = groups
    used, active, proposed = work
    m, nothing = len(G), zero(phi)
    outputs, lam, settled = len(phi) // m, load(state, LAM, 0), False
    for sweep in range(most):
        patrol, moved, count = settled or sweep % _PATROL == 0, nothing, 0
        for g in range(len(norm)):
            for j in range(starts[g], starts[g + 1]):
                active[count] = j
                count += used[g]
        for g in range(len(norm)):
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
                    if single[g] > 0.0:
                        z -= maximum(minimum(z, lam * single[g]), lam * -single[g])
                    if lower[j] == 0.0:
                        z = maximum(z, 0.0)
                    if upper[j] == 0.0:
                        z = minimum(z, 0.0)
                    store(proposed, at, 0, z)
                    squares, at = squares + z * z, at + 1
            kept = maximum(1.0 - lam * norm[g] / maximum(sqrt(squares), 1e-300), 0.0)
            kept = kept / (curvature[g] + lam * ridge[g])
            if bounded[g]:
                kept = _scale_in_box(groups, g, proposed, at, kept, lam)
            squares, at, entering = nothing, 0, not used[g] and any_nonzero(kept)
            for k in range(outputs):
                for j in range(starts[g], starts[g + 1]):
                    value = load(proposed, at, 0) * kept
                    if bounded[g]:
                        value = maximum(minimum(value, upper[j]), lower[j])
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
