"""Metastore facts that Spark reports only as human-readable text. The macros in `macros/publish` parse it too."""

import re
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from tallyvec.internals.spark_errors import get_error_condition


def describe_relations(spark: SparkSession, schema: str, *patterns: str) -> dict[str, str]:
    """Return, by identifier, the description of each relation in `schema` that matches one of the glob `patterns`.

    A description includes the time of creation, the columns, and a view's query. A missing schema has no relations.
    """
    try:
        rows = spark.sql(f"show table extended in {schema} like '{'|'.join(patterns)}'").collect()
    except AnalysisException as error:
        if get_error_condition(error) == "SCHEMA_NOT_FOUND":
            return {}
        raise
    return {row.tableName: row.information for row in rows if not row.isTemporary}


def parse_view_text(description: str) -> str:
    """Return the first line of the query in a view's `description`, or an empty string for a table."""
    match = re.search(r"\nView Text: (.*)", description)
    return match[1] if match else ""


def is_iceberg(description: str) -> bool:
    """Return whether `description` is that of an Iceberg table."""
    return bool(re.search(r"(Provider: |table_type=)iceberg", description, re.IGNORECASE))


def get_table_location(spark: SparkSession, table: str) -> str:
    """Return the URI of the files of `table`. Spark can reach it, but this machine may not."""
    return _describe_table(spark, table)["Location"]


def get_schema_location(spark: SparkSession, schema: str) -> str | None:
    """Return the location of `schema` as a `location` clause takes it, or None if the schema or that is missing."""
    if not spark.catalog.databaseExists(schema):
        return None
    properties = {row[0]: row[1] for row in spark.sql(f"describe schema {schema}").collect()}
    # Unlike a table's location, it is percent-encoded.
    return unquote(properties.get("Location") or "") or None


def get_local_directory(spark: SparkSession, table: str) -> str | None:
    """Return the directory of `table` on the executors' local disk.

    Returns None unless it is an unpartitioned Parquet table there: only then do its files hold complete rows.
    """
    properties = _describe_table(spark, table)
    if properties["Provider"] != "parquet" or "# Partition Information" in properties:
        return None
    return get_local_path(properties["Location"])


def get_local_path(uri: str) -> str | None:
    """Return the path of `uri` on the executors' local disk, or None if it is on another file system."""
    return uri.removeprefix("file:") if uri.startswith("file:") else None


def _describe_table(spark: SparkSession, table: str) -> dict[str, str]:
    return {row.col_name: row.data_type for row in spark.sql(f"describe table extended {table}").collect()}
