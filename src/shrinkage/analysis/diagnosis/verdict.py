"""The verdict: a model underfits if a more flexible one is clearly better, and overfits if a simpler one is.

The size of the error and of its gap to the training error decide nothing, since noise sets both.
"""

from shrinkage.analysis.diagnosis.case import Case
from shrinkage.analysis.diagnosis.findings import Findings, Remedy, Verdict
from shrinkage.analysis.diagnosis.probes import fewer_features, missed_terms
from shrinkage.analysis.diagnosis.resampling import bootstrap_variance, learning_curve
from shrinkage.analysis.diagnosis.term_search import highest_degree
from shrinkage.analysis.diagnosis.validation import Validation, validate

# A gain is clear if it is this share of the error, and this many standard errors. Both were checked on
# seeds 0 to 639 of benchmarks/diagnosis.py.
CLEAR_GAIN, _CLEAR_ERRORS = 0.08, 1.5
# Once lam is at its best, some other set of features nearly always does a little better.
_CLEAR_GAIN_FROM_FEWER = 0.2
# No gain counts that is under this share of the intercept-only model's error: for a numeric target a
# miss of 1% of its spread, and for classes a probability wrong by about 1%.
_NEGLIGIBLE, _NEGLIGIBLE_FOR_CLASSES = 1e-4, 1e-2
# The best gain along a path, on pure noise, seldom reaches this many standard errors.
_SIGNAL_ERRORS = 1.5
_VERDICT_OF: dict[str, Verdict] = {
    "raise lam": "overfit",
    "fewer features": "overfit",
    "lower lam": "underfit",
    "higher degree": "underfit",
}


def examine(case: Case) -> Findings:
    """Tries each remedy on the same folds, and gives the verdict."""
    validation = validate(case)
    curve, own = validation.curve, validation.own
    learning, more_rows = learning_curve(case, validation)
    tried = (
        _better_lam(case, validation),
        missed_terms(case, validation, CLEAR_GAIN),
        fewer_features(case, validation, _CLEAR_GAIN_FROM_FEWER),
        more_rows,
    )
    remedies = sorted(
        (remedy for remedy in tried if remedy and remedy.gain > 0), key=lambda remedy: -remedy.gain
    )
    decisive = _first_step([remedy for remedy in remedies if _is_clear(remedy, case, validation)])
    return Findings(
        verdict=_VERDICT_OF[decisive.action] if decisive else _without_remedy(case, validation),
        remedy=decisive,
        remedies=tuple(remedies),
        lam=float(curve.x[own] if case.lam is None else case.lam),
        degree=case.degree,
        error_name=case.data.family.error_name,
        training_error=float(curve.training[own]),
        held_out_error=float(curve.held_out[own]),
        held_out_se=float(curve.se[own]),
        null_error=validation.null_error,
        variance=bootstrap_variance(case, validation),
        validation_curve=curve,
        learning_curve=learning,
        probed_degree=highest_degree(case.degree),
    )


def _without_remedy(case: Case, validation: Validation) -> Verdict:
    """The model is good only if it predicts something. The path's first model gives the gain's error."""
    least = validation.reducible(validation.curve.held_out[validation.best])
    share = case.share_removed(validation.reducible(validation.null_error), least)
    # The gain is from every row, and its error from the sample of them whose predictions were kept.
    kept = sum(map(len, validation.tested)) / sum(len(fold.test) for fold in case.folds)
    se = validation.gain_se(case, 0, validation.best) * kept**0.5
    return "good" if share > max(_SIGNAL_ERRORS * se, _NEGLIGIBLE) else "no signal"


def _first_step(clear: list[Remedy]) -> Remedy | None:
    """The remedy to advise: the largest gain, or a comparable one from `lam`, where the others start."""
    for remedy in clear:
        alike = _VERDICT_OF[remedy.action] == _VERDICT_OF[clear[0].action] and remedy.gain > clear[0].gain / 2
        if alike and remedy.lam is not None:
            return remedy
    return clear[0] if clear else None


def _better_lam(case: Case, validation: Validation) -> Remedy | None:
    own, best = validation.own, validation.best
    if own == best:
        return None
    least, ours = map(validation.reducible, validation.curve.held_out[[best, own]])
    # The gain is the curve's, from every row; predictions are kept for a sample of them.
    share, se = case.share_removed(ours, least), validation.gain_se(case, own, best)
    return Remedy("raise lam" if best < own else "lower lam", share, se, lam=float(validation.curve.x[best]))


def _is_clear(remedy: Remedy, case: Case, validation: Validation) -> bool:
    curve, of_lam = validation.curve, remedy.lam is not None
    before = curve.held_out[validation.own if of_lam else validation.best]
    negligible = _NEGLIGIBLE_FOR_CLASSES if case.data.family.has_classes else _NEGLIGIBLE
    removed, null = remedy.gain * validation.reducible(before), validation.reducible(validation.null_error)
    if remedy.action not in _VERDICT_OF or removed <= negligible * null:
        return False
    if of_lam and case.tuned and before - curve.held_out.min() <= _CLEAR_ERRORS * curve.se[validation.best]:
        return False  # The "1se" rule gives up this much on purpose.
    least = _CLEAR_GAIN_FROM_FEWER if remedy.action == "fewer features" else CLEAR_GAIN
    return remedy.gain >= max(least, _CLEAR_ERRORS * remedy.se)
