"""The files in a project's `.tallyvec` directory through which commands and the watchdog coordinate."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from fcntl import flock
from pathlib import Path

from tallyvec.dbt_files import write_atomically


@dataclass(frozen=True)
class EngineState:
    """What `engine.json` records about the engine that was launched last, which may have exited since."""

    pid: int
    """The JVM's process id."""
    watchdog_pid: int
    thrift_port: int
    """The port of the auth proxy, which Thrift clients connect to."""
    jvm_thrift_port: int
    """The JVM's own Thrift port, behind the auth proxy."""
    connect_port: int
    token: str = field(repr=False)
    """The secret that Spark Connect and `jvm_thrift_port` require."""
    is_persistent: bool
    """Whether `tallyvec engine start` requested it, so that it runs until it is stopped."""
    idle_timeout: float
    """The seconds for which an engine that is not persistent keeps running after its last client."""
    fingerprint: str
    """The value of `jvm.compute_fingerprint` at launch."""
    is_quick_start: bool
    """Whether the JVM runs with `jvm.QUICK_START_OPTIONS`, which suit only a small job."""


_RENAMED_KEYS = {
    "is_persistent": "is_kept",
    "idle_timeout": "idle_seconds",
    "fingerprint": "made_with",
    "is_quick_start": "is_light",
}
_STORED_KEYS = {attribute.name: _RENAMED_KEYS.get(attribute.name, attribute.name) for attribute in fields(EngineState)}
"""The key in `engine.json` of each attribute of `EngineState`."""


class StateDirectory:
    """The paths in the `.tallyvec` directory of the project in `project_dir`."""

    def __init__(self, project_dir: Path) -> None:
        self.path = (project_dir / ".tallyvec").resolve()
        self.metastore = self.path / "metastore"
        self.warehouse = self.path / "warehouse"
        self.log_file = self.path / "engine.log"
        self.state_file = self.path / "engine.json"
        self.process_marker = self.path / "engine.badge"
        """The JVM and the watchdog hold it open, which distinguishes them from processes that reuse their pids."""
        self.incomplete_metastore_marker = self.path / "metastore.unfinished"
        """It exists from the start of the metastore's creation until the engine first listens."""
        self.location_file = self.path / "place"
        """It holds the value of `path` for which the metastore's absolute paths are valid."""
        self.launch_lock = self.path / "launch.lock"
        """A command holds it exclusively while it finds or launches the engine."""
        self.usage_lock = self.path / "users.lock"
        """Commands share it while they use the engine. Its modification time is the time of the last use."""

    def read_state(self) -> EngineState | None:
        """Return the recorded state, or None if there is none in this release's format."""
        try:
            stored = json.loads(self.state_file.read_text())
            return EngineState(**{name: stored[key] for name, key in _STORED_KEYS.items()})
        except (FileNotFoundError, KeyError):
            return None

    def write_state(self, state: EngineState) -> None:
        """Record `state` atomically, in a file that only the owner can read."""
        stored = {key: getattr(state, name) for name, key in _STORED_KEYS.items()}
        write_atomically(self.state_file, json.dumps(stored), 0o600)


@contextmanager
def lock_file(path: Path, operation: int) -> Iterator[int]:
    """Hold the `flock` lock `operation` on `path` inside the block, and yield its file descriptor.

    The operating system releases the lock when its holder exits, even after SIGKILL.
    """
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)
