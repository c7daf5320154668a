"""The additive model of an engine's rows, as the same `Model` that every other fit gives."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from shrinkage.additive.fit import MULTIPLICATIVE, STAGES, Job
from shrinkage.additive.tables import Table
from shrinkage.api.additive_rows import AdditiveRows, rows_of
from shrinkage.api.additive_validation import Trial, Validation
from shrinkage.api.building import model_of
from shrinkage.api.calibration import with_additive_intervals
from shrinkage.api.engine import Engine
from shrinkage.api.target_leakage import leakage_signs
from shrinkage.errors import ConvergenceWarning
from shrinkage.model.model import Model
from shrinkage.terms.lookup import Axis, Lookup
from shrinkage.terms.terms import Terms

_UNUSED = "the model does not use it"


def additive_model(engine: Engine) -> Model:
    rows = rows_of(engine)
    if not (engine.spec.validate and engine.target.rows > 1):
        return final_model(rows, watched_job(rows, 1), None)
    validation = Validation(rows)
    job = watched_job(rows, len(validation.folds) + 1)
    return final_model(rows, job, (validation, validation.of_additive(job)))


def watched_job(rows: AdditiveRows, fits: int) -> Job:
    """The job, set to tell the spec's `progress` how far this many fits have come."""
    progress, done = rows.engine.spec.progress, count(1)
    if not progress:
        return rows.job
    progress(0, STAGES * fits)
    return replace(rows.job, stage_done=lambda: progress(next(done), STAGES * fits))


def final_model(rows: AdditiveRows, job: Job, validated: tuple[Validation, Trial] | None) -> Model:
    """The certified fit on all the rows, with the held-out error that the same procedure had."""
    engine, tol = rows.engine, rows.engine.spec.tol
    fit = rows.fit(job, None, tol)
    if not fit.gap <= tol:
        message = f"The additive fit did not reach tol={tol:g}; its gap is {fit.gap:.1e}. Raise tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    # The columns' own terms in their order, then the surfaces as they were found.
    tables = sorted(fit.tables, key=lambda table: len(table.lookup.axes))
    tables = tables or [_flat_table(job, engine.target.rows)]
    monotone = [source.column for source in job.sources if source.direction]
    coef = np.hstack([table.values for table in tables])
    model = model_of(
        engine,
        l1_ratio=0.5 if fit.fused else 0.0,
        lam=1.0,
        chosen_by="evidence",
        coef=coef,
        intercept=fit.intercepts,
        sds=np.ones(coef.shape[1]),
        gap=fit.gap,
        training_error=float(fit.errors[0]),
        null_error=float(fit.errors[1]),
        terms=_terms(engine.terms, tables, monotone),
        bounded=bool(monotone),
        n_iter=max(fit.steps, 1),
        edf=fit.freedom,
    )
    if fit.multiplicative:
        model = replace(model, family=MULTIPLICATIVE.name, multiplicative=True)
    if validated:
        validation, trial = validated
        model = replace(model, held_out_error=validation.error(trial), held_out=validation.predictions(trial))
    model = replace(model, giveaways=leakage_signs(model, engine))
    model = with_additive_intervals(model, engine, partial(rows.columns, model), fit.intercept_variance)
    return rows.completed(model, fit)


def _flat_table(job: Job, rows: int) -> Table:
    """A term of zeros for a model that found nothing, since a model has at least one."""
    source = job.sources[0]
    axis = (
        Axis(source.column, "levels", levels=(0,))
        if source.kind == "category"
        else Axis(source.column, "steps")
    )
    first = round(rows * np.mean(axis.places(source.values[job.data.everything.rows]) == 0))
    return Table(Lookup((axis,), (float(first), float(rows - first))), np.zeros((job.data.outputs, 2)))


def _terms(columns: Terms, tables: list[Table], monotone: list[int]) -> Terms:
    lookups = tuple(table.lookup for table in tables)
    if not columns.encoding:
        return Terms(columns.inputs, lookups=lookups)
    used = {axis.column for lookup in lookups for axis in lookup.axes}
    encoding = columns.encoding.only(used, _UNUSED)
    if encoding.ends is not None:  # A stray 999 must not be read as missing, which would break the order.
        ends = encoding.ends.copy()
        ends[:, monotone] = 0
        encoding = replace(encoding, ends=ends)
    return replace(Terms.of(encoding), lookups=lookups)
