"""Records what `tallyvec run` has built, so that it can skip a step whose inputs are provably unchanged.

A step is a dbt node, or the job of a feature set. Its cache key is a hash of its definition, of its parents' keys, and
of the metastore's description of its relation. So the key changes when another program, such as plain dbt, rebuilds or
drops that relation or an upstream one. A step that is not cacheable has the key None, as has every step after it.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import tallyvec
from tallyvec.dbt_files import write_atomically
from tallyvec.internals.hive import describe_relations
from tallyvec.job.publish import OUTPUT_TABLES, get_published_view
from tallyvec.job.summary import JobResult
from tallyvec.project.nodes import Node, find_reachable, hash_json, map_parent_ids
from tallyvec.project.project import Project
from tallyvec.warehouse import store, views

# With these environment variables, dbt builds from only some rows, or from another target's tables.
_DBT_INPUT_VARIABLE = re.compile(r"DBT_\w*(EMPTY|SAMPLE|DEFER|STATE|EVENT_TIME)")


class BuildCache:
    """The cache keys of the steps of `project`. With `full_refresh` every step is stale, but is still recorded."""

    def __init__(self, project: Project, spark: SparkSession, full_refresh: bool) -> None:
        self._project = project
        self._spark = spark
        self._nodes = project.nodes
        self._parent_ids = map_parent_ids(self._nodes)
        self._path = project.root / ".tallyvec/built.json"
        self._allows_reuse = not full_refresh and not project.reads_clock
        self._set_names_by_output = {f"{name}__{table}": name for name in project.configs for table in OUTPUT_TABLES}
        self._relation_hashes: dict[str, str | None] = {}
        """A hash of each relation's description, or None if the relation or its data is missing.

        It is read before the steps that read the relation run, so that the next run detects a change during this one.
        """

    def find_stale_nodes(self, node_ids: Collection[str]) -> set[str]:
        """Return the models and tests among `node_ids` that dbt must build."""
        self._relation_hashes = {}
        keys = self._compute_node_keys(node_ids)
        entries = self._read_reusable_entries()
        step_ids = [node_id for node_id in node_ids if _is_built_by_dbt(self._nodes[node_id])]
        stale_ids = {
            node_id
            for node_id in step_ids
            if not keys[node_id] or entries.get(self._get_entry_name(node_id)) != keys[node_id]
        }
        # Rebuilding a step changes the keys of all its descendants.
        while True:
            child_ids = {node_id for node_id in node_ids if not stale_ids.isdisjoint(self._parent_ids[node_id])}
            if child_ids <= stale_ids:
                break
            stale_ids |= child_ids
        self._invalidate_relations(self._nodes[node_id].relation for node_id in stale_ids)
        return stale_ids.intersection(step_ids)

    def record_nodes(self, statuses: Mapping[str, str]) -> None:
        """Record the nodes that dbt has finished with `statuses`. A test that warns stays stale, and so warns again."""
        keys = self._compute_node_keys(statuses)
        entries = {
            self._get_entry_name(node_id): keys[node_id] if status in ("success", "pass") else None
            for node_id, status in statuses.items()
        }
        self._update_entries(entries)

    def find_job_result(self, set_name: str, pinned_model_id: str | None) -> JobResult | None:
        """Return the result of the last job of `set_name`, if a job with `pinned_model_id` would now give the same."""
        key = self._compute_job_key(set_name, pinned_model_id)
        entry = self._read_reusable_entries().get(self._get_entry_name(set_name)) or {}
        return JobResult.from_json(entry["result"]) if key and entry.get("key") == key else None

    def record_job_result(self, result: JobResult, pinned_model_id: str | None) -> None:
        """Record the `result` of a job that has just run with `pinned_model_id`."""
        self._invalidate_relations(self._list_job_relations(result.name))
        entry = {"key": self._compute_job_key(result.name, pinned_model_id), "result": result.to_json()}
        self._update_entries({self._get_entry_name(result.name): entry})

    def _list_job_relations(self, set_name: str) -> list[str]:
        """Return the relations that the job of `set_name` writes, and those that the project's sources name for it."""
        schema = self._project.get_schema(set_name)
        relations = [get_published_view(schema, set_name)]
        relations += [f"{schema}.{set_name}__{table}" for table in OUTPUT_TABLES]
        relations += [
            str(node.relation)
            for node in self._nodes.values()
            if node.kind == "source" and self._set_names_by_output.get(node.name) == set_name
        ]
        return relations

    def _compute_job_key(self, set_name: str, pinned_model_id: str | None) -> str | None:
        model_ids = self._project.model_ids_by_set[set_name]
        input_ids = [model_ids["collected"], model_ids["levels"]]
        output_relations = self._list_job_relations(set_name)
        input_keys = self._compute_node_keys(input_ids, output_relations)
        parts = [input_keys[node_id] for node_id in input_ids]
        parts += [self._relation_hashes[relation] for relation in output_relations]
        fit_where_functions = self._nodes[model_ids["settings"]].fit_where_functions
        if not all(parts) or fit_where_functions is None or not self._are_built_in(fit_where_functions):
            return None
        return hash_json([parts, self._project.configs[set_name].stored, pinned_model_id])

    def _compute_node_keys(
        self, node_ids: Iterable[str], extra_relations: Collection[str] = ()
    ) -> dict[str, str | None]:
        """Return the keys of `node_ids` and their ancestors. The same queries also hash `extra_relations`."""
        upstream_ids = find_reachable(node_ids, self._parent_ids) & self._nodes.keys()
        relations = {node_id: self._get_tracked_relation(self._nodes[node_id]) for node_id in upstream_ids}
        self._hash_relations({*extra_relations, *filter(None, relations.values())})
        keys: dict[str, str | None] = {}

        def compute_key(node_id: str) -> str | None:
            if node_id in self._nodes and node_id not in keys:
                node = self._nodes[node_id]
                relation = relations[node_id]
                parts = [compute_key(parent_id) for parent_id in node.parent_ids]
                parts.append(self._relation_hashes[relation] if relation else "none")
                is_cacheable = self._is_cacheable(node) and all(parts)
                keys[node_id] = hash_json([self._code_hash, node.definition_hash, parts]) if is_cacheable else None
            return keys.get(node_id)

        return {node_id: compute_key(node_id) for node_id in upstream_ids}

    def _is_cacheable(self, node: Node) -> bool:
        if node.kind == "source":
            # The view metadata of a file source or a job's output changes with its rows. No other source has any.
            return bool(node.meta) or node.name in self._set_names_by_output
        return node.definition_hash is not None and self._are_built_in(node.called_functions)

    def _get_tracked_relation(self, node: Node) -> str | None:
        """Return the relation whose description changes whenever the rows of `node` do, if there is one."""
        if node.kind != "source":
            return node.relation
        set_name = self._set_names_by_output.get(node.name)
        if set_name:
            return get_published_view(self._project.get_schema(set_name), set_name)
        return node.relation if node.meta else None

    def _invalidate_relations(self, relations: Iterable[str | None]) -> None:
        for relation in filter(None, relations):
            self._relation_hashes.pop(relation, None)

    def _hash_relations(self, relations: set[str]) -> None:
        """Add those of `relations` that `_relation_hashes` lacks, with one query for each schema."""
        new_relations = relations - self._relation_hashes.keys()
        tables_by_schema: dict[str, list[str]] = {}
        for relation in new_relations:
            schema, _, table = relation.rpartition(".")
            tables_by_schema.setdefault(schema, []).append(table)
        descriptions = {
            f"{schema}.{table}": description
            for schema, tables in tables_by_schema.items()
            for table, description in describe_relations(self._spark, schema, *tables).items()
        }

        # One of our views still exists after the table that holds its data has been dropped.
        data_tables = {
            relation: (views.parse_view_metadata(description) or {}).get("data")
            for relation, description in descriptions.items()
        }
        store_schemas = {table.partition(".")[0] for table in data_tables.values() if table}
        existing_tables = {table for schema in store_schemas for table in store.list_tables(self._spark, f"{schema}.")}

        self._relation_hashes |= dict.fromkeys(new_relations)
        for relation in new_relations & descriptions.keys():
            if data_tables[relation] is None or data_tables[relation] in existing_tables:
                self._relation_hashes[relation] = hash_json(descriptions[relation])

    def _are_built_in(self, functions: list[str]) -> bool:
        """Return whether none of `functions` is user-defined. Such a function can change, and can read any table."""
        # A name that ends with a dot is the qualifier of a function in a schema.
        return not any(name.endswith(".") or name in self._user_functions for name in functions)

    @cached_property
    def _user_functions(self) -> set[str]:
        return {row[0].rpartition(".")[2] for row in self._spark.sql("show user functions").collect()}

    @cached_property
    def _code_hash(self) -> str:
        """A hash of what can change any step's result: this package's source, Spark's version and dbt's variables."""
        source_files = sorted(Path(tallyvec.__file__).parent.rglob("*.py"))
        source_texts = [file.read_text(encoding="utf-8") for file in source_files]
        dbt_variables = sorted((name, value) for name, value in os.environ.items() if _DBT_INPUT_VARIABLE.match(name))
        return hash_json([self._spark.version, dbt_variables, *source_texts])

    def _get_entry_name(self, step: str) -> str:
        return f"{self._project.target.name} {self._project.target.schema} {step}"

    def _read_reusable_entries(self) -> dict[str, Any]:
        return self._read_entries() if self._allows_reuse else {}

    def _read_entries(self) -> dict[str, Any]:
        try:
            entries: dict[str, Any] = json.loads(self._path.read_text())
        except (FileNotFoundError, ValueError):
            return {}
        return entries

    def _update_entries(self, entries: dict[str, Any]) -> None:
        # If two runs write at once, the entries of one are lost, and its steps are built once more.
        write_atomically(self._path, json.dumps(self._read_entries() | entries))


def _is_built_by_dbt(node: Node) -> bool:
    """Return whether `node` is neither a source nor an ephemeral model."""
    return node.kind == "test" or (node.kind != "source" and node.relation is not None)
