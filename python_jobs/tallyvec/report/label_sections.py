"""The section on the levels that go with the label: rates for classes, and means for a quantity."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tallyvec.report.bars import BarChart, BarValue, build_bar_chart, format_amount, format_level, format_text
from tallyvec.report.data import MAX_BARS, ReportData
from tallyvec.report.disclosure import Count, CountTable, DisclosurePolicy, Share


@dataclass(frozen=True)
class LabelTotals:
    """The labelled rows, split into each shown label and, last, all other labels.

    `row_counts` and `entities` are exact, and not for display. `labelled` and `shares` are what the page may show.
    """

    row_counts: NDArray[np.int64]
    entities: NDArray[np.int64]
    labelled: Count
    shares: dict[str, Share]


class LabelChart(NamedTuple):
    """The chart of one label or one side of the mean. `baseline` describes all labelled rows."""

    title: str
    baseline: str
    chart: BarChart | None


class LabelSection(NamedTuple):
    """The section's `charts`, and the names of the columns in which a count had to become a range."""

    charts: list[LabelChart]
    bounded_columns: set[str]


def publish_label_totals(data: ReportData) -> LabelTotals:
    """Return the size of each label of `data`, and what the page may show of it."""
    totals = data.frames["totals"].to_dict("records")[0]
    labels = data.frames.get("labels", pd.DataFrame(columns=["label", "row_count", "entities"]))
    other_rows = totals["labelled_row_count"] - labels.row_count.sum()
    other_entities = totals["labelled_entities"] - labels.entities.sum()
    if "other_labels" in data.frames:
        other_entities = max(other_entities, data.frames["other_labels"].max_entities[0])

    row_counts = np.array([*labels.row_count, other_rows, totals["row_count"] - totals["labelled_row_count"]], np.int64)
    known_entities = [*labels.entities, other_entities, totals["unlabelled_entities"]]
    entities = data.policy.estimate_entities(row_counts, known_entities)
    table = CountTable(data.policy, row_counts, entities)
    table.publish()  # The audit shows this total.
    labelled = table.publish(columns=slice(-1))
    counts = {index: table.publish(columns=index) for index in reversed(range(len(labels)))}
    shares = {label: Share(counts[index], labelled) for index, label in enumerate(labels.label)}
    return LabelTotals(row_counts[:-1], entities[:-1], labelled, shares)


def build_label_section(data: ReportData, totals: LabelTotals) -> LabelSection:
    """Return the charts of the levels of `data` that go with the label, against the baselines in `totals`."""
    if data.frames["totals"].labelled_entities[0] < data.min_entities:
        return LabelSection([], set())
    publisher = _LevelPublisher(data, totals)
    if data.label_is_quantity:
        charts = [_build_mean_chart(data, totals, publisher, is_higher) for is_higher in (True, False)]
    else:
        charts = [_build_rate_chart(data, totals, publisher, label) for label in totals.shares]
    return LabelSection(charts, publisher.bounded_columns)


class _LevelPublisher:
    """Publishes counts of levels by label, from tables whose last row counts the rows with none of their levels."""

    def __init__(self, data: ReportData, totals: LabelTotals) -> None:
        self.bounded_columns: set[str] = set()
        self._policy = data.policy
        self._totals = totals
        self._label_indices = {label: index for index, label in enumerate(totals.shares)}
        self._table_rows: dict[tuple[str, str], tuple[CountTable, int]] = {}
        for column_name, cells in data.frames["cells"].groupby("column_name"):
            self._add_column(column_name, cells)
        # For an attribute, the chart of top levels shows these counts as shares. It publishes in this order too.
        for row in data.frames["top_levels"][::-1].itertuples():
            if (row.column_name, row.level) in self._table_rows:
                table, row_index = self._table_rows[row.column_name, row.level]
                table.publish(row_index)

    def publish_size(self, level: Mapping[str, Any]) -> Count:
        """Return what the page may show of the number of labelled rows that have `level`."""
        table, row_index = self._table_rows[level["column_name"], level["level"]]
        size = table.publish(row_index)
        if not size.is_exact:
            self.bounded_columns.add(level["column_name"])
        return size

    def publish_rate(self, cell: Mapping[str, Any]) -> Share:
        """Return what the page may show of the `label_rate` of `cell`, a row of `__level_labels`."""
        size = self.publish_size(cell)
        table, row_index = self._table_rows[cell["column_name"], cell["level"]]
        count = table.publish(row_index, self._label_indices[cell["label"]])
        if not count.is_exact:
            self.bounded_columns.add(cell["column_name"])
            count = _narrow_to_majority(count, size, cell["row_count"], self._policy)
        return Share(count, size)

    def _add_column(self, column_name: str, cells: pd.DataFrame) -> None:
        level_indices, levels = pd.factorize(cells.level, sort=True)
        label_indices = [self._label_indices.get(label, -1) for label in cells.label]
        row_counts = np.zeros((len(levels), len(self._totals.row_counts)), np.int64)
        entities = np.zeros_like(row_counts)
        row_counts[level_indices, label_indices] = cells.row_count
        entities[level_indices, label_indices] = cells.entities

        # Levels that can be mutually exclusive, as an attribute's are, can be subtracted together from a label's total.
        can_be_exclusive = (row_counts.sum(axis=0) <= self._totals.row_counts).all()
        all_indices = list(range(len(levels)))
        for indices in [all_indices] if can_be_exclusive else [[index] for index in all_indices]:
            table = self._build_table(row_counts[indices], entities[indices])
            for row_index, level in enumerate(levels[indices]):
                self._table_rows[column_name, level] = (table, row_index)

    def _build_table(self, row_counts: NDArray[np.int64], entities: NDArray[np.int64]) -> CountTable:
        counts = np.vstack([row_counts, self._totals.row_counts - row_counts.sum(axis=0)])
        known_entities = np.vstack([entities, self._totals.entities - entities.sum(axis=0)])
        all_entities = self._policy.estimate_entities(counts, known_entities)
        table = CountTable(self._policy, counts, all_entities, protected_rows=range(len(row_counts)))
        for label_index in range(counts.shape[1]):
            table.assume_known(columns=label_index)
        return table


def _narrow_to_majority(count: Count, size: Count, row_count: int, policy: DisclosurePolicy) -> Count:
    """Return the range `count` of `row_count`, cut at half of the level's `size` if the full range says nothing."""
    majority = size.high // 2 + 1
    # The range of a small cell starts at 0. Cut at both ends, it would leave only a few values.
    high = count.high if count.low else size.high
    if size.high < 2 * policy.range_size and count.low < majority <= min(row_count, high - 1):
        return Count(majority, high)
    return count


def _build_rate_chart(data: ReportData, totals: LabelTotals, publisher: _LevelPublisher, label: str) -> LabelChart:
    baseline = totals.shares[label]
    candidates = data.frames["candidates"]
    bars = []
    for cell in candidates[candidates.label == label].to_dict("records"):
        rate = publisher.publish_rate(cell)
        # The published numbers must justify the bar, or its presence would narrow their ranges.
        if rate.low >= baseline.high:
            counts = f": {rate.part} of {rate.total}" if rate.is_exact else f" of {rate.total}"
            bars.append(BarValue(format_level(cell), rate.low, rate.format_percent(0) + counts, rate.high))
        if len(bars) == MAX_BARS:
            break
    # The order of the z scores would narrow the ranges too.
    bars.sort(key=lambda bar: (-bar.value, bar.name))
    counts = f"all: {baseline.part} of {baseline.total}" if baseline.is_exact else str(baseline.total)
    title = f"Label {format_text(label)}"
    return LabelChart(title, f"{baseline.format_percent()} of {counts}", build_bar_chart(bars, baseline.low))


def _build_mean_chart(data: ReportData, totals: LabelTotals, publisher: _LevelPublisher, is_higher: bool) -> LabelChart:
    baseline = data.frames["totals"].label_mean[0]
    candidates = data.frames["candidates"]
    bars = []
    for level in candidates[candidates.is_higher == is_higher].to_dict("records"):
        size = publisher.publish_size(level)
        # Means subtract as counts do: where the size would reveal a small group, the mean would reveal its labels.
        if size.is_exact:
            text = f"{format_amount(level['label_mean'])} among {size}"
            bars.append(BarValue(format_level(level), level["label_mean"], text))
        if len(bars) == MAX_BARS:
            break
    bars.sort(key=lambda bar: bar.value, reverse=is_higher)
    title = "Higher than the mean" if is_higher else "Lower than the mean"
    size_text = f"all {totals.labelled}" if totals.labelled.is_exact else str(totals.labelled)
    return LabelChart(title, f"{format_amount(baseline)} among {size_text}", build_bar_chart(bars, baseline))
