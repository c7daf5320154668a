"""Choosing the terms and their smoothness on some training rows: curves, then rounds of surfaces."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from shrinkage.additive.blocks import Block, Gram, histograms, main_block, surface_block
from shrinkage.additive.design import LookupDesign
from shrinkage.additive.evidence import Kind
from shrinkage.additive.pairs import ranked_pairs, sides_in_clear_products
from shrinkage.additive.sides import Side, Sides
from shrinkage.additive.state import Part, State
from shrinkage.additive.variables import Emphasis, Variable
from shrinkage.arrays import Array
from shrinkage.problem.loss import Loss

Pair: TypeAlias = tuple[Variable, Variable]

# A curve has the root of the number of rows as knots, within these limits.
_FEWEST_KNOTS = 12
_MOST_KNOTS = 128
# But each value is a knot if they average this many rows, since they may be codes.
_REPEATS = 8
# For each resolution of a surface: the points along a side, and the functions in its basis.
_RESOLUTIONS = ((10, 30), (20, 100), (36, 280), (56, 600))
# A surface is refined once it uses this share of its resolution's functions, or this share of its own,
_CROWDED, _FULL = 0.3, 0.5
# if there are this many rows for each function that it would then have.
_ROWS_PER_FUNCTION = 4
# Pairs come from the strongest columns: one for every so many rows, within these limits.
_ROWS_PER_PAIRED, _FEWEST_PAIRED, _MOST_PAIRED = 200, 40, 64
_PAIR_ROUNDS = 4
_PAIRS_A_ROUND, _PAIRS_A_ROUND_FOR_CLASSES = 12, 24
# The rounds end with one that takes less than this share off the loss.
_LEAST_PROGRESS = 0.01
# But not if that is over this much χ², as it can be on many noisy rows.
_CLEAR_PROGRESS = 100
# The least χ² that a new surface must promise, and the least log Bayes factor that it must then have.
_LEAST_PROMISE = 1.0
_LEAST_EVIDENCE = -0.5
# A group of coefficients is dropped if that adds less than this share to the loss. Whatever that comes to,
# one with less χ² than the first limit goes, and one with more than the second stays.
_NEGLIGIBLE_LOSS = 4e-4
_SIZE_LIMITS = 0.1, 3.0
# Rounds of evidence and Newton's method, after each change of the terms.
_CURVE_ROUNDS = 3
_SURFACE_ROUNDS = 2
# While the ridges still move, a few conjugate gradients are enough.
_STEPS = 6
_STEP_SHARE = 0.02
# Up to these shares of a curve's and a surface's flexibility go where the column's curve is steep.
_CURVE_EMPHASIS, _SURFACE_EMPHASIS = 0.6, 0.3
# A curve with this χ² gets half of that.
_HALF_EMPHASIS = 50
# A term or a curve with less χ² than this is not worth a new basis.
_FAINT = 2.0


class Search:
    """The terms of some variables, as they are chosen. `state` holds the fit."""

    def __init__(
        self, loss: Loss, variables: list[Variable], sides: Sides, cases: float | None = None
    ) -> None:
        self.variables, self.rows, self.sides = variables, len(loss.weights), sides
        self.state = State(loss, self.sides, cases)
        self._emphases: dict[Variable, Emphasis] = {}
        self._in_products: set[Variable] | None = None

    def settle(self, rounds: int) -> None:
        self.state.refresh_core()
        for _ in range(rounds):
            self.state.reweigh()
            self.state.newton_step(_STEPS, _STEP_SHARE)

    def start_curves(self, blocks: list[Block] | None = None) -> None:
        """A first fit of each variable's own term. Another search's first blocks may serve."""
        if blocks is None:
            sides = list(map(self._own_side, self.variables))
            blocks = [block for side in sides if (block := main_block(side, self._gram(side)))]
        outputs = len(self.state.eta)
        self.state.set_parts(
            [Part(own, np.zeros((outputs, own.width)), np.zeros(own.width)) for own in blocks]
        )
        self.settle(_CURVE_ROUNDS)

    def refit_curves(self) -> None:
        """Again, since the first fit tells which rows weigh most, which line suits, and where it is steep."""
        state, sizes = self.state, self.state.sizes
        self._find_emphases(_CURVE_EMPHASIS)
        spans = zip(state.parts, state.spans, strict=True)
        state.set_parts([self._rebuilt(part) if sizes[span].sum() > _FAINT else part for part, span in spans])
        self.settle(_CURVE_ROUNDS)
        self._find_emphases(_SURFACE_EMPHASIS)

    def _own_side(self, variable: Variable) -> Side:
        knots = int(min(max(self.rows**0.5, _FEWEST_KNOTS), _MOST_KNOTS))
        if (distinct := len(variable.distribution[0])) <= min(_MOST_KNOTS, self.rows / _REPEATS):
            knots = max(knots, distinct)
        return self.sides.of(variable, knots if variable.is_ordered else self.rows)

    def _gram(self, *sides: Side) -> Gram:
        return Gram(self.sides.places, sides, self.state.curvature)

    def _rebuilt(self, part: Part) -> Part:
        """A column's own term, with a basis that suits the present fit."""
        (side,) = sides = part.block.sides
        if part.block.width == 1 or part.block.basis is None:
            return part
        if emphasis := self._emphases.get(side.variable):
            side = replace(side, emphasis=emphasis)
        gram = self._gram(side)
        held = gram.times(part.block.table(part.theta).T).T
        block = main_block(side, gram, held + histograms(self.sides.places, sides, self.state.residual))
        if block is None or block.basis is None:
            return part
        kept = part.kept if part.block.width == block.width else np.zeros(block.width)
        return Part(block, held @ block.basis / gram.total, kept)

    def _find_emphases(self, most: float) -> None:
        """A random walk's variance in each gap is best estimated by the square of its rise there."""
        self._emphases, sizes = {}, self.state.sizes
        for part, span in zip(self.state.parts, self.state.spans, strict=True):
            side, groups = part.block.sides[0], part.block.groups
            size = sizes[span][-groups.sizes[-1] :].sum()
            if side.axis.kind == "curve" and groups.kinds[-1] == Kind.CURVE and size > _FAINT:
                rises = np.diff(part.block.table(part.theta)[:, :-1])
                climbed = np.append(0, np.cumsum((rises**2).sum(0) / np.diff(side.position)))
                share = most * size / (size + _HALF_EMPHASIS)
                knots = np.array(side.axis.knots)
                self._emphases[side.variable] = Emphasis(knots, share * climbed / climbed[-1])

    def _side(self, variable: Variable, points: int) -> Side:
        """A side of a surface."""
        return self.sides.of(variable, points, self._emphases.get(variable))

    def fit_surfaces(self, pairs: int | Sequence[Pair] | None, among: list[Variable]) -> None:
        """Adds the listed pairs, or the best of those variables' up to any count, and refines them."""
        listed = list(pairs) if isinstance(pairs, Sequence) else []
        a_round = _PAIRS_A_ROUND_FOR_CLASSES if self.state.family.has_classes else _PAIRS_A_ROUND
        most = 0 if isinstance(pairs, Sequence) else _PAIR_ROUNDS * a_round if pairs is None else pairs
        for _ in range(max(_PAIR_ROUNDS, -(-most // a_round))):
            state = self.state
            residual, before = state.residual.copy(), state.found.value[0]
            parts = [self._refined(part, residual) for part in state.parts]
            room = min(most - sum(len(part.block.sides) == 2 for part in parts), a_round)
            found = (self._surface(pair, 0, residual) for pair in listed)
            new = [each[0] for each in found if each] + self._new_surfaces(among, room, residual)
            if not new and [part.block for part in parts] == state.blocks:
                break
            if not state.family.quadratic:  # Their first-order fits may overshoot.
                new = [part._replace(theta=0 * part.theta) for part in new]
            state.set_parts(parts + new)
            self.settle(_SURFACE_ROUNDS)
            listed = []
            enough = min(_LEAST_PROGRESS * before, _CLEAR_PROGRESS * state.noise / 2)
            if before - state.found.value[0] < enough and not isinstance(pairs, int):
                break

    def _surface(self, pair: Pair, resolution: int, residual: Array) -> tuple[Part, float] | None:
        """A surface fitted to the residual alone, and its log Bayes factor."""
        state, (points, width) = self.state, _RESOLUTIONS[resolution]
        sides = self._side(pair[0], points), self._side(pair[1], points)
        places, gram = self.sides.places, self._gram(*sides)
        if not (block := surface_block(sides, gram, width, resolution)) or block.basis is None:
            return None
        pull, curvature = histograms(places, sides, residual) @ block.basis, gram.total
        spread = histograms(places, sides, state.spread[None])[0] @ block.basis**2
        excess = state.excess(block.calibration * spread, curvature) * state.clustering(block.between)
        squares = (pull**2).sum(0) / (curvature * state.score_noise)
        kept, evidence = block.groups.weigh(squares / excess, 1 / excess, state.outputs)
        return Part(block, kept * pull / curvature, kept), float(evidence[0])

    def _explained(self, part: Part) -> Array:
        """What a part takes out of the residual, to first order."""
        design = LookupDesign.of(self.sides.places, [part.block])
        change = design.dot(np.hstack([part.theta, 0 * part.theta[:, :1]]))
        return self.state.found.curvature.times(change[None])[0]

    def _refined(self, part: Part, residual: Array) -> Part:
        """The part at the next resolution, if it is a surface short of room. It updates `residual`."""
        level = part.block.resolution + 1
        if len(part.block.sides) == 1 or level == len(_RESOLUTIONS):
            return part
        (points, width), (_, before) = _RESOLUTIONS[level], _RESOLUTIONS[level - 1]
        if part.kept.sum() <= min(_CROWDED * before, _FULL * part.block.width):
            return part
        width = min(width, math.prod(min(len(own.distribution[0]), points) - 1 for own in _pair(part)))
        if width <= part.block.width or self.rows < _ROWS_PER_FUNCTION * width:
            return part
        without = residual + self._explained(part)
        if not (finer := self._surface(_pair(part), level, without)):
            return part
        residual[:] = without - self._explained(finer[0])
        return finer[0]

    def _sides_to_pair(self, among: list[Variable]) -> list[Side]:
        """Of the variables that do most alone, and of any others that were first seen in a clear product."""
        state, sizes, points = self.state, self.state.sizes, _RESOLUTIONS[0][0]
        own = {
            block.sides[0].variable: sizes[span].sum()
            for block, span in zip(state.blocks, state.spans, strict=True)
            if len(block.sides) == 1
        }
        ordered = sorted(filter(own.__contains__, among), key=lambda variable: -own[variable])
        count = min(max(self.rows // _ROWS_PER_PAIRED, _FEWEST_PAIRED), _MOST_PAIRED)
        if self._in_products is None and len(ordered) > count:
            sides = [self._side(variable, points) for variable in ordered]
            self._in_products = {side.variable for side in sides_in_clear_products(state, sides, count)}
        others = [variable for variable in ordered[count:] if variable in (self._in_products or ())]
        return [self._side(variable, points) for variable in ordered[:count] + others]

    def _new_surfaces(self, among: list[Variable], most: int, residual: Array) -> list[Part]:
        """The best new pairs, each judged on what those before it leave. It updates `residual`."""
        state, new = self.state, list[Part]()
        if most <= 0 or len(sides := self._sides_to_pair(among)) < 2:
            return new
        taken = {frozenset(_pair(part)) for part in state.parts}
        ranked = ranked_pairs(state, sides)
        pairs = [(c.first.variable, c.second.variable) for c in ranked if c.gain > _LEAST_PROMISE]
        for pair in [pair for pair in pairs if frozenset(pair) not in taken][: 2 * most]:
            found = self._surface(pair, 0, residual)
            if found and found[1] > _LEAST_EVIDENCE:
                new.append(found[0])
                # For classes a first-order fit overshoots, and would hide the pairs after it.
                if not state.family.has_classes:
                    residual -= self._explained(found[0])
            if len(new) == most:
                break
        return new

    def prune(self, keep_surfaces: bool) -> None:
        """Drops the groups of coefficients that are small beside the noise, and any term left empty."""
        state, parts = self.state, []
        deviance = min(2 * state.found.value[0] / state.noise, self.rows)
        sizes, least = state.sizes, np.clip(_NEGLIGIBLE_LOSS * deviance, *_SIZE_LIMITS)
        for part, span in zip(state.parts, state.spans, strict=True):
            block = part.block
            alive = (block.groups.sums(sizes[span]) > least) | (keep_surfaces and len(block.sides) == 2)
            if alive.any():
                own = np.repeat(alive, block.groups.sizes)
                parts.append(Part(block.select(alive), part.theta[:, own], part.kept[own]))
        state.set_parts(parts)


def _pair(part: Part) -> Pair:
    return part.block.sides[0].variable, part.block.sides[-1].variable
