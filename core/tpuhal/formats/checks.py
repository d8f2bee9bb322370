"""What every ModelFile that is read or written obeys, whatever its format."""

import math
from collections.abc import Iterable

from tpuhal import limits
from tpuhal.errors import FormatError
from tpuhal.formats.model import (
    END,
    CpuSubnet,
    DynamicSubnet,
    MergeSubnet,
    ModelFile,
    Stage,
    StaticSubnet,
    Subnet,
    SwitchSubnet,
    Tensor,
)


def check_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    limits.check(f"the rank of tensor {name!r}", len(shape), limits.TENSOR_RANK)
    if any(extent < 0 for extent in shape):
        raise FormatError(f"tensor {name!r} has the negative shape {list(shape)}")
    # An empty tensor's other extents count too, as they do for numpy.
    elements = math.prod(max(1, extent) for extent in shape)
    limits.check(f"the size of tensor {name!r}", elements, limits.TENSOR_BYTES)
    return shape


def check_file(file: ModelFile) -> ModelFile:
    if not file.nets:
        raise FormatError("the model has no net")
    limits.check("the number of devices", file.devices, limits.DEVICES)
    for net in file.nets:
        if not net.stages:
            raise FormatError(f"net {net.name!r} has no stage")
        if net.cascade:
            limits.check(f"the device of net {net.name!r}", net.cascade.device, limits.DEVICES - 1)
        for index, stage in enumerate(net.stages):
            _check_stage(stage, f"stage {index} of net {net.name!r}")
    return file


def check_expansion(file: ModelFile, file_bytes: int) -> None:
    """Refuse a small file whose subnets all repeat one blob, each use of which would cost time and memory."""
    subnets = (subnet for net in file.nets for stage in net.stages for subnet in stage.subnets)
    total = sum(map(_code_bytes, subnets))
    limits.check("the size of all subnets' code", total, limits.CODE_BYTES_PER_FILE_BYTE * file_bytes)


def _code_bytes(subnet: Subnet) -> int:
    match subnet:
        case StaticSubnet():
            return subnet.program.nbytes
        case DynamicSubnet():
            return len(subnet.ir)
        case CpuSubnet():
            return len(subnet.params) + sum(len(constant.data) for constant in subnet.constants)
    return 0


def _check_stage(stage: Stage, where: str) -> None:
    if not stage.subnets:
        raise FormatError(f"{where} has no subnet")
    limits.check(f"the number of cores in {where}", stage.cores, limits.CORES)
    _check_tensors((*stage.inputs, *stage.outputs, *stage.tensors))
    for index, subnet in enumerate(stage.subnets):
        _check_tensors((*subnet.inputs, *subnet.outputs))
        _check_links(subnet, len(stage.subnets), f"subnet {index} in {where}")


def _check_tensors(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        check_shape(tensor.name, tensor.shape)
        limits.check(f"the size of tensor {tensor.name!r}", tensor.nbytes, limits.TENSOR_BYTES)


def _check_links(subnet: Subnet, count: int, where: str) -> None:
    if not subnet.successors or not all(END <= successor < count for successor in subnet.successors):
        raise FormatError(f"{where} leads to {list(subnet.successors)}, but there are {count} subnets")
    if isinstance(subnet, SwitchSubnet):
        if len(subnet.successors) != 2 or not subnet.inputs or len(subnet.branches) != len(subnet.outputs):
            raise FormatError(
                f"{where} is a switch: it needs a condition, two successors and a branch per output"
            )
        _check_sources(subnet, [(source,) for source in subnet.sources], where)
    elif isinstance(subnet, MergeSubnet):
        _check_sources(subnet, list(subnet.sources), where)


def _check_sources(subnet: Subnet, sources: list[tuple[int, ...]], where: str) -> None:
    inputs = range(len(subnet.inputs))
    if len(sources) != len(subnet.outputs) or not all(
        choices and all(choice in inputs for choice in choices) for choices in sources
    ):
        raise FormatError(f"{where} does not take each of its outputs from its {len(inputs)} inputs")
