"""Detects the decimal separator of a source, and of each of its text columns."""

from functools import cached_property
from typing import NamedTuple

from tallyvec.files.database import Database, quote_identifier
from tallyvec.files.numbers import OTHER_SEPARATOR, is_ambiguous, is_number, requires_separator
from tallyvec.files.parts import Part, reject_values

SAMPLE_ROWS = 20_000


class SeparatorCounts(NamedTuple):
    """How many values are evidence for each decimal separator."""

    point_only: int = 0
    comma_only: int = 0
    ambiguous_comma: int = 0
    grouped_comma: int = 0
    """Values such as 1.234,50, which show the role of both characters."""
    typed_point: int = 0
    """Values such as 1.234 from a format that stores numbers, whose point the loader may have written."""
    ambiguous_point: int = 0

    def choose_separator(self, prefers_comma: bool) -> str | None:
        """Return the separator, or None if the values do not decide. `prefers_comma` lowers the evidence needed."""
        if self.point_only:
            return "," if self.comma_only > self.point_only else "."
        # One stray 12,00 must not make a thousand amounts like 1,037 a thousand times too small.
        required_count = 0 if self.grouped_comma else self.ambiguous_comma / (20 if prefers_comma else 1)
        return "," if self.comma_only >= max(required_count, 1) and not self.typed_point else None


class DecimalSeparators:
    """The separators of `parts`. The columns `number_names` must agree with one, which is `declared` if that is set."""

    def __init__(self, database: Database, parts: list[Part], number_names: list[str], declared: str | None) -> None:
        self._database = database
        self._parts = parts
        self._prefers_comma = any(part.report.detected_keys.get("delimiter") == ";" for part in parts)
        self._number_counts = self._count_values(number_names)
        self.shared = self._detect_shared(number_names, declared) if number_names else declared

    def get_separator(self, name: str) -> str | None:
        """Return the separator of the column `name`, or None if it is unknown."""
        return self.shared or self._sampled_counts.get(name.lower(), SeparatorCounts()).choose_separator(
            self._prefers_comma
        )

    def is_point_ambiguous(self, name: str) -> bool:
        """Return whether 1.234 could mean 1234 in the column `name`, given that no value decides its separator."""
        if self._prefers_comma or self._has_comma_column:
            return True
        counts = self._number_counts.get(name.lower()) or self._sampled_counts.get(name.lower(), SeparatorCounts())
        if counts.ambiguous_point == counts.typed_point:
            return False
        # Grouped integers, such as 1.234, 987 and 12.500, have a point if and only if they reach 1,000.
        values = " union ".join(
            f"select distinct {part.build_value(name)} as text from {part.scan}"
            for part in self._parts
            if part.has_text(name)
        )
        is_grouped = f"if(contains(text, '.'), {is_ambiguous('text', '.')}, not regexp_matches(text, '\\d{{4}}'))"
        query = f"""with texts as materialized ({values})
            select bool_and({is_grouped}) and bool_or(not contains(text, '.'))
            from texts where {is_number("text", ".")}"""
        return bool(self._database.fetch_value(query))

    @cached_property
    def _sampled_counts(self) -> dict[str, SeparatorCounts]:
        return self._count_values([name for part in self._parts for name in part.types], f"limit {SAMPLE_ROWS}")

    @cached_property
    def _has_comma_column(self) -> bool:
        return any(counts.choose_separator(self._prefers_comma) == "," for counts in self._sampled_counts.values())

    def _detect_shared(self, names: list[str], declared: str | None) -> str | None:
        counts = SeparatorCounts(*map(sum, zip(*self._number_counts.values(), strict=True)))
        separator = declared or counts.choose_separator(self._prefers_comma)
        if separator is None:
            conflict = ", and other values disagree" if counts.comma_only else ""
            cause = (
                f"where the mark could be for thousands or for decimals{conflict}. "
                "Set the source's `decimal` to '.' or ',', or for `init` pass --decimal."
            )
            for name in names:
                candidates = ",." if counts.comma_only or self.is_point_ambiguous(name) else ","
                condition = " or ".join(is_ambiguous("text", candidate) for candidate in candidates)
                reject_values(self._database, self._parts, [name], condition, cause)
        elif counts.comma_only if separator == "." else counts.point_only:
            condition = requires_separator("text", OTHER_SEPARATOR[separator])
            cause = f"but the source's decimal mark is {separator!r}. Write the value with it, or change `decimal`."
            reject_values(self._database, self._parts, names, condition, cause)
        return separator

    def _count_values(self, names: list[str], limit: str = "") -> dict[str, SeparatorCounts]:
        """Return the counts of the text columns among `names`, by lowercase name. `limit` applies to each part."""
        database = self._database
        database.fetch_rows("create or replace temp table texts (name text, text text, n bigint, is_typed boolean)")
        keys = set(map(str.lower, names))
        for part in self._parts:
            columns = [quote_identifier(name) for key, name in part.names.items() if key in keys and part.has_text(key)]
            if columns:
                database.fetch_rows(
                    f"""insert into texts select name, value, count(*), {part.format != "csv"}
                    from (unpivot (select {", ".join(columns)} from {part.scan} {limit}) on columns(*))
                    where (contains(value, '.') or contains(value, ',')) and strlen(value) < 50 group by all"""
                )
        conditions = [
            requires_separator("text", "."),
            requires_separator("text", ","),
            is_ambiguous("text", ","),
            f"{requires_separator('text', ',')} and contains(text, '.')",
            f"is_typed and {is_ambiguous('text', '.')}",
            is_ambiguous("text", "."),
        ]
        sums = ", ".join(f"coalesce(sum(n) filter (where {condition}), 0)" for condition in conditions)
        rows = database.fetch_rows(f"select lower(name), {sums} from texts group by all")
        return {name: SeparatorCounts(*counts) for name, *counts in rows}
