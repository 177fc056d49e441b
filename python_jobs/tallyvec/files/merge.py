"""Gives each column one name and one type across the parts of a source."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from duckdb.sqltypes import VARCHAR, DuckDBPyType

from tallyvec.errors import TallyvecError
from tallyvec.files.database import (
    NESTED_TYPES,
    TEMPORAL_TYPES,
    Database,
    get_spark_type,
    quote_identifier,
    quote_literal,
)
from tallyvec.files.names import format_names
from tallyvec.files.numbers import find_lossless_type
from tallyvec.files.parts import Part
from tallyvec.log import log

_PADDED_INTEGER = r"-?\d+[.,]0"
_FRACTIONAL_TYPES = {"float", "double", "decimal"}


@dataclass(frozen=True)
class MergedColumn:
    """A column of the loaded table. `values` holds its SQL expression for each part."""

    name: str
    values: list[str]
    is_text: bool


def merge_columns(
    database: Database, parts: list[Part], get_separator: Callable[[str], str | None]
) -> list[MergedColumn]:
    """Return the columns of all `parts`, matched by name. `get_separator` gives a column's decimal separator."""
    names: dict[str, str] = {}
    for name in [name for part in parts for name in [*part.types, *part.file.partitions]]:
        names.setdefault(name.lower(), name)
    columns = [_merge_column(database, parts, name, get_separator) for name in names.values()]
    return _strip_padded_integers(database, parts, columns) if len(parts) > 1 else columns


def _merge_column(
    database: Database, parts: list[Part], name: str, get_separator: Callable[[str], str | None]
) -> MergedColumn:
    values = [part.build_value(name) for part in parts]
    types = [part.types.get(part.names.get(name.lower(), ""), VARCHAR) for part in parts]
    if len(set(map(str, types))) > 1:
        # The type of a column with only nulls is arbitrary.
        values = [
            value if database.fetch_value(f"select count({value}) from {part.scan}") else "null"
            for part, value in zip(parts, values, strict=True)
        ]
    indices_by_type = {str(types[index]): index for index, value in enumerate(values) if value != "null"}
    distinct_types = [types[index] for index in indices_by_type.values()] or [VARCHAR]
    type_ids = {dtype.id for dtype in distinct_types}

    has_temporal_conflict = type_ids & TEMPORAL_TYPES and not type_ids <= {*TEMPORAL_TYPES, "varchar"}
    if len(type_ids) > 1 and (type_ids & NESTED_TYPES or has_temporal_conflict):
        conflict = " and ".join(f"{dtype} in {parts[index].file.name}" for dtype, index in indices_by_type.items())
        raise TallyvecError(f"The column `{name}` is {conflict}. Use one type in all files, or make two sources.")
    if type_ids == {"blob", "varchar"}:
        # Some files' binary values were valid text by chance.
        values = [
            f"encode({value})" if part.has_text(name) else value for part, value in zip(parts, values, strict=True)
        ]
        common_type = "blob"
    elif len(distinct_types) > 1 and type_ids & {"varchar", *_FRACTIONAL_TYPES}:
        # The values go through text, since long ids would collide as doubles.
        is_numeric = all(type_id in _FRACTIONAL_TYPES or "int" in type_id for type_id in type_ids)
        separator = "." if is_numeric else get_separator(name) or "."
        values = [_cast_to_text(value, dtype, separator) for value, dtype in zip(values, types, strict=True)]
        selects = [f"select {value} from {part.scan}" for part, value in zip(parts, values, strict=True)]
        common_type = find_lossless_type(database, " union all ".join(selects)) if is_numeric else "varchar"
    else:
        (widest,) = database.get_types(" union all ".join(f"select null::{dtype}" for dtype in distinct_types)).values()
        common_type = get_spark_type(widest)

    # A cast that changes nothing is omitted, so that the part need not be written again.
    for index, part in enumerate(parts):
        is_own_column = values[index] == quote_identifier(part.names.get(name.lower(), ""))
        if not is_own_column or str(types[index]).lower() != common_type.lower():
            values[index] = f"({values[index]})::{common_type}"
    return MergedColumn(name, values, is_text=common_type == "varchar")


def _cast_to_text(value: str, dtype: DuckDBPyType, separator: str) -> str:
    """Return SQL for `value` as text. An integral number has no fraction, as in the macro `_cast_to_text`."""
    if dtype.id == "varchar" and value != "null":
        return value
    if dtype.id not in _FRACTIONAL_TYPES or value == "null":
        return f"{value}::varchar"
    text = f"rtrim({value}::varchar, '0')" if dtype.id == "decimal" else f"if(isnan({value}), null, {value}::varchar)"
    integer = f"if({value} = trunc({value}), try_cast({value} as hugeint)::varchar, null)"
    return f"coalesce({integer}, replace({text}, '.', {quote_literal(separator)}))"


def _strip_padded_integers(database: Database, parts: list[Part], columns: list[MergedColumn]) -> list[MergedColumn]:
    """Drop the `.0` that pandas appends throughout a column with nulls, where the other files write plain integers.

    Codes such as 250 and 250.0 stay distinct, because then some file has other forms beside its 250.0.
    """

    def has_value(column: MergedColumn, index: int, pattern: str, matches: bool = True) -> bool:
        condition = f"regexp_full_match({column.values[index]}, '{pattern}') = {matches}"
        return bool(database.fetch_rows(f"select 1 from {parts[index].scan} where {condition} limit 1"))

    text_columns = [column for column in columns if column.is_text]
    if not text_columns:
        return columns
    # One value per column and part rules out nearly all of them.
    examples = []
    for index, part in enumerate(parts):
        aggregates = ", ".join(f"any_value({column.values[index]})" for column in text_columns)
        examples.append(database.fetch_rows(f"select {aggregates} from {part.scan}")[0])
    stripped_columns = {}
    for position, column in enumerate(text_columns):
        candidates = [index for index, row in enumerate(examples) if re.fullmatch(_PADDED_INTEGER, row[position] or "")]
        padded = [index for index in candidates if not has_value(column, index, _PADDED_INTEGER, matches=False)]
        others = [index for index in range(len(parts)) if padded and index not in padded]
        has_plain = any(has_value(column, index, r"-?\d+") for index in others)
        if has_plain and not any(has_value(column, index, _PADDED_INTEGER) for index in others):
            file_names = format_names([parts[index].file.name for index in padded], 3)
            log.info(f"`{column.name}` loses the .0 of its values, which the other files do not write, in {file_names}")
            values = [f"({value})[:-3]" if index in padded else value for index, value in enumerate(column.values)]
            stripped_columns[column.name] = replace(column, values=values)
    return [stripped_columns.get(column.name, column) for column in columns]
