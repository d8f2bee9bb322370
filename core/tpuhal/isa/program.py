"""Encoded commands, as streams by core and engine."""

from collections.abc import Iterable

import attrs


@attrs.frozen
class Stream:
    """Commands that lie back to back.

    `engine` is one of the chip's engines, or "" where each command's frame names its own. A core finishes
    all streams of one `group` before it starts the next. `count` is the number of commands, where padding
    may follow them.
    """

    engine: str
    data: bytes = attrs.field(repr=lambda data: f"<{len(data)} bytes>")
    core: int = 0
    group: int = 0
    count: int | None = None


def _as_streams(streams: Iterable[Stream]) -> tuple[Stream, ...]:
    return tuple(streams)


@attrs.frozen
class Program:
    """All the commands of one launch."""

    streams: tuple[Stream, ...] = attrs.field(converter=_as_streams)

    @property
    def cores(self) -> int:
        return 1 + max((stream.core for stream in self.streams), default=0)

    @property
    def nbytes(self) -> int:
        return sum(len(stream.data) for stream in self.streams)
