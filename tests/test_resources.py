import os
from functools import cache
from types import SimpleNamespace

import psutil
import pytest

from shrinkage import resources

MACHINE_BYTES, MACHINE_CORES = 10_000, 16
V1, V2 = "4:memory:/jobs/a\n2:cpu,cpuacct:/jobs/a\n1:name=systemd:/\n0::/\n", "0::/jobs/a\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lay out control groups as Linux's documentation shows them."""
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_core_quotas", cache(resources._core_quotas.__wrapped__))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE_BYTES))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(MACHINE_CORES)), raising=False)

    def lay_out(membership, files):
        for name, content in ({"membership": membership} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}".strip() + "\n")

    return lay_out


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        (V2, {"jobs/a/memory.max": "max", "jobs/a/memory.current": 5}, MACHINE_BYTES),
        (V2, {"jobs/a/memory.max": 900, "jobs/a/memory.current": 200}, 700),
        (V2, {"jobs/memory.high": 900, "jobs/memory.current": 1000}, 0),
        (V2, {"memory.max": 900, "memory.current": 900, "memory.stat": "anon 9\ninactive_file 30"}, 30),
        (
            V1,
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/memory.usage_in_bytes": 5},
            MACHINE_BYTES,
        ),
        (
            V1,
            {
                "memory/jobs/memory.limit_in_bytes": 900,
                "memory/jobs/memory.usage_in_bytes": 800,
                "memory/jobs/memory.stat": "active_file 1\ntotal_active_file 20\ntotal_inactive_file 30",
            },
            150,
        ),
    ],
)
def test_free_memory_is_the_least_that_any_enclosing_group_leaves(machine, membership, files, free):
    machine(membership, files)
    assert resources.free_memory() == free


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (V2, {"jobs/a/cpu.max": "max 100000"}, MACHINE_CORES),
        (V2, {"jobs/a/cpu.max": "800000 100000", "jobs/cpu.max": "250000 100000"}, 3),
        (V2, {"cpu.max": "10000 100000"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, MACHINE_CORES),
        (V1, {"cpu/jobs/a/cpu.cfs_quota_us": 200000, "cpu/jobs/a/cpu.cfs_period_us": 50000}, 4),
    ],
)
def test_usable_cores_are_the_least_quota_rounded_up(machine, membership, files, cores):
    machine(membership, files)
    assert resources.usable_cores() == cores


def test_without_control_groups_the_whole_machine_is_usable(machine):
    assert (resources.free_memory(), resources.usable_cores()) == (MACHINE_BYTES, MACHINE_CORES)
