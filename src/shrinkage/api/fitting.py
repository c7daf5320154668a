"""The pipeline for one model: open the data, choose `lam`, polish that solution, and build the record."""

import warnings
from dataclasses import replace

import numpy as np

from shrinkage import threads
from shrinkage.api.building import build_model
from shrinkage.api.choice import Choice, choose
from shrinkage.api.engine import Engine
from shrinkage.api.engine_choice import engine_for
from shrinkage.api.finishing import finished
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.model.model import Model
from shrinkage.path.classic import Solved
from shrinkage.path.collect import collect
from shrinkage.path.segment import Segment
from shrinkage.problem.limits import check_budget, check_classic_solver
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


def fit_model(given: Observations, spec: ModelSpec) -> Model:
    return fit_with_engine(given, spec)[0]


def fit_with_engine(given: Observations, spec: ModelSpec) -> tuple[Model, Engine]:
    """The model, and the engine at its degree and mix."""
    with threads.budget(spec.n_jobs):
        engine = engine_for(given, spec, spec.needs_folds)
        if spec.model == "auto":
            from shrinkage.api.auto import best_model

            model, engine = best_model(engine, _fit_linear)
            kind = "additive" if model.is_additive else "linear"  # So that a refit makes no new choice.
            return replace(model, settings=model.settings | {"model": kind}), engine
        if spec.model == "additive":
            from shrinkage.api.additive_model import additive_model

            return additive_model(engine), engine
        return _fit_linear(engine)


def _fit_linear(engine: Engine) -> tuple[Model, Engine]:
    spec = engine.spec
    _check_methods(engine)
    choice = choose(engine)
    engine, solved = choice.engine, _polished(choice)
    point = collect(solved.solver, [_centred(solved)], 1)
    point = finished(point, engine, warn=not _warn_if_cut_short(solved, spec))
    model = build_model(choice, solved, point)
    _check_size(model, spec)
    if spec.nested and choice.error and isinstance(engine, InMemoryEngine):
        from shrinkage.api.nested import nested_error

        model = replace(model, nested_error=nested_error(engine, choice.error, fit_model))
    return model, engine


def _polished(choice: Choice) -> Solved:
    """The exact solution at the chosen `lam`."""
    spec = choice.engine.spec
    if not choice.found or spec.solver != "auto":
        return choice.engine.solve_at(choice.lam)
    solver, solution = choice.found
    exact = solution if spec.budget is not None else solver.polish(solution)
    return Solved.directly(solver, exact, len(choice.path.lams) if choice.path else 1)


def _check_methods(engine: Engine) -> None:
    spec = engine.spec
    if spec.solver != "auto":
        check_classic_solver(engine.data, spec.solver)
    if spec.budget is not None:
        check_budget(engine.data)


def _check_size(model: Model, spec: ModelSpec) -> None:
    most, used = spec.max_features, np.count_nonzero(model.coef.any(0))
    if most is not None and used > most and model.chosen_by is None:
        raise InputError(
            f"max_features is {most}, but the model has {used:,} features at lam={model.lam:.3g}. "
            "Raise max_features or lam, or use lam='cv'."
        )


def _centred(solved: Solved) -> Segment:
    """Adding one number to every class's coefficient changes no loss. With no L1 part, a sum of 0 is best."""
    one = solved.solution
    if not solved.solver.data.family.coupled or solved.solver.data.bounds is not None:
        return one
    smooth = one.lams[0] * solved.solver.scaling.penalty.l1[one.columns] == 0
    return replace(one, theta=one.theta - smooth * one.theta.mean(1, keepdims=True))


def _warn_if_cut_short(solved: Solved, spec: ModelSpec) -> bool:
    """Warns if a classic solver stopped early, and says whether it did. Its gap must be within tol/100."""
    gap, costs = solved.solution.gaps[0], solved.costs
    if not solved.cut_short or gap <= spec.tol / 100:
        return False
    if spec.learning_rate and (np.diff(costs) > 1e-9 * costs[0]).any():
        remedy = "The cost rose in some of them, a sign of divergence: lower learning_rate, or use None."
    else:
        remedy = f"Raise max_iter{' or learning_rate' if spec.learning_rate else ''}, or use solver='auto'."
    warnings.warn(
        f"solver={spec.solver!r} did not converge in max_iter={solved.iterations} iterations; "
        f"the gap reached is {gap:.1e}. {remedy}",
        ConvergenceWarning,
        stacklevel=4,
    )
    return True
