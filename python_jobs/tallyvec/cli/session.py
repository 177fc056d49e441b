"""Opens a command's project and connection, and chooses the idle timeout of an engine that the command launches."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager

from tallyvec.errors import TallyvecError
from tallyvec.project.connection import Connection, open_connection
from tallyvec.project.project import Project
from tallyvec.project.scaffold.package import refresh_package

INTERACTIVE_IDLE_MINUTES = 15


def open_project(arguments: Namespace) -> Project:
    """Return the project that the dbt options in `arguments` select, with its vendored dbt package up to date."""
    project = Project(arguments.project_dir, arguments.profiles_dir, arguments.target, arguments.vars)
    refresh_package(project.root)
    return project


def open_session(
    project: Project, persistent: bool = False, is_small_job: Callable[[], bool] = lambda: False
) -> AbstractContextManager[Connection]:
    """Return a context that yields a connection to the target of `project`. `Engine.acquire` describes the options."""
    idle_timeout = _get_idle_timeout()
    return open_connection(project, persistent, 0 if persistent else idle_timeout, is_small_job)


def _get_idle_timeout() -> float:
    """Return seconds. By default the engine waits for the next command in a terminal, and stops at once in a script."""
    minutes = os.environ.get("TALLYVEC_IDLE_MINUTES")
    if not minutes:
        is_interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        return INTERACTIVE_IDLE_MINUTES * 60 if is_interactive else 0
    if not re.fullmatch(r"\d+(\.\d+)?", minutes):
        raise TallyvecError(f"TALLYVEC_IDLE_MINUTES is {minutes!r}. Give a number of minutes, or 0.")
    return float(minutes) * 60
