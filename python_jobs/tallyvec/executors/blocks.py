"""A DataFrame as cached blocks of sparse rows, and passes over them on the driver or on the executors."""

import math
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy import sparse

from tallyvec.executors.tasks import (
    MAX_MESSAGE_BYTES,
    PICKLED_ROW_SCHEMA,
    Batches,
    map_partitions,
    map_partitions_once,
    pickle_to_batch,
    unpickle_batches,
)
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.model.block_matrix import BlockFunction, BlockMatrix, LocalBlockMatrix, merge_small_blocks, sum_in_place

DRIVER_MEMORY_MB = 1000
"""The default, for both `WidePCA` and `pca: {driver_memory_mb}`."""
BYTES_PER_NONZERO = 12
CHUNK_VALUES = 2_000_000
_BYTES_BY_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}

Block = tuple[pa.RecordBatch, list[sparse.csr_array]]
"""Some rows: their passthrough columns, and a matrix from each encoder.

It is a plain tuple, since executors pickle it and cannot import a class of ours.
"""
BlockEncoder = Callable[[Batches], Iterable[Block]]
MatrixSelector = Callable[[Block], sparse.csr_array]


class EncodedBlocks:
    """The blocks that `encode` makes of each partition of `frame`.

    Passes run on the driver if the blocks take at most `driver_memory_mb`, and otherwise on the executors. A task
    over the partitions of `source` gets its blocks from `read_blocks`, whether or not they are cached.
    """

    def __init__(self, frame: DataFrame, encode: BlockEncoder, driver_memory_mb: int | None) -> None:
        self.source = frame
        self.read_blocks: BlockEncoder = partial(_encode_blocks, encode)
        self._max_driver_bytes = (DRIVER_MEMORY_MB if driver_memory_mb is None else driver_memory_mb) * 1e6

    @cached_property
    def _pickled_blocks(self) -> DataFrame:
        """A row for each block, whose key is the block's size in bytes on the driver."""
        return map_partitions(self.source, partial(_pickle_blocks, self.read_blocks), PICKLED_ROW_SCHEMA)

    @contextmanager
    def cache(self) -> Iterator[None]:
        """Cache the blocks on the executors within the context. A block whose executor is lost is encoded again."""
        # Spark Connect plans a DataFrame again for each query, and two plans of one Python function never
        # match in the cache. A view keeps a single plan.
        spark = self.source.sparkSession
        view_name = f"tallyvec_blocks_{uuid.uuid4().hex}"
        self._pickled_blocks.createTempView(view_name)
        try:
            spark.catalog.cacheTable(view_name, StorageLevel.MEMORY_AND_DISK)
            self._pickled_blocks = spark.table(view_name)
            self.source = self._pickled_blocks
            self.read_blocks = _unpickle_blocks
            yield
        finally:
            with suppress(PySparkException):
                spark.catalog.dropTempView(view_name)

    @cached_property
    def fits_on_driver(self) -> bool:
        """Whether all blocks are within both `driver_memory_mb` and Spark's limit on the size of a result."""
        total_bytes = self._pickled_blocks.agg(F.sum("key")).collect()[0][0] or 0
        return total_bytes <= min(self._max_driver_bytes, 0.9 * _get_max_result_bytes(self.source.sparkSession))

    @cached_property
    def local_blocks(self) -> list[Block]:
        """All blocks, collected to the driver."""
        return list(_unpickle_blocks(collect_as_arrow(self._pickled_blocks).to_batches()))

    def build_matrix(self, select_matrix: MatrixSelector) -> BlockMatrix:
        """Return the matrix that consists of `select_matrix(block)` for every block."""
        if self.fits_on_driver:
            return LocalBlockMatrix(map(select_matrix, self.local_blocks))
        return _DistributedBlockMatrix(self._pickled_blocks, select_matrix)


def _encode_blocks(encode: BlockEncoder, batches: Batches) -> Iterator[Block]:
    for block in encode(batch for batch in batches if batch.num_rows):
        yield from _split_block(block)


def _pickle_blocks(read_blocks: BlockEncoder, batches: Batches) -> Batches:
    return (pickle_to_batch(_estimate_bytes(block), block) for block in read_blocks(batches))


def _unpickle_blocks(batches: Batches) -> Iterator[Block]:
    return (block for _, block in unpickle_batches(batches))


def _estimate_bytes(block: Block) -> int:
    passthrough, parts = block
    return int(passthrough.nbytes + sum(part.nnz * BYTES_PER_NONZERO + part.indptr.nbytes for part in parts))


def _split_block(block: Block) -> Iterator[Block]:
    """Halve `block` recursively, until each part has at most MAX_MESSAGE_BYTES or a single row."""
    passthrough, parts = block
    row_count = parts[0].shape[0]
    if _estimate_bytes(block) <= MAX_MESSAGE_BYTES or row_count == 1:
        yield block
        return
    for row_indices in np.array_split(np.arange(row_count), 2):
        yield from _split_block((passthrough.take(row_indices), [part[row_indices] for part in parts]))


def _get_max_result_bytes(spark: SparkSession) -> float:
    """Return `spark.driver.maxResultSize` in bytes. Spark reads 0 as no limit."""
    match = re.match(r"\s*(\d+)([kmgt]?)", str(spark.conf.get("spark.driver.maxResultSize", "1g")).lower())
    if match is None or int(match[1]) == 0:
        return math.inf
    return int(match[1]) * _BYTES_BY_UNIT[match[2]]


class _DistributedBlockMatrix:
    """A `BlockMatrix` whose blocks stay on the executors."""

    def __init__(self, pickled_blocks: DataFrame, select_matrix: MatrixSelector) -> None:
        self._pickled_blocks = pickled_blocks
        self._select_matrix = select_matrix

    def sum(self, function: BlockFunction) -> np.ndarray:
        """Return the sum of `function(block)` over all blocks."""
        task = partial(_sum_partition, self._select_matrix, function)
        with map_partitions_once(self._pickled_blocks, task, PICKLED_ROW_SCHEMA) as partition_sums:
            # Executors add the partitions' sums, so the driver receives one result for any number of partitions.
            totals = map_partitions(partition_sums.repartition("key"), _add_chunks, PICKLED_ROW_SCHEMA)
            chunks = dict(unpickle_batches(collect_as_arrow(totals).to_batches()))
        shapes, values = zip(*(chunks[chunk_index] for chunk_index in sorted(chunks)), strict=True)
        return np.concatenate(values).reshape(shapes[0])


def _sum_partition(select_matrix: MatrixSelector, function: BlockFunction, batches: Batches) -> Batches:
    """Yield the sum of `function` over a partition, in chunks that `_add_chunks` can add in parallel.

    The key of a chunk is its index. Its value is the shape of the whole sum, and CHUNK_VALUES of its numbers.
    """
    blocks = merge_small_blocks(map(select_matrix, _unpickle_blocks(batches)))
    first_block = next(blocks, None)
    if first_block is None:
        return
    total = sum_in_place(map(function, chain([first_block], blocks)))
    values = total.ravel()
    for chunk_index, start in enumerate(range(0, total.size, CHUNK_VALUES)):
        yield pickle_to_batch(chunk_index, (total.shape, values[start : start + CHUNK_VALUES]))


def _add_chunks(batches: Batches) -> Batches:
    """Add the chunks from `_sum_partition` that have the same index."""
    chunks: dict[int, tuple[tuple[int, ...], np.ndarray]] = {}
    for chunk_index, (shape, values) in unpickle_batches(batches):
        if chunk_index in chunks:
            values = chunks[chunk_index][1] + values
        chunks[chunk_index] = (shape, values)
    return (pickle_to_batch(chunk_index, chunk) for chunk_index, chunk in chunks.items())
