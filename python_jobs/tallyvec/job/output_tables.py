"""The queries of the six tables that the job publishes."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.job.drift import Drift
from tallyvec.job.metadata import ModelMetadata
from tallyvec.job.positions import PositionTables
from tallyvec.model.lanczos import Components
from tallyvec.model.model import HIDDEN_COLUMNS, SCORES_COLUMN, UNREDUCED_COLUMN
from tallyvec.warehouse.sql import quote_identifier, quote_literal
from tallyvec.warehouse.store import StoredTable


@dataclass(frozen=True)
class RunOutput:
    """Everything that one run publishes."""

    vectors_table: StoredTable
    model_metadata: ModelMetadata
    position_tables: PositionTables
    pca: Components | None
    drift: Mapping[str, Drift]
    """By column, the drift since the fit of the run's model."""
    drift_since_last_fit: Mapping[str, Drift]
    """By column, the drift since the fit of the model that a new fit replaces."""


@dataclass(frozen=True)
class OutputQuery:
    """The query of one output table, without its column `model_version`."""

    select_list: str
    from_clause: str
    source_types: str = ""
    """The column types of the source, if they can differ between runs."""

    def hash_columns(self) -> str:
        """Return a short hash that changes when the name or the type of a column does."""
        return hashlib.sha256(f"{self.select_list} {self.source_types}".encode()).hexdigest()[:8]

    def to_sql(self, model_version: int) -> str:
        """Return the query's text, with `model_version` as its last column."""
        return f"select {self.select_list}, {model_version} as model_version from {self.from_clause}"


def build_output_queries(config: FeatureSetConfig, output: RunOutput) -> dict[str, OutputQuery]:
    """Return, by suffix, the query of each table that shows `output` for the set with `config`."""
    vectors_table = output.vectors_table
    vector_types = vectors_table.schema.simpleString()
    vector_columns = [quote_identifier(name) for name in vectors_table.schema.names if name not in HIDDEN_COLUMNS]
    embedding_columns = [
        *map(quote_identifier, config.passthrough_columns),
        f"{SCORES_COLUMN} as pca",
        f"concat({SCORES_COLUMN}, {UNREDUCED_COLUMN}) as dense_features",
    ]

    positions = f"({output.position_tables.build_query()}) as named_positions"
    position_columns = ["position", "column_name", "level", "time_window"]
    name_columns = ["level_name"] if output.position_tables.names_table else []
    return {
        "vectors": OutputQuery(", ".join(vector_columns), vectors_table.name, vector_types),
        "embeddings": OutputQuery(", ".join(embedding_columns), vectors_table.name, vector_types),
        "features": OutputQuery(", ".join([*position_columns, *name_columns]), positions),
        "components": _build_components_query(output.pca),
        "loadings": OutputQuery(
            ", ".join(["component", *position_columns, "weight", *name_columns]),
            f"{positions} lateral view posexplode(weights) as component, weight",
        ),
        "drift": _build_drift_query(output),
    }


def _build_components_query(pca: Components | None) -> OutputQuery:
    column_types = {"component": "int", "explained_variance": "double", "explained_variance_ratio": "double"}
    rows = zip(range(len(pca.variances)), pca.variances, pca.variance_ratios, strict=True) if pca else ()
    return _build_inline_query(column_types, rows)


def _build_drift_query(output: RunOutput) -> OutputQuery:
    measures = [*Drift._fields, "unseen_share_since_last_fit", "psi_since_last_fit"]
    rows = []
    for name, drift in output.drift.items():
        since_last_fit = output.drift_since_last_fit.get(name)
        last_fit_measures = (since_last_fit.unseen_share, since_last_fit.psi) if since_last_fit else (None, None)
        rows.append((name, *drift, *last_fit_measures))
    return _build_inline_query({"column_name": "string"} | dict.fromkeys(measures, "double"), rows)


def _build_inline_query(column_types: Mapping[str, str], rows: Iterable[Sequence[object]]) -> OutputQuery:
    """Return a query whose text holds `rows`, which must be few, with the columns `column_types`."""
    records = json.dumps([dict(zip(column_types, row, strict=True)) for row in rows])
    fields = ", ".join(f"{name}: {type_name}" for name, type_name in column_types.items())
    from_clause = f"inline(from_json({quote_literal(records)}, 'array<struct<{fields}>>'))"
    return OutputQuery(", ".join(column_types), from_clause)
