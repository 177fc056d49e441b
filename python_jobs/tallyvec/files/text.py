"""Decodes a file into a stream of text."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import filterfalse, islice

import chardet

from tallyvec.errors import TallyvecError
from tallyvec.files.listing import DataFile

SAMPLE_BYTES = 32_000_000
SAMPLE_LINES = 2000
CHUNK_CHARACTERS = 1_000_000
_APPLIED_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "iso8859-1")
_SUGGESTED_ENCODINGS = ("cp1250", "cp1251", "cp932", "gb18030")
"""chardet confuses these with code pages that it is not offered, so the user must confirm them."""


class TextFile:
    """The text of `file` in `encoding`, which chardet detects if it is None."""

    def __init__(self, file: DataFile, encoding: str | None) -> None:
        self.file = file
        sample = _read_sample(file)
        self.encoding = encoding or self._detect_encoding(sample)
        if not codecs.lookup(self.encoding).name.startswith("utf"):
            self._reject_utf8(sample, is_declared=bool(encoding))
        if not encoding and self.encoding in _SUGGESTED_ENCODINGS:
            decoded = sample.decode(self.encoding, "replace")
            if decoded != sample.decode("cp1252", "replace"):
                raise TallyvecError(
                    f"{file.name} is not in UTF-8. It may be in {self.encoding}, which gives {decoded[1:-1][:40]!r}. "
                    f"Set the source's `encoding`, or for `init` pass --encoding {self.encoding}."
                )
            self.encoding = "cp1252"  # The two agree on the sample, as cp1250 does on German.

    def read_chunks(self, skip: int = 0) -> Iterator[str]:
        """Yield the text below `skip` lines in chunks of whole lines, with `\\n` endings and no byte order mark."""
        try:
            with io.TextIOWrapper(self.file.open(), self.encoding) as stream:
                for _ in range(skip):
                    stream.readline()
                while chunk := stream.read(CHUNK_CHARACTERS):
                    yield chunk.removeprefix("\ufeff") + stream.readline()
        except UnicodeError:
            raise self._build_decode_error(self.encoding) from None

    def _detect_encoding(self, sample: bytes) -> str:
        candidates = _APPLIED_ENCODINGS + _SUGGESTED_ENCODINGS
        result = chardet.detect(
            sample, max_bytes=SAMPLE_BYTES, include_encodings=candidates, prefer_superset=True, compat_names=False
        )
        if not result["encoding"]:
            raise TallyvecError(f"{self.file.name} is not a text file. Set the source's `format`, such as parquet.")
        return result["encoding"]

    def _reject_utf8(self, sample: bytes, is_declared: bool) -> None:
        """Raise if a code page would garble the UTF-8 in `sample`. One corrupt byte makes chardet rule UTF-8 out."""
        characters = re.findall(r"[^\x00-\x7f]", sample.decode(errors="replace"))
        invalid_count = characters.count("\ufffd")
        if characters and not invalid_count:
            raise TallyvecError(
                f"{self.file.name} is in UTF-8, but the source's `encoding` is {self.encoding}. "
                "Save the file in that encoding, or remove the key."
            )
        if not is_declared and 0 < invalid_count <= len(characters) / 2:
            raise self._build_decode_error("utf-8")

    def _build_decode_error(self, encoding: str) -> TallyvecError:
        with io.TextIOWrapper(self.file.open(), encoding, "replace") as stream:
            line_number = next((number for number, line in enumerate(stream, 1) if "\ufffd" in line), 1)
        return TallyvecError(
            f"{self.file.name}, line {line_number}: the text is not {encoding}. "
            "Fix that line, or set the source's `encoding`, such as cp1252."
        )


def _read_sample(file: DataFile) -> bytes:
    """Return the non-ASCII phrases of `file`. Among digits and ASCII words, chardet scores all code pages alike."""
    with file.open() as stream:
        head: bytes = stream.read(SAMPLE_BYTES)
    # UTF-16 and binary formats cannot be split into phrases.
    if head.count(0, 0, 100) > 1:
        return head[:1000]
    if len(head) == SAMPLE_BYTES:
        head = head.rstrip(bytes(range(128, 256)))  # The last character may be incomplete.
    lines = [] if head.isascii() else islice(filterfalse(bytes.isascii, head.splitlines()), SAMPLE_LINES)
    phrases = re.split(rb"[\x00-\x1f!-?]| (?=[a-z])", b"\n".join(lines))
    distinct = dict.fromkeys(filterfalse(bytes.isascii, phrases))
    return b",".join([b"", *distinct, b""]) if distinct else b""
