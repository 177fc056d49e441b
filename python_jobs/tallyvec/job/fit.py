"""Runs the fit of `tallyvec.model.fit` on a feature set's dbt tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from tallyvec.executors.blocks import EncodedBlocks
from tallyvec.job.apply import encode_collected
from tallyvec.job.read import SetTables
from tallyvec.job.training_data import SparkTrainingData
from tallyvec.model.fit import fit_feature_set
from tallyvec.model.serialization import StoredModel


@dataclass(frozen=True)
class FitResult:
    """A new model, and the rows of the set as that model reads them."""

    stored_model: StoredModel
    tables: SetTables
    """The set's tables, with the level aliases of the rows outside `fit_where`."""
    level_counts: dict[str, pa.Table]
    """By column, the level counts of all rows, spelled as in the model."""
    blocks: EncodedBlocks
    """All rows, encoded by the model's encoders."""


@contextmanager
def fit_tables(tables: SetTables) -> Iterator[FitResult]:
    """Fit a model on the rows of `tables` that meet `fit_where`.

    If the fit read the encoded rows, they stay cached inside the context. Otherwise the pass that writes the vectors is
    the only one, and encodes them.
    """
    with ExitStack() as cleanup:
        data = SparkTrainingData(tables, cleanup)
        model = fit_feature_set(tables.config, data)
        stored_model = StoredModel(
            model,
            tables.config,
            data.level_counts,
            data.entity_count,
            tables.metadata.get("decimal_marks", {}),
            tables.metadata.get("column_types"),
        )
        blocks = data.cached_blocks or encode_collected(data.matched_tables, model.encoders)
        yield FitResult(stored_model, data.matched_tables, data.matched_level_counts, blocks)
