"""How much of each coefficient to keep, from the evidence for the group that it is in.

A basis is rotated so that its coefficients are uncorrelated under both the data and the prior. Coefficient j
then has a score z_j that is N(0, 1 + t_j), where t_j = τ·s_j^α is its prior variance over its noise and s is
the group's spectrum. The size τ may be 0, and a larger α is smoother. The share t_j/(1 + t_j) that the
coefficient keeps is averaged over the posterior of (τ, α) on a grid.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from shrinkage.arrays import Array


class Kind(IntEnum):
    """Groups of one kind share a prior on τ, which is learnt from them all."""

    LINE = 0
    CURVE = 1
    LEVELS = 2
    SURFACE = 3


SIZES = np.append(0, 0.7 * 4.0 ** np.arange(13))
# Values of α, and their prior chances. On a curve, 1 is a random walk, 2 is like a cubic spline, and near 0
# each knot is on its own, which outliers can imitate.
_CURVE_ORDERS = {0.3: 0.002, 0.7: 0.2, 1.1: 0.5, 1.8: 0.298}
_SURFACE_ORDERS = {0.5: 0.25, 0.75: 0.25, 1.0: 0.25, 1.4: 0.25}
_ORDERS = np.array([[1.0] * 4, [*_CURVE_ORDERS], [1.0] * 4, [*_SURFACE_ORDERS]])
_ORDER_CHANCES = np.array([[0.25] * 4, [*_CURVE_ORDERS.values()], [0.25] * 4, [*_SURFACE_ORDERS.values()]])
# Before it is learnt, each kind's τ is 0 with this chance, and each size is this much rarer than the last.
_CHANCE_OF_NONE = [0.2, 0.2, 0.2, 0.5]
_DECAY = 0.75
# That prior counts as this many groups. Surfaces were picked for their evidence, so they teach nothing.
_PRIOR_GROUPS = [4, 4, 4, np.inf]
_PRIOR_ROUNDS = 4


def first_prior(chance_of_none: float) -> Array:
    """The chance of each of `SIZES`."""
    others = _DECAY ** np.arange(len(SIZES) - 1)
    return np.append(chance_of_none, (1 - chance_of_none) * others / others.sum())


def learnt_prior(likelihood: Array, first: Array, first_count: float, rounds: int) -> Array:
    """Steps of EM for the chance of each size, given each group's (groups, sizes) likelihood."""
    prior, share = first, len(likelihood) / (len(likelihood) + first_count)
    for _ in range(rounds if share else 0):
        prior = (
            share * prior * (1 / (likelihood @ prior) @ likelihood) / len(likelihood) + (1 - share) * first
        )
    return prior


_FIRST_PRIORS = np.array([first_prior(chance) for chance in _CHANCE_OF_NONE])


@dataclass(frozen=True)
class Groups:
    """Consecutive groups of coefficients. `powers` is s^α for each coefficient and each α."""

    kinds: Array
    sizes: Array
    powers: Array

    @classmethod
    def of(cls, kind: Kind, spectrum: Array, reach: Array | None = None) -> "Groups":
        """One group. `reach` is how many times larger each function's square is away from the rows.

        A function that is small only because few rows see it is not rough, so a low α must not enlarge it.
        """
        powers = spectrum[:, None] ** _ORDERS[kind]
        if reach is not None:
            powers *= np.maximum(reach, 1)[:, None] ** np.minimum(_ORDERS[kind] - 1, 0)
        if kind is Kind.LEVELS:  # They have no smoothness, and many of them tell τ closely.
            powers *= (SIZES[2] / SIZES[1]) ** (np.arange(4) / 4)
        return cls(np.array([kind]), np.array([len(spectrum)]), powers)

    @classmethod
    def joined(cls, parts: list["Groups"]) -> "Groups":
        return cls(*(np.concatenate(field) for field in zip(*(vars(p).values() for p in parts), strict=True)))

    def select(self, chosen: Array) -> "Groups":
        """The groups that a mask chooses."""
        return Groups(self.kinds[chosen], self.sizes[chosen], self.powers[np.repeat(chosen, self.sizes)])

    @property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def ranks(self) -> Array:
        """Each coefficient's position in its group."""
        return np.arange(len(self.powers)) - np.repeat(self.starts, self.sizes)

    def sums(self, values: Array) -> Array:
        """Each group's sum of its coefficients' values."""
        return np.add.reduceat(values, self.starts)

    def weigh(self, squares: Array, scales: Array, outputs: int) -> tuple[Array, Array]:
        """The share that each coefficient keeps, and each group's log Bayes factor against τ = 0.

        `squares` is z², summed over this many independent outputs, and `scales` multiplies each t.
        """
        totals = 1 + (self.powers * scales[:, None])[:, :, None] * SIZES
        lost = 1 / totals
        logs = self.sums(-lost * squares[:, None, None] - outputs * np.log(totals)) / 2
        top = logs.max((1, 2), keepdims=True)
        likelihood, priors = np.exp(logs - top) * _ORDER_CHANCES[self.kinds, :, None], _FIRST_PRIORS.copy()
        for kind in set(self.kinds.tolist()):
            own = likelihood[self.kinds == kind].sum(1)
            priors[kind] = learnt_prior(own, priors[kind], _PRIOR_GROUPS[kind], _PRIOR_ROUNDS)
        joint = likelihood * priors[self.kinds, None]
        total = joint.sum((1, 2), keepdims=True)
        kept = 1 - np.einsum("jab,jab->j", lost, np.repeat(joint / total, self.sizes, 0))
        return kept.clip(0, 1), (top + np.log(total)).ravel() - logs[:, 0, 0]
