"""The process that runs beside the JVM, and exits with it.

It serves the auth proxy and the LDAP server, and stops an engine that has no client, even if its last one was killed.

Usage: python -m tallyvec.engine.watchdog PROJECT_DIR THRIFT_LISTENER_FD LDAP_LISTENER_FD
"""

import fcntl
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import psutil

from tallyvec.engine.auth_proxy import proxy_connection
from tallyvec.engine.ldap import handle_bind_request
from tallyvec.engine.lifecycle import Engine
from tallyvec.engine.processes import is_alive
from tallyvec.engine.state import lock_file

MAX_IDLE_POLL_SECONDS = 5
JVM_POLL_SECONDS = 0.25

ConnectionHandler = Callable[[socket.socket], None]


def run_watchdog(project_dir: Path, thrift_descriptor: int, ldap_descriptor: int) -> None:
    """Serve the two inherited listening sockets until the JVM of the project in `project_dir` exits."""
    engine = Engine(project_dir)
    # The command that launches the engine holds this lock until it has recorded the state.
    with lock_file(engine.directory.launch_lock, fcntl.LOCK_SH):
        state = engine.find()
    if not state:
        return
    _start_thread(_accept_connections, thrift_descriptor, partial(proxy_connection, engine, state))
    _start_thread(_accept_connections, ldap_descriptor, partial(handle_bind_request, state.token))
    _start_thread(_enforce_idle_timeout, engine)
    _monitor_jvm(state.pid, engine.directory.process_marker)


def _start_thread(function: Callable[..., None], *arguments: object) -> None:
    Thread(target=function, args=arguments, daemon=True).start()


def _accept_connections(listener_descriptor: int, handler: ConnectionHandler) -> None:
    """Call `handler` for each connection in a thread of its own, so that an idle connection blocks no other."""
    listener = socket.socket(fileno=listener_descriptor)
    while True:
        try:
            _start_thread(_handle_connection, listener.accept()[0], handler)
        except (OSError, RuntimeError):
            # The process is out of file descriptors or threads until some connections close.
            time.sleep(0.1)


def _handle_connection(connection: socket.socket, handler: ConnectionHandler) -> None:
    with suppress(OSError, psutil.Error), connection:
        handler(connection)


def _enforce_idle_timeout(engine: Engine) -> None:
    with suppress(FileNotFoundError):
        while True:
            # This blocks for as long as any command uses the engine.
            with lock_file(engine.directory.usage_lock, fcntl.LOCK_EX):
                remaining_seconds = engine.stop_if_idle()
            if not remaining_seconds:
                return
            # Time in system suspend counts as idle time, but would not count toward one long sleep.
            time.sleep(min(remaining_seconds, MAX_IDLE_POLL_SECONDS))


def _monitor_jvm(pid: int, process_marker: Path) -> None:
    """Return when the process `pid` has exited. Kill it if `process_marker` is moved or deleted with the project."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        original_inode = _get_inode(process_marker)
        while process.is_running() and is_alive(pid):
            if _get_inode(process_marker) != original_inode:
                # A graceful shutdown would write to the old path.
                process.kill()
            time.sleep(JVM_POLL_SECONDS)


def _get_inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


if __name__ == "__main__":
    run_watchdog(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
