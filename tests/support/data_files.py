"""Builds data files in memory, and loads them without Spark."""

import io
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tallyvec.files.listing import list_files
from tallyvec.files.source import open_source
from tallyvec.files.spec import FileSpec

SALES_CSV = "id,item,paid\n1,tea,5\n2,jam,3\n3,tea,4\n"
SALES_ROWS = [["1", "tea", "5"], ["2", "jam", "3"], ["3", "tea", "4"]]


@dataclass
class LoadResult:
    table: pa.Table
    comments: dict
    detected_keys: dict
    skipped_counts: dict

    @property
    def rows(self):
        return [list(row.values()) for row in self.table.to_pylist()]


def write_files(directory, files):
    """Write `files`, a mapping from relative path to text or bytes, under `directory`."""
    directory.mkdir(exist_ok=True)
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def load_directory(root, scratch_directory, previous_cache=None, **keys):
    """Load `root`/data as a source with `keys`."""
    spec = FileSpec.parse({"path": "data"} | keys, "rows")
    with open_source(list_files(spec, root), spec, scratch_directory, previous_cache=previous_cache) as source:
        comments = source.build_comments()
        parts = [pq.read_table(path, partitioning=None) for path in source.write_parquet()]
        assert all(part.schema.types == parts[0].schema.types for part in parts)
        table = pa.concat_tables(parts, promote_options="default")
        return LoadResult(table, comments, source.get_detected_keys(), source.count_skipped_rows())


def load_source(files, **keys):
    """Load `files` as a source with `keys`, from a directory whose name looks like a glob pattern."""
    with tempfile.TemporaryDirectory(suffix="[1]") as root:
        write_files(Path(root, "data"), files)
        return load_directory(Path(root), Path(root), **keys)


def load_rows(files, **keys):
    return load_source(files, **keys).rows


def build_parquet(**columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream)
    return stream.getvalue()


def build_zip(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def build_workbook(formats=(), merged_ranges=(), **sheets):
    """Return a workbook with the rows of `sheets`. `formats`, by cell, and `merged_ranges` apply to the last sheet."""
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, number_format in dict(formats).items():
        sheet[cell].number_format = number_format
    for cell_range in merged_ranges:
        sheet.merge_cells(cell_range)
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()
