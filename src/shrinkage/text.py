"""Names and numbers as a person reads them, in a terminal, a page or a picture."""

import math
import unicodedata

NAME_LENGTH = 80
# Python calls the two joiners unprintable, but Persian and emoji need them and they act on nothing.
_JOINERS = "\u200c\u200d"


def printable(value: object, limit: int | None = None) -> str:
    """The text with its control characters spelt out, and its middle cut if it is longer than `limit`."""
    text = str(value)
    if not text.isprintable():
        text = "".join(letter if _is_inert(letter) else repr(letter)[1:-1] for letter in text)
    if limit is None or len(text) <= limit:
        return text
    # The end stays, because it tells one level of a category from the next.
    half = (limit - 3) // 2
    return f"{text[:half]}...{text[-half:]}"


def _is_inert(letter: str) -> bool:
    return letter.isprintable() or letter in _JOINERS or unicodedata.category(letter) == "Zs"


def shell_quoted(word: str) -> str:
    """In quotes for a POSIX shell. A control character is spelt out, so that pasting it does nothing."""
    if word.isprintable():
        return "'" + word.replace("'", "'\"'\"'") + "'"
    spelt = (
        own
        if own.isprintable() and own not in "'\\"
        else "".join(f"\\x{byte:02x}" for byte in own.encode("utf-8", "surrogateescape"))
        for own in word
    )
    return f"$'{''.join(spelt)}'"


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only where that is easier to read."""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"  # Adding zero turns -0 into 0.


def with_se(mean: float, se: float) -> str:
    """A single split has no standard error."""
    return f"{number(mean)} ± {number(se, 2)}" if math.isfinite(se) else number(mean)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """A share that is nearly all is never rounded up to all."""
    value = 100 * share
    return "over 99.9%" if value > 99.9 else f"{number(value, 2 if value < 99 else 3)}%"


def score_text(score: float | None) -> str:
    """A count or a measure, in full."""
    return "undefined" if score is None else f"{score:,}" if isinstance(score, int) else f"{score:.6g}"
