"""The route to a path: from the moments of X and y, in the row space, or by working sets."""

from enum import Enum

from shrinkage.problem.data import Data
from shrinkage.solvers.policy import Method, Policy, cheapest_route


class Route(Enum):
    MOMENTS = Method.MOMENTS
    ROW_SPACE = Method.ROW_SPACE
    WORKING_SET = Method.WORKING_SET


def choose_route(data: Data, lams: int, samples: int = 1) -> Route:
    """The route that `data.force` asks for, or the cheapest for this many values on this many samples."""
    policy = Policy(data.force)
    policy.check(data)
    return Route(policy.route or cheapest_route(data, lams, samples))
