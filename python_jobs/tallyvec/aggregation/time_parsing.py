"""Parses one value as a time, in microseconds since 1970 in UTC. The counterpart of the macro `_cast_to_utc`."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import ROUND_HALF_UP, Decimal
from enum import IntEnum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from tallyvec.aggregation.time_patterns import parse_with_pattern
from tallyvec.aggregation.time_zones import EPOCH, MICROSECOND, parse_offset
from tallyvec.aggregation.values import ValueParseError, to_text

DAY_MICROSECONDS = 86_400_000_000
_SPAN_UNITS = {"h": DAY_MICROSECONDS // 24, "d": DAY_MICROSECONDS, "w": 7 * DAY_MICROSECONDS}
_SECONDS = r"(\d\d?)(?:\.(\d*))?(?: ?(Z|UTC|[+-][\d:]+))?"
_ISO = re.compile(rf"(\d{{4}})-(\d\d?)-(\d\d?)(?:[T ](\d\d?)(?::(\d\d?)(?::{_SECONDS})?)?)?", re.ASCII)
_WITHOUT_SECONDS = re.compile(r"([T ]\d\d:\d\d)((?:\.\d*)? ?[ZU+-])")
_TIME_OF_DAY = re.compile(r":|^\d{4}-\d\d?-\d\d?[T ]\d", re.ASCII)
_OPTIONAL_TIME = "[ h:mm[:ss] a][ H:mm[:ss]]"
_UNAMBIGUOUS_PATTERNS = [
    (re.compile(start), pattern)
    for start, pattern in {
        "[0-9]{8}$": "yyyyMMdd",
        "[0-9]{4}[/.]": f"yyyy[/][.]M[/][.]d{_OPTIONAL_TIME}",
        "[0-9][0-9]?[.]": f"d.M.yyyy{_OPTIONAL_TIME}",
        "[0-9][0-9]?[ -][A-Za-z]": f"d[ ][-][MMMM][MMM][ ][-]yyyy{_OPTIONAL_TIME}",
        "[A-Za-z]": f"[MMMM][MMM] d[,] yyyy{_OPTIONAL_TIME}",
    }.items()
]
"""The spellings other than ISO that have only one meaning: how each starts, and its pattern."""
_EPOCH_COUNTS = {"epoch_seconds": (r"-?\d{1,11}", 1_000_000), "epoch_millis": (r"-?(\d{1,8}|\d{11,14})", 1000)}
"""The whole numbers that each format accepts, and the microseconds of its unit."""
_DAY_COUNTS = {
    "excel_days": (r"(?!0*([1-5]?\d|60)([.,]|$))\d{1,6}", datetime(1899, 12, 30)),
    "sas_days": (r"-?\d{1,6}", datetime(1960, 1, 1)),
}
"""The whole numbers that each format accepts, and its day 0."""
_COUNT_HINTS = [
    ("{9,10}", "a count since 1970", "epoch_seconds"),
    ("{12,13}", "a count since 1970", "epoch_millis"),
    ("{5}", "a count of days", "excel_days (since 1900) or time_format: sas_days (since 1960)"),
]
"""For a number that is no time: its number of digits, its likely meaning, and the formats that read it."""


class Period(IntEnum):
    """The span of time that a value denotes."""

    INSTANT = 0
    DAY = 1
    MONTH = 2
    YEAR = 3


class _FormatDescription(NamedTuple):
    """The counterpart of `_describe_time_format`."""

    time_of_day: Literal["always", "optional", "never"]
    has_zone_name: bool
    period: Period


def parse_span(span: str | None) -> int | None:
    """Return the microseconds of `span`, a window or a half-life such as 30d, or None for `all` and for None."""
    if not span or span == "all":
        return None
    return int(span[:-1]) * _SPAN_UNITS[span[-1]]


def parse_time(value: Any, pattern: str | None, zone: tzinfo = UTC) -> int | None:
    """Return `value` as a time, or None for None. Raises `ValueParseError` if it is no time.

    `pattern` is the `time_format`, and `zone` the zone of a value that has none.
    """
    if value is None:
        return None
    if isinstance(value, datetime):
        timestamp = value
    elif isinstance(value, date):
        timestamp = datetime(value.year, value.month, value.day)
    else:
        text = to_text(value).strip(" ")
        parsed = _parse_by_format(text, pattern) or _parse_unambiguous(text)
        if parsed is None:
            raise ValueParseError(value, _explain_parse_failure(text, pattern))
        timestamp = parsed
    offset = timestamp.utcoffset() if timestamp.tzinfo else zone.utcoffset(timestamp)
    return (timestamp.replace(tzinfo=None) - EPOCH - (offset or timedelta())) // MICROSECOND


def get_period(value: Any, pattern: str | None) -> Period:
    """Return the span that `value` denotes under the `time_format` `pattern`, as `_is_date_only` judges it."""
    if value is None or isinstance(value, datetime):
        return Period.INSTANT
    if isinstance(value, date):
        return Period.DAY
    text = to_text(value).strip(" ")
    description = _describe_format(pattern)
    is_date = not _TIME_OF_DAY.search(text)
    if description.time_of_day == "never":
        is_date = is_date or _parse_by_format(text, pattern) is not None
    elif is_date:
        parsed = _parse_by_format(text, pattern)
        is_date = parsed is None or (description.time_of_day == "optional" and parsed.time() == time())
    return description.period if is_date else Period.INSTANT


@lru_cache(256)
def _describe_format(pattern: str | None) -> _FormatDescription:
    if pattern in _EPOCH_COUNTS:
        return _FormatDescription("always", False, Period.DAY)
    if pattern is None or pattern in _DAY_COUNTS:
        return _FormatDescription("optional", False, Period.DAY)
    letters = re.sub("'[^']*'", "", pattern)
    hour_prefixes = [letters[: hour.start()] for hour in re.finditer("[HhKk]", letters)]
    if "d" in letters.lower():
        period = Period.DAY
    elif re.search("[ML]", letters):
        period = Period.MONTH
    else:
        period = Period.YEAR
    has_zone_name = "z" in letters
    # An hour outside all brackets is mandatory.
    if any(prefix.count("[") == prefix.count("]") for prefix in hour_prefixes):
        return _FormatDescription("always", has_zone_name, period)
    return _FormatDescription("optional" if hour_prefixes else "never", has_zone_name, period)


def _parse_by_format(text: str, pattern: str | None) -> datetime | None:
    """Return `text` as a datetime, which is naive if the text has no zone, or None if it does not fit `pattern`."""
    if pattern in _EPOCH_COUNTS:
        digits, unit_microseconds = _EPOCH_COUNTS[pattern]
        count = _parse_count(text, digits, "1e-6")
        if count is None:
            return None
        with suppress(OverflowError):
            return EPOCH.replace(tzinfo=UTC) + int(count * unit_microseconds) * MICROSECOND
        return None
    if pattern in _DAY_COUNTS:
        digits, origin = _DAY_COUNTS[pattern]
        count = _parse_count(text, digits, "1e-12")
        if count is None:
            return None
        with suppress(OverflowError):
            return origin + timedelta(milliseconds=int((count * 86_400_000).to_integral_value(ROUND_HALF_UP)))
        return None
    return parse_with_pattern(text, pattern) if pattern else None


def _parse_count(text: str, digits: str, precision: str) -> Decimal | None:
    """Return `text` rounded to `precision`, or None unless its whole part matches the expression `digits`."""
    if not re.fullmatch(rf"{digits}([.,]\d+)?", text, re.ASCII):
        return None
    return Decimal(text.replace(",", ".")).quantize(Decimal(precision), ROUND_HALF_UP)


def _parse_unambiguous(text: str) -> datetime | None:
    # Spark reads a zone only after seconds, and the macro adds those to a time such as 10:30.
    match = _ISO.fullmatch(text) or _ISO.fullmatch(_WITHOUT_SECONDS.sub(r"\1:00\2", text))
    if not match:
        return next(
            (parse_with_pattern(text, pattern) for start, pattern in _UNAMBIGUOUS_PATTERNS if start.match(text)), None
        )
    *digit_groups, fraction, offset = match.groups("")
    with suppress(ValueError, OverflowError):
        year, month, day, hour, minute, second = [int(digits or 0) for digits in digit_groups]
        microsecond = int(fraction[:6].ljust(6, "0"))
        zone = timezone(parse_offset(offset)) if offset else None
        return datetime(year, month, day, hour, minute, second, microsecond, zone)
    return None


def _explain_parse_failure(text: str, pattern: str | None) -> str:
    """Return why `text` is no time, in the words of `_build_time_checks`."""
    for digits, meaning, formats in _COUNT_HINTS:
        if re.fullmatch(f"[0-9]{digits}([.,][0-9]+)?", text):
            return f"which looks like {meaning}. If it is, set time_format: {formats}"
    mismatch = f'does not fit the `time_format` "{pattern}"'
    if _describe_format(pattern).has_zone_name:
        return (
            f"which {mismatch}, or whose zone name is ambiguous, as BST, CST and IST are. Write the zone as an offset "
            "or as a name such as Europe/London, or put the abbreviation in quotes in `time_format` and set "
            "`time_zone`."
        )
    reason = mismatch if pattern else "is not a time in a spelling that has only one meaning"
    return f'which {reason}. Give its pattern, as in time_format: "M/d/yyyy H:mm", or list it in `null_values`.'
