"""Drops a feature set, except for what the rest of its project still uses."""

from collections.abc import Collection

from pyspark.sql import SparkSession

from tallyvec.errors import TallyvecError
from tallyvec.job.catalog import find_models_in_use
from tallyvec.job.drop import drop_set
from tallyvec.project.conflicts import get_qualified_name
from tallyvec.project.pins import find_model_users
from tallyvec.project.project import Project
from tallyvec.warehouse.relations import Relation
from tallyvec.warehouse.sql import validate_name


def drop_feature_set(project: Project, spark: SparkSession, set_name: str, schema: str | None = None) -> list[str]:
    """Drop the tables, views and models of the set `set_name`, and return the dropped relations.

    `project` need not declare the set. `schema` defaults to the set's schema if it does, and otherwise to the target's.
    Raises if another set uses one of the models, or if there is nothing to drop.
    """
    set_name = validate_name(set_name, "feature set")
    table_names = project.get_table_names(set_name) if set_name in project.configs else {}
    default_schema = project.get_schema(set_name) if table_names else project.target.schema
    schema = validate_name(schema or default_schema, "schema")
    _check_models_unused(project, spark, set_name, schema)

    set_model_ids = project.model_ids_by_set.get(set_name, {}).values()
    shared_ids = {
        parent_id
        for node_id, node in project.nodes.items()
        if node_id not in set_model_ids and node.kind != "test"
        for parent_id in node.parent_ids
    }
    source_relations = _get_source_relations(project, project.nodes)
    shared_sources = _get_source_relations(project, shared_ids)

    def is_shared(source_name: str, relation: Relation) -> bool:
        return source_name in shared_sources or relation in shared_sources.values()

    other_schemas = [Relation.parse(table_name).schema for table_name in table_names.values()]
    if schema != default_schema.lower():
        # The project's relations are those of another target.
        other_schemas = []
        source_relations = {}
    dropped_relations = drop_set(spark, schema, set_name, other_schemas, source_relations, is_shared)
    if not dropped_relations:
        raise TallyvecError(f"The schema `{schema}` holds nothing of `{set_name}`. Check the name, or give --schema.")
    return dropped_relations


def _check_models_unused(project: Project, spark: SparkSession, set_name: str, schema: str) -> None:
    """Raise if another set of `project` uses a model of the set `set_name`."""
    other_users = {name: user for name, user in find_model_users(project, set_name).items() if name != set_name}
    reasons = list(find_models_in_use(spark, schema, set_name, other_users).values())
    if reasons:
        raise TallyvecError(f"Nothing was dropped. {reasons[0]}")


def _get_source_relations(project: Project, node_ids: Collection[str]) -> dict[str, Relation]:
    """Return the relation of each source among `node_ids`, keyed by `<source>.<table>`."""
    return {
        get_qualified_name(node_id): Relation.parse(str(node.relation))
        for node_id, node in project.nodes.items()
        if node.kind == "source" and node_id in node_ids
    }
