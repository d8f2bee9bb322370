"""Turns the neutral records into a cvimodel's tables."""

import itertools
from collections.abc import Container
from typing import Any

from tpuhal.errors import InputError
from tpuhal.formats import model
from tpuhal.formats.codes import to_code
from tpuhal.formats.cvimodel import container, schema
from tpuhal.formats.cvimodel.attributes import encode_attributes
from tpuhal.formats.flatbuffer import restore
from tpuhal.formats.model import END, Blob, RegionKind, Tensor

Fields = dict[str, Any]


def write(file: model.ModelFile) -> list[Blob]:
    if len(file.nets) > 1 or file.nets[0].cascade or file.kernel_module:
        raise InputError(
            "a cvimodel holds one net, with a stage per program, and no cascade or kernel module"
        )
    (net,) = file.nets
    weights = _common_weights(net)
    writer = _ProgramWriter(weights)
    programs = [writer.program(stage) for stage in net.stages]

    sections = [*writer.sections.values()]
    spares = [s for s in file.extra.get(schema.SPARE_SECTIONS, ()) if s["name"] not in writer.sections]
    if file.cpu_module:
        library = file.cpu_module
        sections.append(restore(library.extra, type=schema.X86_LIBRARY, name=library.name, data=library.data))
    extra, data = (weights.extra, weights.data) if weights else ({}, b"")
    sections.insert(0, restore(extra, type=schema.WEIGHT, name="weight", data=data))
    table = restore(
        file.extra,
        chip=file.chip,
        version=schema.VERSION,
        name=net.name,
        build_time=file.created,
        weight_map=tuple(map(_weight, writer.entries)),
        programs=programs,
        sections=sections + spares,
        target=file.chip,
        mlir_version=file.version,
    )
    return container.pack(table["chip"], table)


def _common_weights(net: model.Net) -> model.Weights | None:
    blocks = [stage.weights for stage in net.stages if stage.weights]
    if any(block is not blocks[0] and block != blocks[0] for block in blocks):
        raise InputError("a cvimodel's programs share one block of weights, but these stages' differ")
    if blocks and blocks[0].address != schema.WEIGHTS:
        raise InputError(f"a cvimodel's weights lie at {schema.WEIGHTS:#x}, not at {blocks[0].address:#x}")
    return blocks[0] if blocks else None


def _fresh(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    return next(candidate for candidate in candidates if candidate not in taken)


class _ProgramWriter:
    def __init__(self, weights: model.Weights | None) -> None:
        self.entries = list(weights.entries if weights else ())
        self.constants = {entry.name: entry for entry in self.entries}
        self.sections: dict[str, Fields] = {}

    def program(self, stage: model.Stage) -> Fields:
        order = [subnet.successors for subnet in stage.subnets]
        if stage.dynamic or stage.cores > 1 or order != [(i,) for i in (*range(1, len(order)), END)]:
            raise InputError("a cvimodel's program is static, and runs its subnets in order on one core")
        used = [*stage.inputs, *stage.outputs, *(t for s in stage.subnets for t in (*s.inputs, *s.outputs))]
        # A name means one tensor; the stage's own inputs and outputs have the last word on it.
        tensors = {
            tensor.name: tensor for tensor in (*stage.tensors, *reversed(used)) if not _is_weight(tensor)
        }
        return restore(
            stage.extra,
            input_tensors=self.names(stage.inputs),
            output_tensors=self.names(stage.outputs),
            tensor_map=[_tensor(tensor) for tensor in tensors.values()],
            routines=[self.routine(subnet) for subnet in stage.subnets],
            **_region_sizes(stage),
        )

    def names(self, tensors: tuple[Tensor, ...]) -> list[str]:
        return [self.constant(tensor) if _is_weight(tensor) else tensor.name for tensor in tensors]

    def constant(self, tensor: Tensor) -> str:
        """The name under which the weight map gives this tensor, with a new entry if it needs one."""
        offset = (tensor.address or 0) - schema.WEIGHTS
        entry = self.constants.get(tensor.name)
        if entry is None or (entry.offset, entry.dtype, entry.shape) != (offset, tensor.dtype, tensor.shape):
            name = _fresh(tensor.name, self.constants)
            entry = model.Weight(
                name=name, offset=offset, size=tensor.nbytes, dtype=tensor.dtype, shape=tensor.shape
            )
            self.constants[name] = entry
            self.entries.append(entry)
        return entry.name

    def routine(self, subnet: model.Subnet) -> Fields:
        table = restore(
            subnet.extra, in_tensors=self.names(subnet.inputs), out_tensors=self.names(subnet.outputs)
        )
        if isinstance(subnet, model.StaticSubnet):
            section = self.section(subnet)
            key = "dmabuf_section" if section.get("type") == schema.DMABUF else "cmdbuf_section"
            return table | {"type": schema.TPU_ROUTINE, "tpu_routine": {key: section["name"]}}
        if not isinstance(subnet, model.CpuSubnet):
            raise InputError(f"a cvimodel cannot hold a {type(subnet).__name__}")
        if not isinstance(subnet.layer, str) or subnet.params or subnet.constants:
            raise InputError(
                f"a cvimodel's CPU layer has only a name and attributes, unlike {subnet.layer!r}"
            )
        arguments = restore(subnet.extra, function_args=dict(subnet.attributes))["function_args"]
        encoded = arguments if isinstance(arguments, bytes) else encode_attributes(arguments)
        body = {"function_section": subnet.layer, "function_args": encoded}
        return table | {"type": schema.CPU_ROUTINE, "cpu_routine": body}

    def section(self, subnet: model.StaticSubnet) -> Fields:
        streams = subnet.program.streams
        if len(streams) != 1 or streams[0].engine:
            raise InputError('a cvimodel\'s subnet has one stream of framed commands, whose engine is ""')
        section = dict(subnet.extra.get(schema.SECTION, {"name": f"subfunc_{len(self.sections)}"}))
        if streams[0].data != subnet.extra.get(schema.COMMANDS):
            section = {"type": schema.CMDBUF, "name": section["name"], schema.DATA: streams[0].data}
        name = section.get("name", "")
        if self.sections.get(name) != section:
            section["name"] = _fresh(name, self.sections)
            self.sections[section["name"]] = section
        return section


def _is_weight(tensor: Tensor) -> bool:
    return tensor.address is not None and schema.WEIGHTS <= tensor.address < schema.PRIVATE


def _region_sizes(stage: model.Stage) -> dict[str, int]:
    keys = {
        (schema.SHARED, ()): "shared_gmem",
        (schema.PRIVATE, ()): "private_gmem",
        (schema.SHARED, (schema.PRIVATE,)): "neuron_size",
    }
    sizes = {}
    for region in stage.memory:
        if key := keys.get((region.address, region.aliases)):
            sizes[key] = region.size
        elif region.kind is not RegionKind.IO or not schema.FIRST_IO <= region.address < schema.END:
            raise InputError(
                f"a cvimodel has no {region.kind.value} region at {region.address:#x}: scratch lies at "
                f"0 and {schema.PRIVATE:#x}, inputs and outputs from {schema.FIRST_IO:#x}"
            )
    return sizes


def _weight(entry: model.Weight) -> Fields:
    return restore(
        entry.extra,
        name=entry.name,
        offset=schema.WEIGHTS + entry.offset,
        size=entry.size,
        shape=None if entry.shape is None else {"dim": entry.shape},
        type=entry.dtype and to_code(f"the type of weight {entry.name!r}", schema.DTYPES, entry.dtype),
    )


def _tensor(tensor: Tensor) -> Fields:
    contract = tensor.preprocessing or model.Preprocessing()
    shape = tensor.shape if contract.frame_shape is None else contract.frame_shape
    return restore(
        tensor.extra,
        name=tensor.name,
        offset=schema.HOST_ONLY if tensor.address is None else tensor.address,
        dtype=to_code(f"the type of tensor {tensor.name!r}", schema.DTYPES, tensor.dtype),
        # The vendor's runtime reads four extents, however many there are.
        shape={"dim": (*shape, *[1] * (4 - len(shape)))},
        quant=restore(tensor.extra.get(schema.QUANT, {}), qscale=tensor.scale, zero_point=tensor.zero_point),
        overwrote=tensor.overwritten,
        scale=contract.scale or None,
        mean=contract.mean or None,
        pixel_format=contract.pixel_format or None,
        aligned=contract.aligned,
        size=tensor.nbytes,
    )
