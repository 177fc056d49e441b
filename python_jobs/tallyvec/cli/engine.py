"""`tallyvec engine`."""

import sys
from argparse import Namespace

from tallyvec.cli.session import open_project, open_session
from tallyvec.engine.jvm import LOOPBACK
from tallyvec.engine.lifecycle import Engine
from tallyvec.errors import TallyvecError
from tallyvec.project.project import Project


def control_engine(arguments: Namespace) -> None:
    """Start or stop the project's embedded engine, or print its status, as `arguments.action` says."""
    project = open_project(arguments)
    engine = Engine(project.root)
    if arguments.action == "stop":
        was_running = engine.stop()
        print("The engine is stopped." if was_running else "The engine was not running.")
        return
    if arguments.action == "start":
        _start_engine(project)
    _print_status(engine)


def _start_engine(project: Project) -> None:
    """Start a persistent engine, and load the file sources of `project`, so that plain dbt finds their rows."""
    if not project.target.is_local:
        raise TallyvecError(f"The engine serves the target `local`, not `{project.target.name}`. Pass --target local.")
    with open_session(project, persistent=True) as connection:
        from tallyvec.project.load import load_files

        try:
            # dbt parses the project while the engine starts.
            _ = project.nodes
            load_files(project, connection.spark)
        except TallyvecError as error:
            # A project that is still being written, and so is invalid, keeps its engine.
            print(f"No files were loaded: {error}", file=sys.stderr)
            connection.wait_until_ready()


def _print_status(engine: Engine) -> None:
    """Print how to connect to `engine`. Exit with code 1 unless it is running and persistent."""
    state = engine.find()
    if not state:
        print("This project's engine is not running. Start it: tallyvec engine start")
        sys.exit(1)
    if state.idle_timeout:
        print(f"The engine (process {state.pid}) stays until it is idle for {state.idle_timeout / 60:g} minutes.")
        print("It serves only tallyvec's commands. For plain dbt or JDBC, start it: tallyvec engine start")
        sys.exit(1)
    print(f"The engine is running (process {state.pid}).")
    print(f"  Thrift         jdbc:hive2://{LOOPBACK}:{state.thrift_port}")
    print(f"  Spark Connect  port {state.connect_port}; from Python, tallyvec.connect()")
    print(f"  log            {engine.log_file}")
