"""Signs that a feature gives the target away. Only the user can know whether it is legitimate."""

import numpy as np

from shrinkage.api import selectors
from shrinkage.api.engine import Engine
from shrinkage.arrays import Array
from shrinkage.model.model import Model
from shrinkage.selection.copies import target_key

# A leak flatters the model only through a large effect, and checking every column can cost more than the fit.
SUSPECTS = 6
# Of the intercept-only model's error. Longley's series, as tight as fair data gets, leaves 1e-2.
NEARLY_EXACT = 1e-4
# Without held-out rows, an exact fit means something only with this many rows for each coefficient.
ROWS_PER_COEFFICIENT = 5
# A column with less than this share of the largest effect is no part of the formula.
SMALLEST_SHARE = 0.01


def leakage_signs(model: Model, engine: Engine) -> tuple[str, ...]:
    """A sentence if several columns determine the target together, and one for each that does alone."""
    family, sample = engine.data.family, engine.sample()
    if sample is None or not family.rowwise or model.targets:  # Neither Cox nor several targets has one y.
        return ()
    from shrinkage.columns.names import list_names
    from shrinkage.terms.leakage import find_leaks

    encoded, labelled = sample[0], engine.response.classes is not None
    encoding, y = encoded.encoding, target_key(family, sample[1])[0]
    effects = _column_effects(model, encoding.starts)
    used = np.flatnonzero(effects)
    used = used[np.argsort(-effects[used], kind="stable")]
    alone = find_leaks(encoded, y, classes=labelled, among=used[:SUSPECTS])
    sentences = tuple(giveaway.sentence for giveaway in alone)
    names = [encoding.names[j] for j in used[effects[used] >= SMALLEST_SHARE * effects.max()]]
    if not _nearly_exact(model) or set(names) <= {giveaway.column for giveaway in alone}:
        return sentences
    advice = "If any is not known at the time of prediction, drop it: the held-out error is then too good."
    return f"The target is almost exactly a formula of {list_names(names)}. {advice}", *sentences


def _column_effects(model: Model, starts: Array) -> Array:
    """For each input column, the size of its standardised coefficients, and of its terms'."""
    if model.is_additive:
        return selectors.column_norms(model)
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    sizes = np.abs(model.coef * model.sds).sum(0)
    for at, source in enumerate(model.terms.sources, model.n_inputs):
        sizes[list(source)] += sizes[at]
    return np.bincount(owners, sizes[: model.n_inputs], len(starts) - 1)


def _nearly_exact(model: Model) -> bool:
    if model.cv and not model.cv.higher_is_better:
        return bool(model.cv.mean.min() < NEARLY_EXACT * model.cv.null_mean)
    if model.is_additive and (error := model.held_out_error) and not error.higher_is_better:
        return error.mean < NEARLY_EXACT * error.null_mean
    enough_rows = model.rows >= ROWS_PER_COEFFICIENT * (np.count_nonzero(model.coef) + 1)
    return bool(enough_rows and model.training_error < NEARLY_EXACT * model.null_error)
