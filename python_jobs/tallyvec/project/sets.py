"""Reads the feature sets that a project declares, and checks that each has the dbt models that it needs."""

from typing import Any

from tallyvec.dbt_files import read_yaml
from tallyvec.errors import TallyvecError
from tallyvec.log import log
from tallyvec.project.project import Project, find_vars_file, read_project_file

SETS_VAR = "tallyvec_feature_sets"
JOB_INPUTS = ("collected", "levels", "settings")
LABEL_TABLES = ("entity_labels", "level_labels")


def read_raw_configs(project: Project) -> dict[str, Any]:
    """Return each set's configuration as written in `project`, by name. `Project.configs` has the validated form."""
    variables = read_yaml(find_vars_file(project.root)).get("vars") or {}
    # As in dbt, vars under the project's name override the global ones, and --vars overrides both.
    project_variables = variables.get(read_project_file(project.root).get("name"))
    if isinstance(project_variables, dict):
        variables = variables | project_variables
    raw_configs = (variables | project.variables).get(SETS_VAR)
    return raw_configs if isinstance(raw_configs, dict) else {}


def select_feature_sets(project: Project, set_names: list[str]) -> list[str]:
    """Return `set_names` without duplicates, or all sets of `project` if it is empty. Raises if one cannot run."""
    raw_configs = read_raw_configs(project)
    if not raw_configs:
        file_name = find_vars_file(project.root).name
        raise TallyvecError(f"{file_name} declares no feature set under the var `{SETS_VAR}`. Try `tallyvec init`.")
    selected_names = list(dict.fromkeys(set_names or raw_configs))
    for name in selected_names:
        if name not in raw_configs:
            raise TallyvecError(f"There is no feature set `{name}`. The project declares: {', '.join(raw_configs)}.")
        _check_models(project, name)
    return selected_names


def _check_models(project: Project, set_name: str) -> None:
    """Raise if the set `set_name` lacks a model that the job reads, and log it if it lacks the label tables."""
    tables = project.model_ids_by_set.get(set_name, {}).keys()
    init_command = f"`tallyvec init {project.root} --name {set_name}`"
    missing_tables = [table for table in JOB_INPUTS if table not in tables]
    if missing_tables:
        files = "".join(
            f"\n  {set_name}__{table}.sql: {{{{ tallyvec.{table}('{set_name}') }}}}" for table in missing_tables
        )
        raise TallyvecError(f"The set `{set_name}` needs these model files. Run {init_command}, or write them:{files}")
    # A set without `audit` has only the job's inputs, and omits the analysis tables on purpose.
    if project.configs[set_name].has_label and "audit" in tables and tables.isdisjoint(LABEL_TABLES):
        label_models = " and ".join(f"{set_name}__{table}" for table in LABEL_TABLES)
        log.info(f"`{set_name}` has a label, but no models {label_models}. To add them, run {init_command}")
