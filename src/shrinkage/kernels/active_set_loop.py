"""Exact minimisers of δᵀGδ/2 − cᵀδ + a·Σ l1_j |θ_j| + r·Σ l2_j θ_j²/2, one (c, a, r) after another.

δ is θ less an origin, which is usually zero. Only the first len(θ) rows of G take part.
With the support and its signs fixed, the minimiser is a linear solve. So keep the Cholesky factor
U of the support's block of G + r·l2; step towards that minimiser; drop a feature that reaches
zero or a bound; append those whose gradient exceeds their penalty; and stop when there are none.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inner, kernel

# A pivot below this share of its diagonal is rounding: the column depends on the support.
# Raised to it, the step runs far along the dependency, until some feature reaches zero and leaves.
SMALLEST_PIVOT = 1e-14
# A feature with a pivot below this enters only alone, so that doubtful ones cannot pile up.
DOUBTFUL_PIVOT = 1e-9
# With pivots above this, one solve is accurate enough not to be checked against G.
SAFE_PIVOT = 1e-5
# Up to this size a new factor is cheaper than refining with one made for another r.
CHEAP_FACTOR = 150

# The entries of `state`, which lets a call go on where the last one paused.
SIZE, FACTORED_RIDGE, WORST_PIVOT, ROUNDS, REFINEMENTS = range(5)
# The rows of `work` after the first four, which are scratch.
# An active θ_j moves between FLOOR and CEILING: its bounds, and zero if its penalty has a kink there.
GRADIENT, RESIDUAL, RIDGE, VIOLATION, FLOOR, CEILING, LOWER, UPPER, ORIGIN = range(4, 13)


class Problems(NamedTuple):
    """A row of C, or its only one, and an entry of `a` and of `r` make one problem."""

    G: Array
    C: Array
    a: Array
    r: Array
    l1: Array
    l2: Array


class Factor(NamedTuple):
    """The Cholesky factor U of the features active[:state[SIZE]], their signs, and the loop's memory."""

    U: Array
    active: Array
    sign: Array
    state: Array
    work: Array


@inner
def dot(a: Array, b: Array, start: int, stop: int) -> float:
    total = 0.0
    for i in range(index(start), index(stop)):
        total += a[i] * b[i]
    return total


@inner
def _substitute(U: Array, k: int, work: Array) -> None:
    """Solves z·U = b in place for the first four rows of `work`, which read U once between them."""
    z0, z1, z2, z3 = work[0], work[1], work[2], work[3]
    for i in range(0, k, 4):
        end = min(i + 4, k)
        for j in range(i, end):
            inverse = 1.0 / U[j, j]
            for slot in range(4):
                value = work[slot, j] = work[slot, j] * inverse
                for t in range(j + 1, end):
                    work[slot, t] -= value * U[j, t]
        if end == k:
            return
        # Four rows of U at once, so that each entry of z is loaded and stored once for all of them.
        r0, r1, r2, r3 = U[i], U[i + 1], U[i + 2], U[i + 3]
        a0, a1, a2, a3 = z0[i], z0[i + 1], z0[i + 2], z0[i + 3]
        b0, b1, b2, b3 = z1[i], z1[i + 1], z1[i + 2], z1[i + 3]
        c0, c1, c2, c3 = z2[i], z2[i + 1], z2[i + 2], z2[i + 3]
        d0, d1, d2, d3 = z3[i], z3[i + 1], z3[i + 2], z3[i + 3]
        for t in range(index(end), index(k)):
            u0, u1, u2, u3 = r0[t], r1[t], r2[t], r3[t]
            z0[t] -= a0 * u0 + a1 * u1 + a2 * u2 + a3 * u3
            z1[t] -= b0 * u0 + b1 * u1 + b2 * u2 + b3 * u3
            z2[t] -= c0 * u0 + c1 * u1 + c2 * u2 + c3 * u3
            z3[t] -= d0 * u0 + d1 * u1 + d2 * u2 + d3 * u3


@inner
def _append(
    G: Array, ridge: Array, U: Array, active: Array, k: int, count: int, keep: int, work: Array
) -> tuple:
    """Extends the factor by active[k:k + count], skipping dependent features after the first `keep`."""
    least, base = 1.0, k
    for group in range(0, count, 4):
        for slot in range(4):
            source, z = G[active[base + min(group + slot, count - 1)]], work[slot]
            for i in range(k):
                z[i] = source[active[i]]
        _substitute(U, k, work)
        for slot in range(min(4, count - group)):
            j, z = active[base + group + slot], work[slot]
            diagonal = G[j, j] + ridge[j]
            pivot = diagonal - dot(z, z, index(0), k)
            if pivot > DOUBTFUL_PIVOT * diagonal or group + slot < keep:
                pivot = max(pivot, SMALLEST_PIVOT * diagonal + 1e-300)
                least = min(least, pivot / (diagonal + 1e-300))
                z[k], active[k] = np.sqrt(pivot), j
                for i in range(k + 1):
                    U[i, k] = z[i]
                for later in range(slot + 1, min(4, count - group)):
                    other = work[later]
                    other[k] = (G[j, active[base + group + later]] - dot(z, other, index(0), k)) / z[k]
                k += 1
    return k, least


@inner
def _drop(U: Array, active: Array, k: int, out: int, carried: Array) -> None:
    """Removes column `out` of the factor and rotates the rows below it back to a triangle."""
    one = index(1)
    for i in range(out):
        row = U[i]
        for t in range(index(out), index(k - 1)):
            row[t] = row[t + one]
    for t in range(out + 1, k):
        carried[t] = U[out, t]
    for i in range(out + 1, k):
        source, target, active[i - 1] = U[i], U[i - 1], active[i]
        length = np.sqrt(carried[i] * carried[i] + source[i] * source[i])
        cosine, sine = carried[i] / length, source[i] / length
        for t in range(index(i), index(k)):
            upper, lower = carried[t], source[t]
            target[t - one], carried[t] = cosine * upper + sine * lower, cosine * lower - sine * upper


@inner
def _descend(G: Array, factor: Factor, k: int, theta: Array) -> tuple:
    """Moves θ to the minimiser on its support, which may shrink. Returns its size and the solves made."""
    U, active, work = factor.U, factor.active, factor.work
    step, crossing, over, residual, ridge = work[0], work[1], work[3], work[RESIDUAL], work[RIDGE]
    floor, ceiling, solves = work[FLOOR], work[CEILING], 0
    while True:
        solves += 1
        gain = 0.0
        for i in range(k):
            step[i] = residual[active[i]]
        for i in range(k):
            if step[i] != 0.0:
                row = U[i]
                value = step[i] = step[i] / row[i]
                gain += value * value
                for t in range(index(i + 1), index(k)):
                    step[t] -= value * row[t]
        for i in range(k - 1, -1, -1):
            step[i] = (step[i] - dot(U[i], step, index(i + 1), k)) / U[i, i]

        length, blocking, crossed = 1.0, -1, 0
        for i in range(k):
            j = active[i]
            over[i] = theta[j] + step[i] - min(max(theta[j] + step[i], floor[j]), ceiling[j])
            if abs(over[i]) > 0.0:
                crossing[crossed] = i
                crossed += 1
                wall = ceiling[j] if step[i] > 0.0 else floor[j]
                reach = (wall - theta[j]) / step[i]
                if reach <= length:
                    length, blocking = reach, j
        # Going all the way and putting back every feature that crossed saves a solve for each. It is done
        # if that ends lower than stopping at the first.
        loss = 0.0
        for first in range(crossed):
            i = int(crossing[first])
            value = over[i]
            loss += value * value * ridge[active[i]]
            for second in range(crossed):
                t = int(crossing[second])
                loss += value * G[active[i], active[t]] * over[t]
        if loss < 0.9 * gain * (1.0 - length) ** 2:
            length = 1.0
        for i in range(k):
            theta[active[i]] += length * step[i]
            residual[active[i]] *= 1.0 - length
        if not crossed:
            return k, solves
        for first in range(crossed - 1, -1, -1):
            i = int(crossing[first])
            j = active[i]
            wall = ceiling[j] if step[i] > 0.0 else floor[j]
            if j == blocking or (theta[j] - wall) * step[i] >= 0.0:
                _drop(U, active, k, i, work[2])
                k -= 1
                for t in range(k):
                    residual[active[t]] += (theta[j] - wall) * G[j, active[t]]
                theta[j] = wall


@inner
def _gradient(G: Array, c: Array, theta: Array, skip_support: bool, work: Array) -> None:
    """c − Gδ, by whichever rows of G are fewer."""
    m, out, delta = len(theta), work[GRADIENT], work[0]
    for j in range(index(m)):
        delta[j] = theta[j] - work[ORIGIN, j]
    if skip_support:
        for j in range(m):
            if theta[j] == 0.0 or theta[j] == work[LOWER, j] or theta[j] == work[UPPER, j]:
                out[j] = c[j] - dot(G[j], delta, index(0), m)
        return
    for j in range(index(m)):
        out[j] = c[j]
    for j in range(m):
        value, row = delta[j], G[j]
        if value != 0.0:
            for t in range(index(m)):
                out[t] -= value * row[t]


@inner
def worst(violation: Array, active: Array, k: int, most: int) -> int:
    """Lists after active[:k] the features in violation, worst first. Of many, only the worst `most`:
    the rest mostly vanish once those have entered."""
    end = k
    for j in range(len(violation)):
        if violation[j] > 0.0 and (end - k < most or violation[j] > violation[active[end - 1]]):
            end += end - k < most
            at = end - 1
            while at > k and violation[active[at - 1]] < violation[j]:
                active[at] = active[at - 1]
                at -= 1
            active[at] = j
    return end - k


@inner
def _take_side(j: int, side: float, sign: Array, work: Array) -> None:
    sign[j] = (side > 0.0) - (side < 0.0)
    work[FLOOR, j] = 0.0 if side > 0.0 else work[LOWER, j]
    work[CEILING, j] = 0.0 if side < 0.0 else work[UPPER, j]


@kernel
def solve(
    model: Problems, factor: Factor, theta: Array, lane: int, slack: float, budget: float, out: Array
) -> int:
    """Fills out[lane:], or pauses after about `budget` operations. Returns the first row not filled.

    `slack` is the share of its penalty by which a feature's gradient may miss the optimum's.
    """
    G, C, a, r, l1, l2 = model
    U, active, sign, state, work = factor
    gradient, residual, ridge, violation = work[GRADIENT], work[RESIDUAL], work[RIDGE], work[VIOLATION]
    lower, upper = work[LOWER], work[UPPER]
    m, k, known = len(theta), int(state[SIZE]), False
    while lane < len(a) and budget > 0:
        c = C[min(lane, len(C) - 1)]
        stale = abs(r[lane] - state[FACTORED_RIDGE])
        # A factor for a larger r always converges, so it serves until refining has cost as much as a new one.
        dear = r[lane] > state[FACTORED_RIDGE] or state[REFINEMENTS] > k / 30 or state[ROUNDS] > 12
        if k < 0 or stale > (0.0 if k <= CHEAP_FACTOR else 0.2 * state[FACTORED_RIDGE] if dear else np.inf):
            if k < 0:
                k = 0
                for j in range(m):
                    if theta[j] != 0.0 and lower[j] < theta[j] < upper[j]:
                        active[k] = j
                        _take_side(j, theta[j] * l1[j], sign, work)
                        k += 1
            for j in range(m):
                ridge[j] = r[lane] * l2[j]
            k, state[WORST_PIVOT] = _append(G, ridge, U, active, k - k, k, k, work)
            state[FACTORED_RIDGE], state[REFINEMENTS], stale = r[lane], 0.0, 0.0
            budget -= k * k * k / 6
        if not known:
            _gradient(G, c, theta, known, work)

        noise = 0.0
        for j in range(m):
            noise = max(noise, 2e-15 * (abs(c[j]) + abs(theta[j]) * G[j, j]))
        unsettled = False
        for i in range(k):
            j = active[i]
            residual[j] = gradient[j] - a[lane] * l1[j] * sign[j] - r[lane] * l2[j] * theta[j]
            unsettled |= abs(residual[j]) > slack * a[lane] * l1[j] + noise

        # A new problem first moves on the old support, where its gradients then mean something.
        entering = 0
        if state[ROUNDS] > 0 or not unsettled:
            for j in range(m):
                # The objective's fall as θ_j moves up and as it moves down, where it may.
                descent, threshold = gradient[j] - r[lane] * l2[j] * theta[j], a[lane] * l1[j]
                up = (descent - (threshold if theta[j] >= 0.0 else -threshold)) * (theta[j] < upper[j])
                down = ((-threshold if theta[j] <= 0.0 else threshold) - descent) * (theta[j] > lower[j])
                violation[j] = max(up, down) - slack * threshold - noise
            for i in range(k):
                violation[active[i]] = 0.0
            entering = worst(violation[:m], active, k, max(16, k // 2))
            for i in range(k, k + entering):
                j = active[i]
                _take_side(j, (theta[j] if theta[j] != 0.0 else gradient[j]) * l1[j], sign, work)
                residual[j] = gradient[j] - a[lane] * l1[j] * sign[j] - r[lane] * l2[j] * theta[j]

        exact = stale == 0.0 and state[WORST_PIVOT] > SAFE_PIVOT
        refining = unsettled and (state[ROUNDS] == 0 or (not exact and state[ROUNDS] < 25))
        if not (entering or refining) or state[ROUNDS] > 100 + 4 * m:
            for j in range(m):
                out[lane, j] = theta[j]
            lane += 1
            state[ROUNDS], known = 0, True
            if lane < len(C):
                for j in range(m):
                    gradient[j] += C[lane, j] - c[j]
            continue

        if entering and not unsettled:
            for i in range(k):
                residual[active[i]] = 0.0
        # A dependent feature is forced in only for a violation that cannot be rounding.
        forced, before = int(entering > 0 and violation[active[k]] > 1e4 * noise), k
        k, pivot = _append(G, ridge, U, active, k, entering, forced, work)
        if k == before and not refining:
            state[ROUNDS] = np.inf
            continue
        state[WORST_PIVOT] = min(state[WORST_PIVOT], pivot)
        k, solves = _descend(G, factor, k, theta)
        trusted = exact and pivot > SAFE_PIVOT and 2 * k > m
        _gradient(G, c, theta, trusted, work)
        if trusted:
            for i in range(k):
                j = active[i]
                gradient[j] = a[lane] * l1[j] * sign[j] + r[lane] * l2[j] * theta[j]
        state[REFINEMENTS] += state[ROUNDS] > 0 and not entering
        state[ROUNDS] += 1
        known = True
        budget -= k * (m + k * (solves + entering / 4))
    state[SIZE] = k
    return lane
