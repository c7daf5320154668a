"""A fit in progress: Σ w·loss(y, η) + Σ_j ridge_j·θ_j²/2, improved by Newton's method and by the evidence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage.additive.blocks import Block
from shrinkage.additive.core import Core
from shrinkage.additive.design import LookupDesign
from shrinkage.additive.evidence import Groups
from shrinkage.additive.sides import Sides
from shrinkage.arrays import Array
from shrinkage.problem.loss import Evaluation, Loss

# A coefficient keeps at least this share and loses at least this share, so its ridge is finite and positive.
_LEAST_SHARE = 1e-9
# No function's prior deviation is larger than this at any point, or separated classes and empty corners would
# run away: for a column's own term and for a surface, on a logit scale, a log scale and in y's deviations.
_LARGEST_DEVIATIONS = {"logit": (10.0, 10.0), "log": (5.0, 0.5), "identity": (np.inf, 1.0)}
# This share of the curvature is spread evenly, since a row that is wrongly certain has none but pulls hard.
_EVEN_CURVATURE = 0.2
# The old share's weight beside the new. Correlated groups would otherwise switch on and off together.
_DAMPING = 0.4
# In choosing the core, a group's first coefficients count as keeping this much more, halving at each.
_LEADING = 0.3
_LEAST_IN_CORE = 0.12
# The residuals count as having at least this share of the rows' degrees of freedom,
_LEAST_FREE = 0.2
# and this share of the null model's noise, so that an exact fit still has a penalty.
_LEAST_NOISE = 1e-12
# Noisy rows are mostly believed, on a log scale: a large residual may also be an effect not yet fitted.
_EXCESS_POWER = 0.75
_MOST_HALVINGS = 30
# Where classes hardly overlap, the loss is far flatter beyond the fit than its curvature says. Scores then
# understate the evidence, and the posterior's mode its effects. Both are corrected by this power of the share
# of the null model's loss that is left, which was best over 40 tables.
_OVERLAP_POWER = 0.4


class Part(NamedTuple):
    """A block with its (outputs, width) coefficients, and the share of each that its ridge lets it keep."""

    block: Block
    theta: Array
    kept: Array


def _largest_deviations(loss: Loss) -> Array:
    if not loss.family.standardizes_y:
        return np.array(_LARGEST_DEVIATIONS["logit" if loss.family.has_classes else "log"])
    y = loss.y[0] if loss.offset is None else loss.y[0] - loss.offset[0]
    return np.array(_LARGEST_DEVIATIONS["identity"]) * (
        np.sqrt((y - y @ loss.weights) ** 2 @ loss.weights) or 1.0
    )


class State:
    """The terms so far, with η and the loss's derivatives there. The loss's weights sum to 1.

    Attributes:
        outputs: The independent ones: classes have one to spare.
        theta: (outputs, coefficients), ending with the intercept.
        curvature: Roughly each row's weighted second derivative, shared by the outputs.
        diagonal: The Hessian's diagonal, from those.
        noise: The variance of a gradient over its curvature: about σ²/n, or 1/n for classes.
        chances: Each row's chance of being in a sample, if `noise` is to be that of all the rows.
    """

    chances: Array | float = 1.0

    def __init__(self, loss: Loss, sides: Sides, cases: float | None = None) -> None:
        """`cases` is the number of observations, if the weights count them."""
        self.loss, self.sides, self.family, self._cases = loss, sides, loss.family, cases
        self.outputs = max(len(loss.y) - 1, 1)
        self.theta, self.noise, self._least_noise = loss.null_intercepts()[:, None], 0.0, 0.0
        self._has_labels, self._overlap = self.family.has_classes and not (loss.y % 1).any(), 1.0
        self._largest_deviations = _largest_deviations(loss)
        self.set_parts([])
        self._null_loss = float(self.found.value[0])
        self.noise = self._estimate_noise() or 1.0
        self._least_noise = _LEAST_NOISE * self.noise

    @property
    def parts(self) -> list[Part]:
        spans = zip(self.blocks, self.spans, strict=True)
        return [Part(block, self.theta[:, span], self.kept[span]) for block, span in spans]

    def set_parts(self, parts: list[Part]) -> None:
        self.blocks = blocks = [part.block for part in parts]
        stops = np.cumsum([block.width for block in blocks], dtype=int).tolist()
        self.spans = list(map(slice, [0, *stops], stops))
        self.design = LookupDesign.of(self.sides.places, blocks)
        self.theta = np.hstack([*(part.theta for part in parts), self.theta[:, -1:]])
        self.kept = np.concatenate([*(part.kept for part in parts), [1.0]])
        self._calibration = np.concatenate([*(block.calibration for block in blocks), [1.0]])
        reaches = (block.peaks / self._largest_deviations[len(block.sides) - 1] for block in blocks)
        self._least_precisions = np.concatenate([*reaches, [0.0]]) ** 2
        self._between = np.concatenate([*(np.full(block.width, block.between) for block in blocks), [0.0]])
        self.groups = Groups.joined([block.groups for block in blocks]) if parts else None
        self.eta = self.design.dot(self.theta)
        self.found = self._evaluate(self.theta, self.eta)
        self._differentiate(with_diagonal=True)
        self.core: Core | None = None
        self._set_ridge()

    def _evaluate(self, theta: Array, eta: Array) -> Evaluation:
        return self.loss.evaluate(eta[None].copy())

    def _differentiate(self, with_diagonal: bool) -> None:
        self.residual = np.ascontiguousarray(self.found.residual[0])
        self.gradient = self.design.tdot(self.residual)
        if with_diagonal:
            own = self.found.curvature.diagonal[0].sum(0) / self.outputs
            self.curvature = own + _EVEN_CURVATURE * (own.sum() * self.loss.weights - own)
            self.diagonal = self._along_functions(self.curvature)

    def _along_functions(self, weights: Array) -> Array:
        """Roughly Σ weight·f² for each basis function f."""
        sums = self._calibration * self.design.tdot(weights, squared=True)
        return np.maximum(sums, 1e-14 * sums[-1])

    def _estimate_noise(self) -> float:
        """From the residuals, which makes it right for weights of any scale and for overdispersed counts."""
        weights = self.loss.weights * self.chances
        if not self.family.rowwise or self._has_labels:
            return 1 / self._cases if self._cases else float(weights @ self.curvature / self.curvature.sum())
        free = max(1 - self.freedom.sum() * float(weights @ self.loss.weights), _LEAST_FREE)
        return max(float(self.spread.sum() / self.curvature.sum() / free), self._least_noise)

    def _set_ridge(self) -> None:
        self.ridge = self.diagonal * np.maximum(1 / np.maximum(self.kept, _LEAST_SHARE) - 1, _LEAST_SHARE)
        self.ridge *= self._overlap
        self.ridge = np.maximum(self.ridge, self.score_noise * self._least_precisions)
        self.ridge[-1] = 0
        self.core = self.core and self.core.with_ridge(self.ridge)

    def refresh_core(self) -> None:
        if self.groups:
            leading = np.append(_LEADING * 0.5 ** np.minimum(self.groups.ranks, 50), 0)
            priority = (self.kept + leading - _LEAST_IN_CORE) * self.design.has_basis
            self.core = Core.of(self.design, priority, self.curvature, self.diagonal, self.ridge)

    @property
    def score_noise(self) -> float:
        """The noise that a term's evidence is judged against."""
        return self.noise * self._overlap

    @property
    def variances(self) -> Array:
        """Each coefficient's posterior variance, over `noise`."""
        variances = 1 / (self.diagonal + self.ridge)
        if self.core:
            variances[self.core.members] = self.core.inverse.diagonal()
        return variances

    @property
    def freedom(self) -> Array:
        """Each coefficient's effective degrees of freedom, for one output."""
        return 1 - self.ridge * self.variances

    @property
    def sizes(self) -> Array:
        """Each coefficient's χ²: its square over the variance that it would have alone."""
        return self.diagonal * (self.theta**2).sum(0) / self.score_noise

    @property
    def spread(self) -> Array:
        """Each row's squared weighted residual."""
        return (self.residual**2).sum(0) * (self.chances / self.outputs)

    def excess(self, spread: Array, curvature: Array | float) -> Array:
        """How many times noisier than usual some functions' rows are, given their sums of these two."""
        usual = self.spread.sum() / self.curvature.sum()
        return np.maximum(spread / curvature / (usual or 1.0), 1.0) ** _EXCESS_POWER

    def clustering(self, between: Array | float) -> Array | float:
        """How many times noisier a function's score is because the rows of a group share their residual.

        `between` is the share of the function's variance that lies between groups.
        """
        if (groups := self.sides.groups) is None:
            return 1.0
        together = sum((np.bincount(groups, own) ** 2).sum() for own in self.residual)
        shared = max(together - (self.residual**2).sum(), 0) / self.outputs
        return 1 + between * shared / (self.spread.sum() or 1.0)

    def _scores(self) -> tuple[Array, Array]:
        """Each coefficient's z², and the share of its curvature that the rest of the core cannot take."""
        assert self.core
        at = self.core.members
        own, theta, gradient = self.diagonal.copy(), self.theta.copy(), self.gradient.copy()
        own[at] = np.maximum(self.core.own_curvatures, 1e-6 * own[at])
        theta[:, at] += (gradient[:, at] - self.ridge[at] * theta[:, at]) @ self.core.inverse
        gradient[:, at] = self.ridge[at] * theta[:, at]
        return ((gradient + own * theta) ** 2).sum(0) / (own * self.score_noise), own / self.diagonal

    def reweigh(self) -> None:
        """Estimates the noise, and gives each coefficient the ridge that the evidence asks for."""
        if not (self.groups and self.core):
            return
        self.noise = self._estimate_noise()
        if self._has_labels and self._null_loss > 0:
            expected = self.found.value[0] + self.outputs * self.freedom.sum() * self.noise / 2
            self._overlap = float(min(expected / self._null_loss, 1.0)) ** _OVERLAP_POWER
        squares, own = self._scores()
        excess = self.excess(self._along_functions(self.spread), self.diagonal)
        # A level's few rows cannot tell its noise from its effect.
        excess[~self.design.has_basis] = 1
        excess *= self.clustering(self._between)
        kept = np.append(
            self.groups.weigh((squares / excess)[:-1], (own / excess)[:-1], self.outputs)[0], 1.0
        )
        kept /= kept + own * (1 - kept)
        self.kept = np.where(self.kept > 0, kept + _DAMPING * (self.kept - kept), kept)
        self._set_ridge()

    def preconditioner(self, fixed: Array | None = None) -> Callable[[Array], Array]:
        """Roughly the inverse Hessian among the coefficients that are not `fixed`."""
        free, core = np.ones(len(self.ridge)), self.core
        free[-1] = self.family.rowwise  # Cox's loss cannot see an intercept.
        if fixed is not None:
            free[fixed] = 0
            core = core and core.with_ridge(self.ridge + fixed * self.diagonal / _LEAST_SHARE)
        scales = 1 / (self.diagonal + self.ridge)

        def precondition(residual: Array) -> Array:
            residual = residual * free
            step = residual * scales
            if core:
                step[:, core.members] = residual[:, core.members] @ core.inverse
            return step * free

        return precondition

    def hessian_times(self, step: Array) -> tuple[Array, Array]:
        """The objective's Hessian times a step, and the step's change in η."""
        change = self.design.dot(step)
        product = self.design.tdot(self.found.curvature.times(change[None].copy())[0])
        return product + self.ridge * step, change

    def solve(
        self, residual: Array, most: int, share: float, fixed: Array | None = None
    ) -> tuple[Array, Array]:
        """Conjugate gradients for a Newton step and its change in η, until rᵀM⁻¹r falls to this share."""
        precondition = self.preconditioner(fixed)
        step, change, direction = np.zeros_like(self.theta), np.zeros_like(self.eta), precondition(residual)
        first = size = float(np.vdot(residual, direction))
        for _ in range(most):
            if size <= share * first:
                break
            product, own = self.hessian_times(direction)
            if not (bend := float(np.vdot(direction, product))) > 0:
                break
            step += size / bend * direction
            change += size / bend * own
            residual = residual - size / bend * product
            scaled, before = precondition(residual), size
            size = float(np.vdot(residual, scaled))
            direction = scaled + size / before * direction
        return step, change

    def move(self, step: Array, change: Array, slopes: Array | float = 0.0) -> float:
        """Takes the step, halved until the objective falls, and returns the fall. `slopes` is an L1 term."""
        for _ in range(_MOST_HALVINGS):
            theta, eta = self.theta + step, self.eta + change
            found = self._evaluate(theta, eta)
            rise = ((self.ridge * (self.theta + step / 2) + slopes) * step).sum()
            fall = float(self.found.value[0] - found.value[0] - rise)
            if fall >= -1e-13 * abs(self.found.value[0]):
                self.theta, self.eta, self.found = theta, eta, found
                self._differentiate(with_diagonal=not self.family.quadratic)
                return fall
            step, change = step / 2, change / 2
        return -np.inf

    def newton_step(self, most: int, share: float) -> float:
        return self.move(*self.solve(self.gradient - self.ridge * self.theta, most, share))
