"""Exact minimisers of θᵀGθ/2 − cᵀθ + a·Σ l1_j |θ_j| + r·Σ l2_j θ_j²/2, one (c, a, r) after another.

With the support and its signs fixed, the minimiser is a linear solve. So keep the Cholesky factor
L of the support's block of G + r·l2; step towards that minimiser; drop a feature whose sign would
change; append those whose gradient exceeds their penalty; and stop when there are none.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inner, kernel

# A pivot below this share of its diagonal is rounding: the column depends on the support.
# Raised to it, the step runs far along the dependency, until some feature reaches zero and leaves.
SMALLEST_PIVOT = 1e-14
# With pivots above this, one solve is accurate enough not to be checked against G.
SAFE_PIVOT = 1e-5
# Up to this size a new factor is cheaper than refining with one made for another r.
CHEAP_FACTOR = 400

# The entries of `state`, which lets a call go on where the last one paused.
SIZE, FACTORED_RIDGE, WORST_PIVOT, ROUNDS = range(4)


@inner
def _dot(a: Array, b: Array, start: int, stop: int) -> float:
    total = 0.0
    for i in range(index(start), index(stop)):
        total += a[i] * b[i]
    return total


@inner
def _append(
    G: Array, ridge: Array, L: Array, active: Array, k: int, count: int, keep: int, work: Array
) -> tuple:
    """Extends the factor by active[k:k + count], skipping dependent features after the first `keep`."""
    worst, base = 1.0, k
    z0, z1, z2, z3 = work[0], work[1], work[2], work[3]
    for group in range(0, count, 4):
        # Four at a time, so that each row of L is read once for all of them.
        last, shared = base + count - 1, k
        g0, g1 = G[active[base + group]], G[active[min(base + group + 1, last)]]
        g2, g3 = G[active[min(base + group + 2, last)]], G[active[min(base + group + 3, last)]]
        for i in range(shared):
            row, j = L[i], active[i]
            s0 = s1 = s2 = s3 = 0.0
            for t in range(index(i)):
                s0 += row[t] * z0[t]
                s1 += row[t] * z1[t]
                s2 += row[t] * z2[t]
                s3 += row[t] * z3[t]
            inverse = 1.0 / row[i]
            z0[i], z1[i] = (g0[j] - s0) * inverse, (g1[j] - s1) * inverse
            z2[i], z3[i] = (g2[j] - s2) * inverse, (g3[j] - s3) * inverse
        for member in range(min(4, count - group)):
            j, z = active[base + group + member], work[member]
            for i in range(shared, k):
                z[i] = (G[j, active[i]] - _dot(L[i], z, 0, i)) / L[i, i]
            diagonal = G[j, j] + ridge[j]
            pivot = diagonal - _dot(z, z, 0, k)
            if pivot > 100 * SMALLEST_PIVOT * diagonal or group + member < keep:
                pivot = max(pivot, SMALLEST_PIVOT * diagonal, 1e-300)
                worst = min(worst, pivot / max(diagonal, 1e-300))
                for i in range(index(k)):
                    L[k, i] = z[i]
                L[k, k], active[k] = np.sqrt(pivot), j
                k += 1
    return k, worst


@inner
def _drop(L: Array, active: Array, k: int, out: int, work: Array) -> None:
    """Removes row `out` of the factor and rotates the rows below it back to a triangle."""
    cosine, sine = work[0], work[1]
    for i in range(out, k - 1):
        active[i] = active[i + 1]
        source, target = L[i + 1], L[i]
        for t in range(index(out)):
            target[t] = source[t]
        carried = source[out]
        for t in range(index(out), index(i)):
            following = source[t + index(1)]
            target[t] = cosine[t] * carried + sine[t] * following
            carried = cosine[t] * following - sine[t] * carried
        target[i] = np.sqrt(carried * carried + source[i + 1] * source[i + 1])
        cosine[i], sine[i] = carried / target[i], source[i + 1] / target[i]


@inner
def _descend(
    L: Array, active: Array, k: int, sign: Array, theta: Array, residual: Array, work: Array
) -> tuple:
    """Moves θ to the minimiser on its support, which may shrink. Returns its size and the solves made."""
    step, solves = work[2], 0
    while True:
        solves += 1
        start = 0
        while start < k and residual[active[start]] == 0.0:
            step[start] = 0.0
            start += 1
        for i in range(start, k):
            step[i] = (residual[active[i]] - _dot(L[i], step, start, i)) / L[i, i]
        for i in range(k - 1, -1, -1):
            row = L[i]
            value = step[i] = step[i] / row[i]
            for t in range(index(i)):
                step[t] -= value * row[t]
        length, blocking = 1.0, -1
        for i in range(k):
            j = active[i]
            if sign[j] * (theta[j] + length * step[i]) < 0.0:
                length, blocking = -theta[j] / step[i], j
        for i in range(k):
            theta[active[i]] += length * step[i]
            residual[active[i]] *= 1.0 - length
        if blocking < 0:
            return k, solves
        for i in range(k - 1, -1, -1):
            j = active[i]
            if j == blocking or (sign[j] * theta[j] <= 0.0 and sign[j] * step[i] < 0.0):
                theta[j] = 0.0
                _drop(L, active, k, i, work)
                k -= 1


@inner
def _gradient(G: Array, c: Array, theta: Array, skip_support: bool, out: Array) -> None:
    """out = c − Gθ, by whichever rows of G are fewer."""
    m = len(c)
    if skip_support:
        for j in range(m):
            if theta[j] == 0.0:
                out[j] = c[j] - _dot(G[j], theta, 0, m)
        return
    for j in range(index(m)):
        out[j] = c[j]
    for j in range(m):
        value, row = theta[j], G[j]
        if value != 0.0:
            for t in range(index(m)):
                out[t] -= value * row[t]


@kernel
def walk(
    model: tuple, factor: tuple, theta: Array, lane: int, slack: float, budget: float, out: Array
) -> int:
    """Fills out[lane:], or pauses after about `budget` operations. Returns the first row not filled.

    `slack` is the share of its penalty by which a feature's gradient may miss the optimum's.
    """
    G, C, a, r, l1, l2 = model
    L, active, sign, state, work = factor
    gradient, residual, ridge, excess = work[4], work[5], work[6], work[7]
    m, k, known = len(G), int(state[SIZE]), False
    while lane < len(a) and budget > 0:
        c = C[min(lane, len(C) - 1)]
        stale = abs(r[lane] - state[FACTORED_RIDGE])
        if k < 0 or stale > (0.0 if k <= CHEAP_FACTOR else 0.2 * state[FACTORED_RIDGE]):
            if k < 0:
                k = 0
                for j in range(m):
                    if theta[j] != 0.0:
                        active[k], sign[j] = j, np.sign(theta[j] * l1[j])
                        k += 1
            for j in range(m):
                ridge[j] = r[lane] * l2[j]
            k, state[WORST_PIVOT] = _append(G, ridge, L, active, 0, k, k, work)
            state[FACTORED_RIDGE], stale = r[lane], 0.0
            budget -= k * k * k / 6
        if not known:
            _gradient(G, c, theta, False, gradient)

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
            largest = 0.0
            for j in range(m):
                excess[j] = abs(gradient[j]) - a[lane] * l1[j] * (1.0 + slack) - noise
            for i in range(k):
                excess[active[i]] = 0.0
            for j in range(m):
                largest = max(largest, excess[j])
            # From far away most violations vanish once the worst have entered.
            for _ in range(min(max(16, k // 2), m - k) if largest > 0.0 else 0):
                best = 0
                for j in range(m):
                    if excess[j] > excess[best]:
                        best = j
                if excess[best] <= 0.0:
                    break
                active[k + entering], sign[best] = best, np.sign(gradient[best] * l1[best])
                residual[best], excess[best] = gradient[best] - a[lane] * l1[best] * sign[best], 0.0
                entering += 1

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
        k, worst = _append(G, ridge, L, active, k, entering, 1, work)
        state[WORST_PIVOT] = min(state[WORST_PIVOT], worst)
        k, solves = _descend(L, active, k, sign, theta, residual, work)
        trusted = exact and worst > SAFE_PIVOT and 2 * k > m
        _gradient(G, c, theta, trusted, gradient)
        if trusted:
            for i in range(k):
                j = active[i]
                gradient[j] = a[lane] * l1[j] * sign[j] + r[lane] * l2[j] * theta[j]
        state[ROUNDS] += 1
        known = True
        budget -= k * (m + k * (solves + entering / 4))
    state[SIZE] = k
    return lane
