"""A model as one file: a zip archive of JSON and NumPy arrays. `docs/model-files.md` describes the format."""

import hashlib
import io
import json
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.errors import TallyvecError
from tallyvec.model.serialization import FORMAT, StoredModel, deserialize_model, serialize_model, to_json_list

MANIFEST = "tallyvec.json"
DESCRIPTION = "model.json"
_HEADER_BYTES = 60
"""The manifest is the first member of the archive, so its name is within this many bytes of the file's start."""
_CLEARED_OPTIONS: dict[str, Any] = {
    "fit_where": None,
    "model": None,
    "tables": {},
    "sources": {},
    "grants": [],
    "names": [],
}
"""Options that a file stores empty. They apply only to the warehouse of the fit, and `fit_where` can name entities."""
_REMEDY = "Copy the model again, or write it anew with `tallyvec models SET --save FILE`."


def save_model_file(stored: StoredModel, path: Path) -> None:
    """Write `stored` to `path` atomically. Raise if `path` exists and is not a model file."""
    if path.exists() and not _is_model_file(path):
        raise TallyvecError(f"{path} exists, and is no model file. Choose another name, such as model.tvec.")
    members = _build_members(stored)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with zipfile.ZipFile(temporary_path, "w") as archive:
            for name, content in members.items():
                compression = zipfile.ZIP_DEFLATED if name.endswith(".json") else zipfile.ZIP_STORED
                # A default ZipInfo has a fixed timestamp, so a model always has the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, compression)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _build_members(stored: StoredModel) -> dict[str, bytes | memoryview]:
    """Return the content of each member of the archive of `stored` by name, the manifest first."""
    members: dict[str, bytes | memoryview] = {}

    def serialize_array(array: np.ndarray | pa.Array) -> list[Any] | dict[str, str]:
        """Return an Arrow `array` as a list. Add a NumPy `array` to `members`, and return a reference to it."""
        if not isinstance(array, np.ndarray):
            return to_json_list(array)
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        name = f"arrays/{len(members)}.npy"
        members[name] = buffer.getbuffer()
        return {"$array": name}

    description = serialize_model(stored)
    description["settings"] = dict(description["settings"]) | _CLEARED_OPTIONS
    members[DESCRIPTION] = json.dumps(description, default=serialize_array).encode()
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    manifest = json.dumps({"format": FORMAT, "id": stored.id, "sha256": checksums}, indent=2)
    return {MANIFEST: manifest.encode(), **members}


def load_model_file(path: Path) -> StoredModel:
    """Read the model file at `path`. Raise `TallyvecError` if it is unreadable or invalid."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise TallyvecError(
            f"The model file {path} cannot be read: {error.strerror}. Check the path, or write the file with "
            "`tallyvec models SET --save FILE`."
        ) from None
    return parse_model_file(content, str(path))


def parse_model_file(content: bytes, origin: str) -> StoredModel:
    """Parse the `content` of a model file. If it is invalid, raise a `TallyvecError` that calls the file `origin`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read_archive(archive, origin)
    except (TallyvecError, MemoryError):
        raise
    except Exception as error:
        # A corrupt archive can raise any of a dozen exception types.
        header = content[:_HEADER_BYTES]
        if b"git-lfs" in header:
            cause = "is a Git LFS pointer, so run `git lfs pull`"
        elif _is_model_header(header):
            cause = "is cut short or damaged"
        else:
            cause = "is no model file of tallyvec"
        raise TallyvecError(f"{origin} {cause}. {_REMEDY}") from error


def _read_archive(archive: zipfile.ZipFile, origin: str) -> StoredModel:
    """Return the model in `archive`, after verifying its format, its checksums and its id."""
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] > FORMAT:
        raise TallyvecError(
            f"{origin} is in format {manifest['format']}, from a later release of tallyvec. This one reads formats up "
            f"to {FORMAT}. Upgrade tallyvec."
        )

    def read_member(name: str) -> bytes:
        content = archive.read(name)
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise TallyvecError(f"{origin} was altered after it was saved: {name} fails its checksum. {_REMEDY}")
        return content

    def resolve_array_reference(json_object: dict[str, Any]) -> Any:
        name = json_object.get("$array")
        if not isinstance(name, str):
            return json_object
        return np.load(io.BytesIO(read_member(name)), allow_pickle=False)

    description = json.loads(read_member(DESCRIPTION), object_hook=resolve_array_reference)
    stored = deserialize_model(description, manifest["format"])
    if stored.id != manifest["id"]:
        raise TallyvecError(f"{origin} was altered after it was saved: it is no longer the model of its id. {_REMEDY}")
    return stored


def _is_model_file(path: Path) -> bool:
    """Return whether `path` is a model file, even a corrupt or empty one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _is_model_header(file.read(_HEADER_BYTES))


def _is_model_header(header: bytes) -> bool:
    return not header or MANIFEST.encode() in header
