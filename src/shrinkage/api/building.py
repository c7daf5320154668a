"""The one builder of a `Model`, for either engine."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.api.calibration import with_intervals
from shrinkage.api.choice import Choice
from shrinkage.api.degrees import DegreeValidation
from shrinkage.api.engine import Engine
from shrinkage.api.target_leakage import leakage_signs
from shrinkage.api.training_record import with_training
from shrinkage.families import FAMILIES
from shrinkage.model.model import Model
from shrinkage.path.classic import Solved
from shrinkage.results import Path
from shrinkage.selection.standard_errors import classical_covariance, standard_errors
from shrinkage.targets.observations import name_of, target_columns


def build_model(choice: Choice, solved: Solved, point: Path, with_errors: bool = True) -> Model:
    """`point` is the solution as a path of one value. `with_errors` adds standard errors and intervals."""
    engine = choice.engine
    spec, data = engine.spec, engine.data
    model = model_of(
        engine,
        l1_ratio=data.l1_ratio,
        lam=float(point.lams[0]),
        chosen_by="budget" if spec.budget is not None else spec.lam if isinstance(spec.lam, str) else None,
        coef=np.ascontiguousarray(point.coef(0)),
        intercept=np.atleast_1d(point.intercepts[0]),
        sds=point.sds,
        gap=float(point.gaps[0]),
        training_error=float(point.training_error[0]),
        null_error=point.null_error,
        terms=engine.terms,
        blend=point.blend,
        bounded=data.bounds is not None,
        held_out_error=choice.error,
        degree_errors=choice.cv.degree_errors if isinstance(choice.cv, DegreeValidation) else (),
        n_iter=solved.iterations,
        path=choice.path or point,
        cv=choice.cv if choice.error else None,
        criterion=choice.criterion,
        cost_history=solved.costs,
    )
    # Class weights are no copies of rows, so they say nothing of the precision.
    if with_errors and spec.class_weight is None:
        covariance = classical_covariance(solved.solver, solved.solution) if model.lam == 0 else None
        if covariance:
            model = replace(model, standard_errors=standard_errors(solved.solver, covariance))
        model = with_intervals(model, choice, solved, covariance)
    if giveaways := leakage_signs(model, engine):
        model = replace(model, giveaways=giveaways)
    return with_training(engine.completed(model), engine)


def model_of(engine: Engine, **fitted: Any) -> Model:
    """The record with these fitted fields, and with those that the data and the options settle."""
    spec, data, given = engine.spec, engine.data, engine.given
    # A Tweedie power of 1 or 2 is fitted as Poisson or gamma, and is still the user's Tweedie model.
    has_shape = spec.family in FAMILIES and FAMILIES[spec.family].shape_name is not None
    targets = _target_names(engine)
    return Model(
        family=spec.family if has_shape else data.family.name,
        shape=(data.family.shape if spec.estimates_shape else spec.shape),
        tol=float(spec.tol),
        standardize=data.standardize,
        fit_intercept=data.fit_intercept,
        rows=engine.target.rows,
        rows_without_target=engine.target.without_target,
        rows_without_weight=engine.target.without_weight,
        classes=engine.response.labels,
        target=targets[0] if len(targets) == 1 else None,
        targets=targets if len(targets) > 1 else (),
        coding=engine.coding,
        log_target=bool(spec.log_target),
        has_offset=given.offset is not None,
        # A series keeps its name through arithmetic, so only a name that the user gave is a column's.
        offset_column=engine.named.get("offset", (None,))[0],
        has_exposure=given.exposure is not None,
        strata_column=engine.named.get("strata", (None,))[0],
        trials_column=engine.named.get("trials", (None,))[0],
        exposure_column=engine.named.get("exposure", (None,))[0],
        first_index=given.first_index,
        ties=None if data.family.rowwise else spec.ties,
        adaptive=bool(spec.adaptive),
        grouped=data.groups is not None,
        degree=engine.degree,
        budget=None if spec.budget is None else float(spec.budget),
        solver=spec.solver,
        settings=spec.saved(),
        **fitted,
    )


def _target_names(engine: Engine) -> tuple[str, ...]:
    """The name of each of y's columns; none for a single column without one."""
    y, several = engine.given.y, engine.data.outputs > 1 and not engine.data.family.has_classes
    if "y" in engine.named:
        return engine.named["y"]
    if several and hasattr(y, "dask"):
        return (
            tuple(map(str, y.columns)) if hasattr(y, "columns") else tuple(f"y{k}" for k in range(y.shape[1]))
        )
    if several or not engine.data.family.rowwise:
        return tuple(target_columns(y))
    return (name,) if (name := name_of(y)) else ()
