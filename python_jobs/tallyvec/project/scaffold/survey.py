"""Profiles the columns of a file or a table, and suggests categorical columns."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tallyvec.files import database
from tallyvec.files.numbers import NULL_SPELLINGS, is_number
from tallyvec.files.source import Source
from tallyvec.warehouse import sql

SAMPLE_CELLS = 2_000_000
MAX_EXACT_ROWS = 5_000_000
MAX_SUGGESTIONS = 5
_EVENT_GROUP_ID = (
    "(invoice|order|basket|visit|encounter|claim|session|transaction|receipt)[_ ]?(id|no|nbr|number|key)?$"
)
_DATE_PREFIX = r"\d{4}-\d\d?-\d\d?|\d\d?[./]\d\d?[./]\d\d(\d\d)?\b"


@dataclass(frozen=True)
class SurveyTable:
    """A file in DuckDB or a table in Spark, with functions for the SQL that differs between the two."""

    relation: str
    types: dict[str, str]
    fetch_rows: Callable[[str], list[Any]]
    quote_identifier: Callable[[str], str]
    quote_literal: Callable[[str], str]
    is_number: Callable[[str], str]
    count_distinct: Callable[[str, int], str]
    """Returns the aggregate that counts an expression's distinct values, given the table's row count."""

    def build_text(self, name: str, null_values: Collection[str] = ()) -> str:
        """Return SQL for the column `name` as text, with `null_values` replaced by null."""
        value = f"cast({self.quote_identifier(name)} as string)"
        if not null_values:
            return value
        return f"if(trim({value}) in ({', '.join(map(self.quote_literal, null_values))}), null, {value})"


def open_file_table(source: Source) -> SurveyTable:
    """Return the converted files of `source` as a table to survey."""
    table = f"read_parquet([{', '.join(database.quote_literal(str(path)) for path in source.write_parquet())}])"
    return SurveyTable(
        table,
        {name: str(dtype).lower() for name, dtype in source.database.get_types(f"from {table}").items()},
        source.database.fetch_rows,
        database.quote_identifier,
        database.quote_literal,
        lambda value: f"({is_number(value, '.')} or {is_number(value, ',')})",
        lambda value, row_count: (
            f"count(distinct {value})" if row_count <= MAX_EXACT_ROWS else f"approx_count_distinct({value})"
        ),
    )


def open_warehouse_table(cursor: Any, table: str) -> SurveyTable:
    """Return the Spark table named `table`, queried through the DB-API `cursor`, as a table to survey."""

    def fetch_rows(query: str) -> list[Any]:
        cursor.execute(query)
        return list(cursor.fetchall())

    return SurveyTable(
        table,
        {name: dtype for name, dtype, *_ in fetch_rows(f"describe query select * from {table}")},
        fetch_rows,
        sql.quote_identifier,
        sql.quote_literal,
        lambda value: f"try_cast({value} as double) is not null",
        lambda value, _: f"approx_count_distinct({value}, 0.02)",
    )


@dataclass(frozen=True)
class ColumnProfile:
    """Statistics of one column. `levels` counts its distinct values, and `example` is the most common one."""

    name: str
    type: str
    null_share: float
    levels: int
    example: str
    null_spellings: list[str]
    """The values that were counted as null."""
    sample: pd.Series


@dataclass(frozen=True)
class Survey:
    """The profiles of a table's columns."""

    columns: list[ColumnProfile]
    entity: list[str]
    """The declared or inferred entity columns. Empty if no column looks like an id."""
    null_values: list[str]
    """The declared and inferred spellings of null."""


def run_survey(table: SurveyTable, entity: list[str] | None, null_values: list[str]) -> Survey:
    """Profile each column of `table`. `entity` is inferred if it is None, and `null_values` count as null."""
    row_count = table.fetch_rows(f"select count(*) from {table.relation}")[0][0]
    entity = _infer_entity(list(table.types)) if entity is None else entity
    sample = _fetch_sample(table, entity, row_count, null_values)
    spellings = {name: _find_null_spellings(sample[name]) for name in table.types}
    null_values = sorted(set(null_values).union(*spellings.values()))
    sample = sample.mask(sample.apply(lambda values: values.str.strip().isin(null_values)))

    texts = [table.build_text(name, null_values) for name in table.types]
    aggregates = ", ".join(f"count({text}), {table.count_distinct(text, row_count)}" for text in texts)
    counts = table.fetch_rows(f"select {aggregates} from {table.relation}")[0]
    columns = [
        ColumnProfile(
            name=name,
            type=_infer_text_type(table, sample[name]) if dtype.startswith(("varchar", "string")) else dtype,
            null_share=1 - value_count / row_count if row_count else 0,
            levels=level_count,
            example=next(iter(sample[name].mode()), ""),
            null_spellings=spellings[name],
            sample=sample[name],
        )
        for (name, dtype), value_count, level_count in zip(table.types.items(), counts[::2], counts[1::2], strict=True)
    ]
    return Survey(columns, entity, null_values)


def _infer_entity(names: list[str]) -> list[str]:
    """Return the one of `names` that most likely identifies an entity, or none."""
    id_names = [name for name in names if re.search(r"(?i:(^|[_ ])(id|key|nbr|no|number))$|[a-z](ID|Id)$", name)]
    entity_words = "customer|member|user|household|patient|account|client"
    entity_names = [name for name in id_names if re.search(entity_words, name, re.I)]
    entity_names += [name for name in names if re.fullmatch(entity_words, name, re.I)]
    return (entity_names + id_names)[:1]


def _fetch_sample(table: SurveyTable, entity: list[str], row_count: int, null_values: list[str]) -> pd.DataFrame:
    """Return all rows of a subset of the entities in `table`, as text."""
    sample_size = max(min(SAMPLE_CELLS // len(table.types), 50_000), 1000)
    key = ", ".join(map(table.quote_identifier, entity or table.types))
    texts = ", ".join(table.build_text(name, null_values) for name in table.types)
    query = f"select {texts} from {table.relation}"
    rows = table.fetch_rows(f"{query} where hash({key}) % {row_count // sample_size + 1} = 0 limit {2 * sample_size}")
    # With few entities, the hash bucket can be empty.
    rows = rows or table.fetch_rows(f"{query} limit {sample_size}")
    return pd.DataFrame(map(tuple, rows), columns=list(table.types), dtype="string")


def _find_null_spellings(values: pd.Series) -> list[str]:
    """Return the distinct `values` that probably mean null."""
    levels = pd.Series(values.dropna().str.strip().unique(), dtype="string")
    is_null = levels.str.lower().isin(NULL_SPELLINGS)
    spellings = set(levels[is_null])
    words = levels[~is_null & levels.str.contains(r"[^\W\d]")]
    # Among words "None" is often a valid level, and among two-letter codes "NA" is Namibia.
    if len(words):
        spellings -= {"None", "none", "nil"}
    if len(words) > 20 and (words.str.len() == 2).all():
        spellings.discard("NA")
    return sorted(spellings)


def _infer_text_type(table: SurveyTable, values: pd.Series) -> str:
    """Return what the text `values` encode: time, number, list or text."""
    levels = list(values.dropna().unique())
    if not levels:
        return "text"
    if all(re.match(_DATE_PREFIX, level) for level in levels):
        return "time"
    rows = ", ".join(f"({table.quote_literal(level[:100])})" for level in levels[:: len(levels) // 200 + 1])
    if table.fetch_rows(f"select bool_and({table.is_number('level')}) from (values {rows}) as sample(level)")[0][0]:
        return "number"
    # Split at commas, prose has more distinct items than levels, whereas lists combine a few items in many ways.
    items = {item.strip() for level in levels for item in level.split(",")}
    is_list = len(items) < 0.75 * len(levels) or all(re.fullmatch(r"\[.*\]", level) for level in levels)
    return "list" if is_list else "text"


def suggest_columns(survey: Survey) -> tuple[list[ColumnProfile], bool]:
    """Return the best columns of `survey` to encode, and whether they vary within an entity."""
    columns_by_name = {column.name: column for column in survey.columns}
    keys = [columns_by_name[name].sample for name in survey.entity]
    candidates = [column for column in survey.columns if column.name not in survey.entity and _is_categorical(column)]

    def compute_varying_share(column: ColumnProfile) -> float:
        """Return the share of multi-row entities that have several levels of `column`."""
        groups = column.sample.groupby(keys)
        return float((groups.nunique() > 1).sum() / max((groups.size() > 1).sum(), 1))

    varying_columns = [column for column in candidates if keys and compute_varying_share(column) >= 0.1]
    # Numbers are more often amounts than codes, and long text is more often a description.
    ranking = sorted(
        varying_columns or candidates,
        key=lambda column: (
            _is_amount(column),
            round(column.null_share, 1),
            len(column.example) > 40,
            -min(column.levels, 1000) if varying_columns else column.levels,
        ),
    )
    suggestions = [column for column in ranking if not _is_amount(column)] or ranking
    return suggestions[:MAX_SUGGESTIONS], bool(varying_columns)


def _is_categorical(column: ColumnProfile) -> bool:
    """Return whether `column` is not a time, not nearly constant, and not the id of a row or an event group."""
    counts = column.sample.value_counts()
    if column.type.startswith(("time", "date", "struct", "map")) or len(counts) < 2:
        return False
    is_constant = counts.iloc[0] > 0.95 * len(column.sample) or column.null_share > 0.95
    is_id = len(counts) > 0.9 * counts.sum() or re.search(_EVENT_GROUP_ID, column.name, re.I)
    return not is_constant and not (is_id and len(counts) > 10)


def _is_amount(column: ColumnProfile) -> bool:
    """Return whether `column` is numeric, and its name is not that of a code."""
    is_code = re.search("(?i:(^|[_ ])id|code|type|key)$|[a-z](ID|Id)$", column.name)
    return not is_code and bool(re.match(r"number|\w*int(eger)?$|double|float|decimal", column.type))
