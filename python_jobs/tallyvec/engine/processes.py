"""Inspects and terminates processes by their id. They are usually not children of this process."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

TERMINATION_TIMEOUT_SECONDS = 20


def is_alive(pid: int) -> bool:
    """Return whether the process `pid` has a running thread. One that has exited can remain a zombie indefinitely."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def has_open_file(pid: int, path: Path) -> bool:
    """Return whether the process `pid` exists, can be inspected, and has the file `path` open."""
    try:
        return any(Path(file.path) == path for file in psutil.Process(pid).open_files())
    except psutil.Error:
        return False


def get_listening_ports(pid: int) -> set[int]:
    """Return the TCP ports on which the process `pid` listens. Raises `psutil.Error` if it cannot be inspected."""
    connections = psutil.Process(pid).net_connections("tcp")
    return {connection.laddr.port for connection in connections if connection.laddr and connection.status == "LISTEN"}


def terminate_process(pid: int) -> None:
    """Send SIGTERM to the process `pid` and wait for it to exit. After a timeout, send SIGKILL."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        process.terminate()
        if not _wait_until_exited(pid):
            process.kill()
            _wait_until_exited(pid)


def _wait_until_exited(pid: int) -> bool:
    deadline = time.monotonic() + TERMINATION_TIMEOUT_SECONDS
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not is_alive(pid)
