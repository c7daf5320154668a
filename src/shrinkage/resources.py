"""The memory and the cores that this process may use, within the limits of its container or batch job.

Linux keeps those limits in control groups, of version 1 or 2. psutil reads none of them, and joblib
only the cores of the topmost group, which misses the limits of systemd and Slurm.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


class _MemoryFiles(NamedTuple):
    limit: str
    usage: str
    stat_prefix: str


_MEMORY_FILES = (
    _MemoryFiles("memory.max", "memory.current", ""),
    _MemoryFiles("memory.high", "memory.current", ""),
    _MemoryFiles("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
# Each holds the time that a group may run for, and then the period that this is a part of.
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def free_memory() -> float:
    """The bytes that this process can still allocate without swapping or being killed."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        for files in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # No such file, or "max": there is no limit.
                unused = int((group / files.limit).read_text()) - int((group / files.usage).read_text())
                free = min(free, unused + _page_cache(group, files.stat_prefix))
    return max(free, 0)


def usable_cores() -> int:
    """The number of threads that this process can run at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_core_quotas()])


def _page_cache(group: Path, prefix: str) -> int:
    """The bytes of cached files, which count as used but are given up on demand."""
    with suppress(OSError):
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return sum(int(counts.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return 0


@cache  # Every fit asks.
def _core_quotas() -> list[int]:
    quotas = []
    for group in _groups("cpu"):
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, whose limits all apply."""
    try:
        lines = _MEMBERSHIP.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = _CGROUPS / controller if controllers else _CGROUPS
            group = PurePosixPath(name.lstrip("/"))
            yield from (root / each for each in (group, *group.parents))
