"""Records the id of each model that a set is pinned to by version, so that the version never means another model.

The ids are stored in a macro, which dbt copies into `__settings`. So the job checks them under spark-submit too.
"""

import json
import re
from dataclasses import replace
from pathlib import Path

from pyspark.sql import SparkSession

from tallyvec.config.feature_set import FilePin, VersionPin
from tallyvec.dbt_files import write_atomically
from tallyvec.errors import TallyvecError
from tallyvec.job import pinning
from tallyvec.job.catalog import ModelUsers
from tallyvec.log import log
from tallyvec.project.nodes import PINS_MACRO
from tallyvec.project.project import Project, read_project_file

PinnedIds = dict[str, dict[str, str]]
"""Model ids, by set name and then by version."""

_FILE_PREFIX = (
    "{# The id of each model that is pinned by number. tallyvec adds to this file. Commit it. #}\n"
    "{% macro " + PINS_MACRO + "() %}{{ return(\n"
)
_FILE_SUFFIX = "\n) }}{% endmacro %}\n"


def check_pin(project: Project, spark: SparkSession, set_name: str) -> str:
    """Return the id of the model that the set `set_name` is pinned to, and record it if it is not recorded yet.

    Raises if that model does not exist, or does not match the set's configuration.
    """
    config = project.configs[set_name]
    pinned_ids = read_pinned_ids(project)
    pin = config.get_pin()
    if isinstance(pin, FilePin):
        return pinning.load_pinned_file(spark, config, pin, project.root).id

    recorded_id = pinned_ids.get(pin.feature_set, {}).get(str(pin.version))
    schema = project.get_schema(pin.feature_set if pin.feature_set in project.configs else set_name)
    model_id: str = pinning.find_pinned_version(spark, schema, config, replace(pin, id=recorded_id))["id"]
    if not recorded_id:
        pinned_ids.setdefault(pin.feature_set, {})[str(pin.version)] = model_id
        path = _get_pins_path(project)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _FILE_PREFIX + json.dumps(pinned_ids, indent=2) + _FILE_SUFFIX)
        log.info(f"Recorded the id of model {pin.version} of `{pin.feature_set}` in {path}. Commit that file.")
    return model_id


def find_model_users(project: Project, owner_name: str) -> ModelUsers:
    """Return the schema of each set of `project`, and which model of the set `owner_name` it is pinned to, if any.

    That model is given by its id, or by its version until an id is recorded.
    """
    ids_by_version = read_pinned_ids(project).get(owner_name, {})
    users: ModelUsers = {}
    for name, config in project.configs.items():
        pinned_model = None
        if isinstance(config.pin, VersionPin) and config.pin.feature_set == owner_name:
            pinned_model = ids_by_version.get(str(config.pin.version), config.pin.version)
        users[name] = (project.get_schema(name), pinned_model)
    return users


def read_pinned_ids(project: Project) -> PinnedIds:
    """Return the model ids that `project` has recorded."""
    path = _get_pins_path(project)
    if not path.exists():
        return {}
    try:
        return_argument = path.read_text().partition("return(")[2].rpartition(")")[0]
        # Jinja allows the trailing comma that is left when the last entry is deleted, and JSON does not.
        pinned_ids = json.loads(re.sub(r",\s*}", "}", return_argument))
        return {set_name: dict(ids_by_version) for set_name, ids_by_version in pinned_ids.items()}
    except (ValueError, TypeError, AttributeError):
        raise TallyvecError(
            f"{path} cannot be read, as after a failed merge. Restore it from version control."
        ) from None


def _get_pins_path(project: Project) -> Path:
    macro_paths: list[str] = read_project_file(project.root).get("macro-paths", ["macros"])
    return project.root / macro_paths[0] / pinning.PINNED_IDS_FILE
