"""The sections on whole columns: their top levels and tails, their ranking, and the medians of numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from tallyvec.report.bars import BarChart, BarName, BarValue, build_bar_chart, format_amount, format_level
from tallyvec.report.charts import draw_tail
from tallyvec.report.data import MAX_BARS, MIN_GAIN, ReportData, list_level_columns, select_median_columns
from tallyvec.report.disclosure import CountTable, Share

MAX_RANKED_COLUMNS = 30


@dataclass(frozen=True)
class ColumnSummary:
    """What the page may show of a column's levels. `event_count` is not published, and not for display."""

    name: str
    level_count: int
    withheld_level_count: int
    event_count: int
    null_share: Share
    top_levels: BarChart | None
    tail_svg: str | None
    has_small_group: bool
    """Whether the null level, or all withheld levels together, have fewer than the minimum of entities."""


class ScoreRow(NamedTuple):
    """One row of the table of column scores, as text."""

    column_name: str
    levels: str
    null_share: str
    entropy: str
    gain: str
    held_out_gain: str


@dataclass(frozen=True)
class RankingSection:
    """The table of column scores, and if `is_ranked` the chart of the best columns."""

    rows: list[ScoreRow]
    is_ranked: bool
    chart: BarChart | None


def summarize_columns(data: ReportData) -> dict[str, ColumnSummary]:
    """Return the summary of each column of `data` that has levels, by name and in the declared order."""
    if "column_totals" not in data.frames:
        return {}
    totals = {row["column_name"]: row for row in data.frames["column_totals"].to_dict("records")}
    return {name: _summarize_column(data, totals[name]) for name in list_level_columns(data.config) if name in totals}


def build_ranking(
    data: ReportData, columns: dict[str, ColumnSummary], bounded_columns: Collection[str]
) -> RankingSection:
    """Return the column scores of `data`, with the null shares that `columns` has published.

    `bounded_columns` names the columns that have a rate which may not be exact.
    """
    scores = data.frames["column_scores"]
    is_ranked = "rank" in scores
    scores = scores.sort_values("rank") if is_ranked else scores.sort_values("column_entropy", ascending=False)
    records = scores.to_dict("records")
    rows = [_format_scores(data, record, columns, bounded_columns) for record in records]

    unit = "" if data.label_is_quantity else " bits"
    bars = [
        BarValue(
            BarName(row.column_name, "number" if record.get("is_numeric") else ""),
            record["held_out_gain"],
            row.held_out_gain + unit,
        )
        for record, row in zip(records, rows, strict=True)
        if is_ranked and record["held_out_gain"] >= MIN_GAIN
    ]
    return RankingSection(rows, is_ranked, build_bar_chart(bars[:MAX_RANKED_COLUMNS]))


def build_medians(data: ReportData) -> list[tuple[str, list[str]]]:
    """Return each predictive numeric column of `data`, with its median under each shown label as text."""
    if "medians" not in data.frames:
        return []
    medians = {(row.column_name, row.label): format_amount(row.median) for row in data.frames["medians"].itertuples()}
    return [
        (name, [medians.get((name, label), "") for label in data.frames["labels"].label])
        for name in select_median_columns(data.frames["column_scores"])
    ]


def _summarize_column(data: ReportData, totals: Mapping[str, Any]) -> ColumnSummary:
    name = totals["column_name"]
    null_token = data.config.null_token
    top_levels = data.frames["top_levels"]
    top_levels = top_levels[top_levels.column_name == name]
    non_null = top_levels[top_levels.level != null_token]

    # The groups are null, each top level, the other named levels, and the withheld levels.
    other_events = totals["events"] - totals["null_events"] - non_null.events.sum() - totals["rare_events"]
    table = CountTable(
        data.policy,
        counts=[totals["null_events"], *non_null.events, other_events, totals["rare_events"]],
        entities=[totals["null_entities"], *non_null.entities, data.min_entities, totals["rare_entities"]],
    )
    total = table.publish()
    level_indices = {level: index for index, level in enumerate([null_token, *non_null.level])}
    ascending_levels = dict.fromkeys([*top_levels.level[::-1], null_token])
    shares = {level: Share(table.publish(columns=level_indices[level]), total) for level in ascending_levels}
    other_count = table.publish(columns=-2)
    are_named_levels_exact = other_count.is_exact and all(shares[level].is_exact for level in top_levels.level)

    bars = []
    for row in top_levels.to_dict("records"):
        share = shares[row["level"]]
        bars.append(BarValue(format_level(row, with_column=False), share.low, share.format_percent(), share.high))
    # The curve's coordinates give the count of every named level, and so the sum of the rest.
    has_tail = 0 < len(top_levels) < totals["level_count"] and are_named_levels_exact
    return ColumnSummary(
        name=name,
        level_count=totals["level_count"],
        withheld_level_count=totals["rare_level_count"],
        event_count=totals["events"],
        null_share=shares[null_token],
        top_levels=build_bar_chart(bars),
        tail_svg=draw_tail(_build_tail_steps(data, totals)) if has_tail else None,
        has_small_group=not (are_named_levels_exact and shares[null_token].is_exact),
    )


def _build_tail_steps(data: ReportData, totals: Mapping[str, Any]) -> pd.DataFrame:
    """Return the steps of a column's curve. All its withheld levels are one step, at their mean."""
    tails = data.frames["tails"]
    steps = tails.loc[tails.column_name == totals["column_name"], ["level_count", "events"]]
    if not totals["rare_level_count"]:
        return steps
    withheld = {"level_count": totals["rare_level_count"], "events": totals["events"] - steps.events.sum()}
    return pd.concat([steps, pd.DataFrame([withheld])])


def _format_scores(
    data: ReportData, scores: Mapping[str, Any], columns: dict[str, ColumnSummary], bounded_columns: Collection[str]
) -> ScoreRow:
    def format_score(key: str, number_format: str) -> str:
        return "" if pd.isna(scores.get(key)) else format(scores[key], number_format)

    name = scores["column_name"]
    gain_format = ".1%" if data.label_is_quantity else ".4f"
    entropy = format_score("column_entropy", ".2f")
    gain = format_score("variance_explained" if data.label_is_quantity else "information_gain", gain_format)
    if scores.get("is_numeric"):
        levels = "number"
        row_count = round(data.frames["totals"].row_count[0] * scores["sampled_share"])
        null_share = data.policy.publish_share(round(scores["null_share"] * row_count), row_count).format_percent()
    else:
        levels = f"{scores['levels']:,}"
        null_share = columns[name].null_share.format_percent() if name in columns else ""
        # With few levels, these measures can be solved for the one count that the page leaves out.
        if scores["levels"] <= MAX_BARS:
            entropy = "withheld" if name in columns and columns[name].has_small_group else entropy
            gain = "withheld" if name in bounded_columns else gain
    return ScoreRow(name, levels, null_share, entropy, gain, format_score("held_out_gain", gain_format))
