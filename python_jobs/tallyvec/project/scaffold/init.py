"""Creates a dbt project, or adds a feature set or an input to one. Existing keys and comments are never changed."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from tallyvec.dbt_files import get_package_root, read_yaml
from tallyvec.errors import TallyvecError
from tallyvec.project.project import Project, find_vars_file, read_project_file
from tallyvec.project.scaffold.model_files import TABLES, build_job_source, build_model_files
from tallyvec.project.scaffold.package import add_package
from tallyvec.project.scaffold.yaml_text import add_yaml_entry, dump_yaml, escape_jinja
from tallyvec.project.sets import SETS_VAR, read_raw_configs

RawConfig = dict[str, Any]
"""The configuration of a set or an input, as a user writes it in YAML."""
SourceDefinition = dict[str, Any]
"""A dbt source with one table, as in a property file."""

_SET_KEYS = (
    *("label_rule", "windows", "as_of", "pca", "population"),
    *("model", "null_token", "other_token", "scale", "select"),
)
"""The keys that apply to a whole set, and cannot be given for one input."""
_RESERVED_PROJECT_NAMES = ("tallyvec", "dbt", "dbt_spark")


def check_input_name(name: str) -> None:
    """Raise unless `name` is a valid name for an input."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or name == "spine":
        raise TallyvecError(
            f"{name!r} cannot name an input. Use up to 40 lowercase letters, digits and underscores, and not `spine`."
        )


def check_set_name(name: str) -> None:
    """Raise unless `name` is a valid name for a feature set."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 60:
        raise TallyvecError(
            f"{name!r} cannot name a set. Use up to 60 lowercase letters, digits and single underscores."
        )


def make_project(root: Path) -> None:
    """Create an empty dbt project in the directory `root`, unless it holds a project already."""
    if (root / "dbt_project.yml").exists():
        return
    root.mkdir(parents=True, exist_ok=True)
    project_name = re.sub(r"\W+", "_", root.name.lower(), flags=re.ASCII).strip("_")
    if not re.fullmatch(r"[a-z]\w+", project_name) or project_name in _RESERVED_PROJECT_NAMES:
        project_name = "features"
    definition = {
        "name": project_name,
        "version": "1.0.0",
        "profile": "tallyvec",
        "flags": {"send_anonymous_usage_stats": False},
    }
    if not (root / "profiles.yml").exists():
        shutil.copy(get_package_root() / "profiles" / "profiles.yml", root)
    if not (root / ".gitignore").exists():
        (root / ".gitignore").write_text(".env\n.tallyvec/\ndbt_packages/\nlogs/\ntarget/\n")
    (root / "dbt_project.yml").write_text(dump_yaml(definition), encoding="utf-8")


def to_project_path(path: str, root: Path) -> str:
    """Return `path` relative to the project's `root` if it is under the parent of `root`, and otherwise absolute."""
    absolute_path = Path(path).expanduser().absolute()
    relative_path = os.path.relpath(absolute_path, root)
    return str(absolute_path) if relative_path.startswith("../..") else relative_path


def build_file_source(name: str, file_options: dict[str, Any]) -> SourceDefinition:
    """Return a source whose table `<name>_rows` is loaded from the files that `file_options` describes."""
    meta = {
        key: [escape_jinja(item) for item in value] if isinstance(value, list) else escape_jinja(value)
        for key, value in file_options.items()
    }
    return {
        "schema": "{{ target.schema }}",
        "tables": [{"name": f"{name}_rows", "config": {"meta": {"tallyvec": meta}}}],
    }


def build_table_source(relation: str) -> SourceDefinition:
    """Return a source for the existing table `relation`, which is `[catalog.]schema.table`."""
    schema, _, table = relation.rpartition(".")
    return {"schema": schema, "tables": [{"name": table}]}


def get_entity_columns(raw_config: RawConfig) -> list[str]:
    """Return the `entity` of `raw_config` as a list."""
    entity: str | list[str] = raw_config.get("entity", [])
    return [entity] if isinstance(entity, str) else entity


def add_set(project: Project, set_name: str, raw_config: RawConfig, source: SourceDefinition) -> list[Path]:
    """Add the set `set_name`, which reads `source` with `raw_config`, to `project`. Return the new files."""
    if set_name in read_raw_configs(project):
        raise TallyvecError(
            f"The project has a set `{set_name}` already. Edit it in {find_vars_file(project.root).name}, add a table "
            "to it with --input, or choose another name."
        )
    source = {"name": f"{set_name}_input", **source}
    raw_config = _build_from_key(source) | raw_config
    files = build_model_files(set_name, raw_config)
    files[f"_{set_name}__sources.yml"] = dump_yaml({"sources": [source, build_job_source(set_name)]})
    return _write_set(project, set_name, files, raw_config, new_inputs={})


def add_input(
    project: Project, set_name: str, input_name: str, raw_config: RawConfig, source: SourceDefinition
) -> list[Path]:
    """Add the input `input_name`, which reads `source`, to the set `set_name`. Return the new files.

    The set is created if `project` lacks it. The keys of `raw_config` that apply to a whole set are added to the set.
    """
    old_config = read_raw_configs(project).get(set_name) or {}
    old_inputs = old_config.get("inputs") or {}
    file_name = find_vars_file(project.root).name
    if input_name in old_inputs:
        raise TallyvecError(
            f"`{set_name}` has an input `{input_name}` already. Edit it in {file_name}, or choose another name."
        )

    # The first input gives the set its entity, and the time zone in which `as_of` and a spine are read.
    set_keys = _SET_KEYS if old_config else (*_SET_KEYS, "entity", "time_zone")
    set_options = {key: value for key, value in raw_config.items() if key in set_keys}
    for key, value in set_options.items():
        if key in old_config and str(old_config[key]) != str(value):
            raise TallyvecError(f"`{set_name}` has `{key}` already, for all inputs. Change it in {file_name}.")
    set_entity = get_entity_columns(old_config or set_options)
    if len(raw_config["entity"]) != len(set_entity):
        raise TallyvecError(f"--entity must have a column for each of {', '.join(set_entity)}, in that order.")

    source = {"name": f"{set_name}__{input_name}", **source}
    input_options = {key: value for key, value in raw_config.items() if key not in set_options}
    if input_options.get("entity") == set_entity:
        del input_options["entity"]
    new_inputs = {input_name: _build_from_key(source) | input_options}

    files = {}
    # An existing set may omit tables on purpose, but a label adds two.
    if not old_config or "label" in input_options:
        files = _build_missing_files(project, set_name, set_options | old_config | {"inputs": old_inputs | new_inputs})
    files[f"_{set_name}__{input_name}_source.yml"] = dump_yaml({"sources": [source]})
    new_options = {key: value for key, value in set_options.items() if key not in old_config}
    return _write_set(project, set_name, files, new_options, new_inputs)


def complete_set(project: Project, set_name: str) -> list[Path]:
    """Write the files that the set `set_name`, which `project` declares, lacks. Return their paths."""
    files = _build_missing_files(project, set_name, read_raw_configs(project)[set_name])
    return _write_model_files(project, set_name, files)


def _build_from_key(source: SourceDefinition) -> RawConfig:
    return {"from": {"source": source["name"], "table": source["tables"][0]["name"]}}


def _build_missing_files(project: Project, set_name: str, raw_config: RawConfig) -> dict[str, str]:
    """Return the text of each model or property file of the set that `project` lacks, by file name."""
    directories = _list_model_directories(project)
    existing_names = {path.name for directory in directories for path in directory.rglob("*.*")}
    existing_tables = [table for table in TABLES["models"] if f"{set_name}__{table}.sql" in existing_names]
    files = build_model_files(set_name, raw_config, existing_tables)

    property_files = [path for directory in directories for path in directory.rglob("*.y*ml")]
    properties_text = "".join(path.read_text(encoding="utf-8") for path in property_files)
    sql_files = {file_name: text for file_name, text in files.items() if file_name.endswith(".sql")}
    if any(f"name: {Path(file_name).stem}\n" in properties_text for file_name in sql_files):
        # dbt rejects a model that two property files describe.
        files = sql_files
    if f"{set_name}__embeddings" not in properties_text:
        files[f"_{set_name}__job.yml"] = dump_yaml({"sources": [build_job_source(set_name)]})
    return files


def _write_set(
    project: Project, set_name: str, files: dict[str, str], new_options: RawConfig, new_inputs: dict[str, RawConfig]
) -> list[Path]:
    """Write `files`, and add `new_options` and `new_inputs` to the set's configuration. Return the paths of `files`."""
    vars_file = find_vars_file(project.root)
    sets_keys = _find_sets_keys(project)
    # As bytes, so that the line endings are preserved.
    old_text = vars_file.read_bytes().decode()
    new_text = add_yaml_entry(old_text, [*sets_keys, set_name], new_options)
    if new_inputs:
        new_text = add_yaml_entry(new_text, [*sets_keys, set_name, "inputs"], new_inputs)

    new_configs = _parse_mapping_at(new_text, sets_keys)
    for other_name, old_config in _parse_mapping_at(old_text, sets_keys).items():
        if other_name != set_name and new_configs[other_name] != old_config:
            raise TallyvecError(
                f"`{set_name}` shares its configuration with `{other_name}` through a YAML anchor. Edit it by hand."
            )
    paths = _write_model_files(project, set_name, files)
    vars_file.write_bytes(new_text.encode())
    return paths


def _find_sets_keys(project: Project) -> list[str]:
    """Return the path of keys to the sets in the project's vars file. They may be scoped by the project's name."""
    project_name = read_project_file(project.root)["name"]
    variables = read_yaml(find_vars_file(project.root)).get("vars") or {}
    is_scoped = SETS_VAR in (variables.get(project_name) or {})
    return ["vars", project_name, SETS_VAR] if is_scoped else ["vars", SETS_VAR]


def _parse_mapping_at(yaml_text: str, keys: list[str]) -> dict[str, Any]:
    """Return the mapping at the path `keys` in `yaml_text`, or an empty one if a key is missing."""
    mapping: dict[str, Any] = yaml.safe_load(yaml_text) or {}
    for key in keys:
        mapping = mapping.get(key) or {}
    return mapping


def _list_model_directories(project: Project) -> list[Path]:
    return [project.root / path for path in read_project_file(project.root).get("model-paths", ["models"])]


def _write_model_files(project: Project, set_name: str, files: dict[str, str]) -> list[Path]:
    """Write `files` to the directory of the set, and add the dbt package that they call. Return their paths."""
    set_directory = _list_model_directories(project)[0] / set_name
    texts_by_path = {set_directory / file_name: text for file_name, text in files.items()}
    for path, text in texts_by_path.items():
        if path.exists() and path.read_text(encoding="utf-8") != text:
            raise TallyvecError(f"{path} exists, and init would overwrite it. Move it, or choose another name.")
    add_package(project.root)
    for path, text in texts_by_path.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(texts_by_path)
