"""Removes everything that is stored for a set."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from pyspark.sql import SparkSession

from tallyvec.config.feature_set import FeatureSetConfig, SourceReference
from tallyvec.errors import TallyvecError
from tallyvec.job.publish import get_published_view
from tallyvec.job.read import read_config
from tallyvec.warehouse import store, views
from tallyvec.warehouse.lock import Lock
from tallyvec.warehouse.relations import Relation

_DBT_TABLES_PATTERN = (
    "collected|levels|audit|entity_labels|entity_levels|level_labels|entity_profiles|column_scores|numeric_stats"
)


def drop_set(
    spark: SparkSession,
    schema: str,
    name: str,
    other_schemas: Collection[str],
    declared_sources: Mapping[str, Relation],
    is_shared: Callable[[str, Relation], bool],
) -> list[str]:
    """Drop the set `name` in `schema`, and return the dropped relations. Only tallyvec's own are touched.

    `other_schemas` may also hold the set's views. The loaded rows of each file source that the set reads are dropped
    too, unless `is_shared(source_name, relation)`. A source's name is `<source>.<table>`, and `declared_sources` maps
    it to its relation for sets whose views do not record that.
    """
    set_schemas = {schema, *other_schemas}
    output_schemas: set[str] = set()
    source_names: list[str] = []
    with suppress(TallyvecError):
        config = read_config(spark, schema, name)
        set_schemas |= {Relation.parse(view).schema for view in config.tables.values()}
        # A source can name the schema of another target, where only the views of this target's results are the set's.
        output_schemas = {Relation.parse(view).schema for view in config.output_sources.values()}
        source_names = _list_source_names(config)

    set_views: dict[str, views.ViewMetadata] = {}
    for view_schema in sorted(set_schemas | output_schemas):
        for identifier, metadata in views.list_view_metadata(spark, view_schema, "*").items():
            if not metadata:
                continue
            is_dbt_view = view_schema in set_schemas and metadata.get("set") == name
            if is_dbt_view or metadata.get("reads") == get_published_view(schema, name):
                set_views[f"{view_schema}.{identifier}"] = metadata

    sources = {
        source: declared_sources.get(source) or Relation.parse(f"{schema}.{source.rpartition('.')[2]}")
        for source in source_names
    }
    for metadata in set_views.values():
        sources |= {source: Relation.parse(view) for source, view in metadata.get("sources", {}).items()}
    unshared = [relation for source, relation in sources.items() if not is_shared(source, relation)]
    file_views = _read_file_views(spark, unshared)

    data_tables = [metadata["data"] for metadata in (file_views | set_views).values() if "data" in metadata]
    data_prefixes = {parsed.prefix for parsed in map(store.parse_versioned_name, data_tables) if parsed}
    internal_views, tables = _find_stored_relations(spark, schema, name, set_schemas, data_prefixes)
    # An interrupted drop finds the rest through the remaining views, so the sources go first and `__settings` last.
    public_views = [*file_views, *sorted(set_views, key=lambda view: set_views[view].get("table") == "settings")]
    if not (internal_views or tables or public_views):
        return []
    with Lock(spark, schema, name):
        # A table goes before the view that locates it, but a model or a publication must not outlive its table.
        views.drop_views(spark, internal_views)
        store.drop_tables(spark, tables)
        views.drop_views(spark, public_views)
        for prefix in {store.get_table_prefix(schema, name), *(f"{data_prefix}__" for data_prefix in data_prefixes)}:
            store.delete_orphan_directories(spark, prefix)
    return internal_views + tables + public_views


def _list_source_names(config: FeatureSetConfig) -> list[str]:
    """Return the `<source>.<table>` of each dbt source that the set with `config` reads directly."""
    references = [input_config.reference for input_config in config.inputs.values()]
    references += [lookup.reference for lookup in config.names]
    return [
        f"{reference.source}.{reference.table}" for reference in references if isinstance(reference, SourceReference)
    ]


def _read_file_views(spark: SparkSession, relations: Collection[Relation]) -> dict[str, views.ViewMetadata]:
    """Return the metadata of those `relations` that the file loader created."""
    file_views = {}
    for relation in relations:
        # The loader writes only to the default catalog, and another catalog may not support the listing.
        if len(relation.namespace) == 1 and re.fullmatch(r"\w+", relation.identifier):
            metadata = views.list_view_metadata(spark, relation.schema, relation.identifier).get(relation.identifier)
            if metadata and "files" in metadata:
                file_views[str(relation)] = metadata
    return file_views


def _find_stored_relations(
    spark: SparkSession, schema: str, name: str, set_schemas: Collection[str], data_prefixes: Collection[Relation]
) -> tuple[list[str], list[str]]:
    """Return the views and the tables of the set `name` in all stores, with every version of `data_prefixes`."""
    job_prefix = re.escape(store.get_table_prefix(schema, name))
    store_schemas = {store.get_store_schema(set_schema) for set_schema in set_schemas}
    patterns = [rf"{job_prefix}(vectors|positions|model_\d+)"]
    patterns += [rf"{re.escape(store_schema)}\.{name}__({_DBT_TABLES_PATTERN})" for store_schema in store_schemas]
    patterns += [re.escape(str(prefix)) for prefix in data_prefixes]

    names = []
    for store_schema in sorted(store_schemas | {prefix.schema for prefix in data_prefixes}):
        if spark.catalog.databaseExists(store_schema):
            names += store.list_tables(spark, f"{store_schema}.")
    internal_views = [view for view in names if re.fullmatch(rf"{job_prefix}(published|model_\d+)", view)]
    tables = [table for table in names if re.fullmatch(f"({'|'.join(patterns)}){store.RUN_SUFFIX_PATTERN}", table)]
    return internal_views, tables
