"""Reads a saved program's quantisation, as docs/saved-programs.md describes its format."""

import struct
from collections import defaultdict
from types import SimpleNamespace

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet


def fields(message):
    """Lists by number."""
    found = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(bytes(message))):
        found[field.field_number].append(field.data)
    return found


def saved_quantization(file):
    (manifest_size,) = struct.unpack_from("<Q", file, 24)
    manifest = fields(file[32 : 32 + manifest_size])
    options, piece = fields(manifest[3][0]), fields(manifest[4][0])
    start = -(-(32 + manifest_size) // 256) * 256 + piece[1][0]
    calibration = fields(file[start : start + piece[2][0]])
    return SimpleNamespace(
        contractions=sum(options[14]),
        weights=sum(options[15]),
        group_size=sum(options[16]),
        is_calibrated=bool(options[17]),
        ranges={
            entry[1][0].decode(): struct.unpack("<ff", struct.pack("<II", *entry[2], *entry[3]))
            for entry in map(fields, calibration[1])
        },
        wide=[name.decode() for name in calibration[2]],
    )
