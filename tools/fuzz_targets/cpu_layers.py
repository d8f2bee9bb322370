"""The calls that recorded models make to CPU layers, damaged in the ways that the fuzzed bytes choose."""

import io
import json
import math
import random
import struct
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

import tpuhal
from fuzz_targets import CASES, Target
from tpuhal.formats import CpuSubnet, Stage, Tensor
from tpuhal.hal import CpuCall, TensorType
from tpuhal.numerics import Array, DType
from tpuhal_cpu_layers.catalog import LAYERS

INTEGERS = (0, 1, 2, 3, 4, 5, 7, -1, -2, 255, 4096, 65536, 2**31 - 1, -(2**31))
FLOATS = (0.0, -0.0, 0.5, -1.0, 1e-45, 300.0, 1e9, 3e38, -3e38, math.inf, -math.inf, math.nan)
ODDITIES = ("", "NONE", "1,2,x", ",", "\x1b[2J", True, (), (0, 0), (-1,), (9,) * 20, (0.5,), (math.nan,) * 9)
LENGTHS = (0, 1, 1, 2, 3, 4, 5, 9, 300)


class Sample(NamedTuple):
    layer: str | int
    call: CpuCall
    expected: list[Array]


def _constant(stage: Stage, subnet: CpuSubnet, tensor: Tensor) -> Array:
    data = next((constant.data for constant in subnet.constants if constant.name == tensor.name), None)
    if data is None:
        assert stage.weights and tensor.address is not None
        data = stage.weights.data[tensor.address - stage.weights.address :]
    return np.frombuffer(data, tensor.dtype.numpy, math.prod(tensor.shape)).reshape(tensor.shape)


def samples(case: Path) -> Iterator[Sample]:
    """The layers of a recorded case that lead straight from its inputs and weights to its outputs."""
    record = json.loads((case / "case.json").read_text())
    stage, run = tpuhal.read(case / record["model"]).nets[0].stages[0], record["runs"][0]
    with np.load(case / run["data"]) as data:
        known = {
            t["name"]: data[f"{side}{i}"] for side in ("in", "out") for i, t in enumerate(run[f"{side}puts"])
        }
    hidden = {tensor.name for subnet in stage.subnets for tensor in subnet.outputs} - known.keys()
    for subnet in stage.subnets:
        if isinstance(subnet, CpuSubnet) and not hidden & {t.name for t in subnet.inputs + subnet.outputs}:
            inputs = tuple(
                known[t.name].view(t.dtype.numpy) if t.name in known else _constant(stage, subnet, t)
                for t in subnet.inputs
            )
            outputs = tuple(TensorType(t.dtype, t.shape) for t in subnet.outputs)
            call = CpuCall(
                inputs=inputs, outputs=outputs, parameters=subnet.attributes, raw_parameters=subnet.params
            )
            yield Sample(subnet.layer, call, [known[t.name] for t in subnet.outputs])


@cache
def recorded_samples(root: Path = CASES) -> list[Sample]:
    return [sample for case in sorted(root.glob("*/cpu_*")) for sample in samples(case)]


def _parameter(call: CpuCall, rng: random.Random) -> CpuCall:
    if call.raw_parameters:
        raw, at = call.raw_parameters, rng.randrange(0, len(call.raw_parameters), 4)
        words = [struct.pack("<i", rng.choice(INTEGERS)), struct.pack("<f", rng.choice(FLOATS)), b""]
        return attrs.evolve(call, raw_parameters=raw[:at] + rng.choices(words, [8, 2, 1])[0] + raw[at + 4 :])
    parameters = dict(call.parameters)
    key = rng.choice([*parameters, "threshold"])
    like = FLOATS if isinstance(parameters.pop(key, 0.0), float) else INTEGERS
    if rng.random() < 0.95:
        parameters[key] = rng.choice(rng.choices([like, INTEGERS + FLOATS, ODDITIES], [8, 1, 2])[0])
    return attrs.evolve(call, parameters=parameters)


def _shape(shape: tuple[int, ...], rng: random.Random) -> tuple[int, ...]:
    at = rng.randrange(len(shape) + 1)
    other = (*shape[:at], rng.choice(LENGTHS), *shape[at + 1 :])
    return rng.choice([other, other, other, shape[:at], tuple(rng.sample(shape, len(shape)))])


def _values(x: Array, rng: random.Random) -> Array:
    x = x.copy()
    for _ in range(rng.choice([1, 3, 30]) * bool(x.size)):
        x.flat[rng.randrange(x.size)] = np.array(rng.choice(FLOATS + INTEGERS)).astype(x.dtype)
    return x


def _one_of(items: tuple[Any, ...], rng: random.Random, *changes: Callable[[Any], Any]) -> tuple[Any, ...]:
    """Change, drop, repeat or move one item."""
    if not items or rng.random() < 0.15:
        return tuple(rng.choices(items, k=rng.randint(0, len(items) + 1))) if items else ()
    at = rng.randrange(len(items))
    return (*items[:at], rng.choice(changes)(items[at]), *items[at + 1 :])


def _input(call: CpuCall, rng: random.Random) -> CpuCall:
    inputs = _one_of(
        call.inputs,
        rng,
        lambda x: _values(x, rng),
        lambda x: np.resize(x, _shape(x.shape, rng)),
        lambda x: np.ones(x.shape, rng.choice(list(DType)).numpy),
    )
    return attrs.evolve(call, inputs=inputs)


def _output(call: CpuCall, rng: random.Random) -> CpuCall:
    outputs = _one_of(
        call.outputs,
        rng,
        lambda t: attrs.evolve(t, shape=_shape(t.shape, rng)),
        lambda t: attrs.evolve(t, shape=(rng.choice(INTEGERS), *t.shape[1:])),
        lambda t: attrs.evolve(t, dtype=rng.choice(list(DType))),
    )
    return attrs.evolve(call, outputs=outputs)


class _Choices(random.Random):
    """Draws from the fuzzer's bytes, then zeros."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._data = io.BytesIO(a)

    def getrandbits(self, k: int) -> int:
        return int.from_bytes(self._data.read((k + 7) // 8), "little") % (1 << k)

    def random(self) -> float:
        return self.getrandbits(8) / 256


def run_damaged(data: bytes) -> None:
    rng = _Choices(data)
    layer, call, _ = rng.choice(recorded_samples())
    with np.errstate(all="ignore"):
        for damage in rng.choices([_parameter, _input, _output], [3, 3, 1], k=rng.randint(1, 3)):
            call = damage(call, rng)
    before = [x.tobytes() for x in call.inputs]
    for result, output in zip(LAYERS[layer](call), call.outputs, strict=True):
        assert result.dtype == output.dtype.numpy
        assert result.size <= math.prod(output.shape)
    assert before == [x.tobytes() for x in call.inputs]


TARGETS = [Target("cpu-layers", lambda: [random.Random(i).randbytes(64) for i in range(400)], run_damaged)]
