import attrs
import pytest

import tpuhal
from tpuhal.sim.native import target
from tpuhal.sim.native.planner import Planner


@pytest.fixture(params=["host", "avx2", "generic", "wide"])
def planner(request):
    if request.param == "wide":  # AVX-512's tiles and vectors, in instructions that any host has.
        spelt_out = attrs.evolve(target.named("host"), pair_product="", quad_product="")
        return Planner(attrs.evolve(spelt_out, lanes=16, registers=32, masks=True), 2)
    try:
        return Planner(target.named(request.param), {"host": 3, "avx2": 1, "generic": 2}[request.param])
    except tpuhal.InputError as error:
        pytest.skip(str(error))
