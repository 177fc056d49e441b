"""Converts one Python value to text, a key or levels. The counterpart of `macros/events/values`."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from tallyvec.aggregation.list_parsing import parse_list_literal

_FLOAT_TYPES: tuple[type[Any], ...] = (float, np.float32)
_ZERO_FRACTION = "[.,](?:00?|0{4,})"
"""A fraction of zeros. Three of them could be a group of thousands."""
_KEY_WITH_ZERO_FRACTION = re.compile(f"(-?(?:0|[1-9][0-9]*)){_ZERO_FRACTION}")
_ROUNDED_KEY = re.compile(" *[1-9][.,][0-9]+[eE][+][0-9]+ *")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class ValueParseError(Exception):
    """`value` cannot be parsed. `reason` continues the sentence `the column ... holds "value",` as the macros do."""

    def __init__(self, value: Any, reason: str) -> None:
        super().__init__(value, reason)
        self.value = value
        self.reason = reason


class ValueTypeError(Exception):
    """`value` has the wrong type. `expected` describes the right one, as in "a number"."""

    def __init__(self, value: Any, expected: str) -> None:
        super().__init__(value, expected)
        self.value = value
        self.expected = expected


class NullValueMatcher:
    """Converts the values of an input, with None for those that its `null_values` list."""

    def __init__(self, null_values: list[str]) -> None:
        self._texts = {text.strip() for text in null_values}
        self._texts |= {f"{text} 00:00:00" for text in self._texts if re.fullmatch(r"\d{4}-\d\d-\d\d", text)}
        self._floats: set[float] = set()
        for text in self._texts:
            with suppress(ValueError):
                self._floats.add(float(text))
        number_patterns = list(filter(None, map(_build_spellings_pattern, self._texts)))
        self._number_pattern = re.compile("|".join(number_patterns)) if number_patterns else None
        self.has_only_words = not any(re.search(r"\d|inf", text, re.IGNORECASE) for text in self._texts)
        """Whether none of `null_values` can match a number or a time."""

    def nullify(self, value: Any) -> Any:
        """Return None if `value` is NaN or one of `null_values`, and otherwise `value`."""
        if isinstance(value, _FLOAT_TYPES):
            is_null = value != value or any(type(value)(number) == value for number in self._floats)
            return None if is_null else value
        if not self._texts or value is None or isinstance(value, list | dict):
            return value
        text = to_text(value).strip(" ")
        if text in self._texts or (self._number_pattern and self._number_pattern.fullmatch(text)):
            return None
        return value

    def trim_and_nullify(self, value: Any) -> Any:
        """Return `value` for use as a key, a number, a time or a label: text is trimmed, and blank text is null."""
        if isinstance(value, str):
            return self.nullify(value.strip(" \t\xa0") or None)
        if isinstance(value, list | dict):
            raise ValueTypeError(value, "a single value")
        return self.nullify(value)

    def to_key(self, value: Any) -> Any:
        """Return `value` as an entity's key. Text loses its surrounding spaces, and the .0 of a whole number."""
        key = self.trim_and_nullify(value)
        match = _KEY_WITH_ZERO_FRACTION.fullmatch(key) if isinstance(key, str) else None
        return match[1] if match else key

    def to_level(self, value: Any) -> str | None:
        """Return `value` as a level, or None if it is null."""
        if type(value) is str and not self._texts:
            return value
        value = self.nullify(value)
        return None if value is None else to_text(value)

    def to_levels(self, value: Any, separator: str | None) -> list[str | None] | None:
        """Return the levels of `value`, which is an array, or text to split at `separator`. Return None for null."""
        if value is None:
            return None
        if type(value) is list:
            return [self.to_level(item) for item in value]
        text = self.to_level(value)
        if separator is None:
            return [text]
        if text is None:
            return None
        items = parse_list_literal(text) if separator == "," else None
        if items is not None:
            return [self.to_level(item) for item in items]
        parts = [part.strip(" ") for part in text.split(separator)]
        return [self.to_level(part) for part in parts if part] or None


def _build_spellings_pattern(text: str) -> str | None:
    """Return a pattern for the spellings of the number `text`, such as 2.5, 2.50 and 2,5, or None for other text."""
    match = re.fullmatch(r"(-?(?:0|[1-9]\d*))(?:\.(\d*?)0*)?", text)
    if not match:
        return None
    whole_part, fraction = match.groups()
    if fraction:
        return f"{whole_part}(?:[.]|,(?![0-9]{{3}}$)){fraction}0*"
    return f"{whole_part}(?:{_ZERO_FRACTION})?"


def check_not_rounded(key: Any) -> None:
    """Raise `ValueParseError` if `key` is text such as 1.23E+15, to which a spreadsheet rounds long ids."""
    if isinstance(key, str) and "+" in key and _ROUNDED_KEY.fullmatch(key):
        raise ValueParseError(
            key,
            "an id that was rounded as a number, so it may stand for several entities. Export the column again, as "
            "text.",
        )


def to_text(value: Any) -> str:
    """Return the canonical text of `value`, which is equal for 17850, 17850.0 and 17850.00.

    A duration becomes its seconds.
    """
    if isinstance(value, timedelta):
        value = count_seconds(value)
    if isinstance(value, _FLOAT_TYPES):
        if abs(value) < 1e15 and value == int(value):
            return str(int(value))
        if not 1e-12 <= abs(value) <= 1e27:
            return to_spark_text(value)
        value = Decimal(str(value))
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return _decode_binary(value) if isinstance(value, bytes) else to_spark_text(value)


def count_seconds(duration: timedelta) -> Decimal:
    """Return the seconds of `duration`, exact to the microsecond."""
    return Decimal(duration // timedelta(microseconds=1)).scaleb(-6)


def _decode_binary(value: bytes) -> str:
    """Return `value` as text if it is UTF-8 with no control character, and otherwise in hexadecimal."""
    if not _CONTROL_BYTES.search(value):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value.hex().upper()


def to_spark_text(value: Any) -> str:
    """Return what Spark's cast of `value` to a string returns. A timestamp with a zone is written in UTC."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | Decimal):
        return str(value)
    if isinstance(value, _FLOAT_TYPES):
        if not math.isfinite(value):
            return str(Decimal(float(value)))
        if value == 0 or 1e-3 <= abs(value) < 1e7:
            return np.format_float_positional(value, trim="0")
        digits, exponent = np.format_float_scientific(value, trim="0").split("e")
        return f"{digits}E{int(exponent)}"
    if isinstance(value, datetime):
        timestamp = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return timestamp.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | dict):
        raise ValueTypeError(value, "a single value")
    return str(value)
