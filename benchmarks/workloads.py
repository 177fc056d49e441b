"""Seeded synthetic event tables.

Each has the entity `id`, categorical columns `c0`, `c1`, ..., the amount `paid`, the date `day` and the label `sick`.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COMPONENT_COUNT = 50
"""tallyvec's default, which every baseline uses too."""
CHUNK_ROW_COUNT = 1_000_000
NULL_SHARE = 0.02


@dataclass(frozen=True)
class Workload:
    event_count: int
    entity_count: int
    """0 makes each row its own entity."""
    level_counts: tuple[int, ...]
    """The number of levels in each categorical column."""
    group_count: int = 60
    """The number of latent groups of entities. Half of an entity's events follow its group's ranking of the levels."""
    zipf_exponent: float = 1
    """Of the levels' frequencies. 0 makes them uniform."""
    hot_key_event_count: int = 0
    """About this many events are reassigned to the entity 0."""

    @property
    def columns(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.level_counts))]

    @property
    def default_config(self) -> dict[str, Any]:
        """A feature set that counts every categorical column, with a sum and a label."""
        return {"categorical": self.columns, "sum": ["paid"], "label": "sick"}

    def write_parquet(self, path: Path) -> None:
        """Generate the events, and write them to `path`."""
        rng = np.random.default_rng(0)
        entity_groups = rng.integers(self.group_count, size=self.entity_count or self.event_count)
        vocabularies = [pa.array([f"L{index}" for index in range(count)]) for count in self.level_counts]
        group_rankings = [
            np.stack([rng.permutation(count).astype(np.int32) for _ in range(self.group_count)])
            for count in self.level_counts
        ]

        def generate_chunk(start: int, row_count: int) -> pa.Table:
            ids = rng.integers(self.entity_count, size=row_count) if self.entity_count else start + np.arange(row_count)
            if self.hot_key_event_count:
                ids[rng.random(row_count) < self.hot_key_event_count / self.event_count] = 0
            groups = entity_groups[ids]
            columns: dict[str, Any] = {"id": ids}
            for name, vocabulary, rankings in zip(self.columns, vocabularies, group_rankings, strict=True):
                weights = np.arange(1, len(vocabulary) + 1) ** -float(self.zipf_exponent)
                ranks = rng.choice(len(vocabulary), row_count, p=weights / weights.sum())
                level_indices = np.where(rng.random(row_count) < 0.5, rankings[groups, ranks], ranks)
                columns[name] = vocabulary.take(pa.array(level_indices, mask=rng.random(row_count) < NULL_SHARE))
            days = np.datetime64("2024-01-01") + rng.integers(730, size=row_count).astype("timedelta64[D]")
            amounts = rng.gamma(2, 50, row_count).round(2)
            return pa.table(columns | {"paid": amounts, "day": days, "sick": groups % 2})

        with pq.ParquetWriter(path, generate_chunk(0, 1).schema) as writer:
            for start in range(0, self.event_count, CHUNK_ROW_COUNT):
                chunk = generate_chunk(start, min(CHUNK_ROW_COUNT, self.event_count - start))
                writer.write_table(chunk, row_group_size=250_000)


def write_repeated_csv(parquet_file: Path, csv_file: Path, min_bytes: int) -> int:
    """Write the rows of `parquet_file` to `csv_file` until it has `min_bytes`, and return the number of repeats."""
    header, _, rows = pq.read_table(parquet_file).to_pandas().to_csv(index=False).encode().partition(b"\n")
    repeat_count = math.ceil(min_bytes / len(rows))
    with csv_file.open("wb") as file:
        file.write(header + b"\n")
        for _ in range(repeat_count):
            file.write(rows)
    return repeat_count


CLAIMS = Workload(5_000_000, 250_000, (25_000, 5_000, 1_000, 50, 8))
SMALL = Workload(1000, 100, (50, 20, 10, 5, 3), group_count=4)
WARM_UP = Workload(400_000, 20_000, (900, 200, 100, 50, 8))
