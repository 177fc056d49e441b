"""Turns the options of `tallyvec init` into a configuration as a user would write it."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from tallyvec.cli.init.columns import COLUMN_KEYS
from tallyvec.errors import TallyvecError
from tallyvec.model.model_file import load_model_file
from tallyvec.project.scaffold.init import RawConfig, to_project_path
from tallyvec.project.scaffold.model_files import AGGREGATES
from tallyvec.project.scaffold.pinned import build_raw_config, merge_columns

_CONFIG_KEYS = (
    *COLUMN_KEYS,
    *("label_rule", "null_values", "time_format", "time_zone", "static", "windows", "as_of", "recency"),
)
"""The configuration keys that have an option of the same name, in the order in which they are written."""
_COLUMN_FLAGS = {"numeric": "log", "days_since": "known_in_advance"}
"""For each key, the boolean option that a column takes as NAME:FLAG."""
_MODEL_KEYS = ("categorical", "attributes", "numeric", "windows", "pca")
"""The keys that a pinned model determines."""


def parse_raw_config(arguments: Namespace, root: Path) -> RawConfig:
    """Return the configuration that `arguments` gives, without `from`, for the project in `root`."""
    raw_config = {key: getattr(arguments, key) for key in _CONFIG_KEYS if getattr(arguments, key)}
    if arguments.population:
        raw_config["population"] = arguments.input
    if arguments.row_number:
        raw_config = {"entity": [arguments.row_number]} | raw_config
    if arguments.attributes:
        raw_config["attributes"] = _parse_attributes(arguments.attributes)
    for key, flag in _COLUMN_FLAGS.items():
        if key in raw_config:
            raw_config[key] = _parse_flagged_columns(raw_config[key], flag)
    categorical = _parse_categorical(arguments)
    if categorical:
        raw_config["categorical"] = _simplify_columns(categorical)
    if arguments.components is not None:
        raw_config["pca"] = _parse_pca(arguments.components)
    if arguments.model:
        return _merge_model_config(raw_config, arguments.model, arguments.input or "", root)
    return raw_config


def _parse_attributes(items: list[str]) -> dict[str, Any]:
    """Return the `attributes` for `items`, each of which is NAME or NAME:ENCODING."""
    attributes: dict[str, Any] = {}
    for item in items:
        if ":" in item:
            name, encoding = item.rsplit(":", 1)
            attributes[name] = encoding
        else:
            attributes[item] = {}
    return attributes


def _parse_flagged_columns(items: list[str], flag: str) -> list[str] | dict[str, Any]:
    """Return the columns for `items`, each of which is NAME, or NAME:`flag` to set that option."""
    suffix = f":{flag}"
    if not any(item.endswith(suffix) for item in items):
        return items
    return {item.removesuffix(suffix): {flag: True} if item.endswith(suffix) else {} for item in items}


def _parse_categorical(arguments: Namespace) -> dict[str, dict[str, Any]]:
    """Return the options of each column of `--categorical`, `--lists` and `--per-level`, by name."""
    shared_options: dict[str, Any] = {}
    if arguments.weighting == "binary":
        shared_options["binary"] = True
    elif arguments.weighting:
        shared_options["weighting"] = arguments.weighting
    if arguments.half_life:
        shared_options["half_life"] = arguments.half_life

    list_columns = arguments.lists or []
    categorical = {name: dict(shared_options) for name in arguments.categorical or []}
    categorical |= {name: {"split": ","} | shared_options for name in list_columns}
    for item in arguments.per_level or []:
        level_column, _, value_column = item.rpartition(":")
        if not level_column:
            raise TallyvecError(f"--per-level takes COLUMN:NUMBER, such as department:paid, and not {value_column!r}.")
        options = {"columns": [level_column], "value": value_column}
        if level_column in list_columns:
            options["split"] = ","
        # A sum per level cannot be binary.
        options |= {key: value for key, value in shared_options.items() if key != "binary"}
        categorical[f"{value_column}_per_{level_column}"] = options
    return categorical


def _simplify_columns(options_by_name: dict[str, dict[str, Any]]) -> list[str] | dict[str, Any]:
    """Return `options_by_name`, or only its names if no column has options."""
    return options_by_name if any(options_by_name.values()) else list(options_by_name)


def _parse_pca(components: float) -> dict[str, float] | bool:
    if components == 0:
        return False
    if 0 < components < 1:
        return {"components": components}
    if components >= 1 and components.is_integer():
        return {"components": int(components)}
    raise TallyvecError("--components takes a count such as 50, a share such as 0.9, or 0 for no PCA.")


def _merge_model_config(raw_config: RawConfig, model_path: str, input_name: str, root: Path) -> RawConfig:
    """Return `raw_config` pinned to the model file `model_path`, with the features of its input `input_name`.

    `raw_config` can add a label, a cutoff or aggregates, or say how the new rows differ from the training rows.
    """
    conflicting_keys = sorted(raw_config.keys() & _MODEL_KEYS)
    if conflicting_keys:
        raise TallyvecError(f"With --model, the set's `{conflicting_keys[0]}` is the model's. Leave that option out.")
    stored_model = load_model_file(Path(model_path).expanduser())
    model_config = build_raw_config(stored_model.config, input_name)
    merged_aggregates = {
        key: merge_columns(model_config[key], raw_config[key])
        for key in AGGREGATES
        if key in model_config and key in raw_config
    }
    return model_config | raw_config | merged_aggregates | {"model": {"file": to_project_path(model_path, root)}}
