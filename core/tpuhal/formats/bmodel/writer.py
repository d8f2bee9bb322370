"""Turns the neutral records into a bmodel's tables."""

import hashlib
from collections.abc import Iterable
from typing import Any

from tpuhal.errors import InputError
from tpuhal.formats import model
from tpuhal.formats.bmodel import container, schema
from tpuhal.formats.bmodel.commands import command_fields
from tpuhal.formats.bmodel.reader import largest_neurons
from tpuhal.formats.bmodel.regions import region_fields
from tpuhal.formats.codes import to_code
from tpuhal.formats.conflicts import check_nets
from tpuhal.formats.flatbuffer import restore
from tpuhal.formats.model import Blob

Fields = dict[str, Any]

_IR_WORD = 4


def write(file: model.ModelFile) -> list[Blob]:
    check_nets(file.nets)
    table = restore(
        file.extra,
        type="B",
        version=file.version or "2.2",
        time=file.created,
        chip=file.chip.upper(),
        net=[_net(net) for net in file.nets],
        neuron_size=largest_neurons(file.nets),
        kernel_module=_module(file.kernel_module),
        device_num=file.devices,
        cpuop_module=_module(file.cpu_module),
    )
    return container.pack(table)


def _module(module: model.Module | None) -> Fields:
    return restore(module.extra, file_name=module.name, binary=module.data) if module else schema.NO_MODULE


def _net(net: model.Net) -> Fields:
    place = net.cascade
    return restore(
        net.extra,
        name=net.name,
        parameter=[_stage(stage, net.address_mode) for stage in net.stages],
        cascade=place and {"device_id": place.device, "step": place.step, "main_name": place.name},
        addr_mode=net.address_mode,
    )


def _stage(stage: model.Stage, mode: model.AddressMode) -> Fields:
    ir = bytearray()
    on_host = _host_tensors(stage)
    subnets = [_subnet(stage, index, on_host, ir) for index in range(len(stage.subnets))]
    regions = region_fields(stage, mode)
    origin = stage.ir_origin or model.IrOrigin(neuron_address=regions["ctx_addr"])
    dynamic_weights = stage.extra.get("dynamic_coeff_offset", len(stage.weights.data) if stage.weights else 0)
    table = restore(
        stage.extra,
        input_tensor=_tensors(stage.inputs),
        output_tensor=_tensors(stage.outputs),
        coeff_mem=stage.weights and _weights(stage.weights),
        is_dynamic=stage.dynamic,
        cmd_group=[group for subnet in subnets for group in subnet.get("cmd_group", ())],
        net_profile=stage.profile or None,
        stage_ir=({},),
        binary_ir=bytes(ir),
        sub_net=subnets,
        net_stat=stage.statistics or None,
        core_num=stage.cores,
        tensor_loc=stage.tensor_locations or None,
        dynamic_ctx_addr=origin.neuron_address,
        dynamic_coeff_offset=dynamic_weights,
        dynamic_combined_coeff_offset=dynamic_weights + origin.weight_shift,
        **regions,
    )
    if ir and len(table["stage_ir"]) == 1:
        table["stage_ir"] = [{**table["stage_ir"][0], "ir_info_len": len(ir) // _IR_WORD}]
    return table


def _weights(weights: model.Weights) -> Fields:
    return restore(
        weights.extra,
        address=weights.address,
        check_code=weights.check_code,
        binary_coeff=weights.data,
        location=[{"name": e.name, "offset": e.offset, "size": e.size} for e in weights.entries] or None,
    )


def _host_tensors(stage: model.Stage) -> frozenset[str]:
    """The names of the tensors that CPU layers touch."""
    layers = (subnet for subnet in stage.subnets if isinstance(subnet, model.CpuSubnet))
    return frozenset(tensor.name for layer in layers for tensor in (*layer.inputs, *layer.outputs))


def _subnet(stage: model.Stage, index: int, on_host: frozenset[str], ir: bytearray) -> Fields:
    subnet = stage.subnets[index]
    fields: Fields
    match subnet:
        case model.StaticSubnet():
            fields = command_fields(subnet, stage.cores) | {"run_core": subnet.program.cores}
        case model.DynamicSubnet():
            fields = {"is_dynamic": 1, "ir_offset": len(ir), "ir_len": len(subnet.ir), "run_core": 1}
            ir += bytes(subnet.ir) + bytes(-len(subnet.ir) % _IR_WORD)
        case model.CpuSubnet():
            fields = {"subnet_mode": schema.CPU, "cpu_param": _cpu_layers(subnet)}
        case model.MergeSubnet():
            sources = [{"indice": choices} for choices in subnet.sources]
            fields = {"subnet_mode": schema.MERGE, "merge_param": {"output_from": sources}}
        case model.SwitchSubnet():
            switch = {"output_from": subnet.sources, "output_branch": subnet.branches}
            fields = {"subnet_mode": schema.SWITCH, "switch_param": switch}
        case _:
            raise InputError(f"a bmodel cannot hold a {type(subnet).__name__}")
    return restore(
        subnet.extra,
        input_tensor=_tensors(subnet.inputs, on_host),
        output_tensor=_tensors(subnet.outputs, on_host),
        id=index,
        next_subnet_ids=subnet.successors,
        **fields,
    )


def _cpu_layers(subnet: model.CpuSubnet) -> list[Fields]:
    if not isinstance(subnet.layer, int) or subnet.attributes:
        raise InputError(f"a bmodel's CPU layer has a number and params, unlike {subnet.layer!r}")
    extra, *others = subnet.extra.get(schema.CPU_LAYERS, ({},))
    constants = [
        restore(c.extra, name=c.name, const_data=c.data) | {"check_code": hashlib.sha256(c.data).digest()}
        for c in subnet.constants
    ]
    return [restore(extra, op_type=subnet.layer, binary_param=subnet.params, cpu_const=constants), *others]


def _tensors(tensors: Iterable[model.Tensor], on_host: frozenset[str] = frozenset()) -> list[Fields]:
    return [_tensor(tensor, tensor.name in on_host) for tensor in tensors]


def _tensor(tensor: model.Tensor, on_host: bool) -> Fields:
    table = restore(
        tensor.extra,
        name=tensor.name,
        data_type=to_code(f"the type of tensor {tensor.name!r}", schema.DTYPES, tensor.dtype),
        gmem_stmode=tensor.store_mode,
        device_addr=tensor.address,
        size=tensor.nbytes,
        shape=({"dim": tensor.shape},),
        mem_type=schema.ON_DEVICE,
        scale=tensor.scale,
        zero_point=tensor.zero_point,
        hidden=tensor.role,
        index=tensor.index,
    )
    if tensor.address is None:
        table["mem_type"] = schema.ON_HOST
    elif on_host or table["mem_type"] == schema.ON_HOST:
        table["mem_type"] = schema.ON_DEVICE | schema.ON_HOST
    return table
