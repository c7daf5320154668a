"""The levels of a category: their text, and matching them when a file has changed their type."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from shrinkage.columns.cells import MISSING, PADDING, TWO_LETTER_CODE

_DECIMAL_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]*)?")
_TRUTH = {"true": "1", "false": "0"}


def level_text(value: Any) -> str:
    """A value as the name of a level. The code 1.0 is '1', and a missing value is ''."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = unicodedata.normalize("NFC", str(value).strip(PADDING)).removesuffix(" 00:00:00")
    return text.lower() if text.lower() in _TRUTH else text


def missing_markers(texts: Iterable[str]) -> frozenset[str]:
    """The markers that mean "missing" here. Among codes such as EU, AS and AF, NA is one of them."""
    others = set(texts) - MISSING
    among_codes = len(others) > 2 and all(re.match(TWO_LETTER_CODE, text) for text in others)
    return MISSING - {"NA"} if among_codes else MISSING


def loose_key(text: str) -> str | Decimal:
    """What the spellings of one level share: 1, 1.0, 01 and true; Paris and PARIS; NA and nothing."""
    if text in MISSING:
        return ""
    text = _TRUTH.get(text, text)
    if _DECIMAL_NUMBER.fullmatch(text):
        return Decimal(text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def respellings(texts: Sequence[str], counts: Iterable[int]) -> dict[str, str]:
    """For each rarer spelling of a word, its commonest: BATH and bath are Bath."""
    groups: defaultdict[str | Decimal, Counter[str]] = defaultdict(Counter)
    keys = list(map(loose_key, texts))
    spellings = Counter(keys)
    for key, text, count in zip(keys, texts, counts, strict=True):
        if spellings[key] > 1:
            groups[key][text] += count
    found: dict[str, str] = {}
    for key, rows in groups.items():
        if len(rows) > 1 and isinstance(key, str) and not _case_has_meaning(key, rows):
            usual, *others = sorted(rows, key=lambda text: (-rows[text], text))
            found |= dict.fromkeys(others, usual)
    return found


def _case_has_meaning(key: str, spellings: Iterable[str]) -> bool:
    """In codes it may: A and a, the genotypes Aa and AA, the identifiers xQz and XqZ."""
    odd = [
        text
        for text in spellings
        if not all(word in (word.lower(), word.upper(), word.title()) for word in text.split())
    ]
    return len(set(key)) < 2 or len(odd) > 1


def in_order(texts: Iterable[str]) -> list[str]:
    """Levels by value if all are numbers, else alphabetically; the missing level last."""
    levels = set(texts)
    named = sorted(levels - {""})
    if all(_DECIMAL_NUMBER.fullmatch(text) for text in named):
        named.sort(key=Decimal)
    return [*named, ""] if "" in levels else named
