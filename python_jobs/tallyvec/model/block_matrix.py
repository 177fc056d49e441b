"""A tall sparse matrix that is stored as blocks of rows, and the sums over its blocks that a fit needs."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from scipy import sparse

from tallyvec.machine import get_core_count

BlockFunction = Callable[[sparse.csr_array], np.ndarray]
"""Maps a block to a new array, whose shape is the same for every block."""
BLOCK_VALUES = 2_000_000


class BlockMatrix(Protocol):
    """A matrix whose blocks can be in this process or on executors. Every pass over it is a sum."""

    def sum(self, function: BlockFunction, /) -> np.ndarray:
        """Return the sum of `function(block)` over all blocks."""
        ...


class LocalBlockMatrix:
    """A `BlockMatrix` of `blocks` in this process's memory. SciPy releases the GIL, so a pass runs in threads."""

    def __init__(self, blocks: Iterable[sparse.csr_array]) -> None:
        self.blocks = list(merge_small_blocks(blocks))

    def sum(self, function: BlockFunction) -> np.ndarray:
        """Return the sum of `function(block)` over all blocks."""
        thread_count = min(get_core_count(), len(self.blocks))

        def sum_thread_blocks(thread_index: int) -> np.ndarray:
            return sum_in_place(map(function, self.blocks[thread_index::thread_count]))

        with ThreadPoolExecutor(thread_count) as pool:
            return sum_in_place(pool.map(sum_thread_blocks, range(thread_count)))


def sum_in_place(terms: Iterable[np.ndarray]) -> np.ndarray:
    """Return the sum of `terms`, accumulated in the first one, because a term can take hundreds of megabytes."""
    remaining_terms = iter(terms)
    total = next(remaining_terms)
    for term in remaining_terms:
        total += term
    return total


def merge_small_blocks(blocks: Iterable[sparse.csr_array]) -> Iterator[sparse.csr_array]:
    """Concatenate consecutive `blocks` until each has BLOCK_VALUES non-zeros, and at least 4 per column.

    The result of a `BlockFunction` has a row per column, so on a smaller block that result would dominate the cost.
    """
    pending_blocks: list[sparse.csr_array] = []
    nonzero_count = 0
    for block in blocks:
        pending_blocks.append(block)
        nonzero_count += block.nnz
        if nonzero_count >= max(BLOCK_VALUES, 4 * block.shape[1]):
            yield sparse.vstack(pending_blocks, format="csr")
            pending_blocks = []
            nonzero_count = 0
    if pending_blocks:
        yield sparse.vstack(pending_blocks, format="csr")


def replace_values(block: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Return a matrix that shares the sparsity structure of `block`, with `values` as its stored values."""
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)


@dataclass(frozen=True)
class Moments:
    """The size of a matrix, and the mean and variance of each of its columns."""

    row_count: int
    nonzero_count: int
    mean: np.ndarray
    """(columns,)"""
    variance: np.ndarray
    """(columns,), the sample variance. It is exactly 0 for a constant column."""


def compute_moments(matrix: BlockMatrix) -> Moments:
    """Return the moments of `matrix`.

    It takes two passes, because a sum of squares loses the variance of a column with a large mean to cancellation.
    """
    row_counts, nonzero_counts, sums = matrix.sum(_compute_counts_and_sums)
    row_count = int(row_counts[0])
    mean = sums / max(row_count, 1)
    nonzero_deviations = matrix.sum(partial(_sum_squared_deviations, mean))
    zero_deviations = (row_count - nonzero_counts) * mean**2
    variance = (nonzero_deviations + zero_deviations) / max(row_count - 1, 1)
    # The rounding error of its mean gives a constant column a variance of up to this size.
    variance[variance <= (mean * row_count * np.finfo(float).eps) ** 2] = 0
    return Moments(row_count, int(nonzero_counts.sum()), mean, variance)


def _compute_counts_and_sums(block: sparse.csr_array) -> np.ndarray:
    """Return (3, columns): for each column of `block`, its number of rows, its number of stored values and its sum."""
    row_count, column_count = block.shape
    ones = np.ones(row_count)
    nonzero_counts = ones @ replace_values(block, np.ones(block.nnz))
    return np.stack([np.full(column_count, row_count), nonzero_counts, ones @ block])


def _sum_squared_deviations(mean: np.ndarray, block: sparse.csr_array) -> np.ndarray:
    """Return, for each column of `block`, the sum of the squared deviations of its stored values from `mean`."""
    deviations = block.data - mean[block.indices]
    np.square(deviations, out=deviations)
    return np.asarray(np.ones(block.shape[0]) @ replace_values(block, deviations))
