"""Two ways to map a function over chunks of rows and merge its results: on this machine, or with Dask."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, islice
from typing import Any, NamedTuple, Protocol, TypeVar

from shrinkage import threads
from shrinkage.errors import InputError
from shrinkage.io.checksums import checksum

Summary = TypeVar("Summary")
# Is called with the pass, counting from 1, the rows that it has read, and the rows in all if they are known.
Watch = Callable[[int, int, int | None], None]

# The most threads in a pass. Each holds one chunk, which bounds the memory on a machine of any size.
AT_ONCE = 8
# Summaries that one Dask task merges.
_FAN_IN = 4
_FIX_ROWS = (
    "Keep it unchanged until the fit ends. If a query samples, shuffles, groups or joins, fix its rows "
    "first: sort it, collect or persist it, or write it to Parquet."
)

_log = logging.getLogger("shrinkage")


class Piece(Protocol):
    """Consecutive rows that one worker can read. A chunk of them is anything with a `len`."""

    @property
    def rows(self) -> int | None:
        """None if only reading tells."""

    def chunks(self) -> Iterator[Any]: ...


class _Result(NamedTuple):
    """What a pass, or a part of one, has found."""

    summary: Any
    rows: int
    checksum: int


@dataclass
class Backend:
    """Makes passes over a source on this machine, and checks that each reads the same rows.

    Attributes:
        pieces: Each is a `Piece`; under `Cluster` it may also be delayed.
        at_once: 1 keeps a pass on the calling thread, to which CuPy's current GPU and stream belong.
    """

    pieces: Sequence[Any]
    watch: Watch | None = None
    passes: int = 0
    rows: int | None = None
    at_once: int = AT_ONCE
    # The first chunk and the rest, kept for the first pass, since reading one can cost a whole row group.
    _opening: tuple[list[Any], Iterator[Any]] | None = field(default=None, init=False)
    _checksum: int | None = field(default=None, init=False)

    def run(
        self, function: Callable[[Any, int], Summary | None], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary | None:
        """Make one pass. `function` takes a chunk and its first row's position; `merge` joins summaries."""
        self.passes += 1
        self._tell(0)
        summary, rows, found = self._map(function, merge)
        if self.rows not in (None, rows):
            raise InputError(
                f"The data had {self.rows:,} rows, and pass {self.passes} read {rows:,}. {_FIX_ROWS}"
            )
        if self._checksum not in (None, found):
            raise InputError(
                f"The data changed between passes: pass {self.passes} read other values, or the rows in "
                f"another order. {_FIX_ROWS}"
            )
        self.rows, self._checksum = rows, found
        self._tell(rows)
        _log.info("Pass %d read %s rows.", self.passes, f"{rows:,}")
        return summary

    def reopen(self, pieces: Sequence[Any]) -> None:
        """Read the same rows from other pieces, in which their types may differ."""
        self.pieces, self._opening, self._checksum = pieces, None, None

    def first(self, function: Callable[[Any], Summary]) -> Summary:
        """Apply `function` to the first chunk. This does not count as a pass."""
        if found := self._at_start(function):
            return found[0]
        raise InputError("The data has no rows. Check the step that selected them.")

    def _at_start(self, function: Callable) -> list[Any]:
        if self._opening is None:
            rest = _chunks_of(self.pieces)
            self._opening = list(islice(rest, 1)), rest
        return [function(chunk) for chunk in self._opening[0]]

    def _chunks(self) -> Iterator[Any]:
        first, rest = self._opening or ([], _chunks_of(self.pieces))
        self._opening = None
        while first:
            yield first.pop()
        yield from rest

    def _tell(self, rows: int) -> None:
        if self.watch:
            self.watch(self.passes, rows, self.rows)

    def _map(self, function: Callable, merge: Callable) -> _Result:
        # The same threads serve the whole pass, since each new one gets a heap of its own to fill.
        chunks, summary, done, total = self._chunks(), None, 0, 0
        reading, latest = threading.Lock(), threading.Event()
        latest.set()

        def work(_: int) -> None:
            nonlocal summary, done, latest, total
            while True:
                with reading:
                    threads.checkpoint()
                    if (chunk := next(chunks, None)) is None:
                        return
                    # Each chunk has an event, which is set once it has been merged.
                    start, stop = done, done + len(chunk)
                    before, merged = latest, threading.Event()
                    done, latest = stop, merged
                try:
                    own, part = checksum(chunk, start), function(chunk, start)
                    del chunk
                    before.wait()  # In the order of the rows, so that no sum depends on the threads.
                    summary, total = _merged(merge, summary, part), total + own
                    del part
                    self._tell(stop)
                finally:
                    merged.set()

        threads.each(work, range(self.at_once))
        return _Result(summary, done, total)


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

    def _at_start(self, function: Callable) -> list[Any]:
        from dask import delayed

        task = delayed(function, traverse=False)
        return next(filter(None, (delayed(_of_first)(task, piece).compute() for piece in self.pieces)), [])

    def _map(self, function: Callable, merge: Callable) -> _Result:
        from dask import delayed

        assert self.lengths is not None
        # One node of the graph, so that each worker gets the coefficients once.
        shared = delayed(_Job(function, merge), traverse=False)
        starts = accumulate(self.lengths, initial=0)
        level = [
            delayed(_Job.read)(shared, piece, start, length)
            for piece, start, length in zip(self.pieces, starts, self.lengths, strict=False)
        ]
        while len(level) > 1:
            level = [delayed(_Job.join)(shared, *level[run]) for run in threads.slices(len(level), _FAN_IN)]
        return level[0].compute()


class _Job:
    """The two functions of a pass, as Dask sends them to its workers."""

    def __init__(self, function: Callable, merge: Callable) -> None:
        self.function, self.merge = function, merge

    def read(self, piece: Piece, start: int, length: int) -> _Result:
        summary, rows, total = None, 0, 0
        with threads.budget(1):
            for chunk in piece.chunks():
                total += checksum(chunk, start + rows)
                summary = _merged(self.merge, summary, self.function(chunk, start + rows))
                rows += len(chunk)
        if rows != length:
            raise InputError(f"A part of the data had {length:,} rows, and now has {rows:,}. {_FIX_ROWS}")
        return _Result(summary, rows, total)

    def join(self, *parts: _Result) -> _Result:
        summaries, rows, checksums = zip(*parts, strict=True)
        return _Result(_merged(self.merge, *summaries), sum(rows), sum(checksums))


def _chunks_of(pieces: Sequence[Piece]) -> Iterator[Any]:
    return (chunk for piece in pieces for chunk in piece.chunks())


def _merged(merge: Callable, *summaries: Any) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return reduce(merge, present) if present else None


def _count(piece: Piece) -> int:
    return sum(map(len, piece.chunks())) if piece.rows is None else piece.rows


def _of_first(function: Callable, piece: Piece) -> list[Any]:
    return [function(chunk) for chunk in islice(piece.chunks(), 1)]
