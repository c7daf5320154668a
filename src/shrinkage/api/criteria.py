"""`lam` by AIC, BIC or the evidence."""

from dataclasses import dataclass

from shrinkage.api.inputs import Prepared
from shrinkage.api.paths import finish
from shrinkage.arrays import Array
from shrinkage.path.collect import collect
from shrinkage.path.grid import LENGTH
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import choose_route
from shrinkage.path.segment import Segment
from shrinkage.results import Path
from shrinkage.selection.criteria import score_path
from shrinkage.spec.model_spec import ModelSpec


@dataclass(frozen=True, eq=False)
class Chosen:
    """The solution with the least criterion, still to be polished, and the path that it lies on.

    Attributes:
        values: For each `lam` of the path: AIC, BIC, or −2·log evidence up to a constant.
        df: For each, the effective degrees of freedom, the intercept included.
    """

    training: InMemorySolver
    solution: Segment
    path: Path
    values: Array
    df: Array


def choose_lam(prepared: Prepared, options: ModelSpec) -> Chosen:
    data, lams = prepared.data, options.sorted_lams()
    solver = InMemorySolver(
        data, lambda: data.everything, choose_route(data, LENGTH if lams is None else len(lams))
    )
    scored = score_path(solver, str(options.lam), lams, options.tol)
    path = finish(collect(solver, scored.solutions, len(scored.solutions)), prepared, options.tol)
    return Chosen(solver, scored.solutions[scored.values.argmin()], path, scored.values, scored.df)
