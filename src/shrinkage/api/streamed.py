"""`fit_path`, `cv_path` and one model, for data that is read a block at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields, replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from shrinkage import threads
from shrinkage.api.dispersion import DispersedPath
from shrinkage.api.inputs import Prepared
from shrinkage.api.leakage import giveaways
from shrinkage.api.survey import Surveyed, survey
from shrinkage.arrays import Array
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.families import FAMILIES
from shrinkage.model.model import HeldOutError, Model
from shrinkage.results import CrossValidation, Path
from shrinkage.spec.model_spec import HELD_OUT_RULES, ModelSpec
from shrinkage.streaming.fits import StreamedFit
from shrinkage.streaming.samples import needed_folds
from shrinkage.targets.rows import Observations, name_of
from shrinkage.terms.encoding import Encoded
from shrinkage.terms.tallies import with_means
from shrinkage.terms.terms import Terms

# Any other option must be at its default, so that one added later is refused and not ignored.
SUPPORTED = {"family", "l1_ratio", "lam", "lams", "cv", "standardize", "fit_intercept", "penalty_factor"}
SUPPORTED |= {"n_jobs", "random_state", "categorical", "log_target", "decimal", "day_first"}
SUPPORTED |= {"tol", "progress", "device", "power", "dispersion"}
_IN_MEMORY = "or read the data (or a sample of it) into memory: pass a dataframe or an array, or --no-stream."


def check_supported(given: Observations, options: ModelSpec) -> None:
    unused = [field.name for field in fields(given)[5:] if getattr(given, field.name) is not None]
    for field in fields(options):
        value = getattr(options, field.name)
        default = field.default_factory() if field.default_factory is not MISSING else field.default
        if field.name not in SUPPORTED and not (
            value is default or (np.isscalar(value) and value == default)
        ):
            unused.append(field.name)
    if unused:
        raise InputError(
            f"{unused[0]} cannot be used on streamed, Dask or GPU data. Leave it out, {_IN_MEMORY}"
        )
    family = FAMILIES.get(options.family)
    # Cox's loss is no sum over rows, and a block has one numeric target.
    if family and (not family.rowwise or (family.quadratic and family.name != "gaussian")):
        raise InputError(f"The {options.family} family cannot be streamed. Use another, {_IN_MEMORY}")
    if options.family == "negative_binomial" and options.dispersion is None:
        raise InputError(f"dispersion cannot be estimated from streamed data. Give it a number, {_IN_MEMORY}")
    if len(options.l1_ratios) > 1:
        raise InputError(f"A list for l1_ratio cannot be streamed. Give one number, {_IN_MEMORY}")
    if isinstance(options.lam, str) and options.lam not in HELD_OUT_RULES:
        raise InputError(f"lam={options.lam!r} cannot be streamed. Use 'cv', '1se' or a number, {_IN_MEMORY}")


@contextmanager
def _fitting(
    given: Observations, options: ModelSpec, folds: bool
) -> Iterator[tuple[StreamedFit, Surveyed, Prepared]]:
    check_supported(given, options)
    options.sorted_lams()  # A mistake in them is refused before the first pass.
    with threads.budget(options.n_jobs):
        found = survey(given, options, folds)
        held_out = _held_out(found, options) if folds else []
        fit = StreamedFit(
            found.data, found.summary, found.backend, found.reader, held_out, found.reader.device
        )
        yield fit, found, _prepared(fit, found)


def _held_out(found: Surveyed, options: ModelSpec) -> list[int]:
    """A column's folds are taken as given. Of our own, one that has all of a class stays in training."""
    folds, needed = sorted(found.summary.moments), needed_folds(found.data, found.summary.moments)
    spare = [fold for fold in folds if fold not in needed]
    if len(spare) > 1 and not isinstance(options.cv, str):
        return spare
    # Of several classes one may be absent from training; with no second class or no count, nothing fits.
    if needed and len(folds) > 1 and not found.data.family.coupled:
        labels = [label for label, unit in (found.reader.group_units or {}).items() if unit == needed[0]]
        where = f"Fold {labels[0]!r}" if labels and not found.reader.deal else "One fold"
        what = "of one class" if found.data.family.has_classes else "with a target above zero"
        raise InputError(
            f"{where} holds every row {what}, so no model can be fitted without it. "
            "Spread those rows over two folds or groups, or give lam a number."
        )
    return folds


def _prepared(fit: StreamedFit, found: Surveyed) -> Prepared:
    """What `giveaways` asks of it, with the kept rows for all the rows."""
    encoding, kept, encoded, codes = found.reader.encoding, fit.kept, None, None
    if encoding:
        encoding = with_means(encoding, fit.shares[0].means)
        encoded = Encoded(encoding, kept.X)
    if found.classes is not None:
        codes = kept.y.argmax(1) if kept.y.shape[1] > 1 else kept.y[:, 0].astype(np.intp)
    stand_in = SimpleNamespace(
        data=replace(found.data, y=kept.y.T),
        encoded=encoded,
        terms=Terms.of(encoding) if encoding else Terms(found.reader.width),
        feature_names=encoding.feature_names if encoding else None,
        classes=found.classes,
        codes=codes,
    )
    return cast(Prepared, stand_in)


def _finish(path: Path, prepared: Prepared, tol: float, fold_gaps: Array | float = 0.0) -> Path:
    if not (worst := np.maximum(path.gaps, fold_gaps).max()) <= tol:
        warnings.warn(
            f"Further passes did not bring every gap to tol={tol:g}; the worst is {worst:.1e}. That happens "
            "when tol or lam is tiny, or columns are nearly dependent. Raise tol or lam, or fit in memory.",
            ConvergenceWarning,
            stacklevel=4,
        )
    if path.family == "negative_binomial":
        path = DispersedPath(**vars(path), dispersion=prepared.data.family.shape)
    return replace(path, feature_names=prepared.feature_names, classes=prepared.classes)


def fit_path(given: Observations, options: ModelSpec) -> Path:
    with _fitting(given, options, folds=False) as (fit, _, prepared):
        return _finish(fit.path(options.sorted_lams(), options.tol), prepared, options.tol)


def cv_path(given: Observations, options: ModelSpec) -> CrossValidation:
    with _fitting(given, options, folds=True) as (fit, _, prepared):
        return _validate(fit, prepared, options)


def _validate(fit: StreamedFit, prepared: Prepared, options: ModelSpec) -> CrossValidation:
    cv = fit.cross_validation(options.sorted_lams(), options.tol)
    return replace(cv, path=_finish(cv.path, prepared, options.tol, cv.fold_gaps))


def fit_model(given: Observations, options: ModelSpec) -> Model:
    lam, cv, error = options.lam, None, None
    with _fitting(given, options, folds=isinstance(lam, str)) as (fit, found, prepared):
        if isinstance(lam, str):
            cv = _validate(fit, prepared, options)
            at = cv.index_min if lam == "cv" else cv.index_1se
            lam, error = float(cv.lams[at]), HeldOutError.of(cv, at)
        point = _finish(fit.exact(float(lam)), prepared, options.tol)
    roles = found.reader.layout.roles
    model = Model(
        "tweedie" if options.family == "tweedie" else point.family,
        point.l1_ratio,
        float(lam),
        options.lam if isinstance(options.lam, str) else None,
        np.ascontiguousarray(point.coef(0)),
        np.atleast_1d(point.intercepts[0]),
        point.sds,
        float(point.gaps[0]),
        float(options.tol),
        shape=options.shape,
        standardize=found.data.standardize,
        fit_intercept=found.data.fit_intercept,
        has_offset=given.offset is not None,
        rows=found.summary.rows,
        rows_without_target=found.summary.without_target,
        training_error=float(point.training_error[0]),
        null_error=point.null_error,
        classes=found.classes,
        terms=prepared.terms,
        target=roles.get("y") or _own_name(given.y),
        log_target=bool(options.log_target),
        offset_column=roles.get("offset") or _own_name(given.offset),
        held_out_error=error,
        n_iter=len(cv.lams) if cv else 1,
        path=cv.path if cv else point,
        cv=cv,
    )
    return replace(model, giveaways=giveaways(model, prepared))


def _own_name(values: Any) -> str | None:
    """A Dask array's `name` is its key in the graph."""
    return None if hasattr(values, "chunks") else name_of(values)
