"""Abacus, a made-up chip: four lanes, one queue of 24-byte commands, and elementwise f32 arithmetic."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

import tpuhal
from tpuhal import hal
from tpuhal.isa import AddressUse, Command, Layout, Program, Stream
from tpuhal.numerics import Array, DType

CHIP = hal.Chip(name="abacus", lanes=4, lane_bytes=4096, vector_bytes=8, engines=("alu", "dma"))

# A move copies `rows` rows of `width` bytes, which lie `stride` apart in global memory. In local memory they
# are dealt over the lanes, `step` further on at each turn. An address is base register << 32 | offset.
MOVE = Layout.parse("move", "opcode:8 _:24 address:64 stride:32 local:16 step:16 rows:16 width:16")
# Arithmetic covers `size` bytes in every lane. With `immediate`, `right` is a float's bits and no address.
COMPUTE = Layout.parse("compute", "opcode:8 immediate:1 _:23 result:16 left:16 right:32 size:16 _:80")

MOVES = ("load", "store")
OPCODES = (*MOVES, "add", "subtract", "multiply", "maximum", "minimum")


def make(name: str, **fields: int) -> Command:
    engine, layout = ("dma", MOVE) if name in MOVES else ("alu", COMPUTE)
    return Command(name, engine, layout, layout.encode({"opcode": OPCODES.index(name), **fields}))


class Engine(hal.CommandEngine):
    def __init__(self, memory: hal.HostMemory) -> None:
        self.memory = memory
        self.local = np.zeros((CHIP.lanes, CHIP.lane_bytes), np.uint8)

    def decode(self, program: Program) -> list[Command]:
        commands, counts = [], Counter[str]()
        for number, stream in enumerate(program.streams):
            for offset in range(0, len(stream.data), MOVE.size):
                data = stream.data[offset : offset + MOVE.size]
                if len(data) < MOVE.size or data[0] >= len(OPCODES):
                    raise tpuhal.FormatError(f"byte {offset} of stream {number} starts no abacus command")
                like = make(OPCODES[data[0]])
                place = {"index": counts[like.engine], "stream": number, "offset": offset}
                commands.append(Command(like.name, like.engine, like.layout, data, **place))
                counts[like.engine] += 1
        return commands

    def encode(self, commands: Sequence[Command]) -> Program:
        return self.frame(b"".join(command.data for command in commands))

    def frame(self, data: bytes) -> Program:
        return Program([Stream("", data)])

    def addresses(self, command: Command) -> list[AddressUse]:
        if command.name not in MOVES:
            return []
        size = (command["rows"] - 1) * command["stride"] + command["width"]
        return [AddressUse("address", command["address"], writes=command.name == "store", size=size)]

    def region_address(self, index: int) -> int:
        return index << 32

    def convert_cmd(self, command: Command, regions: hal.AddressMap) -> bytes:
        fixed = {use.field: self.fix_gdma_addr(use.address, regions) for use in self.addresses(command)}
        return command.layout.patch(command.data, fixed)

    def execute(self, executable: hal.Executable, *, observers: Sequence[hal.Observer] = ()) -> None:
        for command in self.decode(executable.program):
            step = hal.Step(command=command, core=0)
            for observer in observers:
                observer.before_command(step)
            (self._move if command.name in MOVES else self._compute)(command)
            for observer in observers:
                observer.after_command(step)

    def _move(self, command: Command) -> None:
        for row in range(command["rows"]):
            turn, lane = divmod(row, CHIP.lanes)
            near = self._lanes(command["local"] + turn * command["step"], command["width"])[lane]
            far = self.memory.view(command["address"] + row * command["stride"], command["width"])
            target, source = (near, far) if command.name == "load" else (far, near)
            target[:] = source

    def _compute(self, command: Command) -> None:
        def floats(operand: str) -> Array:
            return self._lanes(command[operand], command["size"] // 4 * 4).view(np.float32)

        right = np.uint32(command["right"]).view(np.float32) if command["immediate"] else floats("right")
        with np.errstate(all="ignore"):
            floats("result")[:] = getattr(np, command.name)(floats("left"), right)

    def _lanes(self, start: int, size: int) -> Array:
        if start + size > CHIP.lane_bytes:
            raise tpuhal.AccessError(f"local bytes {start} to {start + size} lie outside a lane")
        return self.local[:, start : start + size]


class Emitter(hal.Emitter):
    """Commands run in one order, so they need no ids."""

    types = (DType.F32,)

    def load(self, target: hal.LocalTensor, source: hal.GlobalTensor) -> Iterator[Command]:
        return self._moves("load", target, source)

    def store(self, target: hal.GlobalTensor, source: hal.LocalTensor) -> Iterator[Command]:
        return self._moves("store", source, target)

    def arithmetic(
        self,
        name: str,
        result: hal.LocalTensor,
        left: hal.LocalTensor,
        right: hal.LocalTensor | int,
        shift: int,
        temporary: object,
    ) -> Iterator[Command]:
        second = {"immediate": 1, "right": right} if isinstance(right, int) else {"right": right.address}
        yield make(name, result=result.address, left=left.address, size=result.size, **second)

    def _moves(self, name: str, near: hal.LocalTensor, far: hal.GlobalTensor) -> Iterator[Command]:
        """One move takes the same row of every channel."""
        (batches, channels, rows, columns), size = near.shape, near.dtype.itemsize
        for n, h in itertools.product(range(batches), range(rows)):
            yield make(
                name,
                address=(far.base << 32) + far.offset + (n * far.strides[0] + h * far.strides[2]) * size,
                stride=far.strides[1] * size,
                local=near.address + (n * near.strides[0] + h * near.strides[2]) * size,
                step=near.strides[1] * size,
                rows=channels,
                width=columns * size,
            )


class Abacus(hal.Device):
    engine: Engine

    def __init__(self) -> None:
        memory = hal.HostMemory(64 << 20)
        super().__init__(CHIP, memory, Engine(memory))

    def emitter(self) -> Emitter:
        return Emitter(CHIP)

    def local_memory(self, core: int = 0) -> Array:
        return self.engine.local


def running_total(call: hal.CpuCall) -> list[Array]:
    return [np.cumsum(call.inputs[0], axis=-1)]


@tpuhal.hookimpl
def tpuhal_backends() -> Iterator[hal.Backend]:
    yield hal.Backend(
        name="abacus-sim",
        chip=CHIP.name,
        description="Simulator of the made-up Abacus",
        open=Abacus,
        lacks=dict.fromkeys(("matmul", "convolution", "pooling", "look_up"), "its ALU is elementwise only"),
    )


@tpuhal.hookimpl
def tpuhal_cpu_layers() -> dict[str, hal.CpuLayer]:
    return {"abacus_running_total": running_total}
