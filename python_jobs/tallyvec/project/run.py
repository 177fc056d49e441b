"""`tallyvec run`: loads the files, builds the dbt models, runs the job, and builds the models that read its tables.

A step whose inputs have not changed is skipped.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from threading import Thread

from pyspark.sql import SparkSession

from tallyvec.errors import TallyvecError
from tallyvec.executors.tasks import start_python_workers
from tallyvec.job.preflight import check_config
from tallyvec.job.publish import get_published_view
from tallyvec.job.read import read_tables
from tallyvec.job.summary import JobResult, ModelOrigin
from tallyvec.job.vectorize import delete_abandoned_data, vectorize_locked
from tallyvec.log import log
from tallyvec.project.build import Build
from tallyvec.project.build_cache import BuildCache
from tallyvec.project.connection import Connection
from tallyvec.project.graph import Graph
from tallyvec.project.load import load_files, locate_invalid_values
from tallyvec.project.pins import check_pin
from tallyvec.project.project import Project
from tallyvec.project.sets import JOB_INPUTS, select_feature_sets
from tallyvec.warehouse import views
from tallyvec.warehouse.lock import Lock


def run_feature_sets(
    project: Project, connection: Connection, set_names: list[str], full_refresh: bool = False
) -> Iterator[JobResult]:
    """Run the sets `set_names` of `project`, or all of its sets if that is empty, and yield each one's result.

    The models that read the results are built after the last one is yielded. With `full_refresh` no step is skipped.
    """
    if connection.is_starting():
        # dbt takes seconds to load, which overlap with the engine's start.
        project.parse()
    graph = Graph(project)
    set_names = graph.sort_sets(select_feature_sets(project, set_names))
    yield from _Runner(project, connection.spark, graph, full_refresh).run_sets(set_names)


class _Runner:
    """The state of one run."""

    def __init__(self, project: Project, spark: SparkSession, graph: Graph, full_refresh: bool) -> None:
        self._project = project
        self._spark = spark
        self._graph = graph
        self._full_refresh = full_refresh
        self._cache = BuildCache(project, spark, full_refresh)
        self._visited_ids: set[str] = set()
        """The nodes that this run has built, or has found up to date."""
        self._pinned_model_ids: dict[str, str] = {}

    def run_sets(self, set_names: list[str]) -> Iterator[JobResult]:
        """Run the sets `set_names` in their order, and then build the models that read their tables."""
        self._check_sets(set_names)
        with ExitStack() as stack:
            locks = {
                name: stack.enter_context(Lock(self._spark, self._project.get_schema(name), name))
                for name in sorted(set_names)
            }
            executor = stack.enter_context(ThreadPoolExecutor(1))
            for name in set_names:
                yield self._run_set(name, locks[name], executor if name == set_names[0] else None)
            with self._start_build(self._graph.find_readers(set_names, self._is_published)) as build:
                build.wait()

    def _check_sets(self, set_names: list[str]) -> None:
        """Raise before anything is built if one of `set_names` has an invalid configuration or pin."""
        for name in set_names:
            check_config(self._spark, self._project.configs[name])
        for name in set_names:
            pin = self._project.configs[name].pin
            if not pin:
                continue
            # A pin to another set of this run may name the model that the run is about to fit, so it is checked later.
            if pin.feature_set == name or pin.feature_set not in set_names:
                self._pinned_model_ids[name] = check_pin(self._project, self._spark, name)

    def _run_set(self, name: str, lock: Lock, warm_up_executor: Executor | None) -> JobResult:
        """Build the set `name` and run its job. `warm_up_executor` starts Spark's Python workers while dbt builds."""
        if self._project.configs[name].pin and name not in self._pinned_model_ids:
            self._pinned_model_ids[name] = check_pin(self._project, self._spark, name)
        pinned_model_id = self._pinned_model_ids.get(name)
        schema = self._project.get_schema(name)
        model_ids = self._graph.get_model_ids(name)
        job_input_ids = [self._project.model_ids_by_set[name][table] for table in JOB_INPUTS]

        with self._start_build(model_ids) as build:
            if build.nodes and warm_up_executor:
                warm_up_executor.submit(start_python_workers, self._spark)
            # dbt builds the analysis tables while the job runs.
            build.wait(self._graph.find_upstream(job_input_ids))
            result = self._cache.find_job_result(name, pinned_model_id)
            is_job_reused = result is not None
            if result is None:
                tables = read_tables(self._spark, schema, name)
                result = vectorize_locked(self._spark, schema, tables, self._project.root, lock)
                self._cache.record_job_result(result, pinned_model_id)

        rebuilt_views = [str(node.relation) for node_id, node in build.nodes.items() if node_id in model_ids]
        delete_abandoned_data(self._spark, schema, name, rebuilt_views)
        return _report_reuse(result, is_job_reused, len(model_ids) - len(rebuilt_views), len(model_ids))

    @contextmanager
    def _start_build(self, target_ids: set[str]) -> Iterator[Build]:
        """Yield the running build of the stale nodes among `target_ids` and their ancestors, and then wait for it."""
        node_ids = self._graph.find_upstream(self._visited_ids | target_ids) - self._visited_ids
        self._visited_ids |= node_ids
        self._load_files(node_ids)
        build = Build(self._project, self._cache.find_stale_nodes(node_ids))
        try:
            with locate_invalid_values(self._project, node_ids):
                yield build
                build.wait()
        except Exception:
            if not build.is_finished:
                log.info("The job has failed. Its error follows once dbt has finished its other tables.")
            # What dbt does build need not be built again. If Spark is unreachable, the first error says so.
            with suppress(Exception):
                with suppress(TallyvecError):
                    build.wait()
                self._cache.record_nodes(build.statuses)
            raise
        self._cache.record_nodes(build.statuses)

    def _load_files(self, node_ids: set[str]) -> None:
        """Load the changed file sources among `node_ids`. New rows need a build, so dbt parses in the meantime."""

        def parse_project() -> None:
            # `Build` gets any error again, and reports it.
            with suppress(Exception):
                self._project.parse()

        parse_thread = Thread(target=parse_project, daemon=True)

        def start_parse_once() -> None:
            if parse_thread.ident is None:
                parse_thread.start()

        load_files(self._project, self._spark, node_ids, self._full_refresh, start_parse_once)
        if parse_thread.is_alive():
            parse_thread.join()

    def _is_published(self, name: str) -> bool:
        published_view = get_published_view(self._project.get_schema(name), name)
        return views.read_view_metadata(self._spark, published_view) is not None


def _report_reuse(result: JobResult, is_job_reused: bool, reused_table_count: int, table_count: int) -> JobResult:
    """Return `result` with a finding that names what the run has skipped."""
    reused_parts = ["the vectors"] if is_job_reused else []
    if reused_table_count == table_count:
        reused_parts.append(f"all {table_count} dbt tables")
    elif reused_table_count:
        reused_parts.append(f"{reused_table_count} of {table_count} dbt tables")
    lines = []
    if reused_parts:
        lines.append(f"{' and '.join(reused_parts)}, whose inputs are the same; --full-refresh rebuilds them")
    origin = ModelOrigin.UNCHANGED if is_job_reused and not result.is_pinned else result.origin
    return replace(result, origin=origin, findings=result.findings | {"reused": lines})
