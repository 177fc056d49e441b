"""`load_model`: a saved model that turns raw rows into vectors."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tallyvec.aggregation import AggregatedEvents, EventAggregator, FittedSchema
from tallyvec.errors import TallyvecError
from tallyvec.log import log
from tallyvec.model import model_file
from tallyvec.model.arrow import to_list_array
from tallyvec.model.attributes import KEY_HASH, LookupEncoder
from tallyvec.model.encoded_levels import CsrArrays, EncodedLevels
from tallyvec.model.level_normalization import build_level_matchers
from tallyvec.model.matrix import Matrix, build_feature_names, build_matrix
from tallyvec.model.model import to_dense_array
from tallyvec.model.serialization import StoredModel


def load_model(path: str | os.PathLike[str]) -> "LoadedModel":
    """Read the model file at `path`, which `tallyvec models SET --save` or `tallyvec export` wrote."""
    return LoadedModel(model_file.load_model_file(Path(path).expanduser()))


class LoadedModel:
    """Scores event rows with the `stored` model. It keeps no state of those rows, so threads can share it."""

    def __init__(self, stored: StoredModel) -> None:
        self.id = stored.id
        """A hash of what the model computes."""
        self._config = stored.config
        self._model = stored.model
        self._level_matchers = build_level_matchers(stored.config, stored.levels, stored.column_types)
        fitted_schema = FittedSchema(stored.decimal_marks, stored.column_types, self._level_matchers)
        self._aggregator = EventAggregator(stored.config, fitted_schema)

        encoders = stored.model.encoders
        self._encoder_offsets = np.cumsum([0, *(encoder.feature_count for encoder in encoders)]).tolist()
        self._folded_encoders = [
            encoder for encoder in encoders if isinstance(encoder, LookupEncoder) and len(encoder.table) > 1
        ]

    def __repr__(self) -> str:
        return f"<tallyvec model {self.id} of `{self._config.name}`, with {self._model.feature_count:,} positions>"

    @cached_property
    def names(self) -> list[str]:
        """The name of each position of `features`."""
        return build_feature_names(self._model.describe_positions())

    def transform(self, rows: Any, as_of: Any = None, spine: Any = None) -> Matrix:
        """Return the vectors of all entities in `rows`, in the form that `read_matrix` returns.

        `rows` is a pandas, Polars or Arrow frame, a list of dicts, or a dict of those by input. Only events before
        `as_of` count. With the frame `spine` in its place, there is one vector for each row of `spine`.
        """
        with self._prefix_errors():
            aggregated = self._aggregator.aggregate(rows, as_of=as_of, spine=spine)
            encoder_inputs = self._build_encoder_inputs(aggregated)
            entity_columns = aggregated.build_passthrough_columns()
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                blocks = list(pool.map(lambda encoder: encoder.encode(encoder_inputs), self._model.encoders))
            features = self._model.assembler.assemble(blocks)
        entity_columns |= self._build_dense_columns(features)
        self._warn_of_unseen_levels(aggregated, features)
        has_label = "label" in entity_columns
        return build_matrix(features.astype(float), list(self.names), pa.table(entity_columns), has_label)

    def transform_one(self, rows: Any, as_of: Any = None, spine: Mapping[str, Any] | None = None) -> np.ndarray:
        """Return one entity's `pca_features`, or with no PCA its `features`.

        `rows` is a list of dicts, or a dict of such lists by input. Only events before `as_of` count. `spine` is the
        entity's row of the spine.
        """
        with self._prefix_errors():
            aggregated = self._aggregator.aggregate_one(rows, as_of=as_of, spine=spine)
            encoder_inputs = self._build_encoder_inputs(aggregated)
        # One SciPy matrix for the whole row is much faster than one for each encoder.
        blocks = [encoder.encode_arrays(encoder_inputs) for encoder in self._model.encoders]
        offsets = self._encoder_offsets
        data = np.concatenate([block.data for block in blocks], dtype=float)
        indices = np.concatenate([block.indices + offset for block, offset in zip(blocks, offsets, strict=False)])
        row = CsrArrays(data, indices, np.array([0, len(data)], np.int32)).to_matrix(offsets[-1])
        scores, unreduced = self._model.apply_pca(self._model.assembler.assemble([row]))
        vector: np.ndarray = scores[0] if unreduced is None else np.append(scores, unreduced.toarray())
        return vector

    @contextmanager
    def _prefix_errors(self) -> Iterator[None]:
        try:
            yield
        except TallyvecError as error:
            raise TallyvecError(f"feature set `{self._config.name}`: {error}") from None

    def _build_encoder_inputs(self, aggregated: AggregatedEvents) -> dict[str, EncodedLevels | np.ndarray]:
        if not self._folded_encoders:
            return aggregated.columns
        key_hashes = aggregated.compute_key_hashes(self._folded_encoders[0].hashes_written_key)
        return {**aggregated.columns, KEY_HASH: key_hashes}

    def _build_dense_columns(self, features: sparse.csr_array) -> dict[str, pa.Array]:
        row_count = features.shape[0]
        scores, unreduced = self._model.apply_pca(features)
        if self._model.has_dense_features:
            dense_features = to_list_array(np.hstack([scores, to_dense_array(unreduced, row_count)]))
        else:
            dense_features = pa.nulls(row_count, pa.list_(pa.float64()))
        return {"pca": to_list_array(scores), "dense_features": dense_features}

    def _warn_of_unseen_levels(self, aggregated: AggregatedEvents, features: sparse.csr_array) -> None:
        """Log a warning if `features` has no counts at all, or else for each column whose levels are all unseen."""
        subject = f"tallyvec: the model of `{self._config.name}`"
        counted_feature_count = self._model.counted_feature_count
        if aggregated.row_count and counted_feature_count and not (features.indices < counted_feature_count).any():
            log.warning(f"{subject} counted nothing in these rows. Check their levels and times.")
            return
        columns = {encoder.column: aggregated.columns[encoder.input] for encoder in self._model.encoders}
        for name, column in columns.items():
            if not isinstance(column, EncodedLevels) or name not in self._level_matchers:
                continue
            levels = set(column.levels) - {self._config.null_token}
            fitted_levels = self._level_matchers[name].levels
            if levels and fitted_levels and fitted_levels.isdisjoint(levels):
                log.warning(
                    f"{subject} knows no level of `{name}` in these rows. They have {min(levels)[:40]!r}, and the "
                    f"model {min(fitted_levels)[:40]!r}. Spell them alike."
                )
