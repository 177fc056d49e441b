"""Parses text by one of Spark's datetime patterns, such as M/d/yyyy H:mm."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from zoneinfo import ZoneInfo

from tallyvec.aggregation.time_zones import ZONE_ABBREVIATIONS, parse_offset

_MONTH_NAMES = "january|february|march|april|may|june|july|august|september|october|november|december"
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split("|"), 1)}
_MIN_TWO_DIGIT_YEAR = 69
"""A year of two digits is from 1969 to 2068."""
_OFFSET = r"[+-]\d\d:\d\d(?::\d\d)?"
_ZONE_ID = rf"[a-z]+/[a-z0-9_/+-]+|(?:UTC?|GMT)(?:{_OFFSET})?|{_OFFSET}|Z"
_OFFSET_DIGITS = {1: r"\d\d(?:\d\d)?", 2: r"\d{4}", 3: r"\d\d:\d\d", 4: r"\d{4}(?:\d\d)?", 5: r"\d\d:\d\d(?::\d\d)?"}
"""By the number of pattern letters, as in XXX."""
_TEXT_FIELDS = {
    "V": ("zone", _ZONE_ID),
    "z": ("zone", "|".join([_ZONE_ID, *ZONE_ABBREVIATIONS])),
    "O": ("zone", r"GMT(?:[+-]\d\d?(?::\d\d){0,2})?"),
    "a": ("a", "am|pm"),
    "G": ("G", "ad"),
}
"""By pattern letter, the name of its field and its regular expression."""
_TOKEN = re.compile(r"'(?P<quoted>(?:[^']|'')*)'|(?P<letter>[A-Za-z])(?P=letter)*|.", re.DOTALL)
_SECTION_START = "(?:"
_SECTION_END = ")?+"
"""It is possessive, since Java never backtracks into an optional section that has matched."""


def parse_with_pattern(text: str, pattern: str) -> datetime | None:
    """Return `text` as a datetime, which is naive if the text has no zone, or None if it does not fit `pattern`."""
    expression, field_names = _compile_pattern(pattern)
    match = expression.fullmatch(text)
    if not match:
        return None
    # A field can occur twice, as in [MMMM][MMM].
    fields = {name: value for name, value in zip(field_names, match.groups(), strict=True) if value}
    with suppress(ValueError, KeyError, OverflowError, OSError):
        return _build_datetime(fields)
    return None


def has_two_digit_year(pattern: str | None) -> bool:
    """Return whether `pattern` has the field yy, which is read as a year from 1969 to 2068."""
    return pattern is not None and "yy" in _compile_pattern(pattern)[1]


def _build_datetime(fields: dict[str, str]) -> datetime:
    def get_number(name: str, minimum: int, maximum: int) -> int:
        number = int(fields.get(name, minimum))
        if not minimum <= number <= maximum:
            raise ValueError(number)
        return number

    year = get_number("y", 1, 9999) if "y" in fields else 1970
    if "yy" in fields:
        short_year = int(fields["yy"])
        year = short_year + (1900 if short_year >= _MIN_TWO_DIGIT_YEAR else 2000)
    month = _MONTH_NUMBERS[fields["MMM"][:3].lower()] if "MMM" in fields else get_number("M", 1, 12)
    if "H" in fields:
        hour = get_number("H", 0, 23)
    elif "k" in fields:
        hour = get_number("k", 1, 24) % 24
    else:
        hour = get_number("h", 1, 12) % 12 if "h" in fields else get_number("K", 0, 11)
        if fields.get("a", "").lower() == "pm":
            hour += 12
    microsecond = int(fields.get("S", "")[:6].ljust(6, "0"))
    day = get_number("d", 1, 31)
    timestamp = datetime(year, month, day, hour, get_number("m", 0, 59), get_number("s", 0, 59), microsecond)
    if "D" in fields:
        timestamp = timestamp.replace(month=1, day=1) + timedelta(days=get_number("D", 1, 366) - 1)
        if timestamp.year != year:
            raise ValueError(fields["D"])
    if "zone" not in fields:
        return timestamp
    zone = fields["zone"]
    if "/" in zone:
        return timestamp.replace(tzinfo=ZoneInfo(zone.title() if zone.islower() else zone))
    return timestamp.replace(tzinfo=timezone(parse_offset(zone)))


@lru_cache(256)
def _compile_pattern(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    """Return the regular expression for `pattern`, and the field name of each of its groups."""
    parts = []
    field_names = []
    for token in _TOKEN.finditer(pattern):
        if token["letter"]:
            field_name, expression = _translate_field(token["letter"], len(token[0]))
            field_names.append(field_name)
            # A number consumes all digits, unless another field follows it directly.
            precedes_field = pattern[token.end() :][:1].isalpha()
            parts.append(f"({expression})" if precedes_field else f"((?>{expression}))")
        elif token["quoted"] is not None:
            parts.append(re.escape(token["quoted"].replace("''", "'") or "'"))
        else:
            parts.append({"[": _SECTION_START, "]": _SECTION_END}.get(token[0], re.escape(token[0])))
    open_section_count = parts.count(_SECTION_START) - parts.count(_SECTION_END)
    return re.compile("".join(parts) + _SECTION_END * open_section_count, re.IGNORECASE | re.ASCII), field_names


def _translate_field(letter: str, letter_count: int) -> tuple[str, str]:
    """Return the field name and the regular expression for `letter`, repeated `letter_count` times."""
    if letter == "L":
        letter = "M"
    if letter == "M" and letter_count > 2:
        return "MMM", _MONTH_NAMES if letter_count > 3 else "|".join(_MONTH_NUMBERS)
    if letter in "XxZ":
        offset = "[+-]" + _OFFSET_DIGITS[2 if letter == "Z" and letter_count < 4 else letter_count]
        accepts_z = letter == "X" or (letter == "Z" and letter_count == 5)
        return "zone", f"{offset}|Z" if accepts_z else offset
    if letter in _TEXT_FIELDS:
        return _TEXT_FIELDS[letter]
    if letter == "S":
        return letter, rf"\d{{1,{letter_count}}}"
    if letter == "D":
        return letter, rf"\d{{{letter_count},3}}"
    field_name = "yy" if letter == "y" and letter_count == 2 else letter
    return field_name, rf"\d{{{letter_count}}}" if letter_count > 1 else r"\d+"
