"""Views with metadata: the only relations that tallyvec replaces, each in one statement.

The metadata is JSON in a comment at the start of the view's text, so it switches together with the data and marks the
view as tallyvec's. The dbt macros write the same format. Its key `data` names the table that the view reads.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from pyspark.sql import SparkSession

from tallyvec.errors import TallyvecError
from tallyvec.internals.hive import describe_relations, parse_view_text
from tallyvec.warehouse.relations import Relation

ViewMetadata = dict[str, Any]
"""The metadata of any view. `job/metadata.py` has the types of particular views."""
_METADATA_COMMENT = re.compile(r"select /\* tallyvec (\{.*?\}) \*/")


def list_view_metadata(spark: SparkSession, schema: str, *patterns: str) -> dict[str, ViewMetadata | None]:
    """Return the metadata of the relations in `schema` that match `patterns`; None if tallyvec did not create one."""
    return {
        name: parse_view_metadata(description)
        for name, description in describe_relations(spark, schema, *patterns).items()
    }


def parse_view_metadata(description: str) -> ViewMetadata | None:
    """Return the metadata in the metastore's `description` of a view, or None if it has none."""
    match = _METADATA_COMMENT.match(parse_view_text(description))
    if not match:
        return None
    metadata: ViewMetadata = json.loads(match[1])
    if metadata.get("data"):
        # dbt writes this name according to the project's `quoting`.
        metadata["data"] = str(Relation.parse(metadata["data"]))
    return metadata


def read_views_metadata(spark: SparkSession, *relations: str) -> dict[str, ViewMetadata]:
    """Return the metadata of those `relations` that exist. Raise if tallyvec did not create one of them."""
    names_by_schema: dict[str, dict[str, str]] = defaultdict(dict)
    for name in relations:
        relation = Relation.parse(name)
        names_by_schema[relation.schema][relation.identifier] = name
    metadata_by_name = {}
    for schema, names in names_by_schema.items():
        for identifier, metadata in list_view_metadata(spark, schema, *names).items():
            if metadata is None:
                raise TallyvecError(
                    f"`{schema}.{identifier}` exists, and tallyvec did not make it. It is untouched. Rename or drop it."
                )
            metadata_by_name[names[identifier]] = metadata
    return metadata_by_name


def read_view_metadata(spark: SparkSession, relation: str) -> ViewMetadata | None:
    """Return the metadata of `relation`, or None if it does not exist. Raise if tallyvec did not create it."""
    return read_views_metadata(spark, relation).get(relation)


def build_view_query(metadata: Mapping[str, object], select: str) -> str:
    """Return a query that carries `metadata`. `select` is the query's text after the keyword `select`."""
    # With `*` and `$` escaped, no value can end the comment, nest another or be substituted by Spark.
    text = re.sub(r"[*$]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(metadata))
    return f"select /* tallyvec {text} */ {select}"


def switch_view(
    spark: SparkSession, relation: str, metadata: Mapping[str, object], select: str = "1 as one", *, exists: bool
) -> None:
    """Define the view `relation` as `build_view_query(metadata, select)`. If it `exists`, alter it."""
    # `create or replace view` drops the view first, while `alter view` is atomic.
    spark.sql(f"{'alter' if exists else 'create'} view {relation} as {build_view_query(metadata, select)}")


def drop_views(spark: SparkSession, relations: Iterable[str]) -> None:
    """Drop those of the views `relations` that exist."""
    for relation in relations:
        spark.sql(f"drop view if exists {relation}")
