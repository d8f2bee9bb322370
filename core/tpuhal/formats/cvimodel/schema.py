"""The tables of a cvimodel, and the numbers that they use."""

import attrs

from tpuhal.errors import UnsupportedError
from tpuhal.formats.flatbuffer import Schema
from tpuhal.numerics import DType

SCHEMA = Schema(
    Model="""version:(u8,u8,u8)! name:string! build_time:string preprocess_hints:PreProcessHints
        postprocess_hints:PostProcessHints weight_map:[Weight] programs:[Program]! sections:[Section]!
        target:string mlir_version:string""",
    PreProcessHints="color:string raw_scale:f32 mean:string std:string input_scale:f32 data_format:string",
    PostProcessHints="done_softmax:bool",
    Weight="name:string offset:i64 size:u32 shape:Shape type:u8",
    Shape="dim:[i64]!",
    Program="""batch_num:u32 neuron_size:u32 input_tensors:[string]! output_tensors:[string]!
        tensor_map:[Tensor]! routines:[Routine]! shared_gmem:u32 private_gmem:u32""",
    Tensor="""tensor_id:u32 name:string! offset:i64 dtype:u8 shape:Shape! stride:Shape quant:QuantInfo
        overwrote:bool scale:[f32] mean:[f32] pixel_format:string aligned:bool size:u32""",
    QuantInfo="type:u8 max_value:f32 min_value:f32 zero_point:f32 qscale:f32",
    Routine="type:u8 in_tensors:[string] out_tensors:[string] tpu_routine:TpuRoutine cpu_routine:CpuRoutine",
    TpuRoutine="cmdbuf_section:string dmabuf_section:string",
    CpuRoutine="function_section:string! function_args:bytes!",
    Section="type:u8 name:string! size:u32 offset:u32 encrypt:bool compress:bool decompressed_size:u32",
)

VERSION = (1, 4, 0)
DTYPES = tuple(map(DType, ("f32", "i32", "u32", "bf16", "i16", "u16", "i8", "u8")))

TPU_ROUTINE, CPU_ROUTINE = range(2)
WEIGHT, CMDBUF, X86_LIBRARY, ARM_LIBRARY, DMABUF = range(5)

# An address is a base register's number and an offset.
REGISTER_SHIFT = 40
SHARED, WEIGHTS, PRIVATE, FIRST_IO, END = (number << REGISTER_SHIFT for number in (0, 1, 2, 3, 8))
OFFSET_MASK = (1 << REGISTER_SHIFT) - 1
HOST_ONLY = -1

# Keys of `extra`: a section's table, with its bytes under DATA; the commands that those bytes unpack to;
# the sections that nothing refers to; a tensor's QuantInfo.
SECTION, DATA, COMMANDS, SPARE_SECTIONS, QUANT = "section", "data", "commands", "spare_sections", "quant_info"


@attrs.frozen
class Target:
    """What the format leaves to the chip: its commands' first byte, and how its camera pads frames."""

    frame_magic: int
    row_alignment: int = 64
    plane_alignment: int = 64


OLDEST_TARGET = "cv183x"
_TARGETS = {
    "cv183x": Target(0xA5, row_alignment=32, plane_alignment=4096),
    "cv182x": Target(0xA6),
    "cv181x": Target(0xA7),
    "cv180x": Target(0xA8),
}


def target(chip: str) -> Target:
    if chip not in _TARGETS:
        raise UnsupportedError(
            f"this part of a cvimodel is known for {', '.join(_TARGETS)}, not for {chip!r}"
        )
    return _TARGETS[chip]
