"""Run a model on Abacus: prices times quantities on the chip, then their running total on the host."""

import attrs
import numpy as np

import tpuhal
from tpuhal.builder import Builder
from tpuhal.formats import CpuSubnet, Tensor
from tpuhal.numerics import DType

PRICES = np.array([2.5, 4, 0.25], np.float32)


def compile_receipt(builder: Builder) -> tpuhal.ModelFile:
    costs, prices = (builder.tensor(DType.F32, PRICES.shape) for _ in range(2))
    builder.load(costs, builder.input("quantities", DType.F32, PRICES.shape))
    builder.load(prices, builder.constant(PRICES))
    builder.multiply(costs, costs, prices)
    builder.store(builder.output("costs", DType.F32, PRICES.shape), costs)
    file = builder.build().model(name="receipt")

    stage, totals = file.nets[0].stages[0], Tensor(name="totals", dtype=DType.F32, shape=PRICES.shape)
    on_chip = attrs.evolve(stage.subnets[0], successors=(1,))
    on_host = CpuSubnet(layer="abacus_running_total", inputs=stage.outputs, outputs=(totals,))
    stage = attrs.evolve(stage, outputs=(totals,), subnets=(on_chip, on_host))
    return attrs.evolve(file, nets=(attrs.evolve(file.nets[0], stages=(stage,)),))


if __name__ == "__main__":
    with (
        tpuhal.open_device("abacus-sim") as device,
        tpuhal.load(compile_receipt(Builder(device)), device=device) as model,
    ):
        print(model.run({"quantities": np.array([2, 1, 4], np.float32)})["totals"].tolist())
