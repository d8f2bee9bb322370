"""Finds the commands that make each tensor of a cvimodel, which lists only their addresses, in order.

Addresses are used again and again, each slice of a fused group has a layer number of its own, and a view
such as a reshape is listed although nothing writes it.
"""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from tpuhal.formats import Stage, Tensor
from tpuhal.hal import InstructionSet
from tpuhal.isa import Command

Label = tuple[int, int]
"""A subnet, and the layer number that the compiler gave some of its commands."""

_HOST = -1


@attrs.frozen
class Made:
    """`tensor` is complete once the commands with these labels have run. Those of a view made its bytes."""

    tensor: Tensor
    labels: tuple[Label, ...]
    is_view: bool = False


@attrs.frozen
class _Write:
    """Adjacent bytes that one label writes, and what was read on the way from the write before."""

    label: Label
    span: range
    reads: list[range]


def label(command: Command) -> int:
    return command.get("layer_id")


def find_writers(
    stage: Stage, programs: Mapping[int, Sequence[Command]], instruction_set: InstructionSet
) -> list[Made]:
    """In the file's order. What the host writes is left out, as is a tensor whose writer stays unclear."""
    matcher = _Matcher([tensor for tensor in stage.tensors if tensor.address is not None and tensor.nbytes])
    matcher.by_name(stage.inputs, 0)
    for index, subnet in enumerate(stage.subnets):
        if index in programs:
            matcher.by_place(list(_writes(programs[index], index, instruction_set)))
        else:
            matcher.by_name(subnet.outputs, index)
    return list(matcher.results())


def _writes(commands: Sequence[Command], subnet: int, instruction_set: InstructionSet) -> Iterator[_Write]:
    writers: dict[int, tuple[list[range], list[range]]] = {}
    reads: list[range] = []
    for command in commands:
        for use in sorted(instruction_set.addresses(command), key=lambda use: use.writes):
            span = range(use.address, use.address + (use.size or 1))
            if not use.writes:
                reads.append(span)
                continue
            if label(command) not in writers:
                writers[label(command)], reads = (reads, []), []
            writers[label(command)][1].append(span)
    for number, (reads, spans) in writers.items():
        for position, span in enumerate(_joined(spans)):
            yield _Write((subnet, number), span, [] if position else reads)


class _Matcher:
    """Tensors are known by their position in the file."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self._spans = [
            range(tensor.address or 0, (tensor.address or 0) + tensor.nbytes) for tensor in tensors
        ]
        self._starting: dict[int, list[int]] = {}
        for index, span in enumerate(self._spans):
            self._starting.setdefault(span.start, []).append(index)
        self._writers: dict[int, tuple[Label, ...]] = {}
        self._strays: list[tuple[int, range]] = []

    def by_name(self, tensors: Sequence[Tensor], subnet: int) -> None:
        names = {tensor.name for tensor in tensors}
        self._writers |= {
            i: ((subnet, _HOST),) for i, tensor in enumerate(self._tensors) if tensor.name in names
        }

    def by_place(self, writes: Sequence[_Write]) -> None:
        taken: set[int] = set()
        reads: list[range] = []
        floor = newest = max((i for i, by in self._writers.items() if by[0][1] != _HOST), default=0)
        for position, write in enumerate(writes):
            # Memory is reused only after its last reader, so every view of its old contents is behind us.
            if position not in taken and any(_overlap(write.span, read) for read in reads):
                reads, floor = [], newest
            reads = _joined([*reads, *write.reads])
            if position in taken:
                continue
            free = (
                i for i in self._starting.get(write.span.start, ()) if i >= floor and i not in self._writers
            )
            for index in free:
                if slices := _slices(writes, position, self._spans[index]):
                    self._writers[index] = tuple(writes[at].label for at in slices)
                    taken.update(slices)
                    newest = max(newest, index)
                    break
            else:
                self._strays.append((floor, write.span))

    def results(self) -> Iterator[Made]:
        for index, tensor in enumerate(self._tensors):
            if index not in self._writers:
                if labels := self._viewed(index):
                    yield Made(tensor, labels, is_view=True)
            elif self._writers[index][0][1] != _HOST:
                yield Made(tensor, self._writers[index])

    def _viewed(self, index: int) -> tuple[Label, ...]:
        """The writers of the earlier tensors under this one, unless a stray write may be its own."""
        span = self._spans[index]
        under = [at for at in self._writers if at < index and _overlap(span, self._spans[at])]
        if not under or any(floor <= index and _overlap(span, stray) for floor, stray in self._strays):
            return ()
        labels = [own for at in under for own in self._writers[at]]
        subnet = max(labels)[0]
        return tuple(own for own in labels if own[0] == subnet)


def _slices(writes: Sequence[_Write], first: int, tensor: range) -> list[int]:
    """The writes that go from a tensor's first byte to its last, or none if they do something else."""
    slices: list[int] = []
    for position in range(first, len(writes)):
        span = writes[position].span
        if not _overlap(span, tensor):
            continue
        if span.stop > tensor.stop or (slices and span.start <= tensor.start):
            break
        slices.append(position)
        if span.stop == tensor.stop:
            return slices
    return []


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def _joined(spans: Sequence[range]) -> list[range]:
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined
