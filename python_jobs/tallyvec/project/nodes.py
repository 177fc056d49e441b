"""A dbt project's models, sources and tests as plain data, which can be cached and read without importing dbt."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tallyvec.internals import dbt
from tallyvec.project import repeatable
from tallyvec.warehouse.relations import Relation

BUILDABLE_KINDS = ("model", "seed", "snapshot")
PINS_MACRO = "tallyvec_pins"
_REPEATABLE_MATERIALIZATIONS = ("view", "table", "ephemeral", "seed", "tallyvec_table", "tallyvec_view")
_DBT_GENERIC_TESTS = ("unique", "not_null", "accepted_values", "relationships")
_HOOK_KEYS = ("pre-hook", "post-hook", "sql_header")
_DYNAMIC_TEST_ARGUMENT = re.compile(r"\{[{%]|var\(|current_|now\(")


@dataclass(frozen=True)
class Node:
    """A model, seed, snapshot, source or test of a dbt project."""

    kind: str
    """dbt's resource type."""
    name: str
    path: str
    selector: str
    """The `--select` argument that matches exactly this node. Empty for a source."""
    parent_ids: list[str]
    relation: str | None
    """As `schema.table`. None for a test and for an ephemeral model."""
    definition_hash: str | None
    """A hash of all that determines the node's rows, besides its parents' rows. None if they are not repeatable."""
    called_functions: list[str] = field(default_factory=list)
    """The functions that the user's SQL in the node calls."""
    meta: dict[str, Any] | None = None
    """The node's `meta.tallyvec`: the set and the table of a model, or the file options of a source."""
    fit_where_functions: list[str] | None = None
    """For a set's `__settings`, the functions that `fit_where` calls. None if that condition is not repeatable."""
    materialized: str | None = None


def map_parent_ids(nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    """Return the edges from each of `nodes` to its parents, for `find_reachable`."""
    return {node_id: node.parent_ids for node_id, node in nodes.items()}


def find_reachable(start_ids: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    """Return `start_ids`, and all ids that can be reached from them along `edges`."""
    reached_ids: set[str] = set()
    pending_ids = list(start_ids)
    while pending_ids:
        node_id = pending_ids.pop()
        if node_id not in reached_ids:
            reached_ids.add(node_id)
            pending_ids += edges.get(node_id, [])
    return reached_ids


def hash_json(value: Any) -> str:
    """Return the SHA-256 digest of `value` as JSON. An object that JSON cannot represent is hashed by its `repr`."""
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()


def describe_nodes(manifest: Any) -> dict[str, dict[str, Any]]:
    """Return the fields of a `Node` for each source, buildable node and test in dbt's `manifest`, by dbt's id."""
    parent_ids = dbt.build_parent_map(manifest)
    macros = [macro.macro_sql for _, macro in sorted(manifest.macros.items()) if macro.name != PINS_MACRO]
    macros_hash = hash_json(macros)
    settings_inputs = _list_settings_inputs(manifest)
    # A hook of the whole project can change any table before the build.
    has_start_hook = any("on-run-start" in node.tags for node in manifest.nodes.values())

    nodes = {source_id: _describe_source(source) for source_id, source in manifest.sources.items()}
    for node_id, node in manifest.nodes.items():
        kind = str(node.resource_type)
        if kind not in (*BUILDABLE_KINDS, "test"):
            continue
        meta = node.config.meta.get("tallyvec") if kind == "model" else None
        sql = None if has_start_hook else _extract_user_sql(node)
        definition = [macros_hash, *_list_definition_parts(node)]
        if meta and meta["table"] == "settings":
            definition.append(settings_inputs)
        nodes[node_id] = Node(
            kind=kind,
            name=node.name,
            path=node.original_file_path,
            selector=_build_selector(node.fqn),
            parent_ids=parent_ids[node_id],
            relation=None if kind == "test" or node.is_ephemeral else _get_relation_name(node),
            definition_hash=None if sql is None else hash_json(definition),
            called_functions=repeatable.find_called_functions(sql or ""),
            meta=meta,
            fit_where_functions=_find_fit_where_functions(meta),
            materialized=node.config.materialized,
        )
    return {node_id: vars(node) for node_id, node in nodes.items()}


def _describe_source(source: Any) -> Node:
    return Node(
        kind="source",
        name=source.name,
        path=source.original_file_path,
        selector="",
        parent_ids=[],
        relation=_get_relation_name(source),
        definition_hash="",
        meta=(source.config.meta or source.meta).get("tallyvec"),
    )


def _list_definition_parts(node: Any) -> list[Any]:
    """Return the attributes of dbt's `node` that determine its rows, its comments and its constraints."""
    return [
        node.raw_code,
        node.checksum.checksum,
        node.config.to_dict(),
        node.description,
        {name: column.to_dict() for name, column in node.columns.items()},
        getattr(node, "test_metadata", None),
        getattr(node, "constraints", None),
    ]


def _list_settings_inputs(manifest: Any) -> list[tuple[str, str, str]]:
    """Return what a `__settings` model reads from `manifest`: where sources and other sets are, and the pinned ids."""
    inputs = [(source.name, source.schema, source.identifier) for source in manifest.sources.values()]
    inputs += [(node.name, node.schema, "") for node in manifest.nodes.values() if node.name.endswith("__settings")]
    inputs += [(macro.name, macro.macro_sql, "") for macro in manifest.macros.values() if macro.name == PINS_MACRO]
    return sorted(inputs)


def _find_fit_where_functions(meta: dict[str, Any] | None) -> list[str] | None:
    if not meta or "settings" not in meta:
        return None
    condition = meta["settings"]["fit_where"]
    sql = repeatable.extract_repeatable_sql(f"select {condition}") if condition else ""
    return None if sql is None else repeatable.find_called_functions(sql)


def _get_relation_name(node: Any) -> str:
    """Return the name of the relation of dbt's `node` in the one spelling that all names of that relation share."""
    return str(Relation.parse(f"{node.schema}.{node.identifier}"))


def _extract_user_sql(node: Any) -> str | None:
    """Return the SQL that the user wrote in dbt's `node`, or None if the same parents may give it other rows."""
    config = node.config.to_dict()
    if node.resource_type == "test":
        generic_test = getattr(node, "test_metadata", None)
        if not generic_test:
            return repeatable.extract_repeatable_sql(node.raw_code)
        return "" if _is_repeatable_test(generic_test) and not config.get("where") else None
    if config["materialized"] not in _REPEATABLE_MATERIALIZATIONS or any(config.get(key) for key in _HOOK_KEYS):
        return None
    if node.resource_type == "seed":
        # dbt does not hash a large seed.
        return "" if node.checksum.name == "sha256" else None
    return repeatable.extract_repeatable_sql(node.raw_code) if node.language == "sql" else None


def _is_repeatable_test(generic_test: Any) -> bool:
    """Return whether `generic_test` is one of dbt's or of this package, and has only constant arguments."""
    is_dbt_test = not generic_test.namespace and generic_test.name in _DBT_GENERIC_TESTS
    if not is_dbt_test and generic_test.namespace != "tallyvec":
        return False
    arguments = {name: value for name, value in generic_test.kwargs.items() if name != "model"}
    return not _DYNAMIC_TEST_ARGUMENT.search(str(arguments))


def _build_selector(fqn: list[str]) -> str:
    """Return the selector for the node whose fully qualified name has the parts `fqn`."""
    # dbt has no escape for the spaces, commas, plus signs and brackets of its syntax, but `?` matches any of them.
    pattern = ".".join(re.sub(r"[^\w-]", "?", part) for part in fqn)
    # Without a wildcard at its start, dbt would also select the models in a directory of the same name.
    return f"fqn:[{pattern[0]}]{pattern[1:]}"
