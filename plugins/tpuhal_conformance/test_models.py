"""Models, through the shared runtime."""

from collections.abc import Iterator
from types import SimpleNamespace

import attrs
import pytest

import tpuhal
from tpuhal.builder import Builder
from tpuhal.formats import CpuSubnet, Tensor
from tpuhal.hal import CpuLayer, Device
from tpuhal.numerics import DType
from tpuhal_conformance.support import SHAPE, copying, noise
from tpuhal_testing import assert_tensors_equal

pytestmark = pytest.mark.needs("kernels", "models")


@pytest.fixture
def inverting_layer() -> Iterator[str]:
    name = "conformance_invert"

    @tpuhal.hookimpl
    def tpuhal_cpu_layers() -> dict[str, CpuLayer]:
        return {name: lambda call: [~call.inputs[0]]}

    plugin = SimpleNamespace(tpuhal_cpu_layers=tpuhal_cpu_layers)
    tpuhal.register_plugin(plugin)
    yield name
    tpuhal.unregister_plugin(plugin)


def test_two_models_share_a_device(device: Device) -> None:
    builder, weights = Builder(device), noise(DType.U8, SHAPE, 9)
    local = builder.tensor(DType.U8, SHAPE)
    builder.input("unused", DType.U8, SHAPE)
    builder.load(local, builder.constant(weights))
    builder.store(builder.output("y", DType.U8, SHAPE), local)
    with (
        tpuhal.load(copying(device).model(), device=device) as copy,
        tpuhal.load(builder.build().model(), device=device) as constant,
    ):
        for seed in range(2):
            x = noise(DType.U8, SHAPE, seed)
            assert_tensors_equal(copy.run([x])["y"], x)
            assert_tensors_equal(constant.run([x])["y"], weights)


def test_a_launch_follows_tensors_that_move(device: Device) -> None:
    values = [noise(DType.U8, SHAPE, seed) for seed in range(3)]
    with tpuhal.load(copying(device).model(), device=device) as model:
        inputs = [model.to_device([x])[0] for x in values]
        outputs = [model.launch([x])["y"] for x in inputs]
        for x, y in zip(values, outputs, strict=True):
            assert_tensors_equal(y, x)
        for tensor in (*inputs, *outputs):
            tensor.free()


def test_a_cpu_layer_takes_the_chips_result(device: Device, inverting_layer: str) -> None:
    file, z = copying(device).model(), Tensor(name="z", dtype=DType.U8, shape=SHAPE)
    stage = file.nets[0].stages[0]
    on_chip = attrs.evolve(stage.subnets[0], successors=(1,))
    on_host = CpuSubnet(layer=inverting_layer, inputs=stage.outputs, outputs=(z,))
    net = attrs.evolve(file.nets[0], stages=(attrs.evolve(stage, outputs=(z,), subnets=(on_chip, on_host)),))
    x = noise(DType.U8, SHAPE)
    with tpuhal.load(attrs.evolve(file, nets=(net,)), device=device) as model:
        assert_tensors_equal(model.run([x])["z"], ~x)
