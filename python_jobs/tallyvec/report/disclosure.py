"""Disclosure control: every count of entities, rows or events reaches the page through `CountTable.publish`.

A published count is the sum of some cells of a table, so a reader can compute every linear combination of the published
counts. A count is exact unless that would make the size of a small group such a combination. Otherwise it is a range.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TOLERANCE = 1e-9
ALL = slice(None)
Index = int | slice


@dataclass(frozen=True)
class Count:
    """A count that is between `low` and `high`, both inclusive."""

    low: int
    high: int

    @property
    def is_exact(self) -> bool:
        """Whether the range is a single value."""
        return self.low == self.high

    def __add__(self, other: "Count") -> "Count":
        return Count(self.low + other.low, self.high + other.high)

    def __str__(self) -> str:
        if self.is_exact:
            return f"{self.low:,}"
        return f"at least {self.low:,}" if self.low else f"fewer than {self.high + 1:,}"


@dataclass(frozen=True)
class Share:
    """The ratio of the counts `part` and `total`."""

    part: Count
    total: Count

    @property
    def is_exact(self) -> bool:
        """Whether both counts are exact."""
        return self.part.is_exact and self.total.is_exact

    @property
    def low(self) -> float:
        """The least ratio that the counts allow."""
        return self.part.low / max(self.total.high, 1)

    @property
    def high(self) -> float:
        """The greatest ratio that the counts allow."""
        return min(self.part.high / max(self.total.low, 1), 1)

    def format_percent(self, decimals: int = 1) -> str:
        """Return the share as a percentage with `decimals` digits. A bound is rounded outwards, so it stays true."""
        if self.is_exact:
            return f"{self.low:.{decimals}%}"
        scale = 10 ** (decimals + 2)
        if self.part.low == 0:
            return f"at most {math.ceil(self.high * scale) / scale:.{decimals}%}"
        return f"at least {self.part.low * scale // self.total.high / scale:.{decimals}%}"


@dataclass(frozen=True)
class DisclosurePolicy:
    """Protects groups of fewer than `min_entities` entities, each of which has up to `max_rows_per_entity` rows."""

    min_entities: int
    max_rows_per_entity: int = 1

    @property
    def range_size(self) -> int:
        """The number of values in a range: every row count that a small group can have, from 0."""
        return (self.min_entities - 1) * self.max_rows_per_entity + 1

    def estimate_entities(self, row_counts: ArrayLike, known_entities: ArrayLike = 0) -> NDArray[np.int64]:
        """Return a lower bound on the entities behind `row_counts`, given the lower bound `known_entities`."""
        implied_entities = np.ceil(np.divide(row_counts, self.max_rows_per_entity))
        return np.asarray(np.maximum(implied_entities, known_entities), np.int64)

    def publish_count(self, count: int) -> Count:
        """Return what the page may show of a `count` that is part of no other."""
        return CountTable(self, [count]).publish()

    def publish_share(self, part: int, total: int) -> Share:
        """Return what the page may show of `part` of `total` rows. The complement is protected too."""
        table = CountTable(self, [part, total - part])
        published_total = table.publish()
        return Share(table.publish(columns=0), published_total)


class CountTable:
    """A table of disjoint groups, which tracks what a reader can derive from the counts published so far.

    `counts` has each group's rows or events, in one or two dimensions. `entities` has a lower bound on each group's
    entities, and by default is estimated from `counts`. An empty cell is protected only in `protected_rows`, where it
    would say that none of the row's entities is in that column. A wholly empty row or column is public.
    """

    def __init__(
        self,
        policy: DisclosurePolicy,
        counts: ArrayLike,
        entities: ArrayLike | None = None,
        protected_rows: Sequence[int] = (),
    ) -> None:
        self._policy = policy
        self._counts = np.atleast_2d(np.asarray(counts, np.int64))
        self._entities = policy.estimate_entities(self._counts) if entities is None else np.atleast_2d(entities)
        self._is_unknown = np.outer(self._counts.any(axis=1), self._counts.any(axis=0))

        groups = self._find_small_groups(protected_rows)
        self._group_counts = groups @ self._counts.ravel()
        # The published selections as an orthonormal basis, and the part of each small group that is outside their span.
        self._basis = np.empty((0, self._counts.size))
        self._group_residuals = groups

    def publish(self, rows: Index = ALL, columns: Index = ALL) -> Count:
        """Return the sum of the cells in `rows` and `columns`, or a range if the sum would reveal a small group.

        A range starts or ends at the value that the sum would have if that group were empty. A reader can derive that
        value already, so the range says only that the group is small.

        Earlier calls have priority, so publish the largest part last: a range costs it the least precision.
        """
        count = int(self._counts[rows, columns].sum())
        direction = self._find_new_direction(rows, columns)
        is_revealed = self._find_revealed_groups(direction)
        if not is_revealed.any():
            self._extend_basis(direction)
            return Count(count, count)

        # A group that shrinks as the sum grows comes first, so the range does not tell whether the sum is small too.
        slopes = self._group_residuals[is_revealed] @ direction
        group_index = int(np.argmax(slopes < 0))
        offset = int(self._group_counts[is_revealed][group_index]) % self._policy.range_size
        width = self._policy.range_size - 1
        low = count + offset - width if slopes[group_index] < 0 else count - offset
        return Count(max(low, 0), low + width)

    def assume_known(self, rows: Index = ALL, columns: Index = ALL) -> None:
        """Record that the page shows the sum of the cells in `rows` and `columns`, on another table's decision."""
        direction = self._find_new_direction(rows, columns)
        is_hidden = ~self._find_revealed_groups(direction)
        self._group_counts = self._group_counts[is_hidden]
        self._group_residuals = self._group_residuals[is_hidden]
        self._extend_basis(direction)

    def _find_small_groups(self, protected_rows: Sequence[int]) -> NDArray[np.float64]:
        """Return an indicator vector for each small cell, and for each small union that subtraction can leave.

        Those are the small cells of a column, and those of a row, with and without the rows that have only small cells.
        """
        policy = self._policy
        if policy.min_entities == 1:
            return np.empty((0, self._counts.size))
        row_indices, column_indices = (indices.ravel() for indices in np.indices(self._counts.shape))
        counts = self._counts.ravel()
        entities = self._entities.ravel()
        is_small = self._is_unknown.ravel() & (entities < policy.min_entities)
        is_protected = (counts > 0) | np.isin(row_indices, protected_rows)
        # A count of events can exceed the number of rows that its entities have.
        row_counts = np.minimum(counts, entities * policy.max_rows_per_entity)

        candidates = [is_small & (row_indices == row) for row in np.unique(row_indices)]
        is_in_small_row = np.isin(row_indices, row_indices[~is_small & self._is_unknown.ravel()], invert=True)
        candidates += [is_small & ((row_indices == row) | is_in_small_row) for row in np.unique(row_indices)]
        candidates += [is_small & (column_indices == column) for column in np.unique(column_indices)]
        candidates += [np.arange(counts.size) == cell for cell in np.flatnonzero(is_small)]
        groups = [
            cells
            for cells in candidates
            if is_protected[cells].any() and policy.estimate_entities(row_counts[cells].sum()) < policy.min_entities
        ]
        return np.array(groups, np.float64).reshape(-1, counts.size)

    def _find_new_direction(self, rows: Index, columns: Index) -> NDArray[np.float64]:
        """Return the unit vector that the selected cells add to the basis, or zeros if their sum is derivable."""
        selection = np.zeros(self._counts.shape)
        selection[rows, columns] = 1
        indicator = (selection * self._is_unknown).ravel()
        residual: NDArray[np.float64] = indicator - self._basis.T @ (self._basis @ indicator)
        norm = float(np.linalg.norm(residual))
        return residual / norm if norm > _TOLERANCE else np.zeros_like(residual)

    def _project_out(self, direction: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._group_residuals - np.outer(self._group_residuals @ direction, direction)

    def _find_revealed_groups(self, direction: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray(np.linalg.norm(self._project_out(direction), axis=1) < _TOLERANCE)

    def _extend_basis(self, direction: NDArray[np.float64]) -> None:
        self._group_residuals = self._project_out(direction)
        self._basis = np.vstack([self._basis, direction])
