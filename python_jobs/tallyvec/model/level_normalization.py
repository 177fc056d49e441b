"""Matches a level of new rows to a fitted level, whichever reader and type each of them came through.

A fit keeps text as it is written, and a reader can parse that text or write it in another notation. The job and
`load_model` both resolve those differences with `LevelMatcher`.
"""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyvec.config.columns import CategoricalConfig, ColumnConfig
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError
from tallyvec.log import log
from tallyvec.model.column_types import ColumnTypes, get_column_type

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)([.,]0)?")
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?|[+-]?(?i:inf|infinity)", re.ASCII)
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_ZERO_PADDED = re.compile(r"0[0-9]+")
_TIMESTAMP = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}[0-9:.]* ?(Z|UTC|[+-][0-9:]+)?)?")
_DURATION = re.compile(
    r"(?P<sign>-)?(?:(?P<days>[0-9]{1,9}) (?P<unit>days?,? \+?)?)?"
    r"(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9]):(?P<seconds>[0-5][0-9](?:\.[0-9]+)?)"
)
_WHOLE_DAYS = re.compile(r"-?[0-9]{1,9} days?")
_SPARK_INTERVAL = re.compile(r"INTERVAL '(.*)' (?:DAY|HOUR) TO SECOND")
_HEX_BYTES = re.compile(r"(?:[0-9A-F]{2})*")
_FLOAT32_DIGITS = 9
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PANDAS_NULL_TEXTS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan"})
_Index = dict[Hashable, list[str]]


class ValueKind(Enum):
    """What a value was before it became the text of a level."""

    TEXT = auto()
    BINARY = auto()
    FLOAT = auto()
    EXACT = auto()
    """An integer, a decimal, a boolean, a date, a time or a duration."""

    @property
    def is_parsed(self) -> bool:
        """Whether the value has no spelling of its own, so that it matches any text that parses to it."""
        return self in (ValueKind.FLOAT, ValueKind.EXACT)


def get_column_kind(column: ColumnConfig, column_types: ColumnTypes | None) -> ValueKind:
    """Return the kind of the values of `column`. Source columns of different kinds count as text."""
    kinds = set()
    for name in column.source_columns:
        type_name = get_column_type(column_types, column.input, name).removeprefix("array<")
        if type_name.startswith(("string", "varchar", "char")):
            kinds.add(ValueKind.TEXT)
        elif type_name.startswith("binary"):
            kinds.add(ValueKind.BINARY)
        else:
            kinds.add(ValueKind.FLOAT if type_name.startswith(("double", "float")) else ValueKind.EXACT)
    if kinds == {ValueKind.FLOAT, ValueKind.EXACT}:
        return ValueKind.EXACT
    return kinds.pop() if len(kinds) == 1 else ValueKind.TEXT


class LevelMatcher:
    """Matches levels to the `fitted_levels` of one `column`, an entry of `categorical` or `attributes`.

    Two levels match if they denote the same boolean, instant, duration or Unicode text. Two numbers match if either
    side was stored as a number. Where both are text they are codes, so `00501` is not `501`, and only the `.0` of a
    whole number can differ. `column_types` are those of the fit.
    """

    def __init__(self, column: ColumnConfig, fitted_levels: Iterable[str], column_types: ColumnTypes | None) -> None:
        self.levels = frozenset(fitted_levels)
        self._name = column.name
        self._has_prefix = isinstance(column, CategoricalConfig) and bool(column.prefix)
        self._is_fit_parsed = get_column_kind(column, column_types).is_parsed
        self._has_column_types = column_types is not None
        self._parsed_sources = {
            name
            for name in (column.columns if isinstance(column, CategoricalConfig) else [])
            if get_column_kind(ColumnConfig(name=name, input=column.input, column=name), column_types).is_parsed
        }

    def match(self, level: str, kind: ValueKind, source: str | None = None) -> str | None:
        """Return the fitted level that `level` denotes, or `level` itself if it is unseen.

        `source` is the one of several `columns` that the level came from. Empty text that the fit never met is null,
        since some readers return an empty cell so. Raises `TallyvecError` if a parsed value denotes several levels.
        """
        if source in self._parsed_sources and level in self.levels:
            return level
        if kind.is_parsed:
            return self._match_parsed(level, kind)
        if kind is ValueKind.BINARY and self._may_be_hex and _encode_hex(level) in self.levels:
            return _encode_hex(level)
        if level in self.levels:
            return level
        return self._match_text(level) if level else None

    @cached_property
    def null_like_levels(self) -> frozenset[str]:
        """The fitted levels that pandas reads as null by default."""
        return self.levels & _PANDAS_NULL_TEXTS

    def _match_parsed(self, level: str, kind: ValueKind) -> str:
        if self._has_prefix and self._zero_padded_level and level.isdigit():
            raise self._build_ambiguity_error(
                level, f"which has lost any leading zero, as in {self._zero_padded_level!r}"
            )
        if level in self._unambiguous_levels:
            return level
        candidates = self._find_equal_levels(level, is_float=kind is ValueKind.FLOAT)
        if len(candidates) > 1:
            examples = " or ".join(map(repr, sorted(candidates)[:3]))
            raise self._build_ambiguity_error(level, f"which could be the model's level {examples}")
        return candidates[0] if candidates else level

    def _match_text(self, level: str) -> str:
        whole_number = _WHOLE_NUMBER.fullmatch(level)
        if whole_number and self._whole_number_suffix is not None:
            respelled = whole_number[1] + self._whole_number_suffix
            if respelled in self.levels:
                return respelled
        if self._is_surely_hex and _encode_hex(level) in self.levels:
            return _encode_hex(level)
        candidates = self._find_equal_levels(level, is_float=False)
        if len(candidates) != 1:
            return level
        number = _parse_number(level)
        # Equal numbers in two spellings can be two codes. Numbers that differ by rounding cannot.
        if self._is_fit_parsed or number is None or number != _parse_number(candidates[0]):
            return candidates[0]
        log.warning(
            f"tallyvec: `{self._name}` has the text {level!r}, which counts as unseen although the model has "
            f"{candidates[0]!r}. If the two are one number, give the column a numeric type."
        )
        return level

    def _find_equal_levels(self, level: str, is_float: bool) -> list[str]:
        candidates = self._levels_by_value.get(_get_value_key(level), [])
        number = _parse_number(level)
        if number is None:
            return candidates
        if not is_float and number == number.to_integral_value():
            # Neighbouring long integers have the same float.
            return [candidate for candidate in candidates if _parse_number(candidate) in (number, None)]
        return candidates or self._levels_by_rounded_value.get(_get_rounded_key(level), [])

    def _build_ambiguity_error(self, level: str, reason: str) -> TallyvecError:
        return TallyvecError(
            f"the column `{self._name}` is not text, and holds {level}, {reason}. Read the column as text, as with "
            "`dtype=str` in pandas, or spell it as the model does in a staging model."
        )

    def _index_levels(self, get_key: Callable[[str], Hashable]) -> _Index:
        index: _Index = {}
        for level in self.levels:
            key = get_key(level)
            if key is not None:
                index.setdefault(key, []).append(level)
        return index

    @cached_property
    def _levels_by_value(self) -> _Index:
        return self._index_levels(_get_value_key)

    @cached_property
    def _levels_by_rounded_value(self) -> _Index:
        return self._index_levels(_get_rounded_key)

    @cached_property
    def _unambiguous_levels(self) -> frozenset[str]:
        if self._is_fit_parsed:
            return self.levels
        return frozenset(levels[0] for levels in self._levels_by_value.values() if len(levels) == 1)

    @cached_property
    def _zero_padded_level(self) -> str | None:
        return None if self._is_fit_parsed else min(filter(_ZERO_PADDED.fullmatch, self.levels), default=None)

    @cached_property
    def _whole_number_suffix(self) -> str | None:
        """What follows the digits of every fitted whole number, if another spelling can match them."""
        matches = [_WHOLE_NUMBER.fullmatch(level) for level in self.levels]
        suffixes = {match[2] or "" for match in matches if match}
        # Among other codes, 250.0 is a code of its own.
        if len(suffixes) != 1 or (suffixes == {""} and not all(matches)):
            return None
        return suffixes.pop()

    @cached_property
    def _may_be_hex(self) -> bool:
        """Whether the levels can be binary text in hexadecimal, as in a model that has no `column_types`."""
        return not self._has_column_types and all(map(_HEX_BYTES.fullmatch, self.levels))

    @cached_property
    def _is_surely_hex(self) -> bool:
        """Whether they also decode to text, and are no short numeric codes."""
        if not self._may_be_hex or all(level.isdigit() and len(level) <= 4 for level in self.levels):
            return False
        return all(bytes.fromhex(level).decode(errors="surrogateescape").isprintable() for level in self.levels)


def build_level_matchers(
    config: FeatureSetConfig, fitted_levels: Mapping[str, pa.Table], column_types: ColumnTypes | None
) -> dict[str, LevelMatcher]:
    """Return a matcher for each column of `fitted_levels`, which holds the `level`s that a fit met.

    A level that `config` lists has a position, so it counts as fitted.
    """
    matchers = {}
    for column in config.categorical + config.attributes:
        if column.name in fitted_levels:
            given_levels = column.levels if isinstance(column, CategoricalConfig) else []
            levels = {*fitted_levels[column.name]["level"].to_pylist(), *given_levels}
            matchers[column.name] = LevelMatcher(column, levels - {None, config.null_token}, column_types)
    return matchers


def warn_of_unicode_variants(name: str, levels: pa.Array | pa.ChunkedArray) -> None:
    """Log a warning if two of `levels`, the Arrow texts of the column `name`, differ only in their Unicode form."""
    first_by_form: dict[str, str] = {}
    for level in levels.filter(pc.invert(pc.string_is_ascii(levels))).to_pylist():
        first = first_by_form.setdefault(unicodedata.normalize("NFC", level), level)
        if first != level:
            log.warning(
                f"`{name}` has two levels that look like {first[:40]!r} but differ in their Unicode form: "
                f"{first[:40]!a} and {level[:40]!a}. They are counted apart. To merge them, normalize the text to NFC."
            )
            return


def _get_value_key(level: str) -> Hashable:
    """Return a key that is equal for all notations of one value. A duration is its number of seconds."""
    number = _parse_number(level)
    if number is None:
        number = _parse_duration(level)
    if number is not None:
        return float(number)
    if level.lower() in ("true", "false"):
        return level.lower()
    return _parse_timestamp(level) or unicodedata.normalize("NFC", level)


def _get_rounded_key(level: str) -> str | None:
    """Return a fraction in the 15 digits that a workbook keeps, and a widened float32 in its own digits."""
    number = _parse_number(level)
    if number is None or number == number.to_integral_value() or abs(number) > _FLOAT32_MAX:
        return None
    key = f"{float(number):.15g}"
    narrowed = np.float32(float(number))
    if len(number.as_tuple().digits) > _FLOAT32_DIGITS and f"{float(narrowed):.15g}" == key:
        return f"{float(str(narrowed)):.15g}"
    return key


def _parse_number(level: str) -> Decimal | None:
    text = level.strip(" ")
    if not _NUMBER.fullmatch(text) or _THOUSANDS_OR_DECIMALS.fullmatch(text):
        return None
    return Decimal(text.replace(",", "."))


def _parse_timestamp(level: str) -> datetime | None:
    """Return ISO text as an instant. A date is its midnight, and a time with no zone is in UTC."""
    if not _TIMESTAMP.fullmatch(level):
        return None
    try:
        timestamp = datetime.fromisoformat(level[:11] + level[11:].replace("UTC", "Z").replace(" ", ""))
    except ValueError:
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _parse_duration(level: str) -> Decimal | None:
    """Return the seconds of a duration as pandas, Python, a workbook or Spark writes it."""
    if _WHOLE_DAYS.fullmatch(level):
        return Decimal(level.split()[0]) * 86_400
    interval = _SPARK_INTERVAL.fullmatch(level)
    parts = _DURATION.fullmatch(interval[1] if interval else level)
    if not parts:
        return None
    day_seconds = int(parts["days"] or 0) * 86_400
    clock_seconds = int(parts["hours"]) * 3600 + int(parts["minutes"]) * 60 + Decimal(parts["seconds"])
    if not parts["sign"]:
        return day_seconds + clock_seconds
    # In `-1 days +23:00:00` the sign applies to the days alone.
    return clock_seconds - day_seconds if parts["unit"] else -(day_seconds + clock_seconds)


def _encode_hex(level: str) -> str:
    return level.encode(errors="replace").hex().upper()
