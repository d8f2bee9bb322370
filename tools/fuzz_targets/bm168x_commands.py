"""BM168x command streams: decoded, relocated, lowered and run. The first byte picks the engine."""

from functools import cache, partial

import tpuhal
from fuzz_commands.bm168x.case import GLOBAL_BYTES, GLOBAL_REGION
from fuzz_commands.family import targets
from fuzz_targets import Target
from tpuhal.hal import Buffer, Device
from tpuhal.isa import Program, Stream
from tpuhal_bm168x.isa import CHIPS

_SEEDS_PER_INSTRUCTION = 2


def _seeds(chip: str) -> list[bytes]:
    cases = (target.case(seed) for target in targets(chip).values() for seed in range(_SEEDS_PER_INSTRUCTION))
    return [
        bytes([CHIPS[chip].engines.index(case.commands[0].engine)]) + b"".join(c.data for c in case.commands)
        for case in cases
    ]


@cache
def _opened(chip: str) -> tuple[Device, Buffer]:
    device = tpuhal.open_device(f"{chip}-sim")
    return device, device.memory.allocate(GLOBAL_BYTES)


def _run(chip: str, data: bytes) -> None:
    device, buffer = _opened(chip)
    engine = device.chip.engines[data[0] & 1 if data else 0]
    device.submit(Program([Stream(engine, data[1:])]), bases=[buffer] * (GLOBAL_REGION + 1))


TARGETS = [Target(f"{chip}_commands", partial(_seeds, chip), partial(_run, chip)) for chip in CHIPS]
