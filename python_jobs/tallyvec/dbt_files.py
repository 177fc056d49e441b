"""Locates, reads and writes the files of dbt projects and of installed packages."""

import importlib.util
import os
from pathlib import Path
from typing import Any

import yaml

from tallyvec.errors import TallyvecError


def get_package_root() -> Path:
    """Return the directory of the dbt package: `dbt_package` in an installed wheel, or the root of a checkout."""
    bundled_root = Path(__file__).parent / "dbt_package"
    return bundled_root if bundled_root.exists() else Path(__file__).parents[2]


def find_project_root(start: Path) -> Path | None:
    """Return the nearest directory with a dbt_project.yml, from `start` upwards, or None if there is none."""
    return next((directory for directory in (start, *start.parents) if (directory / "dbt_project.yml").exists()), None)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML file `path`, with its Jinja unrendered. An empty file gives an empty mapping."""
    with path.open("rb") as file:
        try:
            return yaml.safe_load(file) or {}
        except yaml.YAMLError as error:
            raise TallyvecError(f"{path.name} is not valid YAML. Fix it here:\n{error}") from None


def write_atomically(path: Path, text: str, mode: int = 0o666) -> None:
    """Replace the file `path` by one with `text` and the permissions `mode`. It is never seen partly written."""
    temporary_path = path.with_suffix(f".{os.getpid()}")
    temporary_path.touch(mode)
    temporary_path.write_text(text, encoding="utf-8")
    temporary_path.replace(path)


def find_package_directory(package: str) -> Path:
    """Return the directory of the installed Python package `package`, without importing it."""
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        raise TallyvecError(f"The Python package `{package}` is needed, and is not installed. Install it.")
    return Path(spec.origin).parent
