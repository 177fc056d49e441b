"""The sections on the run itself: the audit and the drift."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from tallyvec.report.column_sections import ColumnSummary
from tallyvec.report.data import ReportData
from tallyvec.report.disclosure import Count, CountTable, DisclosurePolicy

_LEFT_OUT_PREFIX = "rows_left_out_"
_METRIC_TITLES = {
    "file_rows_skipped_title": "skipped in files: titles",
    "file_rows_skipped_empty": "skipped in files: empty rows",
    "file_rows_skipped_repeated_header": "skipped in files: repeated headers",
    "file_rows_skipped_totals": "skipped in files: totals",
    "file_rows_skipped_footer": "skipped in files: footers",
    "rows_read": "rows read",
    "rows_left_out_null_entity": "left out: no entity",
    "rows_left_out_no_time": "left out: no time",
    "rows_left_out_no_known_at": "left out: no known_at",
    "rows_left_out_not_in_spine": "left out: not in the spine",
    "rows_left_out_not_in_population": "left out: not in the population",
    "rows_left_out_after_cutoff": "left out: after the cutoff",
    "keys_respelled": "keys respelled",
    "events": "events",
    "entities": "entities",
    "vector_rows": "vectors",
    "entities_without_label": "entities without a label",
    "nulls_filled": "nulls filled",
    "as_of": "cutoff",
}


@dataclass(frozen=True)
class AuditSection:
    """The audit's `entries` as pairs of title and text, and the `set_metrics` that belong to no named input."""

    entries: list[tuple[str, str]]
    set_metrics: dict[str, str]
    has_left_out_rows: bool


class DriftRow(NamedTuple):
    """One column of `__drift`, as text."""

    column_name: str
    unseen_share: str
    unencoded_share: str
    psi: str


def build_audit(data: ReportData, columns: dict[str, ColumnSummary]) -> AuditSection:
    """Return the audit of `data`. The filled nulls are one total, of the counts that `columns` has published."""
    audit = data.frames["audit"]
    # An audit that 0.1.0 built has no `input_name`.
    audit = audit.assign(input_name=audit.get("input_name", "")).fillna({"input_name": ""})
    is_left_out = audit.metric.str.startswith(_LEFT_OUT_PREFIX)
    shown = audit[audit.column_name.isna() & ~(is_left_out & (audit.value == 0))]

    # The audit counts source rows and entities, neither of which a spine repeats.
    policy = DisclosurePolicy(data.min_entities)
    metrics_by_input = {name: _publish_metrics(rows, policy) for name, rows in shown.groupby("input_name")}
    if columns:
        null_count = sum((column.null_share.part for column in columns.values()), Count(0, 0))
        metrics_by_input[""]["nulls_filled"] = str(null_count)

    entries = []
    for input_name, metrics in metrics_by_input.items():
        prefix = f"{input_name}: " if input_name else ""
        ordered = [metric for metric in _METRIC_TITLES | metrics if metric in metrics]
        entries += [(prefix + _METRIC_TITLES.get(name, name.replace("_", " ")), metrics[name]) for name in ordered]
    return AuditSection(entries, metrics_by_input[""], bool(audit.value[is_left_out].any()))


def build_drift(data: ReportData, columns: dict[str, ColumnSummary]) -> list[DriftRow]:
    """Return the drift of each column of `data`. `columns` has the numbers of events that its shares refer to."""

    def format_share(column_name: str, share: float) -> str:
        if pd.isna(share) or column_name not in columns:
            return ""
        event_count = columns[column_name].event_count
        return data.policy.publish_share(round(share * event_count), event_count).format_percent()

    return [
        DriftRow(
            row.column_name,
            format_share(row.column_name, row.unseen_share),
            format_share(row.column_name, row.unencoded_share),
            "" if pd.isna(row.psi) else f"{row.psi:.3f}",
        )
        for row in data.frames["drift"].itertuples()
    ]


def _publish_metrics(rows: pd.DataFrame, policy: DisclosurePolicy) -> dict[str, str]:
    """Return the text of each metric in `rows`, which belong to one input or to the set."""
    has_moment = rows.moment.notna()
    values = {row.metric: int(row.value) for row in rows[~has_moment].itertuples()}
    counts = {metric: policy.publish_count(value) for metric, value in values.items()}
    if "rows_read" in values:
        left_out = [value for metric, value in values.items() if metric.startswith(_LEFT_OUT_PREFIX)]
        table = CountTable(policy, [*left_out, values["rows_read"] - sum(left_out)])
        # The rows that were used are on the page as events, so it is the total that becomes a range.
        for index in range(len(left_out) + 1):
            table.publish(columns=index)
        counts["rows_read"] = table.publish()
    if "entities_without_label" in values:
        share = policy.publish_share(values["entities_without_label"], values["entities"])
        counts["entities_without_label"] = share.part
    moments = dict(zip(rows.metric[has_moment], rows.moment[has_moment], strict=True))
    return {metric: str(count) for metric, count in counts.items()} | moments
