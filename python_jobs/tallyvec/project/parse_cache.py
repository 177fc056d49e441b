"""Keeps the result of dbt's parse until a file or a variable changes, since dbt takes seconds just to import."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tallyvec import __version__
from tallyvec.dbt_files import write_atomically

_SHELL_VARIABLES = ("_", "OLDPWD", "PWD", "SHLVL")


@dataclass(frozen=True)
class SearchPaths:
    """Where dbt looks for the files of a project and its packages."""

    project_roots: list[str]
    packages_directory: str
    resource_directories: list[str]

    def list_files(self) -> list[Path]:
        """Return a superset of the files that dbt reads, so that its rules for file names need no copy here."""
        files = sorted(Path(self.packages_directory).glob("*/dbt_project.yml"))
        for root in map(Path, self.project_roots):
            files += [*sorted(root.glob("*.y*ml")), root / ".dbtignore"]
        files += _walk_files(self.resource_directories)
        return [file for file in files if file.is_file()]


class ParseCache:
    """The parsed nodes of the project in `root`, for the profile in `profiles_file` and the dbt `options`."""

    def __init__(self, root: Path, profiles_file: Path, options: Iterable[str | None]) -> None:
        self._path = root / ".tallyvec/nodes.json"
        self._profiles_file = profiles_file
        self._options = [str(root), *options, __version__]

    def load(self) -> dict[str, Any] | None:
        """Return the saved nodes, or None if there are none or an input of the parse has changed."""
        saved = json.loads(self._path.read_text()) if self._path.exists() else {}
        if "search_paths" not in saved:
            return None
        change_times = self._read_change_times(SearchPaths(**saved["search_paths"]))
        return saved["nodes"] if saved["fingerprint"] == self._compute_fingerprint(change_times) else None

    def save(self, nodes: dict[str, Any], search_paths: SearchPaths, parse_start_ns: int) -> None:
        """Save `nodes`, unless a file under `search_paths` has changed since the time `parse_start_ns`."""
        change_times = self._read_change_times(search_paths)
        if max(change_times.values(), default=0) >= parse_start_ns:
            return
        fingerprint = self._compute_fingerprint(change_times)
        write_atomically(
            self._path, json.dumps({"fingerprint": fingerprint, "search_paths": asdict(search_paths), "nodes": nodes})
        )

    def _read_change_times(self, search_paths: SearchPaths) -> dict[str, int]:
        files = [*search_paths.list_files(), self._profiles_file]
        return {str(file): file.stat().st_ctime_ns for file in files if file.exists()}

    def _compute_fingerprint(self, change_times: dict[str, int]) -> str:
        environment = sorted((name, value) for name, value in os.environ.items() if name not in _SHELL_VARIABLES)
        return hashlib.sha256(repr((change_times, environment, self._options)).encode()).hexdigest()


def _walk_files(directories: Iterable[str]) -> Iterator[Path]:
    """Yield the files under `directories` in a stable order. Like dbt, follow no link to a subdirectory."""
    for start in directories:
        for directory, subdirectories, file_names in os.walk(start):
            subdirectories.sort()
            yield from (Path(directory, name) for name in sorted(file_names))
