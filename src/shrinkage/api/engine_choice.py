"""Which engine fits the data. Both give the same model, so the choice is only one of time and memory."""

import logging
from operator import add

from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import prepare
from shrinkage.checks import is_whole
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.metrics.scoring import SCORINGS
from shrinkage.resources import free_memory
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations
from shrinkage.targets.sources import chunk_shape, is_source, open_chunks, should_stream

# A fit in memory takes about this many times its data.
_WORKING_COPIES = 2
_log = logging.getLogger("shrinkage")


def engine_for(given: Observations, spec: ModelSpec, with_folds: bool) -> Engine:
    """Streams a large source, or data for a GPU. What cannot stream is read into memory if it fits."""
    if not (should_stream(given) or spec.device != "cpu" or (given.stream and not is_source(given.X))):
        return prepare(given, spec)
    from shrinkage.api.streamed_engine import StreamedEngine
    from shrinkage.devices import gpu
    from shrinkage.streaming.opening import CannotStream

    if spec.device != "cpu":
        gpu()  # Says what is missing, whichever engine is used.
    try:
        if cause := _needs_rows(given, spec, with_folds):
            raise CannotStream(cause)
        return StreamedEngine.open(given.with_fold_column(spec.fold_column), spec, with_folds)
    except CannotStream as obstacle:
        _check_fits_in_memory(given, str(obstacle))
        _log.info("The data is fitted in memory, on the CPU, since %s.", obstacle)
    return prepare(given, spec)


def _needs_rows(given: Observations, spec: ModelSpec, with_folds: bool) -> str | None:
    """What in this fit is no sum over rows, if anything."""
    from shrinkage.devices import on_device

    family, scoring, is_additive = spec.reading_family, spec.scoring, spec.model == "additive"
    built_in = SCORINGS.get(scoring) if isinstance(scoring, str) else None
    by_sums = scoring is None or scoring == "deviance" or bool(built_in and built_in.per_row)
    causes = {
        "an additive model has no GPU route": is_additive and (spec.device != "cpu" or on_device(given.X)),
        "a sparse matrix would become dense": arrays.is_sparse(given.X),
        f"the {family.name} family compares each row with all the others at risk": not family.rowwise,
        f"the {family.name} loss has a curvature that jumps, so its fits cannot share a Hessian": (
            family.standardizes_y and not family.quadratic
        ),
        f"each fold estimates {family.shape_name} from held-out residuals": spec.estimates_shape,
        "these folds are made from a list of all the rows": (
            with_folds and spec.validate and not (is_whole(spec.cv) or spec.fold_column)
        ),
        "this scoring takes all of a fold's predictions at once": not (by_sums or (is_additive and built_in)),
        "keep_predictions holds a path of predictions for every row": spec.keep_predictions,
        "relax refits each fold at every set of features": spec.blend < 1,
        "adaptive cross-validates a ridge fit within each fold": spec.adaptive,
        "nested repeats the whole fit for each fold": spec.nested,
        "budget searches for lam by one exact fit after another": spec.budget is not None,
        "solver, max_iter and force steer the solvers for rows in memory": (
            spec.solver != "auto" or spec.max_iter is not None or bool(spec.force)
        ),
    }
    return next((cause for cause, holds in causes.items() if holds), None)


def _check_fits_in_memory(given: Observations, cause: str) -> None:
    if not is_source(given.X):
        return
    from shrinkage.io.sources import size_in_memory

    if (size := size_in_memory(given.X)) is None:
        backend, _ = open_chunks(given)
        width = backend.first(chunk_shape)[1]
        size = 8.0 * width * (backend.run(lambda chunk, _: len(chunk), add) or 0)
    if (needed := _WORKING_COPIES * size) > (free := free_memory()):
        raise InputError(
            f"This fit needs its rows in memory, since {cause}. They would take {needed / 1e9:,.1f} GB, "
            f"and {free / 1e9:,.1f} GB is free. Change that option, or fit a sample of the rows or columns."
        )
