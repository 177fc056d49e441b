"""The count vectorizer, which counts how often an entity has each level of a column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyvec.errors import TallyvecError
from tallyvec.log import log
from tallyvec.model.encoded_levels import (
    CsrArrays,
    EncodedLevels,
    count_levels_per_row,
    get_entity_counts,
    to_encoded_levels,
)
from tallyvec.model.encoder import Columns, LevelEncoder, apply_signed_log
from tallyvec.model.level_normalization import warn_of_unicode_variants

# A column looks like an identifier if it has this many levels, and this share of them occurs in one entity each.
IDENTIFIER_MIN_LEVELS = 1000
IDENTIFIER_MIN_SHARE = 0.95


@dataclass(frozen=True)
class CountOptions:
    """The parameters of `fit_count_vectorizer`."""

    min_df: float = 1
    """The number of entities that must have a level, or below 1 their share."""
    max_levels: int | None = None
    binary: bool = False
    weighting: str = "count"
    other_token: str | None = None
    """The level of the position that rare and unseen levels share. With None they are dropped."""
    null_token: str | None = None
    levels: Sequence[str] = ()
    """A fixed vocabulary. If it is empty, the vocabulary is fitted."""

    def get_min_entity_count(self, entity_count: int) -> float:
        """Return `min_df` as a number of entities, for a fit on `entity_count` entities."""
        return self.min_df if self.min_df >= 1 else self.min_df * entity_count


@dataclass(frozen=True, kw_only=True)
class CountVectorizer(LevelEncoder):
    """Encodes an array of levels as the weighted count of each level."""

    output: str
    """The name of its vector column in `__vectors`."""
    binary: bool
    has_other: bool
    """Whether the last of `levels` is the `other` position, which counts rare and unseen levels."""
    ignored_level: str | None
    """The null token, if the fit had no null. `other` does not count it, so a null differs from an unseen level."""
    weighting: str
    entity_counts: np.ndarray
    """(levels,), how many of the `fit_entity_count` entities had each level."""
    fit_entity_count: int
    shares_kept_levels: bool = False
    """Whether `share` divides by the count of the levels that have a position, and not of all the entity's levels."""
    is_valued: bool = False
    """Whether its input is a map from level to number, and not an array of levels."""

    @property
    def is_l1_normalized(self) -> bool:
        """Whether `share` divides a row by the sum of its positions. With `other`, every level has a position."""
        return self.shares_kept_levels or self.has_other

    def compute_idf(self, positions: np.ndarray | slice) -> np.ndarray:
        """Return the inverse document frequency of the levels at `positions`, as Spark ML's IDF defines it."""
        return np.asarray(np.log((self.fit_entity_count + 1) / (self.entity_counts[positions] + 1)))

    def encode_arrays(self, columns: Columns) -> CsrArrays:
        """Return the weighted counts of the levels of the input in `columns`."""
        column = to_encoded_levels(columns[self.input])
        positions = self.find_level_indices(column)
        if self.has_other:
            positions = np.minimum(positions, self.feature_count - 1)
            if self.ignored_level is not None:
                positions[column.is_level(self.ignored_level)] = self.feature_count
        counts = count_levels_per_row(column, positions, self.feature_count)
        return self.apply_weighting(counts, lambda: self._compute_row_totals(column))

    def apply_weighting(self, counts: CsrArrays, get_row_totals: Callable[[], np.ndarray]) -> CsrArrays:
        """Apply `binary` and `weighting` to `counts`.

        `get_row_totals` returns each row's count over all levels, with or without a position. Only `share` calls it.
        """
        data = np.ones(len(counts.data), np.uint8) if self.binary else counts.data
        if self.weighting == "log":
            data = apply_signed_log(data)
        elif self.weighting == "tfidf":
            data = data * self.compute_idf(counts.indices)
        elif self.weighting == "share":
            row_indices = counts.get_row_indices()
            row_totals = np.bincount(row_indices, np.abs(data)) if self.is_l1_normalized else get_row_totals()
            data = data / np.where(row_totals, row_totals, 1)[row_indices]
        return CsrArrays(data, counts.indices, counts.indptr)

    def _compute_row_totals(self, column: EncodedLevels) -> np.ndarray:
        """Return each row's number of items, of distinct levels if `binary`, or its sum of absolute values."""
        if self.binary:
            return np.diff(count_levels_per_row(column, column.codes, len(column.levels)).indptr)
        weights = None if column.values is None else np.abs(column.values)
        return np.bincount(column.row_indices, weights, column.row_count)


def fit_count_vectorizer(
    name: str,
    level_counts: pa.Table,
    entity_count: int,
    options: CountOptions,
    count_other_entities: Callable[[pa.Array], int] | None = None,
) -> CountVectorizer:
    """Fit a count vectorizer with `options` to the column `name`.

    `level_counts` has the `entities` of each `level`, most frequent level first, among `entity_count` entities.
    `count_other_entities(levels)` returns the number of entities that have a level outside `levels`. It is called only
    for the IDF of the `other` position.
    """
    warn_of_unicode_variants(name, level_counts["level"])
    if options.levels:
        levels, entity_counts = _build_fixed_vocabulary(name, level_counts, options.levels)
    else:
        levels, entity_counts = _fit_vocabulary(name, level_counts, entity_count, options)

    if options.other_token:
        other_entity_count = 0
        has_dropped_levels = np.count_nonzero(entity_counts) < len(level_counts)
        if count_other_entities and options.weighting == "tfidf" and has_dropped_levels:
            # An entity can have several rare levels, so the sum of their entity counts would be too high.
            other_entity_count = count_other_entities(levels)
        levels = pa.concat_arrays([levels, pa.array([options.other_token])])
        entity_counts = np.append(entity_counts, [other_entity_count])

    has_null = (
        options.null_token in options.levels or pc.index(level_counts["level"], options.null_token or "").as_py() >= 0
    )
    return CountVectorizer(
        column=name,
        input=name,
        output=f"{name}_vector",
        levels=levels,
        binary=options.binary,
        has_other=bool(options.other_token),
        ignored_level=None if has_null else options.null_token,
        weighting=options.weighting,
        entity_counts=entity_counts,
        fit_entity_count=entity_count,
    )


def _build_fixed_vocabulary(
    name: str, level_counts: pa.Table, fixed_levels: Sequence[str]
) -> tuple[pa.Array, np.ndarray]:
    """Return `fixed_levels` and their entity counts, and log those that the column `name` lacks."""
    levels = pa.array(fixed_levels, pa.string())
    entity_counts = get_entity_counts(level_counts, levels)
    absent = [level for level, count in zip(fixed_levels, entity_counts, strict=True) if not count]
    if absent:
        log.info(f"The rows to fit on lack {len(absent):,} of the `levels` of `{name}`, such as {absent[0]!r}.")
    return levels, entity_counts


def _fit_vocabulary(
    name: str, level_counts: pa.Table, entity_count: int, options: CountOptions
) -> tuple[pa.Array, np.ndarray]:
    """Return the levels of `level_counts` that meet `min_df` and `max_levels`, and their entity counts."""
    if len(level_counts) == 0:
        raise TallyvecError(f"The column `{name}` has no values in the rows to fit on. Take it out of the set.")
    is_frequent = pc.greater_equal(level_counts["entities"], options.get_min_entity_count(entity_count))
    # A null level is the total of the levels that were too many to fetch.
    vocabulary = level_counts.filter(pc.and_(is_frequent, level_counts["level"].is_valid()))
    vocabulary = vocabulary.slice(0, options.max_levels)
    if len(vocabulary) == 0:
        raise TallyvecError(
            f"No level of the column `{name}` reaches `min_df: {options.min_df}`: the most common one has "
            f"{pc.max(level_counts['entities'])} of {entity_count} entities. Lower `min_df`."
        )
    entity_counts = vocabulary["entities"].to_numpy()
    if len(vocabulary) >= IDENTIFIER_MIN_LEVELS and np.mean(entity_counts == 1) > IDENTIFIER_MIN_SHARE:
        log.info(
            f"Nearly all {len(vocabulary):,} levels of `{name}` belong to one entity each. "
            "If it is an id, take it out of the set; otherwise try `min_df: 2`."
        )
    return vocabulary["level"].combine_chunks(), entity_counts
