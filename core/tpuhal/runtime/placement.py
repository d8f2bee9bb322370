"""A stage bound to particular buffers and cores, with its commands converted for them."""

from collections.abc import Sequence
from typing import Any

from tpuhal.errors import Error, UnsupportedError
from tpuhal.formats import CpuSubnet, DynamicSubnet, MergeSubnet, StaticSubnet, SwitchSubnet
from tpuhal.hal import Buffer, Executable
from tpuhal.isa import Command, Program
from tpuhal.messages import name_place
from tpuhal.runtime.plan import PreloadPlan
from tpuhal.runtime.steps import CpuStep, DynamicStep, MergeStep, Setting, StaticStep, Step, SwitchStep

CommandsBySlot = dict[int, dict[int, list[Command]]]


def commands_by_slot(plan: PreloadPlan) -> CommandsBySlot:
    """By subnet, then by slot, the commands to convert again when that slot's buffer moves.

    A slot is something that gets a buffer: first the plan's movable tensors, then its regions.
    """
    commands: CommandsBySlot = {}
    for entry in plan.entries:
        if isinstance(entry.user, Command) and entry.subnet is not None:
            in_tensor = (n for n, tensor in enumerate(plan.movable.values()) if entry.overlaps(tensor))
            slot = next(in_tensor, len(plan.movable) + plan.regions.index(entry.region))
            commands.setdefault(entry.subnet, {}).setdefault(slot, []).append(entry.user)
    return commands


class Placement:
    """`slots` holds the buffer of each slot. What has not moved since `earlier` is kept.

    `failures` holds an error for each subnet that cannot run; `steps` is complete only without any.
    """

    def __init__(
        self,
        setting: Setting,
        commands: CommandsBySlot,
        slots: Sequence[Buffer | None],
        earlier: "Placement | None",
    ) -> None:
        self.setting = setting
        self.inputs = setting.place(setting.stage.inputs)
        self.outputs = setting.place(setting.stage.outputs)
        self.steps: list[Step[Any]] = []
        self.failures: list[Error] = []
        self._slots = slots
        self._executables: dict[int, Executable] = {}
        for index in range(len(setting.stage.subnets)):
            try:
                self.steps.append(self._step(index, commands, earlier))
            except Error as error:
                name_place(error, f"subnet {index}")
                self.failures.append(error)

    @property
    def stale(self) -> bool:
        """Whether one of its buffers has been freed, so that it can never be launched again."""
        return any(buffer is not None and buffer.freed for buffer in self._slots)

    def close(self) -> None:
        self.setting.resources.close()

    def _step(self, index: int, commands: CommandsBySlot, earlier: "Placement | None") -> Step[Any]:
        match subnet := self.setting.stage.subnets[index]:
            case StaticSubnet():
                self._executables[index] = self._prepare(index, subnet.program, commands, earlier)
                return StaticStep(subnet, self.setting, self._executables[index])
            case DynamicSubnet():
                return DynamicStep(subnet, self.setting)
            case CpuSubnet():
                return CpuStep(subnet, self.setting)
            case SwitchSubnet():
                return SwitchStep(subnet, self.setting)
            case MergeSubnet():
                return MergeStep(subnet, self.setting)
        raise UnsupportedError(f"a {type(subnet).__name__} is no kind of subnet that can run")

    def _prepare(
        self, index: int, compiled: Program, commands: CommandsBySlot, earlier: "Placement | None"
    ) -> Executable:
        engine = self.setting.module.device.engine
        previous = earlier._executables[index] if earlier else None
        program = previous.program if previous else compiled
        moved = {
            (command.stream, command.offset): command
            for slot, users in commands.get(index, {}).items()
            if earlier is None or earlier._slots[slot] != self._slots[slot]
            for command in users
        }
        cores = self.setting.cores[: program.cores]
        if previous and previous.cores == cores and not moved:
            return previous
        converted = engine.convert(program, moved.values(), self.setting.regions)
        return engine.prepare(converted, cores, previous=previous)
