"""Bytes that notice their own damage: zstd followed by CRC-32C, as zarr's codecs of those names write them."""

import json
from typing import Any

import google_crc32c
from numcodecs import Zstd

from demsweep_storage.errors import DamageError

ZSTD_LEVEL = 1
CHECKSUM_BYTES = 4
_ZSTD, _QUICK_ZSTD = Zstd(level=ZSTD_LEVEL), Zstd(level=-1)
_NOTHING = bytes(_ZSTD.encode(b""))  # which numcodecs cannot decode


def checksum(data: bytes) -> int:
    return int(google_crc32c.value(data))


def pack(data: bytes) -> bytes:
    # Random floats shrink by a few percent at best. A negative level does not try, and is several times quicker.
    sample = data[: 2**14]
    is_dense = len(data) > 2**18 and len(_ZSTD.encode(sample)) > 0.85 * len(sample)
    compressed = bytes((_QUICK_ZSTD if is_dense else _ZSTD).encode(data))
    return compressed + checksum(compressed).to_bytes(CHECKSUM_BYTES, "little")


def unpack(packed: bytes | None) -> bytes:
    if packed is None:
        raise DamageError("is missing")
    if not (compressed := packed[:-CHECKSUM_BYTES]) or checksum(compressed) != trailing_checksum(packed):
        raise DamageError("fails its checksum")
    return b"" if compressed == _NOTHING else bytes(_ZSTD.decode(compressed))


def trailing_checksum(packed: bytes) -> int:
    return int.from_bytes(packed[-CHECKSUM_BYTES:], "little")


def pack_json(document: Any) -> bytes:
    return pack(json.dumps(document, separators=(",", ":")).encode())


def unpack_json(packed: bytes | None) -> Any:
    return json.loads(unpack(packed))
