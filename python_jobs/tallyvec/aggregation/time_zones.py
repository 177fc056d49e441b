"""Conversions between UTC and the clock of a `time_zone`. Their counterparts are in `macros/events/time_zones.sql`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from tallyvec.errors import TallyvecError

ZONE_ABBREVIATIONS = (
    {"HST": -10, "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4}
    | {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
    | {"HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
)
"""The hours east of UTC for each abbreviation that names only one offset."""
EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
_MINUTE_MICROSECONDS = 60_000_000
# The range of minutes since 1970 in which `datetime` can apply any offset.
_MIN_MINUTE = (datetime(1, 1, 3) - EPOCH) // timedelta(minutes=1)
_MAX_MINUTE = (datetime(9999, 12, 29) - EPOCH) // timedelta(minutes=1)


@cache
def load_zone(name: str | None) -> tzinfo:
    """Return the zone for the `time_zone` called `name`, or UTC for None."""
    if name is None or name == "UTC":
        return UTC
    if name.startswith(("+", "-")):
        return timezone(parse_offset(name))
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise TallyvecError(
            f"`time_zone` is {name}, which the time zone database of this machine lacks. Run: pip install tzdata"
        ) from None


def parse_offset(text: str) -> timedelta:
    """Return the offset that `text` gives as Z, UTC, +2, +0200, GMT+02:00, CEST or the like, or raise ValueError."""
    if text.upper() in ZONE_ABBREVIATIONS:
        return timedelta(hours=ZONE_ABBREVIATIONS[text.upper()])
    match = re.fullmatch(
        r"Z|(?:UTC?|GMT)?(?:([+-])(?:(\d\d?)(?::(\d\d?)(?::(\d\d))?)?|(\d\d)(\d\d)(\d\d)?))?", text.upper()
    )
    if not match:
        raise ValueError(text)
    hours, minutes, seconds = (int(match[index] or match[index + 3] or 0) for index in (2, 3, 4))
    offset = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if offset > timedelta(hours=18) or max(minutes, seconds) > 59:
        raise ValueError(text)
    return -offset if match[1] == "-" else offset


def convert_to_utc(local_times: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Return `local_times`, in microseconds since 1970 on the clock of `zone`, in UTC. NaN stays.

    As in Spark, a time that the clock skips or repeats takes the offset from before the change.
    """
    if zone is UTC:
        return local_times
    times: np.ndarray = local_times - _get_offsets(local_times, zone.utcoffset)
    return times


def convert_to_local(times: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Return `times`, in microseconds since 1970 in UTC, on the clock of `zone`. NaN stays."""
    if zone is UTC:
        return times
    offsets = _get_offsets(times, lambda timestamp: zone.fromutc(timestamp.replace(tzinfo=zone)).utcoffset())
    local_times: np.ndarray = times + offsets
    return local_times


def _get_offsets(times: np.ndarray, get_offset: Callable[[datetime], timedelta | None]) -> np.ndarray:
    """Return the microseconds of `get_offset` for each of `times`. It is called once for each distinct minute."""
    minutes = np.clip(np.nan_to_num(times) // _MINUTE_MICROSECONDS, _MIN_MINUTE, _MAX_MINUTE)
    distinct_minutes, codes = np.unique(minutes, return_inverse=True)
    offsets = [get_offset(EPOCH + timedelta(minutes=minute)) or timedelta() for minute in distinct_minutes.tolist()]
    microseconds: np.ndarray = np.array([offset // MICROSECOND for offset in offsets], float)[codes]
    return microseconds
