"""What the tools beside the engine cannot do, refused by name."""

from collections.abc import Collection

from shrinkage.errors import InputError
from shrinkage.problem.data import Data

BASIC = ("gaussian", "binomial", "multinomial")
# Their loss is a log-likelihood with no unknown scale, or least squares, whose scale is estimated.
WITH_LIKELIHOOD = (*BASIC, "poisson", "negative_binomial")
# A sum over rows, with one target.
ROWWISE = (*WITH_LIKELIHOOD, "gamma", "tweedie")


def obstacle(data: Data, families: Collection[str]) -> str | None:
    """The first thing that takes this problem outside the plain elastic net on these families."""
    present = {
        f"the {data.family.name} family": data.family.name not in families,
        "lower or upper bounds": data.bounds is not None,
        "a group penalty": data.groups is not None,
        "adaptive=True": data.adapt is not None,
        "relax": data.blends != (1.0,),
    }
    return next((name for name, found in present.items() if found), None)


def require_plain(data: Data, families: Collection[str], tool: str, remedy: str) -> None:
    if found := obstacle(data, families):
        raise InputError(f"{tool} does not work with {found}. {remedy}")
