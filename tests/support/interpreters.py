"""Installs the package under other releases of Python."""

import shutil
import subprocess

import pytest

from support.paths import REPO


def find_uv():
    """Return the uv program on the PATH, or else the one that `make` installs."""
    return shutil.which("uv") or REPO / ".uv/bin/uv"


def install_package(python_version, directory, *requirements, extras=""):
    """Create a virtual environment in `directory`, and install the checkout and `requirements` with plain pip.

    `extras` is a suffix such as `[dev]`. Returns the environment's `bin` directory.
    """
    command = [find_uv(), "venv", "--quiet", "--seed", "--python", python_version, directory]
    created = subprocess.run(command, capture_output=True, text=True)
    if created.returncode:
        pytest.skip(f"uv can neither find nor install Python {python_version}: {created.stderr}")
    subprocess.run([directory / "bin/pip", "install", "--quiet", f"{REPO}{extras}", *requirements], check=True)
    return directory / "bin"
