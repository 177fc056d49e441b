"""Identifies the client of a loopback connection: its process, and the dbt project that the process runs."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from tallyvec.dbt_files import find_project_root
from tallyvec.engine.state import StateDirectory

_PLACEHOLDER_PASSWORD = "x"
"""What PyHive sends for a target that has no password."""
_LOCAL_TARGET_USER = "tallyvec"
_CLUSTER_TARGET = "cluster"
_LOOKUP_ATTEMPTS = 3
"""Linux can omit a socket from a listing while other sockets open and close."""


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


def find_client_process(connection: socket.socket) -> psutil.Process | None:
    """Return the process that holds the client end of `connection`, or None if it is not the current user's."""
    client_endpoints = (connection.getpeername(), connection.getsockname())
    for _ in range(_LOOKUP_ATTEMPTS):
        # A client is usually among the newest processes.
        for pid in reversed(psutil.pids()):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if set(process.uids()) == {os.getuid()} and client_endpoints in _list_tcp_endpoints(process):
                    return process
    return None


def find_foreign_project(process: psutil.Process, login: Login, directory: StateDirectory) -> Path | None:
    """Return the project in which `process` runs dbt, if that project's state directory is not `directory`.

    Every project's target `local` has the same address, so dbt can reach another project's engine by accident. A
    `login` with a password, or from the target `cluster`, is intentional, and gives None.
    """
    if login.password != _PLACEHOLDER_PASSWORD or _get_dbt_option(process, "target", "-t") == _CLUSTER_TARGET:
        return None
    search_start = Path(process.cwd(), _get_dbt_option(process, "project-dir") or "")
    if not _is_dbt_program(process):
        # A program that runs dbt in-process logs in as the profile's user, and holds dbt's log open.
        if login.user != _LOCAL_TARGET_USER:
            return None
        open_paths = [Path(file.path) for file in process.open_files()]
        if directory.usage_lock in open_paths:
            # It is a tallyvec command that has acquired this engine.
            return None
        search_start = _find_project_of_dbt_log(open_paths) or search_start
    project_dir = find_project_root(search_start.resolve())
    if project_dir and StateDirectory(project_dir).path != directory.path:
        return project_dir
    return None


def _list_tcp_endpoints(process: psutil.Process) -> list[tuple[Any, Any]]:
    """Return the local and the remote address of each connected TCP socket of `process`."""
    connections = process.net_connections("tcp")
    return [(_to_ipv4(tcp.laddr), _to_ipv4(tcp.raddr)) for tcp in connections if tcp.laddr and tcp.raddr]


def _to_ipv4(address: tuple[str, int]) -> tuple[str, int]:
    """Remove the prefix of an IPv4-mapped `address`. Java reaches an IPv4 address through an IPv6 socket."""
    host, port = address
    return host.removeprefix("::ffff:"), port


def _is_dbt_program(process: psutil.Process) -> bool:
    """Return whether the command line starts like `dbt`, `python /path/to/dbt` or `python -m dbt.cli.main`."""
    return any(Path(argument).name in ("dbt", "dbt.cli.main") for argument in process.cmdline()[:3])


def _find_project_of_dbt_log(open_paths: list[Path]) -> Path | None:
    project_dirs = (find_project_root(path.parent) for path in open_paths if path.name == "dbt.log")
    return next(filter(None, project_dirs), None)


def _get_dbt_option(process: psutil.Process, name: str, *aliases: str) -> str | None:
    """Return the option `name` as dbt reads it: its last occurrence on the command line, or else its variable."""
    environment = process.environ()
    variable = name.upper().replace("-", "_")
    value = environment.get(f"DBT_ENGINE_{variable}") or environment.get(f"DBT_{variable}")
    arguments = process.cmdline()
    for argument, next_argument in zip(arguments, [*arguments[1:], None], strict=False):
        option, separator, inline_value = argument.partition("=")
        if option in (f"--{name}", *aliases):
            value = inline_value if separator else next_argument
    return value
