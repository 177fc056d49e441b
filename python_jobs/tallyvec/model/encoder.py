"""The base classes of the encoders. An encoder turns one column of `__collected` into consecutive positions."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from tallyvec.errors import TallyvecError
from tallyvec.model.arrow import find_indices
from tallyvec.model.encoded_levels import CsrArrays, EncodedLevels

MAX_POSITIONS = 2_000_000


class Columns(Protocol):
    """Some rows of `__collected`: an Arrow batch, or a dict of Arrow arrays, `EncodedLevels` and NumPy arrays."""

    def __getitem__(self, name: str, /) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """A fitted encoder. A subclass implements `get_feature_levels` and `encode_arrays`."""

    column: str
    """The name of the column in the configuration."""
    input: str
    """The name of the column in `__collected`."""
    window: str | None = None

    def get_feature_levels(self) -> pa.Array:
        """Return the `level` that `__features` shows for each position."""
        raise NotImplementedError

    @property
    def feature_count(self) -> int:
        """The number of positions."""
        return len(self.get_feature_levels())

    def encode_arrays(self, columns: Columns) -> CsrArrays:
        """Encode the column `input` of `columns`, without the cost of constructing a SciPy matrix."""
        raise NotImplementedError

    def encode(self, columns: Columns) -> sparse.csr_array:
        """Encode the column `input` of `columns` as a matrix of the shape (rows, `feature_count`)."""
        return self.encode_arrays(columns).to_matrix(self.feature_count)


@dataclass(frozen=True, kw_only=True)
class LevelEncoder(Encoder):
    """An encoder whose input holds levels, which it looks up in the vocabulary `levels`."""

    levels: pa.Array
    _index_by_level: dict[str, int] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Filled on first use. A `cached_property` holds a lock in Python 3.11, and so cannot be pickled by value."""

    def get_feature_levels(self) -> pa.Array:
        """Return `levels`: by default, each level has one position."""
        return self.levels

    def find_level_indices(self, column: EncodedLevels) -> np.ndarray:
        """Return the index in `levels` of each item of `column`. An unseen level gets `len(levels)`."""
        if not isinstance(column.levels, list):
            return np.asarray(find_indices(column.levels, self.levels)[column.codes])
        # Arrow hashes the whole vocabulary on each call, which is too slow for a single row.
        if not self._index_by_level:
            # It is one update, so that another thread never reads a partly filled dictionary.
            self._index_by_level.update({level: index for index, level in enumerate(self.levels.to_pylist())})
        indices = map(self._index_by_level.get, column.levels, repeat(len(self.levels)))
        return np.asarray(np.fromiter(indices, np.int32)[column.codes])


def apply_signed_log(values: np.ndarray) -> np.ndarray:
    """Return sign(x) * ln(1 + |x|) for each of `values`, in double precision."""
    return np.asarray(np.sign(values) * np.log1p(np.abs(values, dtype=float)))


def count_features_by_column(encoders: list[Encoder]) -> Counter[str]:
    """Return the number of positions that `encoders` have for each column, summed over its windows."""
    feature_counts: Counter[str] = Counter()
    for encoder in encoders:
        feature_counts[encoder.column] += encoder.feature_count
    return feature_counts


def check_feature_count(feature_counts: Counter[str]) -> None:
    """Raise if `feature_counts`, the number of positions of each column, sum to more than MAX_POSITIONS."""
    if feature_counts.total() > MAX_POSITIONS:
        widest_column, widest_count = feature_counts.most_common(1)[0]
        raise TallyvecError(
            f"The vector would have {feature_counts.total():,} positions, and the limit is {MAX_POSITIONS:,}. "
            f"The column `{widest_column}` alone gives {widest_count:,}. If it is an id, take it out of the set; "
            "otherwise give it `max_levels` or `min_df`."
        )
