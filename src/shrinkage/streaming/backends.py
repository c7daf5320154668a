"""Two ways to map a function over chunks of rows and merge its results: on this machine, or with Dask."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, islice
from operator import itemgetter
from typing import Any, Protocol, TypeVar

from shrinkage import threads
from shrinkage.errors import InputError

Summary = TypeVar("Summary")
# Told the pass, counting from 1, the rows that it has read, and the rows in all if they are known.
Watch = Callable[[int, int, int | None], None]

# Chunks summed before their summaries are merged, which bounds the memory on a machine of any size.
AT_ONCE = 8
# Summaries that one Dask task merges.
_FAN_IN = 4

_log = logging.getLogger("shrinkage")


class Piece(Protocol):
    """Consecutive rows that one worker can read. A chunk of them is anything with a `len`."""

    @property
    def rows(self) -> int | None:
        """None if only reading tells."""

    def chunks(self) -> Iterator[Any]: ...


@dataclass
class Backend:
    """`pieces` are `Piece`s; under `Cluster` they may also be delayed.

    Attributes:
        at_once: 1 keeps a pass on the calling thread, to which CuPy's current GPU and stream belong.
    """

    pieces: Sequence[Any]
    watch: Watch | None = None
    passes: int = 0
    rows: int | None = None
    at_once: int = AT_ONCE
    # The first chunk, kept until a pass begins, since reading it can cost a whole row group.
    _opening: list[Any] = field(default_factory=list, init=False)

    def run(
        self, function: Callable[[Any, int], Summary | None], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary | None:
        """One pass. `function` takes a chunk and its first row's position; `merge` makes a new summary."""
        self.passes, self._opening = self.passes + 1, []
        self._tell(0)
        summary, rows = self._map(function, merge)
        if self.rows not in (None, rows):
            raise InputError(
                f"The data had {self.rows:,} rows, and pass {self.passes} read {rows:,}. "
                "Keep it unchanged until the fit ends."
            )
        self.rows = rows
        self._tell(rows)
        _log.info("Pass %d read %s rows.", self.passes, f"{rows:,}")
        return summary

    def first(self, function: Callable[[Any], Summary]) -> Summary:
        """`function` of the first chunk, which is no pass."""
        for piece in self.pieces:
            if found := self._at_start(function, piece):
                return found[0]
        raise InputError("The data has no rows. Check the step that selected them.")

    def _at_start(self, function: Callable, piece: Any) -> list[Any]:
        self._opening = self._opening or list(islice(piece.chunks(), 1))
        return [function(chunk) for chunk in self._opening]

    def _tell(self, rows: int) -> None:
        if self.watch:
            self.watch(self.passes, rows, self.rows)

    def _map(self, function: Callable, merge: Callable) -> tuple[Any, int]:
        chunks = (chunk for piece in self.pieces for chunk in piece.chunks())
        summary, done, reading = None, 0, threading.Lock()

        def next_part(_: int) -> tuple[int, Any] | None:
            """A chunk is read only when a thread is free for it, so that few are in memory."""
            nonlocal done
            with reading:
                if (chunk := next(chunks, None)) is None:
                    return None
                start, done = done, done + len(chunk)
            return start, function(chunk, start)

        while parts := list(filter(None, threads.each(next_part, range(self.at_once)))):
            # In the order of the rows, so that the sums do not depend on the threads.
            summary = _merged(merge, summary, *(part for _, part in sorted(parts, key=itemgetter(0))))
            del parts
            self._tell(done)
        return summary, done


@dataclass
class Cluster(Backend):
    """Each piece is read where Dask keeps it, and the summaries are merged as a tree.

    Dask uses the active client, and computes again whatever a lost worker held.
    """

    lengths: Sequence[int] | None = None

    def run(
        self, function: Callable[[Any, int], Summary | None], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary | None:
        if self.lengths is None:
            import dask

            self.passes += 1
            self._tell(0)
            self.lengths = dask.compute(*map(dask.delayed(_count), self.pieces))
        self.rows = sum(self.lengths)
        return super().run(function, merge)

    def _at_start(self, function: Callable, piece: Any) -> list[Any]:
        from dask import delayed

        return delayed(_of_first)(delayed(function, traverse=False), piece).compute()

    def _map(self, function: Callable, merge: Callable) -> tuple[Any, int]:
        from dask import delayed

        assert self.lengths is not None
        # One node of the graph, so that each worker gets the coefficients once.
        shared = delayed(_Job(function, merge), traverse=False)
        starts = accumulate(self.lengths, initial=0)
        level = [
            delayed(_Job.read)(shared, piece, start)
            for piece, start in zip(self.pieces, starts, strict=False)
        ]
        while len(level) > 1:
            level = [delayed(_Job.join)(shared, *level[run]) for run in threads.slices(len(level), _FAN_IN)]
        return level[0].compute()


class _Job:
    def __init__(self, function: Callable, merge: Callable) -> None:
        self.function, self.merge = function, merge

    def read(self, piece: Piece, start: int) -> tuple[Any, int]:
        summary, rows = None, 0
        with threads.budget(1):
            for chunk in piece.chunks():
                summary = _merged(self.merge, summary, self.function(chunk, start + rows))
                rows += len(chunk)
        return summary, rows

    def join(self, *parts: tuple[Any, int]) -> tuple[Any, int]:
        summaries, rows = zip(*parts, strict=True)
        return _merged(self.merge, *summaries), sum(rows)


def _merged(merge: Callable, *summaries: Any) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return reduce(merge, present) if present else None


def _count(piece: Piece) -> int:
    return sum(map(len, piece.chunks())) if piece.rows is None else piece.rows


def _of_first(function: Callable, piece: Piece) -> list[Any]:
    return [function(chunk) for chunk in islice(piece.chunks(), 1)]
