"""Connections to a project's target: Spark Connect for the job, Thrift for queries."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallyvec.engine.jvm import LOOPBACK
from tallyvec.engine.lifecycle import Engine
from tallyvec.engine.state import EngineState
from tallyvec.errors import TallyvecError
from tallyvec.internals.dbt import open_thrift
from tallyvec.project.project import Project
from tallyvec.versions import check_spark_version

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Connection:
    """Connects to the target of `project` on first use, so that the caller can work while the engine starts.

    `engine_state` is that of the embedded engine, or None on any other target.
    """

    def __init__(self, project: Project, engine_state: EngineState | None) -> None:
        self._project = project
        self._engine = Engine(project.root)
        self._engine_state = engine_state
        self._exit_stack = ExitStack()

    def is_starting(self) -> bool:
        """Return whether the target is an embedded engine that does not listen yet."""
        return self._engine_state is not None and not self._engine.wait_until_listening(self._engine_state, timeout=0)

    def wait_until_ready(self) -> None:
        """Wait until the embedded engine listens. On any other target, return at once."""
        if self._engine_state:
            self._engine.wait_until_ready(self._engine_state)

    @cached_property
    def spark(self) -> "SparkSession":
        """The Spark session on the target."""
        if self._project.target.is_session:
            return _get_in_process_session(self._project.profile.credentials.server_side_parameters)

        from tallyvec.internals.pyspark import open_connect_session

        if self._engine_state:
            self.wait_until_ready()
            session = open_connect_session(
                f"sc://{LOOPBACK}:{self._engine_state.connect_port}", self._engine_state.token
            )
        elif os.environ.get("SPARK_REMOTE"):
            session = open_connect_session(os.environ["SPARK_REMOTE"])
        else:
            raise TallyvecError(
                f"On the target `{self._project.target.name}` the job needs the cluster's Spark Connect server: export "
                "SPARK_REMOTE=sc://host:15002. Without one, use dbt and spark-submit python_jobs/vectorize.py."
            )
        spark: SparkSession = self._exit_stack.enter_context(session)
        return spark

    def open_thrift(self) -> Any:
        """Open a DB-API connection, which the caller must close."""
        if self._engine_state:
            from pyhive import hive

            self.wait_until_ready()
            return hive.connect(LOOPBACK, self._engine_state.thrift_port, username="tallyvec")

        from tallyvec.project.tls import protect_password

        profile = self._project.profile
        with protect_password(profile.credentials) as overrides:
            return open_thrift(profile, **overrides)

    def open_cursor(self) -> Any:
        """Open a DB-API cursor, which is valid until `close`."""
        if self._project.target.is_session:
            return open_thrift(self._project.profile).cursor()
        return self._exit_stack.enter_context(closing(self.open_thrift())).cursor()

    def close(self) -> None:
        """Close the Spark Connect session and the cursors."""
        self._exit_stack.close()


@contextmanager
def open_connection(
    project: Project,
    persistent: bool = False,
    idle_timeout: float = 0,
    is_small_job: Callable[[], bool] = lambda: False,
) -> Iterator[Connection]:
    """Yield a connection to the target of `project`.

    On the local target the engine runs inside the block. `Engine.acquire` describes the other parameters.
    """
    with ExitStack() as stack:
        engine_state = None
        if project.target.is_local:
            engine = Engine(project.root)
            engine_state = stack.enter_context(
                engine.acquire(project.target.port, persistent, idle_timeout, is_small_job)
            )
            project.engine_port = engine_state.thrift_port
        yield stack.enter_context(closing(Connection(project, engine_state)))


@contextmanager
def connect(
    project_dir: str | Path = ".", *, profiles_dir: str | Path | None = None, target: str | None = None
) -> Iterator["SparkSession"]:
    """Yield a Spark session on the target of the dbt project in `project_dir`, with the target's schema as current.

    `profiles_dir` and `target` are dbt's options of the same names. The embedded engine is started if necessary.
    """
    project = Project(project_dir, profiles_dir, target)
    with open_connection(project) as connection:
        if connection.spark.catalog.databaseExists(project.target.schema):
            connection.spark.catalog.setCurrentDatabase(project.target.schema)
        yield connection.spark


def _get_in_process_session(spark_conf: dict[str, Any]) -> "SparkSession":
    """Return the session that dbt's `method: session` uses too, and create it with `spark_conf` if there is none."""
    from pyspark import __version__
    from pyspark.sql import SparkSession

    check_spark_version(__version__)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return SparkSession.builder.enableHiveSupport().config(map=spark_conf).getOrCreate()
