"""Moves between the lanes of as many vectors as each has lanes."""

from collections.abc import Callable, Sequence

from tpuhal.sim.native.code import Function, Value

# Processors move elements most cheaply within 128 bits.
_RUN = 4


def transposed(f: Function, rows: Sequence[Value]) -> Sequence[Value]:
    """The columns of a square."""
    parts = [list(rows)]
    for picks in _rounds(len(rows)):
        parts = [_picked(f, part, half) for half in picks for part in parts]
    # The first round tells the higher bit of a column's place in its run.
    return [parts[i & -4 | i >> 1 & 1 | i << 1 & 2][0] for i in range(len(parts))]


def reduced(f: Function, combine: Callable[[Value, Value], Value], rows: Sequence[Value]) -> Value:
    """The vector whose lane i combines all lanes of row i, in some order."""
    for picks in _rounds(len(rows)):
        rows = list(map(combine, *(_picked(f, rows, half) for half in picks)))
    return rows[0]


def _rounds(lanes: int) -> list[list[list[int]]]:
    """The two shuffles of each round, which part two vectors' elements, then their pairs, then their runs."""

    def interleaved(size: int, half: int) -> list[int]:
        firsts = (i for i in range(0, lanes, size) if i // 2 % 2 == half)
        return [first + second + i for first in firsts for second in (0, lanes) for i in range(size)]

    near = [[interleaved(size, half) for half in (0, 1)] for size in (1, 2)]
    far = [[i for i in range(2 * lanes) if i // _RUN % 2 == odd] for odd in (0, 1)]
    return near + [far] * ((lanes // _RUN).bit_length() - 1)


def _picked(f: Function, rows: Sequence[Value], lanes: Sequence[int]) -> list[Value]:
    return [f.shuffle(a, b, lanes) for a, b in zip(rows[::2], rows[1::2], strict=True)]
