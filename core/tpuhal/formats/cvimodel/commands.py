"""Unpacks a cvimodel's command sections to the plain framed form."""

import struct
from collections.abc import Iterator

import lz4.block

from tpuhal import limits
from tpuhal.errors import FormatError
from tpuhal.formats.cvimodel import schema
from tpuhal.formats.flatbuffer import Table

_LZ4_MAX_RATIO = 255

# A dmabuf is what the driver hands to the chip: segments, each with an array of descriptors per engine.
_DMABUF_MAGIC = 0xB5B5
_DMABUF_HEADER = struct.Struct("<H6xI116x")  # magic, segments
_SEGMENT = struct.Struct("<4xH2xH2xII204x")  # TIU count, TDMA count, TIU offset, TDMA offset
_FRAME = struct.Struct("<BBB5x")  # magic, descriptor size, engine
_TIU, _TIU_BYTES, _TDMA, _TDMA_BYTES = 0, 112, 2, 64
_WORD = 16


def is_compressed(section: Table) -> bool:
    return bool(section["compress"] and section["decompressed_size"])


def plain_commands(section: Table, chip: str) -> bytes:
    data = _decompress(section) if is_compressed(section) else bytes(section[schema.DATA])
    if section["type"] == schema.DMABUF:
        return b"".join(_frames(data, schema.target(chip).frame_magic))
    return data


def _decompress(section: Table) -> bytes:
    packed, size = section[schema.DATA], section["decompressed_size"]
    try:
        fits = size <= _LZ4_MAX_RATIO * len(packed)
        data: bytes = lz4.block.decompress(packed, uncompressed_size=size) if fits else b""
    except lz4.block.LZ4BlockError:
        data = b""
    if len(data) != size:
        raise FormatError(f"section {section['name']!r} is not an LZ4 block of {size:,} bytes")
    return data


def _frames(dmabuf: bytes, magic: int) -> Iterator[bytes]:
    found, count = _DMABUF_HEADER.unpack_from(dmabuf.ljust(_DMABUF_HEADER.size, b"\0"))
    end = _DMABUF_HEADER.size + count * _SEGMENT.size
    if found != _DMABUF_MAGIC or end > len(dmabuf):
        raise FormatError("a dmabuf section has a damaged header")
    segments = list(_SEGMENT.iter_unpack(dmabuf[_DMABUF_HEADER.size : end]))
    limits.check("the number of commands", sum(tiu + tdma for tiu, tdma, _, _ in segments), limits.COMMANDS)
    if sum(tiu * _TIU_BYTES + tdma * _TDMA_BYTES for tiu, tdma, _, _ in segments) > len(dmabuf):
        raise FormatError("a dmabuf section claims more commands than it has room for")

    for tiu, tdma, tiu_start, tdma_start in segments:
        arrays = [(tiu, tiu_start, _TIU, _TIU_BYTES), (tdma, tdma_start, _TDMA, _TDMA_BYTES)]
        # A segment ends with the command whose id wraps, so the longer array goes last.
        for length, start, engine, size in sorted(arrays):
            if length and start + length * size > len(dmabuf):
                raise FormatError("a dmabuf section's commands lie outside it")
            for position in range(start, start + length * size, size):
                descriptor = dmabuf[position : position + size]
                yield _FRAME.pack(magic, size, engine)
                yield _in_file_order(descriptor) if engine == _TIU else descriptor


def _in_file_order(descriptor: bytes) -> bytes:
    """Undo the driver's changes: it numbers the words in their top bits, and swaps the first and last."""
    words = bytearray(descriptor[-_WORD:] + descriptor[_WORD:-_WORD] + descriptor[:_WORD])
    for top in range(2 * _WORD - 1, len(words), _WORD):
        words[top] &= 0x0F
    return bytes(words)
