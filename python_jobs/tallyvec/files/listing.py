"""Resolves a source's `path` to its data files."""

import glob
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from tallyvec.errors import TallyvecError
from tallyvec.files.names import format_names
from tallyvec.files.spec import FileSpec
from tallyvec.log import log

_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".zip"], "csv"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".feather", ".arrow"], "feather"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
    ".orc": "orc",
}
_UNSUPPORTED_FORMATS = {
    ".dta": "Stata",
    ".sav": "SPSS",
    ".xpt": "SAS",
    ".sas7bdat": "SAS",
    ".rds": "R",
    ".avro": "Avro",
}
# Writers use these prefixes for marker files and unfinished output, and spreadsheet programs for lock files.
_HIDDEN_PREFIXES = (".", "_", "~$")
_DOCUMENT_NAME = r"(?i)(readme|licen[cs]e)(\.txt)?|.*\.(md|pdf|docx?|html?)"
_TABLE_FORMAT_MARKERS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class DataFile:
    """One file of a source. `name` is its path as messages show it."""

    name: str
    path: Path
    signature: str
    """Changes whenever the file's content may have changed."""
    partitions: dict[str, str | None] = field(default_factory=dict)
    """Column values from Hive-style directory names, such as `store=007/`."""

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.path.suffix.lower())

    @property
    def extension(self) -> str:
        """The lowercase extension, ignoring that of the compression."""
        return Path(self.path.stem if self.compression else self.path.name).suffix.lower()

    def get_format(self, spec: FileSpec) -> str:
        """Return the format that `spec` sets, or else the one that the extension implies."""
        if not spec.format and self.extension in _UNSUPPORTED_FORMATS:
            raise TallyvecError(
                f"{self.name} is in the {_UNSUPPORTED_FORMATS[self.extension]} format, which tallyvec does not read. "
                "Convert it to Parquet or CSV."
            )
        return spec.format or _FORMATS.get(self.extension, "csv")

    def open(self) -> Any:
        """Return a binary stream of the decompressed content."""
        return pa.input_stream(self.path, self.compression)


def list_files(spec: FileSpec, root: Path) -> list[DataFile]:
    """Return the files that `spec.path`, relative to `root`, matches, sorted by name."""
    path = Path(spec.path).expanduser()
    if (root / path).is_file():
        return [DataFile(str(path), root / path, _get_signature(root / path))]
    if (root / path).is_dir():
        return _glob_files(spec, root / path, "**/*", path)
    prefix = Path(*takewhile(lambda part: not re.search(r"[*?[]", part), path.parts[:-1]))
    return _glob_files(spec, root / prefix, str(path.relative_to(prefix)), prefix)


def extract_archives(files: list[DataFile], spec: FileSpec, scratch_directory: Path) -> Iterator[DataFile]:
    """Yield `files`, with each zip archive replaced by its members, which are extracted to `scratch_directory`."""
    for index, file in enumerate(files):
        if file.path.suffix.lower() != ".zip":
            yield file
            continue
        directory = scratch_directory / f"archive_{index}"
        try:
            with zipfile.ZipFile(file.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size > shutil.disk_usage(scratch_directory).free:
                    raise TallyvecError(f"{file.name} extracts to {size:,} bytes, more than the free disk space.")
                archive.extractall(directory)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise TallyvecError(f"{file.name} cannot be read: {error}. Extract it, or copy it again.") from None
        for member in _glob_files(spec, directory, "**/*", Path(file.name)):
            yield replace(member, signature=file.signature, partitions=file.partitions | member.partitions)


def _glob_files(spec: FileSpec, directory: Path, pattern: str, display_path: Path) -> list[DataFile]:
    matches = sorted(map(Path, glob.glob(pattern, root_dir=directory, recursive=True)))  # noqa: PTH207
    visible = [path for path in matches if not any(part.startswith(_HIDDEN_PREFIXES) for part in path.parts)]
    paths = [path for path in visible if (directory / path).is_file()]
    underscored = [path for path in matches if any(part.startswith("_") for part in path.parts)]
    ignored = [str(display_path / path) for path in underscored if DataFile("", path, "").extension in _FORMATS]
    if ignored:
        log.info(f"Ignored, since a name in the path starts with an underscore: {format_names(ignored, 5)}")
    if not paths:
        raise TallyvecError(f"No file is at {directory / pattern.removesuffix('**/*')}. Check the path.")
    for parent in {parent for path in paths for parent in (*path.parents, Path(".."))}:
        for marker, table_format in _TABLE_FORMAT_MARKERS.items():
            if any((directory / parent).glob(marker)):
                raise TallyvecError(
                    f"{display_path} holds a {table_format} table, whose files include deleted or replaced rows. "
                    "Read it as a table of your warehouse, with --table, or export it as plain Parquet."
                )
    documents = [path for path in paths if re.fullmatch(_DOCUMENT_NAME, path.name)]
    if documents and documents != paths:
        log.info(f"Ignored as documents: {', '.join(str(display_path / path) for path in documents)}")
        paths = [path for path in paths if path not in documents]
    files = [
        DataFile(str(display_path / path), directory / path, _get_signature(directory / path), _parse_partitions(path))
        for path in paths
    ]
    # Such a file is often a backup, which would duplicate rows.
    unknown_names = [file.name for file in files if file.extension not in _FORMATS]
    if 0 < len(unknown_names) < len(files) and not spec.format:
        raise TallyvecError(
            f"{unknown_names[0]} has no extension that tallyvec knows, unlike the other files. Exclude it with a "
            "pattern such as data/*.csv, or if it is data too, set `format`."
        )
    return files


def _get_signature(path: Path) -> str:
    # A copy can preserve size and mtime, but not ctime.
    status = path.stat()
    return f"{path}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _parse_partitions(path: Path) -> dict[str, str | None]:
    types = {part.partition("=")[0]: pa.string() for part in path.parent.parts if "=" in part[1:]}
    if not types:
        return {}
    return dict(ds.get_partition_keys(ds.HivePartitioning(pa.schema(types)).parse(f"/{path.as_posix()}")))
