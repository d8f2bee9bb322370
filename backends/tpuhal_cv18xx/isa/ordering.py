"""What each command waits for.

A command carries an id and a wait id, and starts once the other engine has finished an id at least that
large. After id 65535 on either engine, both engines finish and their ids start again.
"""

import bisect
from collections.abc import Sequence

import attrs

from tpuhal import DeadlockError
from tpuhal.isa import Command
from tpuhal_cv18xx.isa.instructions import TDMA, TIU

LAST_ID = 0xFFFF
_OTHER = {TIU: TDMA, TDMA: TIU}


@attrs.define
class _Queue:
    """One engine's commands between two restarts, and the highest id once each has finished."""

    positions: list[int] = attrs.field(factory=list)
    reached: list[int] = attrs.field(factory=list)

    def add(self, position: int, own_id: int) -> None:
        self.positions.append(position)
        self.reached.append(max(own_id, *self.reached[-1:], 0))


def ids(command: Command) -> tuple[int, int]:
    """A command's own id, and the one that it waits for. 0 is none."""
    # A command that repeats an earlier one needs nothing else decoded, and long models are full of those.
    if command.engine == TIU and not command.get("wait_enable"):
        return 0, 0
    return command.get("id"), command.get("wait_id")


def waits(commands: Sequence[Command]) -> list[tuple[int, ...]]:
    """For each command, the positions of the other engine's commands that must finish first."""
    result: list[tuple[int, ...]] = []
    latest: dict[str, int] = {}
    all_ids = list(map(ids, commands))
    while len(result) < len(commands):
        queues = {TIU: _Queue(), TDMA: _Queue()}
        stop = len(result)
        for position in range(len(result), len(commands)):
            own_id, stop = all_ids[position][0], position + 1
            queues[commands[position].engine].add(position, own_id)
            if own_id == LAST_ID:
                break
        for position in range(len(result), stop):
            command, wanted = commands[position], all_ids[position][1]
            other = _OTHER[command.engine]
            before_restart = (latest[other],) if other in latest else ()
            result.append(_awaited(command, wanted, queues[other], commands) or before_restart)
        latest.update({engine: queue.positions[-1] for engine, queue in queues.items() if queue.positions})
    return result


def _awaited(command: Command, wanted: int, queue: _Queue, commands: Sequence[Command]) -> tuple[int, ...]:
    if not wanted:
        return ()
    index = bisect.bisect_left(queue.reached, wanted)
    if index < len(queue.reached):
        return (queue.positions[index],)
    other = _OTHER[command.engine]
    reason = f"there is no {other} command"
    if queue.positions:
        reason = f"the last, {commands[queue.positions[-1]]}, only reaches id {queue.reached[-1]}"
    raise DeadlockError(f"deadlock: {command} waits for {other} id {wanted}, but {reason}")
