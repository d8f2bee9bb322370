"""Model files: the format-neutral records, and how to read, edit and write them."""

from typing import TYPE_CHECKING

from tpuhal import lazy
from tpuhal.argument_types import guard_exports
from tpuhal.formats.editing import combine, extract, replace_blob, replace_weight
from tpuhal.formats.file_format import ModelFormat
from tpuhal.formats.model import (
    END,
    AddressMode,
    Cascade,
    Constant,
    CpuSubnet,
    DynamicSubnet,
    IrOrigin,
    MergeSubnet,
    ModelFile,
    Module,
    Net,
    Preprocessing,
    Region,
    RegionKind,
    Relocation,
    Role,
    Stage,
    StaticSubnet,
    StoreMode,
    Subnet,
    SwitchSubnet,
    Tensor,
    Weight,
    Weights,
)
from tpuhal.formats.storage import encode, read, write

if TYPE_CHECKING:
    from tpuhal.formats.patching import overwrite_blob, overwrite_weights
    from tpuhal.formats.summary import MemorySummary, memory_summary

__all__ = [
    "END",
    "AddressMode",
    "Cascade",
    "Constant",
    "CpuSubnet",
    "DynamicSubnet",
    "IrOrigin",
    "MemorySummary",
    "MergeSubnet",
    "ModelFile",
    "ModelFormat",
    "Module",
    "Net",
    "Preprocessing",
    "Region",
    "RegionKind",
    "Relocation",
    "Role",
    "Stage",
    "StaticSubnet",
    "StoreMode",
    "Subnet",
    "SwitchSubnet",
    "Tensor",
    "Weight",
    "Weights",
    "combine",
    "encode",
    "extract",
    "memory_summary",
    "overwrite_blob",
    "overwrite_weights",
    "read",
    "replace_blob",
    "replace_weight",
    "write",
]

if not TYPE_CHECKING:
    # Running a model needs none of these.
    __getattr__ = lazy.exports(
        __name__,
        patching=["overwrite_blob", "overwrite_weights"],
        summary=["MemorySummary", "memory_summary"],
    )

guard_exports(globals())
