"""What a user may say about a file, where the file cannot say it."""

from collections.abc import Sequence
from dataclasses import dataclass

from shrinkage.columns.names import fold_name
from shrinkage.columns.numbers import check_decimal
from shrinkage.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`, which describes them."""

    expected: Sequence[str] = ()
    as_text: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    keep_notation: bool = True

    def __post_init__(self) -> None:
        check_decimal(self.decimal)
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"The separator must be one character such as ';', not {self.separator!r}.")
        try:
            b" ".decode(self.encoding, errors="ignore")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{self.encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from error

    def names_column(self, name: str) -> bool:
        """Whether the caller has asked for this column by name."""
        return fold_name(name) in map(fold_name, (*self.expected, *self.as_text))

    def kept_as_text(self, names: Sequence[str]) -> set[str]:
        """The names that `as_text` means, whatever their padding and letter case."""
        wanted = set(map(fold_name, self.as_text))
        return {name for name in names if fold_name(name) in wanted} if wanted else set()
