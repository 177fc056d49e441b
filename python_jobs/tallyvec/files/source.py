"""All files of a source as one table."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from tallyvec.errors import TallyvecError
from tallyvec.files import numbers
from tallyvec.files.cache import ConversionCache
from tallyvec.files.database import Database, quote_identifier, quote_literal
from tallyvec.files.decimal_separators import DecimalSeparators
from tallyvec.files.listing import DataFile, extract_archives
from tallyvec.files.merge import MergedColumn, merge_columns
from tallyvec.files.names import resolve_name
from tallyvec.files.parts import Part, convert_files, reject_values
from tallyvec.files.spec import FileSpec
from tallyvec.log import log


@contextmanager
def open_source(
    files: list[DataFile],
    spec: FileSpec,
    scratch_directory: Path,
    expected_names: Collection[str] = (),
    previous_cache: Path | None = None,
) -> Iterator["Source"]:
    """Convert `files` as `spec` says, in `scratch_directory`, and yield them as one table.

    `expected_names` are the columns that `init` was given, which help to find the header. `previous_cache` is the
    `Source.cache.directory` of an earlier load, whose conversions of unchanged files are reused. Whatever depends on
    several files, such as column types, is always decided again.
    """
    cache = ConversionCache(scratch_directory / "cache", previous_cache)
    names = {name.lower() for name in [*expected_names, *spec.decimal_columns, *spec.numbers]}
    with closing(Database(scratch_directory)) as database:
        parts = convert_files(database, cache, list(extract_archives(files, spec, scratch_directory)), spec, names)
        yield Source(database, cache, parts, spec)


class Source:
    """The table that `parts` form under `spec`."""

    def __init__(self, database: Database, cache: ConversionCache, parts: list[Part], spec: FileSpec) -> None:
        self.database = database
        self.cache = cache
        self.parts = parts
        self._spec = spec
        if spec.row_number and any(spec.row_number.lower() in part.names for part in parts):
            raise TallyvecError(f"{spec.path} already has a column `{spec.row_number}`. Change `row_number`.")
        number_names = [self.resolve_name(name) for name in [*spec.decimal_columns, *spec.numbers]]
        self._separators = DecimalSeparators(database, parts, number_names, spec.decimal)

    @cached_property
    def columns(self) -> list[MergedColumn]:
        columns = merge_columns(self.database, self.parts, self._separators.get_separator)
        number_keys = set(map(str.lower, self._spec.numbers))
        return [
            self._cast_to_number(column) if column.is_text and column.name.lower() in number_keys else column
            for column in columns
        ]

    def write_parquet(self) -> list[Path]:
        """Return one Parquet file for each part, all with the same schema. The files belong to the cache."""
        paths = []
        row_offset = 0
        for index, part in enumerate(self.parts):
            values = [f"{column.values[index]} as {quote_identifier(column.name)}" for column in self.columns]
            if self._spec.row_number:
                values.insert(0, f"row_number() over () + {row_offset} as {quote_identifier(self._spec.row_number)}")
                row_offset += self.database.fetch_value(f"select count(*) from {part.scan}")
            is_unchanged = values == [f"{name} as {name}" for name in map(quote_identifier, part.types)]
            path = part.path if is_unchanged else self.cache.get_path(".parquet", part.path.name, values)
            if not path.exists():
                self.database.write_parquet(f"select {', '.join(values)} from {part.scan}", path)
            paths.append(path)
        return paths

    def count_skipped_rows(self) -> dict[str, int]:
        """Return the number of rows that were not loaded, by reason."""
        return dict(sum((Counter(part.report.skipped_counts) for part in self.parts), Counter()))

    def build_comments(self) -> dict[str, str]:
        """Return column comments for the macro `_read_source_columns`. They survive a staging model."""
        comments = {}
        for column in self.columns:
            if error := self.get_column_error(column.name):
                log.info(f"The column `{column.name}` cannot be used: {error}")
                comments[column.name] = f"tallyvec cannot use this column: {error}"
            elif column.is_text:
                separator = self._separators.get_separator(column.name)
                if separator or self._separators.is_point_ambiguous(column.name):
                    comments[column.name] = (
                        f"tallyvec: text from a file, with the decimal mark {separator or 'unknown'}"
                    )
        return comments

    def get_column_error(self, name: str) -> str | None:
        """Return why a set must not read the column `name`, briefly: a metastore keeps 256 characters of a comment."""
        for part in self.parts:
            if name.lower() in part.duplicate_names:
                return f"{part.file.name[-100:]} has two columns of this name. Rename one of them."
            may_be_absent = name.lower() in map(str.lower, [*part.file.partitions, *self._spec.optional])
            if name.lower() not in part.names and not may_be_absent:
                return (
                    f"{part.file.name[-100:]} lacks it. Name it there as in the other files, or if it is null there, "
                    "list it in the source's `optional`."
                )
        return None

    def resolve_name(self, name: str) -> str:
        """Return the files' own spelling of the column `name`, or raise if no file has it."""
        names = dict.fromkeys(column for part in self.parts for column in [*part.types, *part.file.partitions])
        keys = self.parts[0].report.detected_keys
        hint = ""
        if "skip" in keys:
            hint = (
                f" Line {(keys['skip'] or 0) + 1} was read as its header, with the delimiter "
                f"{keys.get('delimiter', ',')!r}. If that is wrong, set `skip` or `delimiter`; if it has no header, "
                "`columns`."
            )
        return resolve_name(name, list(names), self._spec.path, hint)

    def get_detected_keys(self) -> dict[str, Any]:
        """Return the detected `FileSpec` keys on which all files agree.

        Defaults are omitted, so that a later file can still have a title, or the source's first backslash escape.
        """
        values_by_key: dict[str, set[Any]] = {}
        for keys in [*(part.report.detected_keys for part in self.parts), {"decimal": self._separators.shared}]:
            for key, value in keys.items():
                values_by_key.setdefault(key, set()).add(value)
        # Line 1 must be stated as the header if any file needed the expected names to find it there.
        if values_by_key.get("skip") == {0, None}:
            values_by_key["skip"] = {0}
        return {key: values.pop() for key, values in values_by_key.items() if len(values) == 1 and values != {None}}

    def has_text(self, name: str) -> bool:
        """Return whether any file holds the column `name` as text."""
        return any(part.has_text(name) for part in self.parts)

    def locate_value(self, name: str, value: str) -> str | None:
        """Return the first file, with the line, whose text column `name` holds `value`."""
        return next(filter(None, (part.locate_value(self.database, name, value) for part in self.parts)), None)

    def validate_numbers(self, name: str, null_values: Collection[str]) -> None:
        """Raise for the first value of the column `name` that is neither a number nor one of `null_values`."""
        nulls = ", ".join(map(quote_literal, [*null_values, "", "NaN", "nan"]))
        is_number = numbers.is_number("text", self._separators.shared or ".")
        condition = f"not {is_number} and text not in ({nulls}) and trim(text) not in ({nulls})"
        cause = (
            "which is no number. If it means a missing value, list it in `null_values`, or for `init` in --null-values."
        )
        reject_values(self.database, self.parts, [name], condition, cause)

    def _cast_to_number(self, column: MergedColumn) -> MergedColumn:
        self.validate_numbers(column.name, self._spec.null_values)
        separator = self._separators.shared or "."
        nulls = ", ".join(map(quote_literal, [*self._spec.null_values, ""]))
        texts = []
        currencies = set()
        types = set()
        for part, value in zip(self.parts, column.values, strict=True):
            texts.append(f"if(trim({value}) in ({nulls}), null, {numbers.normalize_number(value, separator)})")
            types.add(numbers.find_lossless_type(self.database, f"select {texts[-1]} from {part.scan}"))
            query = f"select distinct regexp_extract({value}, {numbers.render_pattern('currency')}) from {part.scan}"
            currencies |= {currency for (currency,) in self.database.fetch_rows(query) if currency}
        if len(currencies) > 1:
            raise TallyvecError(
                f"{self._spec.path}: the column `{column.name}` holds amounts in {' and '.join(sorted(currencies))}. "
                "Remove it from `numbers`, and convert it to one currency in a staging model."
            )
        dtype = "bigint" if types == {"bigint"} else "double"
        return MergedColumn(column.name, [f"({text})::{dtype}" for text in texts], is_text=False)
