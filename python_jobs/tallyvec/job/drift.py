"""Measures how far the distribution of each column's levels has moved since a fit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyvec.model.arrow import find_indices
from tallyvec.model.encoder import LevelEncoder
from tallyvec.model.serialization import StoredModel

MIN_SHARE = 1e-6
"""Replaces the share of an empty bin, whose logarithm is infinite."""


class Drift(NamedTuple):
    """The drift of one column. The field names are columns of `__drift`."""

    unseen_share: float
    """The share of events whose level did not occur in the fit."""
    psi: float
    """The population stability index, with one bin for each encoded level and one for all other levels."""
    unencoded_share: float
    """The share of events whose level the encoder does not have."""


def compute_drift(stored_model: StoredModel, level_counts: Mapping[str, pa.Table]) -> dict[str, Drift]:
    """Return the drift of each column that is in both `stored_model` and `level_counts`.

    `level_counts` has each column's `level` and `events` in the current rows.
    """
    encoded_levels = {
        encoder.column: encoder.levels for encoder in stored_model.model.encoders if isinstance(encoder, LevelEncoder)
    }
    drift_by_column = {}
    for name, levels in encoded_levels.items():
        if name not in level_counts:
            continue
        fitted_shares = _compute_shares(stored_model.levels[name], levels)
        current_shares = _compute_shares(level_counts[name], levels)
        unseen_share = _compute_shares(level_counts[name], _get_fitted_levels(stored_model, name))[-1]
        drift_by_column[name] = Drift(
            unseen_share=float(unseen_share),
            psi=_compute_psi(fitted_shares, current_shares),
            unencoded_share=float(current_shares[-1]),
        )
    return drift_by_column


def select_unseen_levels(stored_model: StoredModel, name: str, counts: pa.Table) -> pa.Table:
    """Return the rows of `counts` whose level did not occur in the column `name` when `stored_model` was fitted."""
    is_seen = pc.is_in(counts["level"], _get_fitted_levels(stored_model, name))
    return counts.filter(pc.invert(is_seen))


def _get_fitted_levels(stored_model: StoredModel, name: str) -> pa.Array:
    return stored_model.levels[name]["level"].combine_chunks().drop_null()


def _compute_shares(counts: pa.Table, levels: pa.Array) -> np.ndarray:
    """Return the share of the events in `counts` for each of `levels`, followed by the share of all other levels."""
    bin_indices = find_indices(counts["level"], levels)
    event_counts = np.bincount(bin_indices, weights=counts["events"].to_numpy(), minlength=len(levels) + 1)
    return event_counts / max(float(event_counts.sum()), 1)


def _compute_psi(fitted_shares: np.ndarray, current_shares: np.ndarray) -> float:
    expected = np.maximum(fitted_shares, MIN_SHARE)
    actual = np.maximum(current_shares, MIN_SHARE)
    return float((actual - expected) @ np.log(actual / expected))
