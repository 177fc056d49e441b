"""Estimates whether a project has few rows, before dbt or the engine has started."""

import math

from tallyvec.project.nodes import Node
from tallyvec.project.project import Project

MAX_SMALL_PROJECT_BYTES = 500_000
_ROW_GENERATING_FUNCTIONS = {"range", "sequence", "array_repeat"}


def is_small_project(project: Project) -> bool:
    """Return whether all rows of `project` come from single files of at most `MAX_SMALL_PROJECT_BYTES` in total.

    It uses only the cached nodes, so it returns False for a project that has changed since the last command.
    """
    nodes = project.get_cached_nodes()
    if nodes is None or any(_may_have_other_rows(node) for node in nodes.values()):
        return False
    parent_ids = {parent_id for node in nodes.values() for parent_id in node.parent_ids}
    used_sources = [node for node_id, node in nodes.items() if node.kind == "source" and node_id in parent_ids]
    return sum(_get_source_bytes(project, source) for source in used_sources) <= MAX_SMALL_PROJECT_BYTES


def _may_have_other_rows(node: Node) -> bool:
    """Return whether `node` may read or generate rows that do not come from its parents."""
    return node.definition_hash is None or not _ROW_GENERATING_FUNCTIONS.isdisjoint(node.called_functions)


def _get_source_bytes(project: Project, source: Node) -> float:
    """Return the size of the file behind `source`, or infinity if it is not backed by one file of `project`."""
    file_spec = source.meta if isinstance(source.meta, dict) else {}
    path = project.root / str(file_spec.get("path", ""))
    if file_spec.get("package") or not path.is_file():
        return math.inf
    return path.stat().st_size
