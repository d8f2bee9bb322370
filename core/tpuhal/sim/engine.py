"""The command engine of every simulator: it orders, lowers and binds commands once, then replays them."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import attrs

from tpuhal import disk_cache, limits
from tpuhal.errors import DeviceError, InputError
from tpuhal.hal import CommandObserver, Executable, HostMemory, InstructionSetEngine, Step
from tpuhal.isa import Command, Program
from tpuhal.messages import naming
from tpuhal.numerics import Array
from tpuhal.sim.core import Core, make_cores
from tpuhal.sim.fingerprint import Decode, Fingerprint, fingerprint
from tpuhal.sim.instruction_set import SimulatedInstructionSet
from tpuhal.sim.observing import describe
from tpuhal.sim.replay import Executor, LoweredCommand, Replay
from tpuhal.sim.schedule import Order, check_order, schedule

if TYPE_CHECKING:
    from tpuhal.sim.kept_replay import KeptReplay, Setting

_FEWEST_COMMANDS_KEPT = 16
_LONG_COMMAND = 256
_MOST_MOVES_KEPT = 8


@attrs.define(eq=False)
class _Lowered:
    """A program that has been ordered and lowered. `one_by_one` is made for the first observed run."""

    commands: list[Command]
    waits: Sequence[Collection[int]]
    order: list[int]
    contexts: Sequence[Hashable]
    replay: Replay
    one_by_one: list[tuple[Step, Replay]] | None = None

    @property
    def allocations(self) -> dict[int, Array]:
        return {start: data for _, step in self.replay.steps for start, data in step.allocations.items()}


@attrs.define(eq=False)
class _Prepared(Executable):
    """A program that is `lowered`, or whose plan was `kept` on disk; then only an observed run lowers it.

    `unkept` names a plan that is still to be written. `moves` counts the times that a kept one was rebound.
    """

    engine: "SimulatedEngine"
    commands: Decode
    allocations: dict[int, Array]
    lowered: _Lowered | None = None
    kept: "KeptReplay | None" = None
    unkept: Fingerprint | None = None
    moves: int = 0


class SimulatedEngine(InstructionSetEngine):
    """Runs the micro-ops that an instruction set lowers its commands to, on memories of its own."""

    instruction_set: SimulatedInstructionSet

    def __init__(
        self, instruction_set: SimulatedInstructionSet, memory: HostMemory, *, order: Order, seed: int
    ) -> None:
        super().__init__(instruction_set)
        check_order(order, seed)
        self._memory, self._order, self._seed = memory, order, seed
        self.cores = make_cores(instruction_set.chip, memory)
        self._executors = [Executor() for _ in self.cores]
        self._started: set[int] = set()
        for core in self.cores:
            instruction_set.preload(core)

    def start(self, core: int) -> Core:
        """A core whose local memory has its first contents. One that nothing uses costs the host nothing."""
        if core not in self._started and (word := self.instruction_set.unwritten_word):
            self.cores[core].data("local").view("<u4")[:] = word
            self._started.add(core)
        return self.cores[core]

    def prepare(
        self, program: Program, cores: tuple[int, ...], *, previous: Executable | None = None
    ) -> Executable:
        @cache
        def commands() -> list[Command]:
            decoded = self.decode(program)
            limits.check("the number of commands", len(decoded), limits.COMMANDS)
            return decoded

        if not (isinstance(previous, _Prepared) and previous.engine is self and previous.cores == cores):
            previous = None
        earlier, moves = (previous.lowered, previous.moves + 1) if previous else (None, 0)
        # A lowered program is slower to make than a kept one, but quicker to move.
        name = None if earlier or moves > _MOST_MOVES_KEPT else self._fingerprint(program, commands, cores)
        if name and (data := disk_cache.read(disk_cache.PLANS, name.name)):
            from tpuhal.sim.kept_replay import restore  # It loads LLVM.

            if kept := restore(data, self._setting(name, commands, cores)):
                if not moves:
                    name.keep()
                return _Prepared(program, cores, self, commands, kept.allocations, kept=kept, moves=moves)
        lowered = self._lower_all(commands(), cores, earlier)
        return _Prepared(program, cores, self, commands, lowered.allocations, lowered, unkept=name)

    def execute(self, executable: Executable, *, observers: Sequence[CommandObserver] = ()) -> None:
        if not isinstance(executable, _Prepared) or executable.engine is not self:
            raise InputError("these commands were prepared for another device")
        for start, data in executable.allocations.items():
            if not self._is_live(start, data):
                raise DeviceError(f"the buffer at {start:#x}, which the commands use, has been freed")
        for core in executable.cores:
            self.start(core)
        if executable.kept and not observers:
            executable.kept.run()
            return
        cores = executable.cores
        lowered = executable.lowered = executable.lowered or self._lower_all(
            executable.commands(), cores, None
        )
        compiled = self._executors[cores[0]].compiles(lowered.replay)
        if observers:
            self._observe(lowered, cores, compiled, observers)
            return
        lowered.replay.run(compiled)
        if executable.unkept and lowered.replay.plan:
            from tpuhal.sim.kept_replay import keep

            name, executable.unkept = executable.unkept, None
            keep(lowered.replay, lowered.order, self._setting(name, executable.commands, cores))

    def _fingerprint(self, program: Program, commands: Decode, cores: tuple[int, ...]) -> Fingerprint | None:
        """None if the plan is not worth keeping, or may not be kept."""
        executor = self._executors[cores[0]]
        promised = "keeps_plans" in vars(type(self.instruction_set)) and self.instruction_set.keeps_plans
        if not promised or executor.policy == "never":
            return None
        is_short = sum(len(stream.data) for stream in program.streams) < _FEWEST_COMMANDS_KEPT * _LONG_COMMAND
        if is_short and len(commands()) < _FEWEST_COMMANDS_KEPT:
            return None
        settings = cores, self._order, self._seed, executor.target_name, executor.threads
        return fingerprint(self.instruction_set, program, commands, self._memory, settings)

    def _setting(self, name: Fingerprint, commands: Decode, cores: tuple[int, ...]) -> "Setting":
        from tpuhal.sim.kept_replay import Setting

        contexts = cache(lambda: self.instruction_set.contexts(commands()))
        return Setting(
            fingerprint=name,
            commands=commands,
            memory=self._memory,
            cores=[self.cores[core] for core in cores],
            executor=self._executors[cores[0]],
            lower=lambda at: self._lowered(commands()[at], cores[commands()[at].core], contexts()[at]),
        )

    def _lower_all(
        self, commands: list[Command], cores: tuple[int, ...], previous: _Lowered | None
    ) -> _Lowered:
        if previous:
            waits, order = previous.waits, previous.order
        else:
            waits = self.instruction_set.waits(commands)
            order = schedule(commands, waits, self.instruction_set.chip, self._order, self._seed)

        contexts = self.instruction_set.contexts(commands)
        lowered: dict[Hashable, LoweredCommand] = {}
        steps = []
        for number, position in enumerate(order):
            command, context = commands[position], contexts[position]
            if previous and (command.data, context) == (
                previous.commands[position].data,
                previous.contexts[position],
            ):
                kept = previous.replay.steps[number][1]
                if all(self._is_live(*allocation) for allocation in kept.allocations.items()):
                    steps.append((command, kept))
                    continue
            key = (self.instruction_set.identity(command), cores[command.core], context)
            if key not in lowered:
                lowered[key] = self._lowered(command, cores[command.core], context)
            steps.append((command, lowered[key]))
        replay = Replay(steps, self._memory, previous.replay if previous else None)
        return _Lowered(commands, waits, order, contexts, replay)

    def _observe(
        self, lowered: _Lowered, cores: tuple[int, ...], compiled: bool, observers: Sequence[CommandObserver]
    ) -> None:
        if lowered.one_by_one is None:
            lowered.one_by_one = list(self._one_by_one(lowered, cores))
        for step, alone in lowered.one_by_one:
            for observer in observers:
                observer.before_command(step)
            alone.run(compiled)
            for observer in observers:
                observer.after_command(step)

    def _one_by_one(self, program: _Lowered, cores: tuple[int, ...]) -> Iterator[tuple[Step, Replay]]:
        for position, (_, lowered) in zip(program.order, program.replay.steps, strict=True):
            command = program.commands[position]
            waits = tuple(program.commands[other] for other in program.waits[position])
            step = describe(command, cores[command.core], waits, lowered.ops)
            yield step, Replay([(command, lowered)], self._memory)

    def _lowered(self, command: Command, core: int, context: Hashable) -> LoweredCommand:
        with naming(command):
            ops = self.instruction_set.lower(command, self.cores[core], context)
            return LoweredCommand(list(ops), self._executors[core])

    def _is_live(self, start: int, data: Array) -> bool:
        return self._memory.allocation(start) is data
