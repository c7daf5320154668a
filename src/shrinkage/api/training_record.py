"""Giving a fitted model the reference to its training rows, from which it is later described."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.model.frames import library_of
from shrinkage.model.model import Model
from shrinkage.model.training import Training
from shrinkage.results import HeldOut
from shrinkage.selection.validator import Plan
from shrinkage.targets.observations import Observations


def with_training(model: Model, engine: Engine) -> Model:
    """The linear model of this engine, able to tally its rows and to predict each one held out."""
    if isinstance(engine, InMemoryEngine):
        return with_rows(model, engine.given, engine.spec.decimal, lru_cache(1)(partial(_held_out, engine)))
    sample = engine.sample()
    training = Training(None, sample=sample[0].matrix) if sample else None
    return replace(model, training=training, library=library_of(engine.given.X))


def with_rows(model: Model, given: Observations, decimal: str | None, held_out: Any = None) -> Model:
    """Any model of rows in memory. `given` has values in place of names."""
    library = None if given.from_file else library_of(given.X)
    return replace(model, training=Training.of(given, decimal, held_out), library=library)


def _held_out(engine: InMemoryEngine, lam: float) -> HeldOut:
    """Fits the folds at one `lam`. Keeping every row's predictions along the path costs more."""
    with threads.budget(engine.spec.n_jobs):
        plan = Plan(np.array([lam]), engine.spec.tol, keep_all=True)
        return engine.cross_validate(plan).result.held_out
