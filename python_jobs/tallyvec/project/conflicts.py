"""Finds nodes that would overwrite each other. dbt does not check sources, and compares names as text."""

from collections.abc import Mapping

from tallyvec.errors import TallyvecError
from tallyvec.project.nodes import Node, find_reachable, map_parent_ids


def check_unique_relations(nodes: Mapping[str, Node]) -> None:
    """Raise if two of `nodes`, which are keyed by dbt's id, write one relation, or a model overwrites its own source.

    A source without files writes nothing, so it may name another node's relation. Two file sources with the same
    options load the same rows, so they may share one.
    """
    writer_ids: dict[str, str] = {}
    for node_id, node in nodes.items():
        if not node.relation or (node.kind == "source" and not node.meta):
            continue
        other_id = writer_ids.setdefault(node.relation, node_id)
        is_same_load = node.kind == nodes[other_id].kind == "source" and node.meta == nodes[other_id].meta
        if other_id != node_id and not is_same_load:
            raise _build_conflict_error(nodes, other_id, node_id)

    parent_ids = map_parent_ids(nodes)
    for source_id, source in nodes.items():
        writer_id = writer_ids.get(source.relation or "")
        if source.kind != "source" or not writer_id:
            continue
        # An incremental model keeps its table, and may read it through a source.
        if nodes[writer_id].materialized == "incremental":
            continue
        if source_id in find_reachable(nodes[writer_id].parent_ids, parent_ids):
            raise _build_conflict_error(nodes, source_id, writer_id)


def _build_conflict_error(nodes: Mapping[str, Node], first_id: str, second_id: str) -> TallyvecError:
    first, second = (
        f"{nodes[node_id].kind} `{get_qualified_name(node_id)}` ({nodes[node_id].path})"
        for node_id in (first_id, second_id)
    )
    return TallyvecError(
        f"The {first} and the {second} are both the relation `{nodes[first_id].relation}`, so one would overwrite the "
        "other. Nothing was changed. Rename one, or give the source another `identifier` or `schema`, or the model "
        "an `alias`."
    )


def get_qualified_name(node_id: str) -> str:
    """Return dbt's `node_id` without its resource type and package: `<source>.<table>` for a source."""
    return node_id.split(".", 2)[2]
