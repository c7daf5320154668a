"""The levels of a category: their text, and matching them when a file has changed their type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

from shrinkage.columns.cells import MISSING, PADDING, TWO_LETTER_CODE

Key: TypeAlias = Callable[[str], str | Decimal]

_DECIMAL_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]*)?")
_TRUTH = {"true": "1", "false": "0"}
_ANSWERS = {"yes": "1", "no": "0", "y": "1", "n": "0", "t": "1", "f": "0"}
_LETTER = r"[^\W\d_]"
# Punctuation that does not change a word, with what replaces it. C++, A-, .NET and 1.0 keep theirs.
_IDLE_PUNCTUATION = [
    (re.compile(r"[‘’`´]"), "'"),
    (re.compile(r"""^(["'])(.+)\1$"""), r"\2"),
    (re.compile(r"(?<=[\w)])[.,;]$"), ""),  # Bath.
    (re.compile(rf"(?<={_LETTER})[.,](?= )"), ""),  # St. Ives
    (re.compile(rf"(?<=\b{_LETTER})\.(?={_LETTER}\b)"), ""),  # U.S.A
    (re.compile(rf"(?<={_LETTER}{{2}})[-–_](?={_LETTER}{{2}})"), " "),  # full-time
]
_ANY_PUNCTUATION = re.compile(r"""[-–_.,;"'‘’`´]""")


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


def unpunctuated(text: str) -> str:
    """The text without punctuation that only spells it differently: 'St. Ives.' is 'St Ives'."""
    if not _ANY_PUNCTUATION.search(text):
        return text
    bare = text
    for pattern, replacement in _IDLE_PUNCTUATION:
        bare = pattern.sub(replacement, bare)
    return text if bare in MISSING else bare


def spelling_key(text: str) -> str | Decimal:
    """What spellings share that differ in case, spacing or idle punctuation."""
    if _DECIMAL_NUMBER.fullmatch(text):  # This and the next are most levels, and need no slower step.
        return Decimal(text)
    if text.isascii() and text.isalnum() and text not in MISSING and text not in _TRUTH:
        return text.lower()
    return loose_key(unpunctuated(text))


def truth_key(text: str) -> str | Decimal:
    """What true, yes and 1 share, and false, no and 0."""
    return loose_key(_ANSWERS.get(text.lower(), text))


def respellings(texts: Sequence[str], counts: Iterable[int]) -> dict[str, str]:
    """For each rarer spelling of a word, its commonest: 'BATH', 'bath' and 'Bath.' are 'Bath'."""
    rows: Counter[str] = Counter()
    for text, count in zip(texts, counts, strict=True):
        rows[text] += count
    found: dict[str, str] = {}
    for key, spellings in grouped(rows, spelling_key).items():
        if len(spellings) == 1 or not isinstance(key, str):
            continue
        cased = grouped(spellings, unpunctuated)
        for same in cased.values() if _case_has_meaning(key, map(str, cased)) else [spellings]:
            usual, *others = sorted(same, key=lambda text: (-rows[text], text))
            found |= dict.fromkeys(others, usual)
    return found


def grouped(texts: Iterable[str], key: Key) -> dict[str | Decimal, list[str]]:
    """The texts that have each key."""
    groups: dict[str | Decimal, list[str]] = {}
    for text in texts:
        groups.setdefault(key(text), []).append(text)
    return groups


def _case_has_meaning(key: str, spellings: Iterable[str]) -> bool:
    """Whether letter case may tell codes apart: A and a, the genotypes Aa and AA, or xQz and XqZ."""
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
