"""How a target's cells are read: learnt in training, and saved so that new rows are read the same way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TargetCoding:
    """What the target's values stand for.

    Attributes:
        event: The value that marks an event, for a Cox model.
        censored: The values that mark a censored time; None for all others.
        counts: With trials, whether a target of only 0 and 1 counts successes, and is not their share.
        missing: The values that stand for a missing target, for each of its columns.
    """

    event: str = "1"
    censored: tuple[str, ...] | None = ("0",)
    counts: bool = True
    missing: tuple[tuple[str, ...], ...] = ()

    def markers(self, column: int) -> tuple[str, ...]:
        """The values that stand for a missing one in this column of the target."""
        return self.missing[column] if column < len(self.missing) else ()
