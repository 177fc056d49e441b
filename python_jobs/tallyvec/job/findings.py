"""Finds what the user should check in a run, such as unseen levels or columns that are mostly null."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.job.drift import select_unseen_levels
from tallyvec.job.label_copies import describe_label_copies
from tallyvec.job.read import SetTables
from tallyvec.model.model import MAX_DENSE_POSITIONS, Model
from tallyvec.model.serialization import StoredModel
from tallyvec.warehouse.sql import quote_identifier

MIN_REPORTED_NULL_SHARE = 0.9

Findings = dict[str, list[str]]
"""Lines of the summary, by heading. A heading with no lines is not shown."""


def collect_findings(tables: SetTables, stored_model: StoredModel, level_counts: Mapping[str, pa.Table]) -> Findings:
    """Return the findings of a run that applies `stored_model` to `tables`.

    `level_counts` has each column's `level` and `events` in the rows of `tables`.
    """
    respelled_key_count = sum(counts.get("respelled_keys", 0) for counts in tables.input_counts.values())
    return {
        "vectors": [f"{tables.row_count:,}"] if tables.row_count != tables.entity_count else [],
        "cutoff": _describe_cutoff(tables),
        "keys": [f"{respelled_key_count:,} rows had spaces or .0 removed"] if respelled_key_count else [],
        "later dates": [
            f"`{name}`: {date_count:,} after the cutoff count as null, without `known_in_advance`"
            for name, date_count in tables.metadata.get("dates_after_cutoff", {}).items()
            if date_count
        ],
        "unseen levels": _describe_unseen_levels(stored_model, level_counts),
        "mostly null": [
            f"`{name}`: {null_share:.1%}"
            for name, null_share in _compute_null_shares(tables, level_counts).items()
            if null_share >= MIN_REPORTED_NULL_SHARE
        ],
        "label copies": describe_label_copies(tables, stored_model.model.encoders),
        "not features": describe_unused_aggregates(tables.config),
        "dense_features": _describe_null_dense_features(stored_model.model),
    }


def describe_zero_rows(model: Model, zero_row_count: int, row_count: int) -> Findings:
    """Return the finding that `model` set `IS_ZERO_COLUMN` in `zero_row_count` of `row_count` rows."""
    heading = "zero counts" if 0 < model.counted_feature_count < model.feature_count else "zero vectors"
    return {heading: [f"{zero_row_count:,} of {row_count:,} are all zeros"] if zero_row_count else []}


def describe_unused_aggregates(config: FeatureSetConfig) -> list[str]:
    """Return lines that name the aggregates that `config` declares but lists under `numeric` in no window."""
    # A pinned set has the features of its model, and cannot add any.
    if config.pin:
        return []
    used_names = {column.base for column in config.numeric}
    declared_names = dict.fromkeys(column.base for column in config.aggregates if column.kind != "events")
    unused_names = [name for name in declared_names if name not in used_names]
    if not unused_names:
        return []
    return [
        ", ".join(f"`{name}`" for name in unused_names) + ": stored beside the vectors, not in them.",
        "To make an aggregate a feature, also list its name under the set's `numeric`.",
    ]


def format_example_levels(counts: pa.Table) -> str:
    """Return the first three levels in `counts`, truncated and escaped for printing."""
    return ", ".join(repr(level[:40]) for level in counts["level"][:3].to_pylist() if level is not None)


def _describe_cutoff(tables: SetTables) -> list[str]:
    config = tables.config
    as_of = tables.metadata.get("as_of")
    earliest, latest = tables.metadata.get("cutoffs") or (as_of, as_of)
    if not earliest:
        return []
    text = earliest if earliest == latest else f"from {earliest} to {latest}"
    if config.time_zone and not config.spine:
        text += "Z"
    if not config.as_of and not config.spine:
        text += ", just after the latest event"
    return [text]


def _describe_unseen_levels(stored_model: StoredModel, level_counts: Mapping[str, pa.Table]) -> list[str]:
    """Return a line for each column with unseen levels, in descending order of their share."""
    lines_with_shares = []
    for name, counts in level_counts.items():
        unseen_counts = select_unseen_levels(stored_model, name, counts)
        if not len(unseen_counts):
            continue
        event_count = _sum_events(unseen_counts)
        share = event_count / _sum_events(counts)
        examples = format_example_levels(unseen_counts)
        line = f"`{name}`: {share:.1%} of its values ({event_count:,}), most often {examples}"
        lines_with_shares.append((share, line))
    return [line for _, line in sorted(lines_with_shares, reverse=True)]


def _compute_null_shares(tables: SetTables, level_counts: Mapping[str, pa.Table]) -> dict[str, float]:
    """Return, by column, the share of nulls: from `level_counts` if it has the column, and else from `tables`."""
    config = tables.config
    null_shares = {}
    for name, counts in level_counts.items():
        null_count = _sum_events(counts.filter(pc.field("level") == config.null_token))
        null_shares[name] = null_count / max(_sum_events(counts), 1)

    names = [column.name for column in config.numeric + config.keep]
    if config.has_label:
        names.append("label")
    names += [aggregate.name for aggregate in config.aggregates if aggregate.kind in ("sum", "days_since")]
    queried_names = [name for name in dict.fromkeys(names) if name not in null_shares]
    if queried_names:
        value_counts = tables.collected.agg(*(F.count(quote_identifier(name)) for name in queried_names)).collect()[0]
        for name, value_count in zip(queried_names, value_counts, strict=True):
            null_shares[name] = 1 - value_count / tables.row_count
    return null_shares


def _describe_null_dense_features(model: Model) -> list[str]:
    if model.pca is None or model.has_dense_features:
        return []
    return [f"null, since over {MAX_DENSE_POSITIONS:,} positions bypass PCA; use pca_features"]


def _sum_events(counts: pa.Table) -> int:
    return pc.sum(counts["events"]).as_py() or 0
