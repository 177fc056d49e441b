"""The memory and CPU limits of a container."""

import pytest

from tallyvec import machine

CGROUP_V2_FILES = {"a/memory.max": "2000000000", "a/b/memory.max": "max", "cpu.max": "50000 100000"}
CGROUP_V1_FILES = {
    "memory/memory.limit_in_bytes": "2000000000",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/a/cpu.cfs_quota_us": "100000",
    "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
}


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


@pytest.mark.parametrize(
    ("membership", "cgroup_files"),
    [("0::/a/b", CGROUP_V2_FILES), ("4:memory:/hidden\n3:cpu,cpuacct:/a", CGROUP_V1_FILES)],
    ids=["v2", "v1"],
)
def test_the_limits_of_a_cgroup_and_its_ancestors_apply(tmp_path, membership, cgroup_files):
    write_file(tmp_path / "proc/self/cgroup", membership)
    for name, text in cgroup_files.items():
        write_file(tmp_path / "sys/fs/cgroup" / name, text)
    assert machine.get_memory_limit_bytes(tmp_path) == 2_000_000_000
    assert machine.get_core_count(tmp_path) == 1
