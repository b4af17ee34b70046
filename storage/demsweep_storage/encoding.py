"""Bytes that notice their own damage: zstd followed by CRC-32C, as zarr's codecs of those names write them."""

import json
from typing import Any

import google_crc32c
from numcodecs import Zstd

from demsweep_storage.errors import DamageError

ZSTD_LEVEL = 1
_ZSTD, _QUICK_ZSTD = Zstd(level=ZSTD_LEVEL), Zstd(level=-1)
_NOTHING = bytes(_ZSTD.encode(b""))  # which numcodecs cannot decode


def checksum(data: bytes) -> int:
    return int(google_crc32c.value(data))


def pack(data: bytes) -> bytes:
    # Random floats shrink by a few percent at best. A negative level does not try, and is several times quicker.
    sample = data[: 2**14]
    is_dense = len(data) > 2**18 and len(_ZSTD.encode(sample)) > 0.85 * len(sample)
    compressed = bytes((_QUICK_ZSTD if is_dense else _ZSTD).encode(data))
    return compressed + checksum(compressed).to_bytes(4, "little")


def unpack(packed: bytes | None) -> bytes:
    if packed is None:
        raise DamageError("is missing")
    if len(packed) <= 4 or checksum(packed[:-4]) != int.from_bytes(packed[-4:], "little"):
        raise DamageError("fails its checksum")
    return b"" if packed[:-4] == _NOTHING else bytes(_ZSTD.decode(packed[:-4]))


def pack_json(document: Any) -> bytes:
    return pack(json.dumps(document, separators=(",", ":")).encode())


def unpack_json(packed: bytes | None) -> Any:
    return json.loads(unpack(packed))
