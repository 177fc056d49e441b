"""Writes a sparse matrix to a file, with one block of its rows in memory at a time."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from scipy import sparse

_DTYPES: dict[str, np.dtype] = {"data": np.dtype("<f8"), "indices": np.dtype("<i4"), "indptr": np.dtype("<i8")}
_COPY_BUFFER_BYTES = 1 << 24


def write_csr_npz(path: Path, blocks: Iterable[sparse.csr_array], column_count: int) -> int:
    """Write the vertical stack of `blocks` to `path`, as `scipy.sparse.save_npz` would, and return its row count.

    Each block has `column_count` columns.
    """
    row_count = 0
    value_count = 0
    with ExitStack() as cleanup:
        # An array's header holds its length, so the values go to temporary files until that is known.
        buffers = {name: cleanup.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in _DTYPES}
        np.zeros(1, _DTYPES["indptr"]).tofile(buffers["indptr"])
        for block in blocks:
            row_ends = block.indptr[1:].astype(np.int64) + value_count
            for name, values in {"data": block.data, "indices": block.indices, "indptr": row_ends}.items():
                values.astype(_DTYPES[name], copy=False).tofile(buffers[name])
            row_count += block.shape[0]
            value_count += block.nnz

        np.savez(path, format=b"csr", shape=(row_count, column_count))
        with zipfile.ZipFile(path, "a") as archive:
            for name, buffer in buffers.items():
                length = row_count + 1 if name == "indptr" else value_count
                header = {"descr": _DTYPES[name].str, "fortran_order": False, "shape": (length,)}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    buffer.seek(0)
                    shutil.copyfileobj(buffer, member, _COPY_BUFFER_BYTES)
    return row_count
