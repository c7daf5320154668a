"""One model: `lam` given or chosen, and the solution there polished until it is exact."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from shrinkage import threads
from shrinkage.api.degrees import DegreeValidation
from shrinkage.api.inputs import Prepared, prepare
from shrinkage.api.leakage import giveaways
from shrinkage.api.paths import finish, validate_degrees
from shrinkage.arrays import Array
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.io.large import is_streamed
from shrinkage.model.model import HeldOutError, Model
from shrinkage.path import classic
from shrinkage.path.classic import Solved
from shrinkage.path.collect import collect
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route, choose_route
from shrinkage.path.segment import Segment
from shrinkage.problem.limits import ROWWISE, require_plain
from shrinkage.results import CrossValidation, Path
from shrinkage.selection.standard_errors import standard_errors
from shrinkage.spec.model_spec import HELD_OUT_RULES, ModelSpec
from shrinkage.targets.rows import Observations, name_of, target_columns
from shrinkage.targets.survival import baselines

# About how many exact solves the search for a budget's multiplier takes.
_BUDGET_SOLVES = 12


@dataclass(frozen=True)
class Choice:
    """`lam`, and the evidence for it. `found` is the solution that choosing it gave, if it gave one."""

    lam: float
    found: tuple[InMemorySolver, Segment] | None = None
    path: Path | None = None
    cv: CrossValidation | None = None
    error: HeldOutError | None = None
    criterion: Array | None = None


def fit_model(given: Observations, options: ModelSpec) -> Model:
    if is_streamed(given.X, options.device):
        from shrinkage.api import streamed

        return replace(streamed.fit_model(given, options), settings=options.remembered())
    return fit_keeping_data(given, options)[0]


def fit_keeping_data(given: Observations, options: ModelSpec) -> tuple[Model, Prepared]:
    with threads.budget(options.n_jobs):
        prepared = prepare(given, options)
        _check_methods(prepared, options)
        prepared, choice = _choose(prepared, options)
        solved = _solve(prepared, options, choice)
        point = collect(solved.solver, [_centred(solved)], 1)
        point = finish(point, prepared, np.inf if _warn_if_cut_short(solved, options) else options.tol)
        model = _record(prepared, options, choice, solved, point)
        _check_size(model, options)
        if prepared.data.survival:
            model = _with_baseline(model, prepared)
        if options.nested and choice.error:
            from shrinkage.api.nested import nested_error

            model = replace(model, nested_error=nested_error(prepared, options, choice.error, fit_model))
        # Class weights are no copies of rows, so they say nothing of the precision.
        if model.lam == 0 and options.class_weight is None:
            model = replace(model, standard_errors=standard_errors(solved.solver, solved.solution))
    return replace(model, giveaways=giveaways(model, prepared), settings=options.remembered()), prepared


def _check_methods(prepared: Prepared, options: ModelSpec) -> None:
    if options.solver != "auto":
        require_plain(prepared.data, ROWWISE, f"solver={options.solver!r}", "Use solver='auto'.")
    if options.budget is not None:
        require_plain(prepared.data, ROWWISE, "budget", "Use lam.")


def _check_size(model: Model, options: ModelSpec) -> None:
    most, used = options.max_features, np.count_nonzero(model.coef.any(0))
    if most is not None and used > most and model.chosen_by is None:
        raise InputError(
            f"max_features is {most}, but the model has {used:,} features at lam={model.lam:.3g}. "
            "Raise max_features or lam, or use lam='cv'."
        )


def _with_baseline(model: Model, prepared: Prepared) -> Model:
    data = prepared.data
    eta = prepared.expander.matrix(model.terms) @ model.coef[0]
    eta = eta if data.offset is None else eta + data.offset[0]
    return replace(model, baseline=baselines(data, eta, prepared.strata))


def _choose(prepared: Prepared, options: ModelSpec) -> tuple[Prepared, Choice]:
    rule, cv = options.lam, None
    if options.budget is not None:
        from shrinkage.path.budget import BudgetSearch

        data = prepared.data
        training = InMemorySolver(data, lambda: data.everything, choose_route(data, _BUDGET_SOLVES))
        solution = BudgetSearch(training, float(options.budget)).solve()
        return prepared, Choice(float(solution.lams[0]), (training, solution))
    if rule in HELD_OUT_RULES or options.degree == "cv" or len(options.l1_ratios) > 1:
        tried = options if isinstance(rule, str) else replace(options, lams=[rule], relax=options.blend)
        prepared, validated = validate_degrees(prepared, tried)
        cv = validated.result
        if rule in HELD_OUT_RULES or not isinstance(rule, str):
            at = cv.index_1se if rule == "1se" else cv.index_min
            found = validated.training, validated.solution(at)
            return prepared, Choice(float(cv.lams[at]), found, cv.path, cv, HeldOutError.of(cv, at))
    if not isinstance(rule, str):
        return prepared, Choice(float(rule))
    from shrinkage.api.criteria import choose_lam

    chosen = choose_lam(prepared, replace(options, degree=prepared.degree))
    found = chosen.training, chosen.solution
    return prepared, Choice(float(chosen.solution.lams[0]), found, chosen.path, cv, criterion=chosen.values)


def _solve(prepared: Prepared, options: ModelSpec, choice: Choice) -> Solved:
    data, lams = prepared.data, np.array([choice.lam])
    if options.solver == "normal":
        return classic.by_normal_equation(data, choice.lam)
    if options.solver != "auto":
        return classic.by_iteration(data, choice.lam, options.solver, options.learning_rate, options.max_iter)
    if choice.found:
        training, solution = choice.found
        exact = solution if options.budget is not None else training.polish(solution)
        return Solved.directly(training, exact, len(choice.path.lams) if choice.path else 1)
    training = InMemorySolver(data, lambda: data.everything, choose_route(data, 1))
    if training.route is Route.WORKING_SET and lams[0] > 0 and not data.max_rounds:
        next(training.solve(lams, 1e-4))  # Float32 gets near more cheaply.
    return Solved.directly(training, next(training.solve(lams, 0.0)))


def _centred(solved: Solved) -> Segment:
    """Adding one number to every class's coefficient changes no loss. With no L1 part, a sum of 0 is best."""
    one = solved.solution
    if not solved.solver.data.family.coupled or solved.solver.data.bounds is not None:
        return one
    smooth = one.lams[0] * solved.solver.scaling.penalty.l1[one.columns] == 0
    return replace(one, theta=one.theta - smooth * one.theta.mean(1, keepdims=True))


def _warn_if_cut_short(solved: Solved, options: ModelSpec) -> bool:
    """A classic solver's gap is about the true distance, which the engine keeps within tol/100."""
    gap, costs = solved.solution.gaps[0], solved.costs
    if not solved.cut_short or gap <= options.tol / 100:
        return False
    if options.learning_rate and (np.diff(costs) > 1e-9 * costs[0]).any():
        remedy = "The cost rose in some of them, a sign of divergence: lower learning_rate, or use None."
    else:
        remedy = (
            f"Raise max_iter{' or learning_rate' if options.learning_rate else ''}, or use solver='auto'."
        )
    warnings.warn(
        f"solver={options.solver!r} did not converge in max_iter={solved.iterations} iterations; "
        f"the gap reached is {gap:.1e}. {remedy}",
        ConvergenceWarning,
        stacklevel=4,
    )
    return True


def _record(prepared: Prepared, options: ModelSpec, choice: Choice, solved: Solved, point: Path) -> Model:
    data, given, budget = prepared.data, prepared.given, options.budget
    return Model(
        family="tweedie" if options.family == "tweedie" else data.family.name,
        shape=data.family.shape if options.family == "negative_binomial" else options.shape,
        targets=tuple(target_columns(given.y)) if data.family.name in ("multigaussian", "cox") else (),
        ties=options.ties if data.survival else None,
        blend=point.blend,
        adaptive=bool(options.adaptive),
        bounded=data.bounds is not None,
        grouped=data.groups is not None,
        l1_ratio=data.l1_ratio,
        lam=float(point.lams[0]),
        chosen_by="budget" if budget is not None else options.lam if isinstance(options.lam, str) else None,
        coef=np.ascontiguousarray(point.coef(0)),
        intercept=np.atleast_1d(point.intercepts[0]),
        sds=point.sds,
        gap=float(point.gaps[0]),
        tol=float(options.tol),
        standardize=data.standardize,
        fit_intercept=data.fit_intercept,
        has_offset=given.offset is not None,
        rows=len(data.everything.rows),
        rows_without_target=prepared.rows.without_target,
        training_error=float(point.training_error[0]),
        null_error=point.null_error,
        classes=prepared.classes,
        target=name_of(given.y),
        log_target=bool(options.log_target),
        offset_column=name_of(given.offset),
        held_out_error=choice.error,
        degree=prepared.degree,
        degree_errors=choice.cv.degree_errors if isinstance(choice.cv, DegreeValidation) else (),
        terms=prepared.terms,
        budget=None if budget is None else float(budget),
        solver=options.solver,
        n_iter=solved.iterations,
        path=choice.path or point,
        cv=choice.cv if choice.error else None,
        criterion=choice.criterion,
        cost_history=solved.costs,
    )
