"""The additive model of an engine's rows, as the same `Model` that every other fit gives."""

import warnings
from dataclasses import replace

import numpy as np

from shrinkage.additive.fit import MULTIPLICATIVE, Fit, Job, fit_additive
from shrinkage.additive.tables import Table
from shrinkage.api.additive_job import job_of
from shrinkage.api.additive_validation import Trial, Validation
from shrinkage.api.building import model_of
from shrinkage.api.calibration import with_additive_intervals
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.api.target_leakage import leakage_signs
from shrinkage.api.training_record import with_rows
from shrinkage.errors import ConvergenceWarning
from shrinkage.metrics.held_out import total_error
from shrinkage.model.baseline import baselines
from shrinkage.model.model import Model
from shrinkage.terms.lookup import Axis, Lookup
from shrinkage.terms.terms import Terms

_UNUSED = "the model does not use it"


def additive_model(engine: InMemoryEngine) -> Model:
    job, validation = job_of(engine), Validation(engine)
    can_validate = engine.spec.validate and len(engine.data.everything.rows) > 1
    return final_model(engine, job, (validation, validation.of_additive(job)) if can_validate else None)


def final_model(engine: InMemoryEngine, job: Job, validated: tuple[Validation, Trial] | None) -> Model:
    """The certified fit on all the rows, with the held-out error that the same procedure had."""
    spec, data, sample = engine.spec, engine.data, engine.data.everything
    fit = fit_additive(job, sample, spec.tol)
    if not fit.gap <= spec.tol:
        message = f"The additive fit did not reach tol={spec.tol:g}; its gap is {fit.gap:.1e}. Raise tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    tables = _in_order(fit) or [_flat_table(job)]
    eta, null = fit.eta(job.sources, sample.rows), data.loss(sample.rows, sample.weights).null_intercepts()
    etas = np.array([eta, np.broadcast_to(null[:, None], eta.shape)])
    etas += 0 if data.offset is None else data.offset[:, sample.rows]
    errors = [total_error(data, sample.rows, own[None].copy())[0] / data.weights.sum() for own in etas]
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
        training_error=float(errors[0]),
        null_error=float(errors[1]),
        terms=_terms(engine.terms, tables),
        bounded=any(source.direction for source in job.sources),
        n_iter=max(fit.steps, 1),
        edf=fit.freedom,
    )
    if fit.multiplicative:
        model = replace(model, family=MULTIPLICATIVE.name, multiplicative=True)
    if validated:
        validation, trial = validated
        model = replace(model, held_out_error=validation.error(trial), held_out=validation.predictions(trial))
    if data.survival:
        every_eta = np.bincount(sample.rows, etas[0, 0], len(data.weights))
        reference = float(eta[0] @ sample.weights)
        model = replace(model, baseline=baselines(data, every_eta, engine.strata), reference=reference)
    model = engine.with_ranges(model)
    model = replace(model, giveaways=leakage_signs(model, engine))
    return with_rows(with_additive_intervals(model, engine), engine.given, spec.decimal)


def _in_order(fit: Fit) -> list[Table]:
    """The columns' own terms in their order, then the surfaces as they were found."""
    return sorted(fit.tables, key=lambda table: len(table.lookup.axes))


def _flat_table(job: Job) -> Table:
    """A term of zeros for a model that found nothing, since a model has at least one."""
    source, rows = job.sources[0], len(job.data.everything.rows)
    axis = (
        Axis(source.column, "levels", levels=(0,))
        if source.kind == "category"
        else Axis(source.column, "steps")
    )
    first = int(np.count_nonzero(axis.places(source.values[job.data.everything.rows]) == 0))
    return Table(Lookup((axis,), (float(first), float(rows - first))), np.zeros((job.data.outputs, 2)))


def _terms(columns: Terms, tables: list[Table]) -> Terms:
    lookups = tuple(table.lookup for table in tables)
    if not columns.encoding:
        return Terms(columns.inputs, lookups=lookups)
    used = {axis.column for lookup in lookups for axis in lookup.axes}
    return replace(Terms.of(columns.encoding.only(used, _UNUSED)), lookups=lookups)
