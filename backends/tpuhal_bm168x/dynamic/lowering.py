"""One call of a dynamic layer that becomes micro-ops, as a command does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tpuhal import limits
from tpuhal.numerics import Array, DType
from tpuhal.sim import Expr, Host, Map, Op, View, host_view, load, prepare, wrap
from tpuhal_bm168x.dynamic.workspace import Workspace
from tpuhal_bm168x.isa.chips import Bm168xChip


def elements(view: View) -> Expr:
    """An integer tensor's values, or a float tensor's bits."""
    return load(view.raw if view.dtype.is_float else view)


def outline(view: View) -> Array:
    """An array of a view's shape that takes no memory, on which numpy can work out other shapes."""
    return np.empty(view.shape, np.dtype([]))


def table(values: ArrayLike, dtype: DType) -> View:
    """Numbers that are known as the layer is lowered."""
    return host_view(np.asarray(values).astype(dtype.numpy))


@attrs.define(kw_only=True)
class Lowering:
    """What a layer is given, and the micro-ops that it has asked for so far.

    The micro-ops run later, and again for later inputs of the same shapes. So a layer never reads a view.
    `value` gives the numbers in an input that decides a shape; other numbers there lower the layer anew.
    """

    chip: Bm168xChip
    inputs: tuple[View, ...]
    outputs: tuple[DType, ...]
    local: bool
    value: Callable[[int], Array]
    is_weight: tuple[bool, ...]
    workspace: Workspace
    group_batch: int | None = None
    """The first extent of the first tensor that the layer's local group takes."""
    packed: dict[int, int] = attrs.field(factory=dict)
    """For each input that holds 4-bit weights, two to a byte: its position, and the weights in a row."""
    has_4_bit_activations: bool = False
    """Such tensors take a byte an element here."""
    ops: list[Op] = attrs.field(factory=list)
    updates: dict[int, View] = attrs.field(factory=dict)
    """New contents for the inputs that the layer overwrites, by their position."""

    def new(self, shape: Sequence[int], dtype: DType) -> View:
        return self.workspace.take(shape, dtype)

    def assign(self, target: View, value: Expr | View | int) -> View:
        """Store an expression, or copy a view's bits. Either broadcasts."""
        self.ops.append(Map(target, load(value.raw) if isinstance(value, View) else value))
        return target

    def compute(self, dtype: DType, rule: Callable[..., Expr], *operands: View) -> View:
        """A new tensor that holds `rule` of the operands' `elements`, which broadcast."""
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        return self.assign(self.new(shape, dtype), rule(*map(elements, operands)))

    def copy(self, view: View) -> View:
        return self.assign(self.new(view.shape, view.dtype), view)

    def dense(self, view: View) -> View:
        return view if view.is_dense else self.copy(view)

    def reshape(self, view: View, *shape: int) -> View:
        """As in numpy, one extent may be -1."""
        return self.dense(view).reshape(outline(view).reshape(shape).shape)

    def unpacked(self, packed: View) -> View:
        """Bytes as twice as many along the last axis, each a half of one. The low half is first."""
        halves, rank = self.new((*packed.shape, 2), packed.dtype), len(packed.shape)
        nibble = DType.integer(4, signed=packed.dtype.is_signed)
        for half in (0, 1):
            self.assign(halves[(*[slice(None)] * rank, half)], wrap(load(packed) >> 4 * half, nibble))
        return halves.merge(rank - 1, rank)

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Tensors made in the block give up their room at its end."""
        earlier = list(self.workspace.rooms)
        yield
        self.workspace.release((), spared=earlier)

    def each(self, body: Callable[..., Sequence[View]], *sources: View) -> list[View]:
        """Run `body` on each index of the sources' first axis in turn, and stack what it gives.

        It is lowered only once, however long that axis is. It may not use `temporaries`.
        """
        count = limits.check("the number of steps in a layer", sources[0].shape[0], limits.LOOP_ITERATIONS)
        slots = [self.new(source.shape[1:], source.dtype) for source in sources]
        outer, self.ops = self.ops, []
        results = body(*slots)
        step, self.ops = prepare([self.ops]), outer
        stacks = [self.new((count, *result.shape), result.dtype) for result in results]

        def loop() -> None:
            for index in range(count):
                for slot, source in zip(slots, sources, strict=True):
                    slot.write(source[index].read())
                step()
                for stack, result in zip(stacks, results, strict=True):
                    stack[index].write(result.read())

        self.ops.append(Host(loop, sources, stacks))
        return stacks
