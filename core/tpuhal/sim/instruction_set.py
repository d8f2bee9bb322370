"""An instruction set whose commands are described by micro-ops, so that it can be simulated."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from tpuhal.hal import HostMemory, InstructionSet, Step
from tpuhal.isa import Command
from tpuhal.messages import naming
from tpuhal.numerics import Array
from tpuhal.sim.core import Core, make_cores
from tpuhal.sim.observing import describe
from tpuhal.sim.ops import Op

_LARGEST_ALLOCATION = 1 << 34


class SimulatedInstructionSet(InstructionSet):
    """An instruction set that states each command's meaning once, in `lower`.

    A `Simulator` runs that, and `describe` reads the command's accesses and work from it.
    """

    @property
    def unwritten_word(self) -> int:
        """What each 32-bit word of local memory holds at first. Unless it is 0, it replaces a `preload`."""
        return 0

    @property
    def keeps_plans(self) -> bool:
        """Whether compiled plans may be kept on disk. It counts only where the class itself defines it.

        True promises that `lower` depends only on its arguments, the chip's name and its package's source.
        """
        return False

    @abstractmethod
    def lower(self, command: Command, core: Core, context: Hashable) -> Iterable[Op]:
        """The micro-ops of a command on a core. They are reused, so they may depend on nothing else."""

    def contexts(self, commands: Sequence[Command]) -> Sequence[Hashable]:
        """For each decoded command, what earlier ones have set that it depends on, such as registers."""
        return [None] * len(commands)

    def identity(self, command: Command) -> Hashable:
        """A key that is equal for commands that do the same. Leaving out ids spares lowering a repeat."""
        return command.engine, command.data

    def preload(self, core: Core) -> None:
        """Fill a new core's preloaded memories."""

    def describe(self, commands: Sequence[Command]) -> list[Step]:
        cores = make_cores(self.chip, _NoMemory())
        known: dict[Hashable, Step] = {}
        steps = []
        all_waits, contexts = self.waits(commands), self.contexts(commands)
        for command, waits, context in zip(commands, all_waits, contexts, strict=True):
            key = (self.identity(command), command.core, context)
            if (first := known.get(key)) is None:
                with naming(command):
                    ops = list(self.lower(command, cores[self.chip.core(command.core)], context))
                first = known[key] = describe(command, command.core, (), ops)
            awaited = tuple([commands[other] for other in waits])
            steps.append(
                Step(
                    command=command, core=first.core, waits=awaited, accesses=first.accesses, macs=first.macs
                )
            )
        return steps


class _NoMemory(HostMemory):
    """A global memory in which any address starts an allocation, and nothing is stored."""

    def __init__(self) -> None:
        super().__init__(1)
        self._nothing = np.broadcast_to(np.uint8(0), (_LARGEST_ALLOCATION,))

    def locate(self, address: int, size: int) -> tuple[int, Array]:
        return address, self._nothing
