"""Ridge's fitted values and leverages where each row has its own penalty, so no matrix product serves."""

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, kernel


@kernel
def uneven_sums(
    P: Array, along: Array, values: Array, lams: Array, rest: Array, fitted: Array, spread: Array
) -> None:
    """Σ_k P_ik·along_k/(values_k + lam·rest_i) and Σ_k P_ik²/(values_k + lam·rest_i)."""
    for i in range(len(P)):
        row = P[i]
        for at in range(len(lams)):
            shift, first, second = lams[at] * rest[i], 0.0, 0.0
            for k in range(index(len(row))):
                term = row[k] / (values[k] + shift)
                first += term * along[k]
                second += term * row[k]
            fitted[at, i], spread[at, i] = first, second
