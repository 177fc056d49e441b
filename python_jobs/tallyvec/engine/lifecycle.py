"""Finds, shares and stops a project's engine.

Every command that uses the engine holds a shared lock on `usage_lock`. So a process that gets that lock exclusively
knows that the engine has no client, and may stop it.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from tallyvec.engine import jvm, processes
from tallyvec.engine.launch import ANY_PORT, launch_engine
from tallyvec.engine.relocation import needs_relocation
from tallyvec.engine.state import EngineState, StateDirectory, lock_file
from tallyvec.errors import TallyvecError, find_exhausted_resource, format_error

START_TIMEOUT_SECONDS = 300
MIN_FREE_DISK_BYTES = 5_000_000


class Engine:
    """The engine of the project in `project_dir`, whether or not it is running."""

    def __init__(self, project_dir: Path) -> None:
        self.directory = StateDirectory(project_dir)
        self.log_file = self.directory.log_file

    def find(self) -> EngineState | None:
        """Return the state of the engine, or None if it is not running."""
        state = self.directory.read_state()
        return state if state and self._is_engine_process(state.pid) else None

    @contextmanager
    def acquire(
        self,
        thrift_port: int,
        persistent: bool = False,
        idle_timeout: float = 0,
        is_small_job: Callable[[], bool] = lambda: False,
    ) -> Iterator[EngineState]:
        """Keep the engine running inside the block, and yield its state. Call `wait_until_ready` before connecting.

        The engine is launched if it is not running. `thrift_port` is the profile's port. With `persistent`, the engine
        runs until `stop`. Otherwise one that is launched here stops after `idle_timeout` seconds with no client. With
        an `idle_timeout` it listens on any free port, so that it blocks no other project. `is_small_job` is called only
        at the launch of an engine that ends with the block, to choose the JVM's options.
        """
        self.directory.path.mkdir(exist_ok=True)
        self.directory.path.chmod(0o700)
        self._stop_if_incompatible(persistent)
        log_offset = 0
        with lock_file(self.directory.usage_lock, fcntl.LOCK_SH) as usage_descriptor:
            try:
                os.utime(usage_descriptor)
                with lock_file(self.directory.launch_lock, fcntl.LOCK_EX):
                    state = self._find_reusable()
                    if state:
                        log_offset = self.log_file.stat().st_size if self.log_file.exists() else 0
                    else:
                        self.stop()
                        quick_start = not persistent and not idle_timeout and is_small_job()
                        port = ANY_PORT if idle_timeout else thrift_port
                        state = launch_engine(self.directory, port, idle_timeout, quick_start)
                    _check_compatible(state, thrift_port, persistent)
                    if persistent:
                        state = replace(state, is_persistent=True)
                        self.directory.write_state(state)
                yield state
            except Exception as error:
                # A JVM that ran out of memory or disk is unusable, and its clients see only a failed statement.
                message = self._diagnose_exhaustion(error, log_offset)
                if message:
                    self.stop()
                    raise TallyvecError(message) from error
                raise
            finally:
                self._release(usage_descriptor)

    def wait_until_listening(self, state: EngineState, timeout: float = START_TIMEOUT_SECONDS) -> bool:
        """Wait up to `timeout` seconds until the JVM of `state` listens on its ports, and return whether it does.

        It inspects the process and opens no connection, so that a client never reaches another program on those ports.
        """
        deadline = time.monotonic() + timeout
        with suppress(psutil.Error):
            while processes.is_alive(state.pid):
                if {state.jvm_thrift_port, state.connect_port} <= processes.get_listening_ports(state.pid):
                    # Every client passes here first, so a metastore that still has the marker has never been used.
                    self.directory.incomplete_metastore_marker.unlink(missing_ok=True)
                    return True
                if time.monotonic() >= deadline:
                    break
                time.sleep(0.05)
        return False

    def wait_until_ready(self, state: EngineState) -> None:
        """Wait until the JVM of `state` listens. If it never does, stop the engine and raise `TallyvecError`."""
        if self.wait_until_listening(state):
            return
        self.stop()
        # The indented lines are stack frames.
        messages = [line for line in self.log_file.read_text(errors="replace").splitlines() if line[:1].strip()]
        last_message = messages[-1][:300] if messages else ""
        raise TallyvecError(f"The engine did not start: {last_message}\nIts log is {self.log_file}.")

    def stop(self) -> bool:
        """Stop the JVM and the watchdog, and return whether the JVM was running."""
        state = self.directory.read_state()
        if not state:
            return False
        was_running = self._is_engine_process(state.pid)
        if was_running:
            processes.terminate_process(state.pid)
        # The watchdog would soon exit by itself, but until then it holds the Thrift port.
        if state.watchdog_pid != os.getpid() and self._is_engine_process(state.watchdog_pid):
            processes.terminate_process(state.watchdog_pid)
        return was_running

    def stop_if_idle(self) -> float:
        """Stop the engine if its idle timeout has expired. The caller must hold the usage lock exclusively.

        Returns the seconds until the timeout expires, or 0 if the engine is stopped or persistent.
        """
        state = self.find()
        if not state or state.is_persistent:
            return 0
        if state.idle_timeout:
            idle_seconds = time.time() - self.directory.usage_lock.stat().st_mtime
            if idle_seconds < state.idle_timeout:
                return state.idle_timeout - idle_seconds
        self.stop()
        return 0

    def _is_engine_process(self, pid: int) -> bool:
        # The environment, command line and working directory cannot identify it: they change while the JVM starts.
        return processes.has_open_file(pid, self.directory.process_marker)

    def _find_reusable(self) -> EngineState | None:
        state = self.find()
        # An engine whose directory has moved would keep writing to the old path.
        if state and not needs_relocation(self.directory) and processes.is_alive(state.watchdog_pid):
            return state
        return None

    def _stop_if_incompatible(self, persistent: bool) -> None:
        """Stop an engine that only waits for its idle timeout, if a new engine would have another port or settings."""
        state = self.find()
        if state and state.idle_timeout and (persistent or state.fingerprint != jvm.compute_fingerprint()):
            with suppress(BlockingIOError), lock_file(self.directory.usage_lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                self.stop()

    def _release(self, usage_descriptor: int) -> None:
        """Record the time of the last use, and apply the idle timeout if this was the last client."""
        os.utime(usage_descriptor)
        try:
            fcntl.flock(usage_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # Another command uses the engine, or the watchdog is stopping it. This blocks only in the second case.
            fcntl.flock(usage_descriptor, fcntl.LOCK_SH)
        else:
            self.stop_if_idle()

    def _diagnose_exhaustion(self, error: Exception, log_offset: int) -> str | None:
        """Return a message for `error` if the disk is full, or the log from `log_offset` on shows an exhaustion."""
        with suppress(FileNotFoundError), self.log_file.open("rb") as log_file:
            log_file.seek(log_offset)
            message = find_exhausted_resource(log_file.read().decode(errors="replace"))
            if message:
                return message
        # On a full disk the JVM cannot log that the disk is full. But `error` may have another cause, so it is kept.
        free_bytes = shutil.disk_usage(self.directory.path).free
        if free_bytes < MIN_FREE_DISK_BYTES:
            return (
                f"{format_error(error)}\nThe disk is full or nearly so, with {free_bytes / 1e6:.1f} MB free, "
                "which may be "
                "the cause. Free some space before you run again; the last good tables are intact."
            )
        return None


def _check_compatible(state: EngineState, thrift_port: int, persistent: bool) -> None:
    """Raise `TallyvecError` if the running engine of `state` cannot serve these arguments of `Engine.acquire`."""
    if persistent and (state.idle_timeout or state.is_quick_start):
        raise TallyvecError("Another command is using this project's engine. Try again when it has ended.")
    if state.thrift_port != thrift_port and not state.idle_timeout:
        raise TallyvecError(
            f"This project's engine is on port {state.thrift_port}, but the profile says {thrift_port}. "
            f"Set TALLYVEC_PORT={state.thrift_port}, or run `tallyvec engine stop`."
        )
