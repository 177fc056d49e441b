"""The memory and the cores that this process may use. In a container they are less than the host's.

The parameter `root` is the directory that holds `proc` and `sys`.
"""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path


@cache
def get_memory_limit_bytes(root: Path = Path("/")) -> int:
    """Return the physical memory, or the lowest cgroup memory limit if that is less."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    v2_limits = _read_cgroup_limits(root, "memory.max")
    v1_limits = _read_cgroup_limits(root, "memory.limit_in_bytes")
    return min([physical_bytes, *(limit for (limit,) in v2_limits + v1_limits)])


@cache
def get_core_count(root: Path = Path("/")) -> int:
    """Return the number of cores in the CPU affinity, or the lowest cgroup CPU quota, rounded up, if that is less."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    v2_quotas = _read_cgroup_limits(root, "cpu.max")
    v1_quotas = _read_cgroup_limits(root, "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([core_count, *(math.ceil(quota / period) for quota, period in v2_quotas + v1_quotas)])


def _read_cgroup_limits(root: Path, *file_names: str) -> list[list[int]]:
    """Return the integers in `file_names`, for each cgroup of this process that sets a limit in those files."""
    limits = []
    for directory in _list_cgroup_directories(root):
        try:
            values = [value for name in file_names for value in (directory / name).read_text().split()]
        except OSError:
            continue
        # The values `max` and -1 mean unlimited.
        if values and all(value.isdecimal() for value in values):
            limits.append([int(value) for value in values])
    return limits


def _list_cgroup_directories(root: Path) -> Iterator[Path]:
    """Yield the directories of this process's cgroups and of their ancestors, whose limits apply too."""
    membership_file = root / "proc/self/cgroup"
    if not membership_file.exists():
        return
    for line in membership_file.read_text().splitlines():
        _, controllers, cgroup_path = line.split(":", 2)
        cgroup = Path(cgroup_path.lstrip("/"))
        for path in (cgroup, *cgroup.parents):
            yield root / "sys/fs/cgroup" / controllers / path
