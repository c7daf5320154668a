"""A diagnosis in sentences, for its printed form and for the page. Every name in them is printable."""

from shrinkage.diagnosis.findings import Findings, Remedy
from shrinkage.plot.text import number, percent, printable
from shrinkage.report.words import NAME_LENGTH, with_se

_MEANINGS = {
    "underfit": "Underfit: the model is too stiff, and misses a pattern that the data has.",
    "good": "Good: neither a freer nor a stiffer model is clearly better on held-out rows.",
    "overfit": "Overfit: the model follows the noise in its training rows, and a stiffer one predicts better.",
}
# A smaller gain is not worth a line.
_WORTH_SAYING = 0.01


def meaning(found: Findings) -> str:
    return _MEANINGS[found.verdict]


def remedy(tried: Remedy) -> str:
    gain = f"{percent(tried.gain)} (± {number(100 * tried.se, 2)})"
    if tried.action == "more rows":
        return f"More rows: the last doubling lowered the held-out error by {gain}."
    if tried.lam is not None:
        return f"{tried.action.capitalize()} to {number(tried.lam, 3)}: the held-out error falls by {gain}."
    if tried.action == "higher degree":
        terms = ", ".join(printable(term, NAME_LENGTH) for term in tried.terms)
        change = f"Raise the degree to {tried.degree}, for terms such as {terms}"
    else:
        change = f"Use fewer features, with {f'degree={tried.degree}' if tried.degree else 'the lasso (l1_ratio=1)'}"
    return f"{change}: the least held-out error falls by {gain}."


def other_remedies(found: Findings) -> list[str]:
    return [
        remedy(tried) for tried in found.remedies if tried != found.remedy and tried.gain >= _WORTH_SAYING
    ]


def evidence(found: Findings) -> list[str]:
    curve, learning = found.validation_curve, found.learning_curve
    best = curve.held_out.argmin()
    steps = zip(learning.x.tolist(), learning.held_out.tolist(), strict=True)
    gains = [tried.gain for tried in found.remedies if tried.action == "higher degree"]
    return [
        f"At lam = {number(found.lam)} the {found.error_name} is {number(found.training_error)} on the training "
        f"rows and {with_se(found.held_out_error, found.held_out_se)} on held-out rows; "
        f"with no features it is {number(found.null_error)}.",
        f"Over lam, the least held-out error is {number(curve.held_out[best])}, at {number(curve.x[best], 3)}.",
        f"Over training rows, it is {', '.join(f'{number(error, 3)} with {rows:,.0f}' for rows, error in steps)}.",
        f"Refits on bootstrap samples vary by {number(found.variance, 2)}, in the units of the error.",
        f"Powers and products up to degree {found.probed_degree} gain {percent(gains[0]) if gains else 'nothing'}.",
    ]


def describe(found: Findings) -> str:
    paragraphs = [[meaning(found), *([f"Remedy: {remedy(found.remedy)}"] if found.remedy else [])]]
    for heading, lines in {"Evidence:": evidence(found), "Also measured:": other_remedies(found)}.items():
        if lines:
            paragraphs.append([heading, *(f"  {line}" for line in lines)])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)
