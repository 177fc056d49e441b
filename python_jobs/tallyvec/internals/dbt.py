"""The uses of dbt's private API. dbt takes seconds to import, so each function imports only what it needs."""

import importlib.util
import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from tallyvec.errors import TallyvecError
from tallyvec.log import log, report_progress


def check_installed() -> None:
    """Raise `TallyvecError` unless dbt is installed."""
    if not importlib.util.find_spec("dbt"):
        raise TallyvecError(
            "This command needs dbt, which has no build for Python 3.15: install tallyvec in a Python 3.14 "
            "environment (`uv venv --python 3.14`), where dbt comes with it."
        )


def load_profile(root: Path, profiles_dir: Path, variables: dict[str, Any], target: str | None) -> Any:
    """Return dbt's profile for `target` of the project in `root`, read from `profiles_dir` with the dbt `variables`."""
    check_installed()
    from dbt.config import runtime
    from dbt.flags import set_from_args
    from dbt_common.context import set_invocation_context
    from dbt_common.exceptions import DbtRuntimeError

    set_invocation_context(os.environ)
    set_from_args(Namespace(profiles_dir=str(profiles_dir), project_dir=str(root)), None)
    try:
        return runtime.load_profile(str(root), variables, target_override=target)
    except DbtRuntimeError as error:
        raise TallyvecError(f"dbt cannot read the profile in {profiles_dir}: {error.msg}") from None


def open_thrift(profile: Any, **overrides: Any) -> Any:
    """Return the DB-API connection that dbt would open for `profile`, with the credentials in `overrides` replaced."""
    from dbt.adapters.contracts.connection import Connection, Identifier
    from dbt.adapters.spark.connections import SparkConnectionManager

    credentials = replace(profile.credentials, **overrides)
    connection = Connection(type=Identifier("spark"), name="tallyvec", credentials=credentials)
    return SparkConnectionManager.open(connection).handle.handle


def invoke_dbt(arguments: list[str], manifest: Any, on_result: Callable[[str, str], None] | None = None) -> Any:
    """Run the dbt command `arguments` on `manifest`, or on a new parse if that is None.

    `on_result` is called with the id and the status of each node as it finishes.
    """
    check_installed()
    from dbt.cli.main import dbtRunner

    def forward_result(event: Any) -> None:
        if on_result and event.info.name == "NodeFinished":
            on_result(event.data.node_info.unique_id, event.data.run_result.status)

    runner = dbtRunner(manifest, callbacks=[_log_event, forward_result])
    # On Ctrl-C, dbt-spark cancels through a socket that another of its threads is reading, and often hangs.
    # So dbt runs on a daemon thread, which gets no KeyboardInterrupt. Thrift cancels a disconnected client's query.
    try:
        with ThreadPool(1) as pool:
            return pool.apply(runner.invoke, [arguments])
    finally:
        report_progress("dbt", 1, 1)


def get_search_paths(manifest: Any) -> dict[str, Any]:
    """Return the fields of `SearchPaths` for `manifest`, which must come from this process's latest dbt invocation."""
    from dbt.adapters.factory import get_adapter_by_type

    adapter = get_adapter_by_type(manifest.metadata.adapter_type)  # type: ignore[no-untyped-call, unused-ignore]
    config = adapter.config
    projects = config.load_dependencies().values()
    resource_directories = {
        str(Path(project.project_root, path))
        for project in projects
        for path in [*project.all_source_paths, *project.docs_paths]
    }
    return {
        "project_roots": sorted(str(project.project_root) for project in projects),
        "packages_directory": str(Path(config.project_root, config.packages_install_path)),
        "resource_directories": sorted(resource_directories),
    }


def build_parent_map(manifest: Any) -> dict[str, list[str]]:
    """Return the ids of the direct parents of each node in `manifest`, by the node's id."""
    manifest.build_parent_and_child_maps()
    return dict(manifest.parent_map)


def _log_event(event: Any) -> None:
    if event.info.name == "LogStartLine":
        report_progress("dbt", event.data.index - 1, event.data.total)
    elif event.info.name == "LogModelResult" and event.info.level != "error":
        log.info(f"Built {event.data.node_info.node_name}")
    elif event.info.name == "LogTestResult" and event.data.status == "warn":
        log.info(f"Warning from the test {event.data.name}: {event.data.num_failures} rows")
