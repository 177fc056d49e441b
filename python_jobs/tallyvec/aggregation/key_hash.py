"""The hash that assigns an entity to its fold. The counterpart of `spark_ml.pipeline.build_key_hash_sql`."""

import re
import struct
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from tallyvec.aggregation.values import to_spark_text

_SPARK_SEED = 42
_UINT64_MASK = 2**64 - 1
_PRIME_1 = 0x9E3779B185EBCA87
_PRIME_2 = 0xC2B2AE3D27D4EB4F
_PRIME_3 = 0x165667B19E3779F9
_PRIME_4 = 0x85EBCA77C2B2AE63
_PRIME_5 = 0x27D4EB2F165667C5
_STRIPE_BYTES = 32


def compute_key_hash(key: Iterable[Any], as_written: bool) -> int:
    """Return Spark's xxhash64 of the texts of the values in `key`, as a signed 64-bit integer.

    Unless `as_written`, all spellings of a whole number have one hash, and so have a date and its midnight.
    """
    digest = _SPARK_SEED
    for value in key:
        text = _decode_key(value, as_written) if isinstance(value, bytes) else to_spark_text(value)
        if not as_written:
            text = _normalize_key_text(text)
        digest = _compute_xxh64(text.encode(errors="surrogateescape"), digest)
    return digest - 2**64 if digest >= 2**63 else digest


def _normalize_key_text(text: str) -> str:
    if re.fullmatch("-?[0-9]+[.][0-9]+(E[0-9]+)?", text):
        number = Decimal(text)
        if abs(number) < 1e28 and number == int(number):
            return str(int(number))
    return text.removesuffix(" 00:00:00")


def _decode_key(key: bytes, as_written: bool) -> str:
    """Return the binary `key` as Spark hashes it. Its cast keeps every byte, and its regular expressions do not."""
    if as_written:
        return key.decode(errors="surrogateescape")
    # Java replaces an encoded surrogate with one character, and Python with three.
    return re.sub(rb"\xed[\xa0-\xbf][\x80-\xbf]?", "\ufffd".encode(), key).decode(errors="replace")


def _rotate_left(value: int, bit_count: int) -> int:
    value &= _UINT64_MASK
    return (value << bit_count | value >> (64 - bit_count)) & _UINT64_MASK


def _mix_word(accumulator: int, word: int) -> int:
    return (_rotate_left(accumulator + word * _PRIME_2, 31) * _PRIME_1) & _UINT64_MASK


def _compute_xxh64(data: bytes, seed: int) -> int:
    """Return the XXH64 hash of `data` with `seed`. None of the libraries that scoring may import has it."""
    stripes_end = len(data) // _STRIPE_BYTES * _STRIPE_BYTES
    digest = seed + _PRIME_5
    if stripes_end:
        lanes = [seed + _PRIME_1 + _PRIME_2, seed + _PRIME_2, seed, seed - _PRIME_1]
        for words in struct.iter_unpack("<4Q", data[:stripes_end]):
            lanes = list(map(_mix_word, lanes, words))
        digest = sum(map(_rotate_left, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            digest = (digest ^ _mix_word(0, lane)) * _PRIME_1 + _PRIME_4
    digest += len(data)
    remainder = data[stripes_end:]
    while len(remainder) >= 8:
        word = int.from_bytes(remainder[:8], "little")
        digest = _rotate_left(digest ^ _mix_word(0, word), 27) * _PRIME_1 + _PRIME_4
        remainder = remainder[8:]
    if len(remainder) >= 4:
        word = int.from_bytes(remainder[:4], "little")
        digest = _rotate_left(digest ^ (word * _PRIME_1), 23) * _PRIME_2 + _PRIME_3
        remainder = remainder[4:]
    for byte in remainder:
        digest = _rotate_left(digest ^ (byte * _PRIME_5), 11) * _PRIME_1
    digest &= _UINT64_MASK
    for shift, factor in ((33, _PRIME_2), (29, _PRIME_3), (32, 1)):
        digest = ((digest ^ (digest >> shift)) * factor) & _UINT64_MASK
    return digest
