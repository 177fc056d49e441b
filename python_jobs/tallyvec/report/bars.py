"""Bar charts as rows of an HTML table, in which a long name wraps and stays whole."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_NAME_LENGTH = 2000


class BarName(NamedTuple):
    """The `title` of a bar, and a `detail` that follows it in small type."""

    title: str
    detail: str = ""


class BarValue(NamedTuple):
    """One bar. If its value is a range, `value` is the lower end and `upper_bound` the upper."""

    name: BarName
    value: float
    text: str
    upper_bound: float | None = None


@dataclass(frozen=True)
class Bar:
    """A bar's layout. `start`, `length` and `range_length` are percentages of the chart's width."""

    name: BarName
    text: str
    start: float
    length: float
    range_length: float
    is_negative: bool


@dataclass(frozen=True)
class BarChart:
    """The `bars` of a chart, and the position of its `reference_line` as a percentage of its width."""

    bars: list[Bar]
    reference_line: float | None


def build_bar_chart(values: Sequence[BarValue], reference: float | None = None) -> BarChart | None:
    """Lay out `values` on one axis, with a line at `reference`. Return None if there are no values."""
    if not values:
        return None
    extents = [0, reference or 0, *(bar.value for bar in values), *(bar.upper_bound or 0 for bar in values)]
    axis_start = min(extents)
    axis_length = max(extents) - axis_start or 1

    def scale_length(length: float) -> float:
        return round(100 * length / axis_length, 2)

    bars = [
        Bar(
            name=bar.name,
            text=bar.text,
            start=scale_length(min(bar.value, 0) - axis_start),
            length=scale_length(abs(bar.value)),
            range_length=0 if bar.upper_bound is None else scale_length(bar.upper_bound - bar.value),
            is_negative=bar.value < 0,
        )
        for bar in values
    ]
    return BarChart(bars, None if reference is None else scale_length(reference - axis_start))


def format_level(row: Mapping[str, Any], with_column: bool = True) -> BarName:
    """Return the display name of the level or position in `row`, prefixed by its column if `with_column`."""
    column = row["column_name"]
    if isinstance(row.get("time_window"), str):
        column += f" ({row['time_window']})"
    level = row["level"]
    if not isinstance(level, str):
        return BarName(column)
    name = row["level_name"] if isinstance(row.get("level_name"), str) else level
    title = f"{column} = {format_text(name)}" if with_column else format_text(name)
    return BarName(title, format_text(level) if name != level else "")


def format_text(text: str) -> str:
    """Return `text` without control characters, never empty, and cut at `MAX_NAME_LENGTH`."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text) or "(empty)"
    return text if len(text) <= MAX_NAME_LENGTH else f"{text[:MAX_NAME_LENGTH]}…"


def format_amount(value: float) -> str:
    """Return `value` with four significant digits, or as a whole number from 1,000."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
