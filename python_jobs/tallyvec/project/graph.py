"""Finds the nodes of a project that must be built before a feature set's job, and those that follow it."""

from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter

from tallyvec.errors import TallyvecError
from tallyvec.job.publish import OUTPUT_TABLES
from tallyvec.log import log
from tallyvec.project.nodes import BUILDABLE_KINDS, find_reachable, map_parent_ids
from tallyvec.project.project import Project


class Graph:
    """The dependencies between the nodes of `project`, which are identified by dbt's ids."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._nodes = project.nodes
        self._parent_ids = map_parent_ids(self._nodes)
        self._child_ids: dict[str, list[str]] = {}
        for node_id, parent_ids in self._parent_ids.items():
            for parent_id in parent_ids:
                self._child_ids.setdefault(parent_id, []).append(node_id)

    def get_model_ids(self, set_name: str) -> set[str]:
        """Return the dbt models of the set `set_name`."""
        return set(self._project.model_ids_by_set[set_name].values())

    def get_output_ids(self, set_name: str) -> set[str]:
        """Return the dbt sources that declare the tables which the job writes for the set `set_name`."""
        table_names = [f"{set_name}__{table}" for table in OUTPUT_TABLES]
        return {node_id for node_id, node in self._nodes.items() if node.kind == "source" and node.name in table_names}

    def find_upstream(self, node_ids: Iterable[str]) -> set[str]:
        """Return `node_ids`, their ancestors, and the tests that read only those.

        A test that also reads another node is omitted, since that node may not be built yet.
        """
        upstream_ids = find_reachable(node_ids, self._parent_ids) & self._nodes.keys()
        test_ids = {
            node_id
            for node_id, node in self._nodes.items()
            if node.kind == "test" and node.parent_ids and upstream_ids.issuperset(node.parent_ids)
        }
        return upstream_ids | test_ids

    def sort_sets(self, set_names: list[str]) -> list[str]:
        """Return `set_names` with each set after those whose vectors it reads, or whose model it is pinned to."""
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for set_name in set_names:
            upstream_ids = self.find_upstream(self.get_model_ids(set_name))
            pin = self._project.configs[set_name].pin
            pin_owner = pin.feature_set if pin and pin.feature_set != set_name else None
            predecessors = [name for name in set_names if name == pin_owner or upstream_ids & self.get_output_ids(name)]
            sorter.add(set_name, *predecessors)
        try:
            return list(sorter.static_order())
        except CycleError as error:
            # The cycle starts and ends with the same set.
            cycle = error.args[1][1:]
            raise TallyvecError(f"These sets depend on each other: {', '.join(cycle)}. Break the cycle.") from None

    def find_readers(self, set_names: list[str], is_published: Callable[[str], bool]) -> set[str]:
        """Return the output sources of the sets `set_names`, and the models downstream of them.

        The models of any other set are omitted, with their descendants. So are those that read the output of another
        set for whose name `is_published` returns False.
        """
        output_ids = {source_id for set_name in set_names for source_id in self.get_output_ids(set_name)}
        downstream_ids = find_reachable(output_ids, self._child_ids)
        model_ids = {node_id for node_id in downstream_ids if self._nodes[node_id].kind in BUILDABLE_KINDS}
        for other_set in self._project.model_ids_by_set.keys() - set(set_names):
            model_ids -= find_reachable(self.get_model_ids(other_set), self._child_ids)
            dependent_ids = model_ids & find_reachable(self.get_output_ids(other_set), self._child_ids)
            if dependent_ids and not is_published(other_set):
                log.info(f"Not building {', '.join(sorted(dependent_ids))} until `{other_set}` has run too")
                model_ids -= dependent_ids
        return output_ids | model_ids
