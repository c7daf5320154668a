"""Values of `lam` on a sparse matrix, by the solvers that read it in place and do their own screening.

Each yields certified solutions until it fails. It then leaves what it reached as the warm start.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.segment import Segment
from shrinkage.path.warm_start import WarmStart
from shrinkage.problem.certificate import certify
from shrinkage.problem.objective import Problem
from shrinkage.solvers.dual_ascent import ascend
from shrinkage.solvers.policy import sparse_path_split
from shrinkage.solvers.sparse_newton import SparseNewton

# A solution that should be exact goes on to Newton's loop if its solver gave up, or left more than this gap.
EXACT_GAP = 1e-6
# Certificates in a row that may pass nothing, and the share of the last goal that the next try aims at.
_MOST_TRIES, _RETRY_GOAL = 3, 0.1


# A solver that went astray may overflow here. Its solution then fails, and is not kept.
@np.errstate(over="ignore", invalid="ignore")
def _proved(problem: Problem, warm_start: WarmStart, found: Segment, goal: float) -> Segment:
    """The first solutions that are within `goal`. The warm start moves on to them, and to the next."""
    proof = certify(problem, found.columns, found.theta, found.lams)
    found = replace(found, gaps=proof.gaps, losses=proof.losses)
    passed = int(np.append(proof.gaps <= goal, False).argmin())
    usable = passed < len(found.lams) and proof.losses[passed] <= warm_start.latest.losses[-1]
    if kept := passed + int(usable):
        warm_start.advance(found[:kept], proof, passed, found.lams[0])
    return found[:passed]


def _unproved(lams: Array, columns: Array, theta: Array) -> Segment:
    return Segment(lams[: len(theta)], columns, theta[:, None], *np.zeros((2, len(theta))))


def by_sparse_newton(
    problem: Problem, warm_start: WarmStart, lams: Array, goal: float, width: int
) -> Iterator[Segment]:
    """An elastic net, certified `width` values at a time. A `goal` of 0 asks for exact solutions."""
    split = sparse_path_split(problem, len(lams))
    if split == len(lams):
        yield from _in_turn(problem, warm_start, lams, goal, width)
        return
    ahead = replace(warm_start)
    first, second = threads.each(
        lambda part: list(_in_turn(problem, *part, goal, width)),
        [(warm_start, lams[:split]), (ahead, lams[split:])],
    )
    yield from first
    if sum(len(segment.lams) for segment in first) == split and second:
        warm_start.latest, warm_start.gradients = ahead.latest, ahead.gradients
        yield from second


def _in_turn(
    problem: Problem, warm_start: WarmStart, lams: Array, goal: float, width: int
) -> Iterator[Segment]:
    """The loop looks at all the columns only now and then. Where it missed one, a new loop goes on."""
    solver, tries = None, 0
    while len(lams) and tries < _MOST_TRIES:
        window = lams[threads.slices(len(lams), width)[0]]
        solver = solver or _solver_from(problem, warm_start, lams[0])
        found = _unproved(window, *solver.solve(window, goal * problem.null_loss * _RETRY_GOAL**tries))
        proved = _proved(problem, warm_start, found, goal or (-1.0 if solver.failed else EXACT_GAP))
        if passed := len(proved.lams):
            yield proved
        if solver.failed:
            return
        lams, tries = lams[passed:], 0 if passed else tries + 1
        solver = solver if passed == len(window) else None


def _solver_from(problem: Problem, warm_start: WarmStart, lam: float) -> SparseNewton:
    """A loop that starts from the known solution nearest to `lam`."""
    latest = warm_start.latest
    start = latest[latest.lams >= lam][-1:] if latest.lams[0] >= lam else latest[:1]
    theta = start.on(np.arange(problem.design.shape[1]))[0, 0]
    return SparseNewton(problem, max(start.lams[0], lam), theta, warm_start.gradients[-1][1][0])


def by_dual_ascent(problem: Problem, warm_start: WarmStart, lams: Array, goal: float) -> Iterator[Segment]:
    """Ridge, with each value solved from the start. A `goal` of 0 asks for exact solutions."""
    for run in threads.slices(len(lams), 1):
        theta, reached = ascend(problem, lams[run][0], goal * problem.null_loss)
        found = _unproved(lams[run], np.arange(len(theta)), theta[None])
        proved = _proved(problem, warm_start, found, goal or (EXACT_GAP if reached else -1.0))
        if not len(proved.lams):
            return
        yield proved
