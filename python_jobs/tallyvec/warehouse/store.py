"""The store: the schema `<schema>__tallyvec`, which holds the data behind the views.

Its tables are written once. Each is named `<prefix>__<version>`, where the prefix includes the store's schema and the
version is the UTC time of creation. `macros/publish/_store.sql` is the counterpart for dbt's tables.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql.types import AtomicType, StructType, UserDefinedType

from tallyvec.internals.hive import describe_relations, get_local_directory, get_schema_location, is_iceberg
from tallyvec.internals.spark_errors import is_connection_error
from tallyvec.warehouse.relations import Relation
from tallyvec.warehouse.sql import quote_literal

RUN_SUFFIX_PATTERN = r"__\d{20}"
"""The pattern of the version suffix of a table's name."""
_PLAIN_COLUMN_NAME = r"[A-Za-z0-9_]{1,100}"


@dataclass(frozen=True)
class StoredTable:
    """A table of the store that `create_table` has registered."""

    name: str
    schema: StructType
    directory: str | None
    """The table's directory, if it is on the executors' local disk."""


class VersionedName(NamedTuple):
    """The two parts of a stored table's name, `<prefix>__<version>`."""

    prefix: Relation
    version: str


def parse_versioned_name(name: str) -> VersionedName | None:
    """Split the table name `name` into its prefix and version. Return None if it has no version suffix."""
    relation = Relation.parse(name)
    if not re.fullmatch(f".+{RUN_SUFFIX_PATTERN}", relation.identifier):
        return None
    identifier, _, version = relation.identifier.rpartition("__")
    return VersionedName(Relation(relation.namespace, identifier), version)


def get_store_schema(schema: str) -> str:
    """Return the name of the store that belongs to `schema`."""
    return f"{schema}__tallyvec"


def get_table_prefix(schema: str, name: str) -> str:
    """Return what the qualified names of the job's relations for the set `name` in `schema` start with."""
    return f"{get_store_schema(schema)}.{name}__"


def create_store(spark: SparkSession, schema: str) -> None:
    """Create the store of `schema` on the same file system as `schema`, unless it exists."""
    store_schema = get_store_schema(schema)
    if spark.catalog.databaseExists(store_schema):
        return
    schema_location = get_schema_location(spark, schema)
    location_clause = (
        f"location {quote_literal(derive_store_location(schema, schema_location))}" if schema_location else ""
    )
    spark.sql(f"create schema if not exists {store_schema} {location_clause}")


def derive_store_location(schema: str, schema_location: str) -> str:
    """Return the URI for the store of `schema`, which is at the URI `schema_location`.

    It is a sibling directory, so that `drop schema ... cascade` on `schema` deletes no model. A file system's root has
    no sibling, and the location of `default` is the warehouse directory, so there it is a subdirectory.
    """
    location = schema_location.rstrip("/")
    if schema == "default" or re.fullmatch(r"[^/]*(//[^/]*)?", location):
        return f"{location}/{get_store_schema(schema)}.db"
    if location.endswith(".db"):
        return f"{location.removesuffix('.db')}__tallyvec.db"
    return f"{location}__tallyvec"


def create_table(spark: SparkSession, prefix: str, schema: StructType) -> StoredTable:
    """Register an empty table with the columns `schema` as a new version of `prefix`.

    It is registered before it is filled, so that dropping it removes every file that a crash leaves.
    """
    name = f"{prefix}__{datetime.now(UTC):%Y%m%d%H%M%S%f}"
    spark.catalog.createTable(name, source="parquet", schema=schema, **_get_writer_options(schema))
    # Creating it made this session cache its list of files, which is empty.
    spark.catalog.refreshTable(name)
    return StoredTable(name, schema, get_local_directory(spark, name))


def _get_writer_options(schema: StructType) -> dict[str, Any]:
    """Return Parquet options for `schema`. Dictionaries and statistics only cost time on the numbers inside vectors."""
    if not any(isinstance(field.dataType, UserDefinedType) for field in schema):
        return {}
    # A metastore may refuse any other name as part of a key.
    scalar_columns = [
        field.name
        for field in schema
        if isinstance(field.dataType, AtomicType) and re.fullmatch(_PLAIN_COLUMN_NAME, field.name)
    ]
    options = {"parquet.size.statistics.enabled": "false"}
    for key in ("parquet.enable.dictionary", "parquet.column.statistics.enabled"):
        options |= {key: "false"} | {f"{key}#{name}": "true" for name in scalar_columns}
    return options


@contextmanager
def drop_on_error(spark: SparkSession, table: StoredTable) -> Iterator[None]:
    """Drop `table` if the block raises. The block must not publish it: a switch can take effect and still raise."""
    try:
        yield
    except Exception as error:
        # If Spark is unreachable, the next successful run drops the table.
        if not is_connection_error(error):
            with suppress(PySparkException):
                spark.sql(f"drop table if exists {table.name}")
        raise


def list_tables(spark: SparkSession, prefix: str) -> list[str]:
    """Return the qualified names of the tables and views that start with `prefix`, which includes the schema."""
    store_schema, _, identifier_prefix = prefix.rpartition(".")
    rows = spark.sql(f"show tables in {store_schema} like {quote_literal(identifier_prefix + '*')}").collect()
    return [f"{store_schema}.{row.tableName}" for row in rows if not row.isTemporary]


def select_versions(names: Collection[str], prefix: str) -> list[str]:
    """Return those of the table `names` that are versions of `prefix`."""
    expected_prefix = Relation.parse(prefix)
    parsed_names = {name: parse_versioned_name(name) for name in names}
    return [name for name, parsed in parsed_names.items() if parsed and parsed.prefix == expected_prefix]


def select_superseded(names: Collection[str], published: str, keep: Collection[str | None]) -> list[str]:
    """Return those of the table `names` that are older than the table `published`, except for those in `keep`."""
    published_name = parse_versioned_name(published)
    kept_relations = {Relation.parse(name) for name in keep if name}
    superseded = []
    for name in names:
        parsed = parse_versioned_name(name)
        is_older = parsed and published_name and parsed.version < published_name.version
        if is_older and Relation.parse(name) not in kept_relations:
            superseded.append(name)
    return superseded


def drop_parquet_tables(spark: SparkSession, tables: Collection[str]) -> None:
    """Drop `tables`, which `create_table` created."""
    for table in tables:
        spark.sql(f"drop table if exists {table}")


def drop_tables(spark: SparkSession, tables: Collection[str]) -> None:
    """Drop `tables` of any format, with their files. Iceberg needs `purge` for that, which some catalogs refuse."""
    relations_by_schema = defaultdict(list)
    for relation in map(Relation.parse, tables):
        relations_by_schema[relation.schema].append(relation)
    for schema, relations in relations_by_schema.items():
        # With wildcards for the numbers, the pattern stays short however many versions and models there are.
        patterns = {re.sub(r"\d+", "*", relation.identifier) for relation in relations}
        descriptions = describe_relations(spark, schema, *sorted(patterns))
        for relation in relations:
            purge_clause = " purge" if is_iceberg(descriptions.get(relation.identifier, "")) else ""
            spark.sql(f"drop table if exists {relation}{purge_clause}")


@cache
def get_state_directory(spark: SparkSession) -> Path | None:
    """Return the embedded engine's `.tallyvec` directory, or None on any other engine."""
    directory = spark.conf.get("spark.tallyvec.stateFolder", None)
    return Path(directory) if directory else None


def delete_orphan_directories(spark: SparkSession, prefix: str) -> None:
    """Delete the embedded engine's table directories that start with `prefix` and belong to no table.

    A crash during a table's registration leaves such a directory.
    """
    state_directory = get_state_directory(spark)
    if not state_directory:
        return
    store_schema, _, identifier_prefix = prefix.rpartition(".")
    # Listed before the tables, so that a table created in between is not taken for an orphan.
    directories = list(state_directory.glob(f"warehouse/{store_schema}.db/{identifier_prefix}*"))
    names = list_tables(spark, prefix) if directories else []
    for directory in directories:
        is_version = re.search(RUN_SUFFIX_PATTERN + "$", directory.name)
        if not is_version or f"{store_schema}.{directory.name}" in names:
            continue
        # If the metastore has lost a model, its files may be the only copy.
        has_model_files = re.search(r"__model_\d+__", directory.name) and any(directory.glob("*.parquet"))
        if not has_model_files:
            shutil.rmtree(directory, ignore_errors=True)
