"""Bytes that notice their own damage: zstd followed by CRC-32C, as zarr's codecs of those names write them."""

import json
from typing import Any

import google_crc32c
from numcodecs import Zstd

from demsweep_storage.errors import DamageError

ZSTD_LEVEL = 1
_ZSTD = Zstd(level=ZSTD_LEVEL)


def checksum(data: bytes) -> int:
    return int(google_crc32c.value(data))


def pack(data: bytes) -> bytes:
    compressed = bytes(_ZSTD.encode(data))
    return compressed + checksum(compressed).to_bytes(4, "little")


def unpack(packed: bytes | None) -> bytes:
    if packed is None:
        raise DamageError("is missing")
    if len(packed) <= 4 or checksum(packed[:-4]) != int.from_bytes(packed[-4:], "little"):
        raise DamageError("fails its checksum")
    return bytes(_ZSTD.decode(packed[:-4]))


def pack_json(document: Any) -> bytes:
    return pack(json.dumps(document, separators=(",", ":")).encode())


def unpack_json(packed: bytes | None) -> Any:
    return json.loads(unpack(packed))
