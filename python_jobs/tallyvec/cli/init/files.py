"""Reads the files of `tallyvec init --data` as `tallyvec run` will, so that their errors show before a set is added."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallyvec.cli.init.columns import COLUMN_KEYS, NUMBER_KEYS, list_source_columns
from tallyvec.errors import TallyvecError
from tallyvec.files.listing import list_files
from tallyvec.files.source import Source, open_source
from tallyvec.files.spec import FileSpec
from tallyvec.project.scaffold.init import RawConfig
from tallyvec.project.scaffold.yaml_text import dump_yaml

FILE_KEYS = (
    *("format", "sheet", "encoding", "delimiter", "quote", "escape", "skip", "header_rows", "columns"),
    *("totals", "decimal", "numbers", "optional", "row_number"),
)
"""The keys of a file source that have an option of the same name."""


@contextmanager
def open_files(arguments: Namespace, raw_config: RawConfig) -> Iterator[tuple[Source, dict[str, Any]]]:
    """Yield the files `arguments.data` as a source for the columns of `raw_config`, and that source's file options.

    The options are those in `arguments` and those that were detected, which are also printed.
    """
    file_options = _parse_file_options(arguments)
    number_columns = list_source_columns(raw_config, NUMBER_KEYS)
    spec = FileSpec.parse(file_options | {"decimal_columns": number_columns}, arguments.name)
    expected_columns = list_source_columns(raw_config, COLUMN_KEYS)
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        open_source(list_files(spec, Path.cwd()), spec, Path(temporary_directory), expected_columns) as files,
    ):
        detected_options = {key: value for key, value in files.get_detected_keys().items() if key not in file_options}
        if detected_options:
            print(f"Detected in {arguments.data}: {dump_yaml(detected_options, inline_leaves=True)}", end="")
        file_options |= detected_options
        decimal_columns = [files.resolve_name(name) for name in dict.fromkeys(number_columns) if files.has_text(name)]
        if decimal_columns:
            file_options["decimal_columns"] = decimal_columns
        yield files, file_options


def check_columns(files: Source, raw_config: RawConfig, row_number_column: str | None) -> None:
    """Raise if a column of `raw_config` cannot be read from `files`. `row_number_column` is not in the files."""
    for name in list_source_columns(raw_config, COLUMN_KEYS):
        error_message = None if name == row_number_column else files.get_column_error(name)
        if error_message:
            raise TallyvecError(f"The column `{name}` cannot be used: {error_message}")
    for name in list_source_columns(raw_config, NUMBER_KEYS):
        files.validate_numbers(name, raw_config.get("null_values", []))


def _parse_file_options(arguments: Namespace) -> dict[str, Any]:
    file_options = {"path": arguments.data}
    file_options |= {key: getattr(arguments, key) for key in FILE_KEYS if getattr(arguments, key) is not None}
    if arguments.delimiter in ("\\t", "tab"):
        file_options["delimiter"] = "\t"
    if arguments.numbers and arguments.null_values:
        # The loader converts these columns, so it needs the set's null values too.
        file_options["null_values"] = [value for value in arguments.null_values if value]
    return file_options
