"""What shrinkage raises and warns. A message names the cause, the place and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data, a file or an option cannot be used as given."""


class ConvergenceWarning(UserWarning):
    """A fit stopped with a duality gap above `tol`."""


class DataWarning(UserWarning):
    """The data was usable, but not all of it as given."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choice; empty if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
