"""Choosing `lam`, and with it the mix of the penalty, the blend and the degree."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.api.degrees import choose_degree, least_error
from shrinkage.api.engine import Engine
from shrinkage.api.finishing import finished
from shrinkage.arrays import Array
from shrinkage.model.model import HeldOutError
from shrinkage.path.collect import collect
from shrinkage.path.grid import LENGTH
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.results import CrossValidation, Path
from shrinkage.selection.cross_validation import Validated
from shrinkage.selection.validator import Plan
from shrinkage.spec.model_spec import BLENDS, HELD_OUT_RULES

# About how many exact solves the search for a budget's multiplier takes.
_BUDGET_SOLVES = 12


@dataclass(frozen=True)
class Choice:
    """`lam`, the engine at the chosen mix and degree, and the evidence.

    Attributes:
        found: The solver and the solution that choosing gave, if it gave one.
        criterion: AIC, BIC or the evidence along `path`.
    """

    engine: Engine
    lam: float
    found: tuple[PathSolver, Segment] | None = None
    path: Path | None = None
    cv: CrossValidation | None = None
    error: HeldOutError | None = None
    criterion: Array | None = None


def choose(engine: Engine) -> Choice:
    spec, rule, cv = engine.spec, engine.spec.lam, None
    if spec.budget is not None:
        from shrinkage.path.budget import BudgetSearch

        solver = engine.solver(_BUDGET_SOLVES)
        solution = BudgetSearch(solver, float(spec.budget)).solve()
        return Choice(engine, float(solution.lams[0]), (solver, solution))
    if spec.needs_folds:
        engine, validated = validate(engine, None if isinstance(rule, str) else float(rule))
        cv = validated.result
        if rule in HELD_OUT_RULES or not isinstance(rule, str):
            at = cv.index_1se if rule == "1se" else cv.index_min
            found = validated.solver, validated.solution(at)
            return Choice(engine, float(cv.lams[at]), found, cv.path, cv, _held_out_error(cv, at))
    return _by_criterion(engine, rule, cv) if isinstance(rule, str) else Choice(engine, float(rule))


def _held_out_error(cv: CrossValidation, at: int) -> HeldOutError:
    """The error at a chosen value. A model with no features does no worse than the intercept-only one."""
    error = HeldOutError.of(cv, at)
    # Where the whole fit has no features, a fold's may have some, and they can extrapolate wildly.
    worse = error.mean < cv.null_mean if cv.higher_is_better else error.mean > cv.null_mean
    if worse and not cv.path.coef(at).any():
        return replace(error, mean=cv.null_mean, se=cv.null_se, gain_se=None)
    return error


def _by_criterion(engine: Engine, name: str, cv: CrossValidation | None) -> Choice:
    from shrinkage.selection.scored_path import score_path

    solver = engine.solver(LENGTH)
    scored = score_path(solver, name, engine.spec.sorted_lams(), engine.spec.tol)
    path = finished(collect(solver, scored.solutions, len(scored.solutions)), engine)
    best = scored.solutions[scored.values.argmin()]
    return Choice(engine, float(best.lams[0]), (solver, best), path, cv, criterion=scored.values)


def validate(engine: Engine, lam: float | None = None) -> tuple[Engine, Validated]:
    """The engine at the best mix, blend and degree, and its cross-validation: at `lam`, or along the path."""
    spec = engine.spec
    lams = spec.sorted_lams() if lam is None else np.array([lam])
    plan = Plan(lams, spec.tol, spec.keep_predictions, spec.progress, engine.scoring(), spec.max_features)

    def at_mix(l1_ratio: float) -> tuple[Engine, Validated]:
        blends = BLENDS if spec.relax is True and lam is None else (spec.blend,)
        own = engine.with_penalty(float(l1_ratio), blends if l1_ratio else (1.0,))  # Ridge has none to relax.
        if spec.degree == "cv":
            return choose_degree(own, lambda at: at.cross_validate(plan))
        return own, own.cross_validate(plan)

    best, validated = min(map(at_mix, spec.l1_ratios), key=lambda tried: least_error(tried[1].result))
    result = validated.result
    best = best.with_penalty(best.data.l1_ratio, (result.path.blend,))
    return best, replace(
        validated, result=replace(result, path=finished(result.path, best, result.fold_gaps))
    )
