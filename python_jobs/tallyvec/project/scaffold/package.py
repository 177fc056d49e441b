"""Vendors the dbt package of this installation into a project, with no network access."""

import os
import shutil
from pathlib import Path

import yaml

from tallyvec.dbt_files import get_package_root
from tallyvec.errors import TallyvecError
from tallyvec.project.project import read_project_file
from tallyvec.project.scaffold.yaml_text import add_yaml_entry

VENDOR_DIRECTORY = "vendor/tallyvec"
_VENDOR_HEADER = "# A copy that `tallyvec run` keeps at the installed version. Edits are overwritten.\n"
"""The first line of the copy's dbt_project.yml. Only a directory with this line is ever overwritten."""
_VENDORED_PROJECT_KEYS = ("name", "version", "config-version", "require-dbt-version", "test-paths")
_VENDORED_DIRECTORIES = ("macros", "tests/dbt")


def add_package(root: Path) -> None:
    """Vendor the package into the project in `root` and list it there, unless the project gets it another way."""
    packages_file = root / "dependencies.yml"
    if not packages_file.exists():
        packages_file = root / "packages.yml"
    # As bytes, so that the line endings are preserved.
    packages_text = packages_file.read_bytes().decode() if packages_file.exists() else ""
    is_listed = "tallyvec" in str(yaml.safe_load(packages_text))
    if not is_listed and not _get_install_path(root).exists() and root != get_package_root():
        vendor_directory = root / VENDOR_DIRECTORY
        if vendor_directory.exists() and not _is_vendored_copy(vendor_directory):
            raise TallyvecError(f"{vendor_directory} exists, and tallyvec did not create it. Move or rename it.")
        _copy_package(vendor_directory)
        packages_file.write_bytes(add_yaml_entry(packages_text, ["packages"], [{"local": VENDOR_DIRECTORY}]).encode())
    refresh_package(root)


def refresh_package(root: Path) -> None:
    """Update the vendored package of the project in `root`, if it has one, and link it as `dbt deps` would."""
    vendor_directory = root / VENDOR_DIRECTORY
    if not _is_vendored_copy(vendor_directory):
        return
    _copy_package(vendor_directory)

    link = _get_install_path(root)
    # An archive of the project may have turned the link into a directory.
    if link.is_dir() and not link.is_symlink() and (not any(link.iterdir()) or _is_vendored_copy(link)):
        shutil.rmtree(link)
    # In a copy of the project, the link may point into the original.
    points_to_other_copy = link.is_symlink() and _is_vendored_copy(link) and not link.samefile(vendor_directory)
    if not link.is_dir() or points_to_other_copy:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(vendor_directory, link.parent))


def _get_install_path(root: Path) -> Path:
    packages_directory: str = read_project_file(root).get("packages-install-path", "dbt_packages")
    return root / packages_directory / "tallyvec"


def _is_vendored_copy(directory: Path) -> bool:
    project_file = directory / "dbt_project.yml"
    return project_file.exists() and project_file.read_text(encoding="utf-8").startswith(_VENDOR_HEADER)


def _copy_package(destination: Path) -> None:
    """Make `destination` equal to the package. Unchanged files are not written, so the parse cache stays valid."""
    package_root = get_package_root()
    definition = read_project_file(package_root)
    project_text = yaml.safe_dump({key: definition[key] for key in _VENDORED_PROJECT_KEYS}, sort_keys=False)
    expected_files = {Path("dbt_project.yml"): (_VENDOR_HEADER + project_text).encode()}
    for directory in _VENDORED_DIRECTORIES:
        expected_files |= {directory / path: content for path, content in _read_files(package_root / directory).items()}

    existing_files = _read_files(destination)
    for path in existing_files.keys() - expected_files.keys():
        (destination / path).unlink()
    for path, content in expected_files.items():
        if existing_files.get(path) != content:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            (destination / path).write_bytes(content)


def _read_files(directory: Path) -> dict[Path, bytes]:
    """Return the content of each file under `directory`, by its relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
