"""Reuses the converted files of a source's previous load."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from tallyvec import __version__


class ConversionCache:
    """Files named by a hash of everything that they were computed from.

    `directory` receives only the entries that this load uses, so it never holds the rows of a deleted file.
    `previous_directory` is the cache of the previous load, if there is one.
    """

    def __init__(self, directory: Path, previous_directory: Path | None) -> None:
        directory.mkdir()
        self.directory = directory
        self._previous_directory = previous_directory

    def get_path(self, suffix: str, *inputs: object) -> Path:
        """Return the path of the entry with `suffix` for `inputs`. It exists if the previous load wrote that entry."""
        path = self.directory / (hashlib.sha256(repr((__version__, inputs)).encode()).hexdigest() + suffix)
        if self._previous_directory and not path.exists():
            with suppress(FileNotFoundError):
                link_file(self._previous_directory / path.name, path)
        return path


def link_file(source: Path, destination: Path) -> None:
    """Make `destination` a hard link to `source`, or a copy where the file system has no hard links."""
    try:
        destination.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, destination)
