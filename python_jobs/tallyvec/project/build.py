"""Runs `dbt build` on a background thread, so that the caller can continue once some of the nodes are built."""

import threading
from collections.abc import Collection

from tallyvec.errors import BuildError
from tallyvec.project.project import Project

_BUILT_STATUSES = ("success", "pass", "warn")


class Build:
    """Starts to build exactly the nodes `node_ids` of `project`. The build fails if dbt skips one of them."""

    def __init__(self, project: Project, node_ids: Collection[str]) -> None:
        self._project = project
        self.nodes = {node_id: project.nodes[node_id] for node_id in sorted(node_ids)}
        self.statuses: dict[str, str] = {}
        """dbt's status of each node that has finished, by id."""
        self.is_finished = not node_ids
        self._state_changed = threading.Condition()
        self._error: Exception | None = None
        if node_ids:
            threading.Thread(target=self._run_dbt, daemon=True).start()

    def wait(self, node_ids: Collection[str] | None = None) -> None:
        """Wait until those of `node_ids` that are in this build are built, or with None until the build finishes.

        If one of them fails, wait until the build finishes, and raise dbt's error.
        """

        def are_nodes_built() -> bool:
            if node_ids is None:
                return False
            return all(self.statuses.get(node_id) in _BUILT_STATUSES for node_id in node_ids if node_id in self.nodes)

        with self._state_changed:
            self._state_changed.wait_for(lambda: self.is_finished or are_nodes_built())
        if self._error and not are_nodes_built():
            raise self._error

    def _run_dbt(self) -> None:
        try:
            selectors = [node.selector for node in self.nodes.values()]
            arguments = ["build", "--select", *selectors, "--indirect-selection", "empty"]
            self._project.run_dbt(*arguments, on_result=self._record_status)
            self._check_nothing_skipped()
        except Exception as error:
            self._error = error
        finally:
            with self._state_changed:
                self.is_finished = True
                self._state_changed.notify_all()

    def _record_status(self, node_id: str, status: str) -> None:
        with self._state_changed:
            self.statuses[node_id] = status
            self._state_changed.notify_all()

    def _check_nothing_skipped(self) -> None:
        paths = [node.path for node_id, node in self.nodes.items() if self.statuses.get(node_id) in (None, "skipped")]
        if paths:
            raise BuildError(
                f"dbt did not build {', '.join(dict.fromkeys(paths))}, so the tables downstream would be stale. Unset "
                "any variable that narrows its selection, such as DBT_RESOURCE_TYPES; logs/dbt.log shows the selection."
            )
