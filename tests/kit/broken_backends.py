"""A pytest plugin that offers the example chip with one fault at a time."""

import sys

import attrs
import numpy as np
import tpuhal_abacus as abacus

import tpuhal
from tpuhal import hal


class WrongRelocation(abacus.Engine):
    """Forgets where in its page a base starts."""

    def fix_gdma_addr(self, address, regions):
        binding = regions.find(address)
        return binding.buffer.address // 4096 * 4096 + address - binding.start


class DroppedCommand(abacus.Engine):
    """Loses the hundredth command."""

    def execute(self, executable, *, observers=()):
        commands = self.decode(executable.program)
        program = self.encode(commands[:99] + commands[100:])
        super().execute(attrs.evolve(executable, program=program), observers=observers)


class OverlappingMemory(hal.Memory):
    """Rounds sizes to the nearest page, where it should round up."""

    def __init__(self):
        super().__init__(1 << 20)
        self.data, self.top = np.zeros(4 << 20, np.uint8), 0

    def reserve(self, size):
        address = self.top
        self.top += max(1, round(size / 4096)) * 4096
        return address

    def release(self, address):
        pass

    def view(self, address, size):
        return self.data[address : address + size]

    def store(self, address, data):
        self.view(address, data.size)[:] = data

    def load(self, address, size):
        return self.view(address, size).copy()


def opener(engine=abacus.Engine, memory=None):
    def open_device():
        device = abacus.Abacus()
        device.memory = memory() if memory else device.memory
        device.engine = engine(device.memory)
        return device

    return open_device


@tpuhal.hookimpl
def tpuhal_backends():
    (sound,) = abacus.tpuhal_backends()
    yield attrs.evolve(sound, name="relocation", open=opener(engine=WrongRelocation))
    yield attrs.evolve(sound, name="dropping", open=opener(engine=DroppedCommand))
    yield attrs.evolve(sound, name="overlapping", open=opener(memory=OverlappingMemory))
    yield attrs.evolve(sound, name="stale", lacks={**sound.lacks, "local_memory": "it once did"})
    yield attrs.evolve(sound, name="misspelt", lacks={**sound.lacks, "colour": "it is grey"})


tpuhal.register_plugin(sys.modules[__name__])
