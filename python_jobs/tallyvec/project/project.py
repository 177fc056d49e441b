"""A dbt project as dbt resolves it: its target, its nodes and the configurations of its feature sets."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from dotenv import find_dotenv, load_dotenv

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.config.parsing import parse_config
from tallyvec.dbt_files import find_project_root, read_yaml
from tallyvec.engine.jvm import LOOPBACK
from tallyvec.errors import TallyvecError, parse_dbt_exception, parse_dbt_failures
from tallyvec.internals import dbt
from tallyvec.project.conflicts import check_unique_relations
from tallyvec.project.nodes import Node, describe_nodes
from tallyvec.project.parse_cache import ParseCache, SearchPaths
from tallyvec.project.profile import Target, override_target, read_target

# Jinja whose result can change while the files stay the same. Of dbt's `modules`, only `re` is deterministic.
_CLOCK_EXPRESSION = re.compile(rb"\{[{%][^}]*(modules\.(?!re\.)|run_started_at|invocation_id)")


@dataclass(frozen=True)
class _ParseResult:
    manifest: Any
    search_paths: SearchPaths
    start_time_ns: int


class Project:
    """The dbt project in `project_dir`. The parameters are dbt's options, and `variables` is the YAML of `--vars`.

    dbt is imported only when it must parse or build the project.
    """

    def __init__(
        self,
        project_dir: str | Path | None = None,
        profiles_dir: str | Path | None = None,
        target: str | None = None,
        variables: str = "",
    ) -> None:
        # As dbt does. The shell's variables take precedence.
        load_dotenv(find_dotenv(usecwd=True))
        self.root = _resolve_root(project_dir)
        # With --project-dir, dbt itself would not find this one, and the project would build in another schema.
        load_dotenv(self.root / ".env")
        self._profiles_dir = _resolve_profiles_dir(profiles_dir, self.root)
        self._target = target or _get_dbt_variable("TARGET")
        self._variables = variables or "{}"
        self.engine_port: int | None = None
        """Where dbt finds the embedded engine, if that is not the profile's port."""

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The vars that `--vars` gives."""
        try:
            return dict(yaml.safe_load(self._variables))
        except (yaml.YAMLError, TypeError, ValueError):
            raise TallyvecError("--vars must be a YAML mapping, such as '{tallyvec_as_of: 2026-01-01}'.") from None

    @cached_property
    def profile(self) -> Any:
        """dbt's profile object for the target, with its credentials."""
        return dbt.load_profile(self.root, self._profiles_dir, self.variables, self.target.name)

    @cached_property
    def target(self) -> Target:
        """The selected target, read without dbt."""
        profile_name = read_project_file(self.root).get("profile", "")
        return read_target(self._profiles_dir / "profiles.yml", profile_name, self._target, self.variables)

    @property
    def manifest(self) -> Any:
        """dbt's manifest, which is parsed on first use."""
        return self._parse_result.manifest

    def parse(self) -> None:
        """Parse the project now, unless it has been parsed, so that a later `run_dbt` need not wait for that."""
        _ = self._parse_result

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The models, sources and tests, by dbt's id. Raises if two of them would overwrite each other."""
        fields_by_id = self._cached_nodes
        if fields_by_id is None or self._is_parsed:
            # The round trip gives the values the types that they have when they come from the cache.
            fields_by_id = json.loads(json.dumps(describe_nodes(self.manifest), default=str))
            if not self.reads_clock:
                self._parse_cache.save(fields_by_id, self._parse_result.search_paths, self._parse_result.start_time_ns)
        nodes = {node_id: Node(**fields) for node_id, fields in fields_by_id.items()}
        check_unique_relations(nodes)
        return nodes

    def get_cached_nodes(self) -> dict[str, Node] | None:
        """Return `nodes` if they are cached, and None if they need a parse by dbt."""
        return None if self._cached_nodes is None else self.nodes

    @cached_property
    def model_ids_by_set(self) -> dict[str, dict[str, str]]:
        """The ids of each feature set's dbt models, by set name and then by table, such as `collected`."""
        model_ids: dict[str, dict[str, str]] = {}
        for node_id, node in self.nodes.items():
            if node.kind == "model" and node.meta:
                model_ids.setdefault(node.meta["set"], {})[node.meta["table"]] = node_id
        return model_ids

    def get_table_names(self, set_name: str) -> dict[str, str]:
        """Return the `schema.table` name of each dbt model of the set `set_name`, by table."""
        if set_name not in self.configs:
            raise TallyvecError(
                f"The project has no model `{set_name}__settings`. Its sets are: {', '.join(self.configs) or 'none'}."
            )
        return {table: str(self.nodes[node_id].relation) for table, node_id in self.model_ids_by_set[set_name].items()}

    def get_schema(self, set_name: str) -> str:
        """Return the schema that holds the `__settings` table of the set `set_name`, and the job's tables."""
        return self.get_table_names(set_name)["settings"].rpartition(".")[0]

    @cached_property
    def configs(self) -> dict[str, FeatureSetConfig]:
        """Each set's configuration as dbt would build it now, validated and with its defaults, by set name."""
        model_metas = [node.meta for node in self.nodes.values() if node.kind == "model" and node.meta]
        return {meta["set"]: parse_config(meta["settings"]) for meta in model_metas if "settings" in meta}

    @cached_property
    def reads_clock(self) -> bool:
        """Whether a var or a property can change with no change to a file, as a path with today's date would."""
        if not self._is_parsed and self._cached_nodes is not None:
            # The nodes of a project that reads the clock are never cached.
            return False
        files = [*self._parse_result.search_paths.list_files(), self._profiles_dir / "profiles.yml"]
        texts = [file.read_bytes() for file in files if file.suffix.lower() in (".yml", ".yaml") and file.exists()]
        return any(_CLOCK_EXPRESSION.search(text) for text in [*texts, self._variables.encode()])

    def run_dbt(self, *arguments: str, on_result: Callable[[str, str], None] | None = None) -> Any:
        """Run the dbt command `arguments` in this process, and return its result. Its log is logs/dbt.log.

        All commands share one parse of the project. `on_result` is called with the id and the status of each node as
        it finishes. Raises `ConfigError` if the macros reject a configuration, and `BuildError` if a node fails.
        """
        options = ["--project-dir", str(self.root), "--vars", self._variables, "--target", self.target.name]
        options += ["--log-level", "none", "--log-level-file", "debug"]
        options += ["--no-write-json", "--no-send-anonymous-usage-stats"]
        manifest = None if arguments[0] == "parse" else self.manifest
        with ExitStack() as stack:
            profiles_dir = self._profiles_dir
            # A parse opens no connection, and another port would invalidate dbt's partial parse.
            if manifest:
                overrides = stack.enter_context(self._route_connections())
                profiles_dir = stack.enter_context(override_target(self.target, overrides))
            outcome = dbt.invoke_dbt([*arguments, *options, "--profiles-dir", str(profiles_dir)], manifest, on_result)
        if outcome.exception:
            raise parse_dbt_exception(outcome.exception)
        if not outcome.success:
            failures = [result for result in outcome.result or [] if result.status in ("error", "fail")]
            raise parse_dbt_failures({failure.node.name: failure.message for failure in failures})
        return outcome.result

    def _route_connections(self) -> AbstractContextManager[dict[str, Any]]:
        """Return a context that yields the profile keys which point dbt at the engine, or at a verified TLS tunnel."""
        if self.target.is_local:
            return nullcontext({"host": LOOPBACK, "port": self.engine_port or self.target.port})
        from tallyvec.project.tls import protect_password

        return protect_password(self.profile.credentials)

    @property
    def _is_parsed(self) -> bool:
        return "_parse_result" in vars(self)

    @cached_property
    def _parse_result(self) -> _ParseResult:
        start_time_ns = time.time_ns()
        manifest = self.run_dbt("parse")
        return _ParseResult(manifest, SearchPaths(**dbt.get_search_paths(manifest)), start_time_ns)

    @cached_property
    def _parse_cache(self) -> ParseCache:
        (self.root / ".tallyvec").mkdir(0o700, exist_ok=True)
        return ParseCache(self.root, self._profiles_dir / "profiles.yml", [self._target, self._variables])

    @cached_property
    def _cached_nodes(self) -> dict[str, Any] | None:
        return self._parse_cache.load()


def read_project_file(root: Path) -> dict[str, Any]:
    """Return the dbt_project.yml in `root`, with its Jinja unrendered."""
    return read_yaml(root / "dbt_project.yml")


def find_vars_file(root: Path) -> Path:
    """Return the file that holds the vars of the project in `root`. dbt forbids them in both of its two files."""
    vars_file = root / "vars.yml"
    if vars_file.exists() and not read_project_file(root).get("vars"):
        return vars_file
    return root / "dbt_project.yml"


def _resolve_root(project_dir: str | Path | None) -> Path:
    """Return the project's root directory. Its ancestors are searched too, unless `project_dir` is given."""
    start = Path(project_dir or _get_dbt_variable("PROJECT_DIR") or ".").resolve()
    root = find_project_root(start)
    if not root or (project_dir and root != start):
        raise TallyvecError(
            f"{start} has no dbt_project.yml. Change to a project's directory or name it as the project-dir, "
            "or create a project with `tallyvec init`."
        )
    return root


def _resolve_profiles_dir(profiles_dir: str | Path | None, root: Path) -> Path:
    candidates = [root, root / "profiles", Path.cwd()]
    default = next((directory for directory in candidates if (directory / "profiles.yml").exists()), None)
    return Path(profiles_dir or _get_dbt_variable("PROFILES_DIR") or default or Path.home() / ".dbt").resolve()


def _get_dbt_variable(name: str) -> str | None:
    """Return the environment variable for the dbt option `name`, under either prefix that dbt accepts."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")
