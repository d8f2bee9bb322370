"""The bmodel and cvimodel readers, and all that the library then does with what they accept."""

import contextlib
import struct

import attrs
import lz4.block

import tpuhal
from fuzz_targets import CASES, Target
from model_samples import as_dmabuf, bmodel_with_every_field, cvimodel_with_every_field, edit_cvimodel
from tpuhal import formats
from tpuhal.isa import Program, Stream

# The reader does not look into a bmodel's blobs, so inputs stop short of them and this stands in.
_BLOBS = bytes(1 << 17)
_DESCRIPTION_BYTES = 8192
_FRAMES_BYTES = 2 * 72


def use(data: bytes) -> None:
    file = formats.read(data)
    formats.memory_summary(file)
    for net in file.nets:
        for stage in net.stages:
            assert all(region.size > 0 for region in stage.regions)
            for part in stage.weights.parts[:2] if stage.weights else ():
                with contextlib.suppress(tpuhal.Error):
                    stage.weights.read(part.name)
    rewritten = formats.encode(formats.extract(formats.combine([file])))
    try:
        formats.read(rewritten)
    except tpuhal.Error as error:
        raise AssertionError("the writer made a file that the reader refuses") from error


def use_bmodel(data: bytes) -> None:
    with contextlib.suppress(tpuhal.Error):
        formats.read(data, decrypt=lambda part: part[::-1])
    use(data + _BLOBS)


def bmodel_seeds() -> list[bytes]:
    models = [bmodel_with_every_field(), *(path.read_bytes() for path in sorted(CASES.glob("*/*/*.bmodel")))]
    sizes = [struct.unpack_from("<4xIIQ", model) for model in models]
    return [
        model[: header + description].rstrip(b"\0")
        for model, (header, description, blobs) in zip(models, sizes, strict=True)
        if blobs < len(_BLOBS) and description < _DESCRIPTION_BYTES
    ]


def _shrunk(file: formats.ModelFile) -> bytes:
    """The model with little data, so that most mutations hit its description."""
    stage = file.nets[0].stages[0]
    subnets = tuple(
        attrs.evolve(subnet, program=Program((Stream("", subnet.program.streams[0].data[:_FRAMES_BYTES]),)))
        if isinstance(subnet, formats.StaticSubnet)
        else subnet
        for subnet in stage.subnets
    )
    weights = stage.weights and attrs.evolve(stage.weights, data=bytes(64), entries=stage.weights.entries[:2])
    net = attrs.evolve(file.nets[0], stages=(attrs.evolve(stage, subnets=subnets, weights=weights),))
    return formats.encode(attrs.evolve(file, nets=(net,)))


def cvimodel_seeds() -> list[bytes]:
    plain = cvimodel_with_every_field()

    def compress(model: dict) -> None:
        section = model["sections"][1]
        packed = lz4.block.compress(bytes(section["data"]), store_size=False)
        section.update(compress=True, decompressed_size=len(section["data"]), data=packed)

    recorded = [_shrunk(formats.read(path)) for path in sorted(CASES.glob("cv181x/*/*.cvimodel"))]
    return [plain, edit_cvimodel(plain, compress), as_dmabuf(plain), *recorded]


TARGETS = [Target("bmodel", bmodel_seeds, use_bmodel), Target("cvimodel", cvimodel_seeds, use)]
