"""The half of a command engine that all simulators share: order, lower and bind once, then replay."""

from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterable, Sequence

import attrs

from tpuhal import limits
from tpuhal.errors import DeviceError, InputError
from tpuhal.hal import Chip, CommandEngine, Executable, HostMemory, Observer
from tpuhal.isa import Command, Program
from tpuhal.messages import naming
from tpuhal.numerics import Array
from tpuhal.sim.observing import describe
from tpuhal.sim.ops import Op
from tpuhal.sim.replay import Lowered, Replay, Workbench
from tpuhal.sim.schedule import Order, check_order, schedule


@attrs.define(eq=False)
class _Prepared(Executable):
    engine: "SimulatedEngine"
    commands: list[Command]
    waits: Sequence[Collection[int]]
    order: list[int]
    lowered: dict[Hashable, Lowered]
    replay: Replay
    allocations: dict[int, Array]


class SimulatedEngine(CommandEngine):
    """A backend adds the chip's encoding, and says what commands wait for and what they mean."""

    def __init__(self, chip: Chip, memory: HostMemory, *, order: Order = "alternate", seed: int = 0) -> None:
        check_order(order, seed)
        self._engines, self._memory, self._order, self._seed = chip.engines, memory, order, seed
        self._benches = [Workbench() for _ in range(chip.cores)]

    @abstractmethod
    def waits(self, commands: Sequence[Command]) -> Sequence[Collection[int]]:
        """For each decoded command, the positions of those on other engines that must finish before it."""

    @abstractmethod
    def lower(self, command: Command, core: int, context: Hashable) -> Iterable[Op]:
        """What a converted command does on a core. It may depend on nothing else: results are reused."""

    def contexts(self, commands: Sequence[Command]) -> Sequence[Hashable]:
        """For each decoded command, what earlier ones have set that it depends on, such as registers."""
        return [None] * len(commands)

    def identity(self, command: Command) -> Hashable:
        """Equal for commands that do the same. Leaving out ids lets a repeated command be lowered once."""
        return command.engine, command.data

    def prepare(
        self, program: Program, cores: tuple[int, ...], *, previous: Executable | None = None
    ) -> Executable:
        commands = self.decode(program)
        limits.check("the number of commands", len(commands), limits.COMMANDS)
        earlier: dict[Hashable, Lowered] = {}
        if isinstance(previous, _Prepared) and previous.engine is self:
            waits, order = previous.waits, previous.order
            if all(self._is_live(*allocation) for allocation in previous.allocations.items()):
                earlier = previous.lowered
        else:
            waits = self.waits(commands)
            order = schedule(commands, waits, self._engines, self._order, self._seed)

        contexts = self.contexts(commands)
        lowered: dict[Hashable, Lowered] = {}
        steps = []
        for position in order:
            command = commands[position]
            core = cores[command.core]
            key = (self.identity(command), core, contexts[position])
            if key not in lowered:
                lowered[key] = earlier.get(key) or self._lowered(command, core, contexts[position])
            steps.append((command, lowered[key]))
        allocations = {start: data for step in lowered.values() for start, data in step.allocations.items()}
        return _Prepared(
            program, cores, self, commands, waits, order, lowered, Replay(steps, self._memory), allocations
        )

    def execute(self, executable: Executable, *, observers: Sequence[Observer] = ()) -> None:
        if not isinstance(executable, _Prepared) or executable.engine is not self:
            raise InputError("these commands were prepared for another device")
        for start, data in executable.allocations.items():
            if not self._is_live(start, data):
                raise DeviceError(f"the buffer at {start:#x}, which the commands use, has been freed")
        replay = executable.replay
        compiled = self._benches[executable.cores[0]].compiles(replay)
        if not observers:
            replay.run(compiled)
            return
        for position, (_, lowered) in zip(executable.order, replay.steps, strict=True):
            command = executable.commands[position]
            waits = tuple(executable.commands[other] for other in executable.waits[position])
            step = describe(command, executable.cores[command.core], waits, lowered.ops)
            for observer in observers:
                observer.before_command(step)
            Replay([(command, lowered)], self._memory).run(compiled)
            for observer in observers:
                observer.after_command(step)

    def _lowered(self, command: Command, core: int, context: Hashable) -> Lowered:
        with naming(command):
            return Lowered(list(self.lower(command, core, context)), self._benches[core])

    def _is_live(self, start: int, data: Array) -> bool:
        return self._memory.allocation(start) is data
