"""How a job's two sides are timed, and brought to an equal objective."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from benchmarks.worker import reset_peak_memory, resident

REPEAT_FOR = 0.5  # seconds
# A peer has reached our objective once it is within this share of the null model's loss.
EQUAL_WITHIN = 1e-6


@dataclass(frozen=True)
class Timed:
    output: Any
    seconds: float
    extra_bytes: int

    @property
    def result(self) -> dict:
        return {"status": "ok", "seconds": self.seconds, "extra_bytes": self.extra_bytes}


def timed(call: Callable[[], Any], repeat_for: float = REPEAT_FOR) -> Timed:
    """The best time of the calls that start within `repeat_for` seconds, and their peak memory."""
    before, times = reset_peak_memory(), []
    while not times or sum(times) < repeat_for:
        start = perf_counter()
        output = call()
        times.append(perf_counter() - start)
    return Timed(output, min(times), resident("VmHWM") - before)


def warm(call: Callable[[], Any]) -> Timed:
    """The same after one call that loads or compiles the kernels."""
    call()
    return timed(call)


def at_equal_objective(fit: Callable, tolerances: Iterable[float], excess: Callable) -> tuple[Timed, str]:
    """A peer at the first of its tolerances that reaches our objective, or else at the last; and a note."""
    for tolerance in tolerances:
        first = timed(partial(fit, tolerance), 0)
        if (above := excess(first.output)) <= EQUAL_WITHIN:
            break
    best = first if first.seconds > REPEAT_FOR else timed(partial(fit, tolerance))
    return best, f"tolerance {tolerance:g}, objective {above:+.0e}"


def row(X, ours: Timed, peer: Timed | None = None, note: str = "", variant: str = "") -> dict:
    results = {"ours": ours.result} | ({"peer": peer.result} if peer else {})
    return {
        "variant": variant,
        "shape": "{:,}x{:,}".format(*X.shape),
        "results": results,
        "cells": {"note": note},
    }
