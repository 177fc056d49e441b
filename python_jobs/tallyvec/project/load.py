"""Loads the files behind a project's dbt sources, when they have changed."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from tallyvec import __version__
from tallyvec.dbt_files import find_package_directory
from tallyvec.errors import InvalidValueError
from tallyvec.executors import storage
from tallyvec.files.cache import link_file
from tallyvec.files.listing import DataFile, list_files
from tallyvec.files.spec import FileSpec
from tallyvec.internals.hive import get_local_directory
from tallyvec.internals.pyspark import to_spark_schema
from tallyvec.log import log
from tallyvec.project.project import Project
from tallyvec.warehouse import store, views
from tallyvec.warehouse.cleanup import delete_superseded_versions
from tallyvec.warehouse.lock import Lock

if TYPE_CHECKING:
    from tallyvec.files.source import Source

UPLOAD_BATCH_ROWS = 250_000
CACHE_DIRECTORY = "_cache"
"""Inside the loaded table's directory, so that it is deleted with the table. Spark ignores it for its underscore."""


@dataclass(frozen=True)
class _FileSource:
    schema: str
    table: str
    spec: FileSpec
    files: list[DataFile]

    @property
    def view(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def fingerprint(self) -> str:
        """A hash of everything that the loaded table depends on."""
        signatures = [file.signature for file in self.files]
        return hashlib.sha256(repr((signatures, self.spec, __version__)).encode()).hexdigest()


def load_files(
    project: Project,
    spark: SparkSession,
    nodes: Collection[str] | None = None,
    full_refresh: bool = False,
    on_load: Callable[[], object] = lambda: None,
) -> None:
    """Load each file source of `project` whose files or keys have changed, or with `full_refresh` every one.

    `nodes` limits the sources to these dbt node ids. `on_load` is called before each load.
    """
    for source in _list_file_sources(project, nodes):
        metadata = views.read_view_metadata(spark, source.view) or {}
        if full_refresh or metadata.get("files") != source.fingerprint:
            on_load()
            _load_source(project, spark, source, use_cache=not full_refresh)


@contextmanager
def locate_invalid_values(project: Project, nodes: Collection[str]) -> Iterator[None]:
    """Add the file and line to an error about an invalid value, if a file source among `nodes` holds that value."""
    try:
        yield
    except InvalidValueError as error:
        for source in _list_file_sources(project, nodes):
            with _open_source(project, source) as converted:
                location = converted.locate_value(error.column, error.value)
            if location:
                message = f"{error}\nThat value is in {location}."
                raise InvalidValueError(message, error.column, error.value) from None
        raise


def _list_file_sources(project: Project, node_ids: Collection[str] | None) -> Iterator[_FileSource]:
    for node_id, node in project.nodes.items():
        if node.kind == "source" and node.meta and (node_ids is None or node_id in node_ids):
            spec = FileSpec.parse(node.meta, node.name)
            schema, _, table = str(node.relation).rpartition(".")
            files = list_files(spec, find_package_directory(spec.package) if spec.package else project.root)
            yield _FileSource(schema, table, spec, files)


@contextmanager
def _open_source(project: Project, source: _FileSource, previous_cache: Path | None = None) -> Iterator["Source"]:
    # Most runs load nothing, so DuckDB and the file readers are imported lazily.
    from tallyvec.files.source import open_source

    # The directory is on the warehouse's file system, so that the result can be hard-linked into the table.
    directory = project.root / ".tallyvec" / ("tmp" if project.target.is_local else "")
    with (
        tempfile.TemporaryDirectory(dir=directory) as scratch_directory,
        open_source(source.files, source.spec, Path(scratch_directory), previous_cache=previous_cache) as converted,
    ):
        yield converted


def _find_cache(project: Project, spark: SparkSession, view: str) -> Path | None:
    """Return the conversion cache of the table behind `view`, if that table is on the local disk."""
    table = (views.read_view_metadata(spark, view) or {}).get("data")
    if not project.target.is_local or not table or not spark.catalog.tableExists(table):
        return None
    directory = get_local_directory(spark, table)
    return Path(directory, CACHE_DIRECTORY) if directory else None


def _load_source(project: Project, spark: SparkSession, source: _FileSource, use_cache: bool) -> None:
    """Write the files of `source` to a new table, and switch its view to that table."""
    table_prefix = f"{store.get_store_schema(source.schema)}.{source.table}"
    log.info(f"Loading {source.spec.path}")
    with (
        Lock(spark, source.schema, f"{source.table}__file") as lock,
        _open_source(project, source, _find_cache(project, spark, source.view) if use_cache else None) as converted,
    ):
        comments = converted.build_comments()
        paths = converted.write_parquet()
        spark.sql(f"create schema if not exists {source.schema}")
        previous_metadata = views.read_view_metadata(spark, source.view)

        schema = to_spark_schema(pq.read_schema(paths[0]))
        for field in schema:
            # One part may have no nulls where the next has.
            field.nullable = True
            field.metadata = {"comment": comments[field.name]} if field.name in comments else {}
        table = store.create_table(spark, table_prefix, schema)
        for index, path in enumerate(paths):
            if project.target.is_local and table.directory:
                link_file(path, Path(table.directory, f"part-{index:05}.parquet"))
            elif pq.read_metadata(path).num_rows:
                for batch in pq.ParquetFile(path).iter_batches(UPLOAD_BATCH_ROWS):
                    storage.append_rows(spark, pa.table(batch), table)
        if project.target.is_local and table.directory and len(paths) > 1:
            shutil.move(converted.cache.directory, Path(table.directory, CACHE_DIRECTORY))
        lock.verify()
        metadata = {"files": source.fingerprint, "data": table.name, "skipped_rows": converted.count_skipped_rows()}
        views.switch_view(spark, source.view, metadata, f"* from {table.name}", exists=bool(previous_metadata))
        delete_superseded_versions(spark, table_prefix, table.name, previous_metadata)
