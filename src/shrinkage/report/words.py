"""The sentences that the summary and the page share. Every name in them is already printable."""

from collections.abc import Sequence

from shrinkage.arrays import Array
from shrinkage.families import FAMILIES
from shrinkage.model.model import HeldOutError, Model
from shrinkage.plot.evidence import compares_with_training, has_intercept
from shrinkage.report.term_words import effect_heading as effect_heading
from shrinkage.text import NAME_LENGTH, counted, number, percent, printable, with_se

CLASSES_NAMED = 8
_TARGETS_NAMED = 4
# Errors that differ by under this share are about the same, as folds usually differ by more.
_SMALL_GAP = 0.1
# A gain on pure noise is seldom this many of its own standard errors; nor is the best of a path's.
_CLEAR_ERRORS, _CLEAR_ERRORS_ON_PATH = 2.0, 3.5
_RULES = {"cv": "for", "1se": "as the largest within one standard error of"}
# The families whose own name does not read well in a title.
_KINDS = {
    "gaussian": "",
    "multigaussian": "",
    "binomial": "logistic ",
    "multinomial": "multinomial logistic ",
    "poisson": "Poisson ",
    "tweedie": "Tweedie ",
    "cox": "Cox ",
    "huber": "Huber ",
}
_CRITERIA = {"aic": "the least AIC", "bic": "the least BIC", "evidence": "the greatest marginal likelihood"}
_SOLVERS = {
    "normal": "the normal equation",
    "gd": "gradient descent",
    "lbfgs": "L-BFGS",
    "bfgs": "BFGS",
    "cg": "conjugate gradients",
}


def quoted(name: object) -> str:
    return f"'{printable(name, NAME_LENGTH)}'"


def title(model: Model) -> str:
    penalty = {0.0: "Ridge", 1.0: "Lasso"}.get(model.l1_ratio, "Elastic net") if model.lam else "Unpenalised"
    named = model.target is not None or model.log_target or model.targets
    target = f" of {target_name(model)}" if named else ""
    kind = "" if model.multiplicative else _KINDS.get(model.family, f"{model.family.replace('_', ' ')} ")
    return f"{'Additive' if model.is_additive else penalty} {kind}regression{target}"


def is_from_command(model: Model) -> bool:
    """Whether its advice should name the command's options."""
    return model.estimator is None


def where_all_terms_are(model: Model) -> str:
    source = "shrinkage export --to csv" if is_from_command(model) else "model.effects()"
    return f"{source} lists every effect."


def _listed(names: Array | Sequence[str], limit: int) -> str:
    more = len(names) - limit
    return ", ".join(map(quoted, names[:limit])) + (f" and {more:,} more" if more > 0 else "")


def target_name(model: Model) -> str:
    name = "the target" if model.target is None else quoted(model.target)
    if model.output_kind == "target":
        name = _listed(model.output_names, _TARGETS_NAMED)
    elif len(model.targets) > 1:  # Cox's time comes just before its event.
        name = quoted(model.targets[-2])
    return f"the log of {name}" if model.log_target else name


def predicted(model: Model) -> str:
    """What an effect acts on."""
    if model.baseline:
        return "the hazard"
    if model.classes is None:
        return "the rate" if model.has_exposure else "the prediction"
    if model.trials_column:
        return "the odds of a success"
    return f"the odds of {quoted(model.classes[1])}" if len(model.coef) == 1 else "the odds of a class"


def setting(model: Model) -> list[str]:
    """What was fitted, and to what."""
    mix = f", l1_ratio {model.l1_ratio:g}" if 0 < model.l1_ratio < 1 and not model.is_additive else ""
    if model.shape is not None:
        mix = f", {FAMILIES[model.family].shape_name} {model.shape:g}{mix}"
    size = f"{counted(model.rows, 'row')} and {counted(len(model.terms.starts) - 1, 'column')}"
    family = "a log link, so that effects multiply" if model.multiplicative else f"family {model.family}{mix}"
    sentences = [f"Fitted to {size} ({family}).", *_expansion(model)]
    if model.solver in _SOLVERS:
        rounds = "" if model.solver == "normal" else f" in {counted(model.n_iter, 'iteration')}"
        sentences.append(f"Solved by {_SOLVERS[model.solver]}{rounds}.")
    if model.trials_column:
        sentences.append(
            f"It predicts the chance of a success in each trial of {quoted(model.trials_column)}."
        )
    elif model.classes is not None and len(model.coef) == 1:
        first, second = map(quoted, model.classes)
        sentences.append(f"It predicts the probability of {second} rather than {first}.")
    elif model.classes is not None:
        sentences.append(f"The classes are {_listed(model.classes, CLASSES_NAMED)}.")
    elif model.output_kind == "target":
        sentences.append("The error is the sum over the targets, each in its own units.")
    elif model.baseline:
        sentences.append(_survival(model))
    if model.settings.get("class_weight") is not None:
        sentences.append("Class weights tilt its probabilities, which are not the classes' true chances.")
    if model.log_target:
        sentences.append(
            "Coefficients and errors are for the natural logarithm of the target, "
            "on which 0.01 is a change of about 1%."
        )
    if model.has_offset:
        given = (
            f"The offset is {quoted(model.offset_column)}" if model.offset_column else "An offset was given"
        )
        sentences.append(f"{given}, and predictions need one too.")
    if model.has_exposure:
        name = f" {quoted(model.exposure_column)}" if model.exposure_column else ""
        errors = (
            " Errors are of that rate, weighted by the exposure." * model.fitted_family.exposure_is_weight
        )
        sentences.append(
            f"It models the rate for each unit of the exposure{name}, which predictions need too.{errors}"
        )
    return sentences


def _survival(model: Model) -> str:
    value = "" if model.coding.event == "1" else f"={model.coding.event}"
    event = f"The event is {quoted(model.targets[-1] + value)}, with" if model.targets else "With"
    strata = f" Each of {len(model.baseline):,} strata has its own baseline." * (len(model.baseline) > 1)
    ties = f"{printable(model.ties).capitalize()}'s rule for ties"
    return f"{event} {ties}.{strata} A hazard ratio above 1 brings the event sooner."


def _expansion(model: Model) -> list[str]:
    sentences = []
    if (terms := model.terms).is_expanded:
        kinds = {
            f"products up to degree {model.degree}": terms.polynomial,
            "chosen interactions": terms.interactions,
            "splines": terms.splines,
        }
        added = " and ".join(kind for kind, present in kinds.items() if present)
        sentences.append(f"With {added} there are {counted(len(model.sds), 'term')}.")
    if tried := len(model.degree_errors):
        sentences.append(f"Cross-validation chose degree {model.degree}, of those up to {tried}.")
    return sentences


def choice(model: Model) -> str:
    """Which `lam`, and how it was come by."""
    lam, error = f"lam = {number(model.lam)}", model.held_out_error
    if model.is_additive:
        freedom = "" if model.edf is None else f", leaving {number(model.edf, 3)} degrees of freedom"
        return f"Each term's smoothness was chosen for {_CRITERIA['evidence']}{freedom}."
    if model.budget is not None:
        budget = f"the budget of {number(model.budget)}"
        return f"{lam}, the multiplier of {budget}." if model.lam else f"{lam}, as {budget} is not used up."
    if model.chosen_by in _CRITERIA:
        return f"{lam}, chosen for {_CRITERIA[model.chosen_by]}."
    if model.chosen_by is None:
        return f"{lam}, as given."
    if error is None or model.chosen_by not in _RULES:
        return f"{lam}, chosen by {printable(model.chosen_by)}."
    best = (
        f"the greatest held-out {error_name(model)}" if error.higher_is_better else "the least held-out error"
    )
    return f"{lam}, chosen by {_validation(model, error)} {_RULES[model.chosen_by]} {best}."


def folds_are_in_time(model: Model) -> bool:
    return str(model.settings.get("cv")).partition(":")[0] == "time"


def _validation(model: Model, error: HeldOutError) -> str:
    folds = model.settings.get("cv")
    if folds_are_in_time(model):
        periods = counted(error.n_folds, "period")
        return f"validation forward in time ({periods}, each predicted from earlier rows)"
    if isinstance(folds, str) and folds != "loo":
        return f"holding out each value of {quoted(folds)} in turn,"
    return f"{'leave-one-out' if error.n_folds == model.rows else f'{error.n_folds:,}-fold'} cross-validation"


def comparison(model: Model) -> str:
    """Which of the linear and the additive model won, and by how much. Empty if only one was tried."""
    if (found := model.comparison) is None:
        return ""
    kept, other = (found.additive, found.linear) if model.is_additive else (found.linear, found.additive)
    figures = f"held-out {printable(found.name)} is {number(kept)}, against {number(other)}"
    difference = f"a difference of {with_se(abs(kept - other), found.se)}"
    if not model.is_additive:
        return (
            "The linear model was kept, as curves and pairs are not clearly better. In a separate trial "
            f"of both, its {figures} for the additive model ({difference})."
        )
    share = f"{percent(1 - kept / other)} lower; " if 0 <= kept < other else ""
    return f"The additive model won: its {figures} for the linear model ({share}{difference})."


def refinements(model: Model) -> list[str]:
    """What was done beyond the plain penalty."""
    sentences = []
    if isinstance(monotone := model.settings.get("monotone"), dict) and monotone:
        for way, direction in (("rise", 1), ("fall", -1)):
            if names := [name for name, own in monotone.items() if own == direction]:
                sentences.append(f"The effect of {_listed(names, CLASSES_NAMED)} may only {way}.")
    elif model.bounded:
        sentences.append("The coefficients are held within the given bounds.")
    if model.grouped:
        sentences.append("Coefficients are kept or dropped in groups.")
    if model.adaptive:
        sentences.append("Adaptive: a feature that a first fit found strong is penalised less.")
    if model.blend < 1:
        sentences.append(
            f"Relaxed with blend {model.blend:g}: that share of the penalised fit, and the rest from an "
            "unpenalised refit of its features."
        )
    elif model.cv and model.cv.by_blend:
        sentences.append(
            "Relaxing did not help on held-out rows, so the blend is 1: the penalised fit alone."
        )
    return sentences


def nested(model: Model) -> str:
    """Empty if there was no nested cross-validation."""
    if (error := model.nested_error) is None:
        return ""
    return (
        f"With every choice made again inside each of {counted(error.n_folds, 'outer fold')}, the "
        f"{printable(error.name)} is {with_se(error.mean, error.se)}: expect that on new rows."
    )


def measures(model: Model) -> str:
    """What the held-out and training figures are."""
    error, loss = model.held_out_error, model.error_name
    if error is None or compares_with_training(model.family, error.name):
        return f"The error is the {loss}."
    if error.name == loss:
        return f"The error is the {loss}; held out it has larger risk sets, so the two do not compare."
    better = "higher" if error.higher_is_better else "lower"
    return (
        f"The training error is the {loss}. Held out it is the {error_name(model)}, where {better} is better."
    )


def intercept_label(model: Model) -> str:
    """Empty if the model has none."""
    if not has_intercept(model):
        return ""
    return "Intercept" if len(model.coef) == 1 else f"Intercepts, by {model.output_kind}"


def error_name(model: Model) -> str:
    error = model.held_out_error
    return printable(error.name) if error else model.error_name


def baseline(model: Model) -> str:
    return "intercept-only model" if has_intercept(model) else "model with no features"


def _gain(error: HeldOutError) -> float:
    """Positive where the model beats the one with no features."""
    return error.mean - error.null_mean if error.higher_is_better else error.null_mean - error.mean


def is_useless(model: Model) -> bool:
    error = model.nested_error or model.held_out_error
    return not len(model.breakdown) or (error is not None and not _gain(error) > 0)


def verdict(model: Model) -> str:
    """Whether the model is of any use on rows that it has not seen."""
    error = model.nested_error or model.held_out_error
    if error is None:
        if model.is_additive:
            advice = "shrinkage evaluate" if is_from_command(model) else "cv=5"
        else:
            advice = "--lam cv" if is_from_command(model) else "lam='cv'"
        return (
            f"Nothing was cross-validated, and the training error flatters a model. Use {advice} to test it."
        )
    if is_useless(model):
        return f"Nothing is predicted: on held-out rows it is no better than the {baseline(model)}."
    if error.higher_is_better or error.mean < 0:
        against = f"{number(error.mean, 3)}, against {number(error.null_mean, 3)} for"
    else:
        against = f"{percent(1 - error.mean / error.null_mean)} below that of"
    sentence = f"On held-out rows its {printable(error.name)} is {against} the {baseline(model)}"
    clear = _CLEAR_ERRORS if model.is_additive else _CLEAR_ERRORS_ON_PATH
    paired = error.gain_se is not None and _gain(error) > clear * error.gain_se
    if _gain(error) <= error.se and not paired:
        return f"{sentence}. That is within one standard error, so it may be chance."
    return f"{sentence}."


def training_against_held_out(model: Model) -> list[str]:
    """What a model's training and held-out errors show, if it has both on one scale."""
    error, cv = model.held_out_error, model.cv
    if error is None or not (model.multiplicative or compares_with_training(model.family, error.name)):
        return []
    close = model.training_error >= (1 - _SMALL_GAP) * error.mean
    sentences = [
        f"The {error_name(model)} is {number(model.training_error)} on the training rows and "
        f"{with_se(error.mean, error.se)} on held-out rows.",
        "They are close, so the model has learnt little of the noise, and more rows would change little."
        if close
        else f"The gap is {percent(1 - model.training_error / error.mean)} of the held-out error: the model "
        "has learnt some of the noise, and more rows would help.",
    ]
    if (
        cv is not None
        and len(cv.lams) > 1
        and cv.mean[-1] > (1 + _SMALL_GAP) * error.mean
        and cv.lams[-1] < model.lam
    ):
        sentences.append(
            f"With the weakest penalty tried it would overfit: {number(cv.path.training_error[-1])} on the "
            f"training rows, but {number(cv.mean[-1])} held out."
        )
    return sentences


def n_kept(coef: Array) -> int:
    return int(coef.any(0).sum())


def kept(model: Model) -> str:
    noun = "term" if model.terms.is_expanded else "feature"
    return f"{n_kept(model.coef):,} of {counted(len(model.sds), noun)}"


def columns_used(model: Model) -> str:
    pairs = (
        sum(len(columns) > 1 for columns in model.breakdown.columns)
        if model.terms.width > model.n_inputs or model.is_additive
        else 0
    )
    used = f"{len(model.used_columns):,} of {counted(len(model.terms.starts) - 1, 'column')}"
    return used + f", with {counted(pairs, 'interaction')}" * (pairs > 0)


def left_out(model: Model) -> dict[str, str]:
    """The reason for each input column that gave no feature."""
    columns = model.encoding.special.values() if model.encoding else ()
    return {column.name: reason for column in columns if (reason := getattr(column, "reason", None))}


def omissions(model: Model, limit: int) -> list[str]:
    """The columns, up to `limit` of them, and the rows that the fit did not use."""
    columns_of: dict[str, list[str]] = {}
    for name, reason in left_out(model).items():
        columns_of.setdefault(reason, []).append(name)
    sentences = []
    for reason, names in list(columns_of.items())[:limit]:
        which = f"column {quoted(names[0])}" if len(names) == 1 else f"each of {_listed(names, limit)}"
        sentences.append(f"Left out {which}: {printable(reason, 200)}.")
    if more := sum(map(len, list(columns_of.values())[limit:])):
        sentences.append(f"Left out {counted(more, 'more column')}.")
    coded = list(model.encoding.missing_codes.items()) if model.encoding else []
    sentences += [f"Read {codes} as missing in column {quoted(name)}." for name, codes in coded[:limit]]
    if len(coded) > limit:
        sentences.append(f"Read such codes as missing in {counted(len(coded) - limit, 'more column')}.")
    if model.rows_without_target:
        sentences.append(f"Left out {counted(model.rows_without_target, 'row')} with no target.")
    if model.rows_without_weight:
        what = "weight or exposure" if model.has_exposure else "weight"
        sentences.append(f"Left out {counted(model.rows_without_weight, 'row')} with no {what}.")
    return sentences


def giveaways(model: Model, limit: int) -> list[str]:
    sentences = [printable(sentence, 500) for sentence in model.giveaways[:limit]]
    if len(model.giveaways) > limit:
        sentences.append(f"The same holds for {counted(len(model.giveaways) - limit, 'more column')}.")
    return sentences


def is_certified(model: Model) -> bool:
    return bool(model.gap <= model.tol)


def certificate(model: Model) -> str:
    gap = f"the duality gap is {model.gap:.1e} of the null loss"
    if is_certified(model):
        return f"Certified optimal: {gap}, within tol = {model.tol:g}."
    return f"Not certified: {gap}, above tol = {model.tol:g}. Raise tol or lam."
