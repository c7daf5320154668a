"""Whether Markov chains have mixed: split R̂ and the effective number of draws.

R̂² is the pooled variance over the mean variance within half-chains. The effective number is
draws / (1 + 2·Σρ_t), with the autocorrelations summed while their pairs stay positive (Geyer).
"""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array

# The usual limits. 100 effective draws fix a mean to a tenth of its standard deviation.
MOST_R_HAT, LEAST_EFFECTIVE = 1.05, 100


@dataclass(frozen=True)
class Convergence:
    """The sampler's check, for the worst coefficient.

    Attributes:
        r_hat: The largest split R̂; near 1 when the chains agree.
        effective_draws: The least number of independent draws that the sample is worth.
    """

    r_hat: float
    effective_draws: float

    @property
    def converged(self) -> bool:
        """Whether R̂ is at most 1.05, with 100 effective draws or more."""
        return self.r_hat <= MOST_R_HAT and self.effective_draws >= LEAST_EFFECTIVE


def check(chains: Array) -> Convergence:
    """Checks draws of shape (chains, draws, quantities)."""
    n = chains.shape[1] // 2
    r_hat, effective = 1.0, float(2 * n * len(chains))
    for run in threads.slices(chains.shape[2], 256):
        halves = np.concatenate([chains[:, :n, run], chains[:, -n:, run]])
        halves = halves[..., np.ptp(halves, (0, 1)) > 0]
        means = halves.mean(1, keepdims=True)
        power = np.abs(np.fft.rfft(halves - means, 2 * n, 1)) ** 2
        covariance = np.fft.irfft(power.mean(0), axis=0)[: n - n % 2] / n
        within = np.maximum(covariance[0] * n / (n - 1), 1e-300)
        pooled = covariance[0] + means[:, 0].var(0, ddof=1)
        rho = 1 - (within - covariance) / pooled
        pairs = np.minimum.accumulate(np.maximum(rho[::2] + rho[1::2], 0))
        time = (2 * pairs.sum(0) - 1).max(initial=1)
        r_hat = max(r_hat, float(np.sqrt((pooled / within).max(initial=1))))
        effective = min(effective, float(len(halves) * n / time))
    return Convergence(r_hat, effective)
