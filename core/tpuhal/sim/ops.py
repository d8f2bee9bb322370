"""Micro-ops: the chip-neutral steps that commands are lowered to. `evaluate` is each one's definition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import attrs

from tpuhal import limits
from tpuhal.errors import CommandError
from tpuhal.numerics import DType
from tpuhal.sim.evaluate import evaluate, varying
from tpuhal.sim.expr import Expr, Operand, aligned, bits, expression, load, nodes
from tpuhal.sim.memories import scratch
from tpuhal.sim.rules import narrow
from tpuhal.sim.view import View

Action = Callable[[], None]


class Op(ABC):
    """A micro-op: one step of a command. It reads all that it needs before it writes anything."""

    @property
    @abstractmethod
    def reads(self) -> Sequence[View]: ...

    @property
    @abstractmethod
    def writes(self) -> Sequence[View]: ...

    @property
    def macs(self) -> int:
        return 0

    @property
    def cost(self) -> int:
        """Roughly the nanoseconds that compiling this would save on each run."""
        return 0

    @abstractmethod
    def evaluate(self) -> None: ...


class Map(Op):
    """The micro-op that stores an expression in each element of `result`.

    An integer's low bits are stored, whatever the result's type. An f32 is stored as it is, or in a narrower
    float rounded to nearest even, as `rules.narrow` does.
    """

    def __init__(self, result: View, value: Operand) -> None:
        if result.dtype.bits < 8:
            raise CommandError(f"{result.dtype} elements must be packed into bytes")
        value = expression(value)
        if value.kind == "f32" and result.dtype.is_float:
            value = bits(value) if result.dtype is DType.F32 else narrow(value, result.dtype)
        if value.kind != "int":
            raise TypeError(f"a {value.kind} expression cannot be stored as {result.dtype}")
        self.result, self.value, self.nodes = result, value, nodes(value)
        self.leaves = [node for node in self.nodes if node.op in ("load", "lookup", "term")]
        self.operands = [aligned(leaf, result.shape) for leaf in self.leaves]
        self.terms = max((node.value for node in self.nodes if node.op == "fold"), default=1)
        limits.check("the number of terms in a command", result.size * self.terms, limits.COMMAND_TERMS)

    @property
    def reads(self) -> Sequence[View]:
        return [leaf.value for leaf in self.leaves]

    @property
    def writes(self) -> Sequence[View]:
        return (self.result,)

    @property
    def macs(self) -> int:
        folds = _usual_folds(self.nodes) if any(leaf.op == "term" for leaf in self.leaves) else ()
        return self.result.size * sum(fold.value for fold in folds if _multiplies(fold))

    @property
    def cost(self) -> int:
        return (self.result.size + 3000) * len(self.nodes) * self.terms

    def evaluate(self) -> None:
        result = self.result.raw
        if not result.size:
            return
        if self.value.op == "load":
            values = self.value.value.read()
        else:
            limits.check(
                "the number of elements that a command computes", result.size, limits.SCRATCH_BYTES >> 2
            )
            values = evaluate(self.value, result.shape)
        result.write(values.astype(result.dtype.numpy, copy=False))


@attrs.frozen
class Host(Op):
    """The micro-op that calls a numpy function, for addresses that depend on data. It checks them as it runs.

    `sources` and `targets` list all that it may touch, its scratch included. A `pure` function only
    fills arrays of its own (`host_view`) from global memory, so it is skipped until that has been written.
    """

    function: Action
    sources: Sequence[View] = ()
    targets: Sequence[View] = ()
    pure: bool = False

    @property
    def reads(self) -> Sequence[View]:
        return self.sources

    @property
    def writes(self) -> Sequence[View]:
        return self.targets

    def evaluate(self) -> None:
        self.function()


def _usual_folds(ordered: Sequence[Expr]) -> list[Expr]:
    """The folds of an expression, but not their twins for the `rarely` chosen cases."""
    usual = {ordered[-1]}
    for node in reversed(ordered):
        if node in usual:
            usual.update(node.args[::2] if node.op == "select" and node.value == "rare" else node.args)
    return [node for node in usual if node.op == "fold"]


def _multiplies(fold: Expr) -> bool:
    _, total, body = fold.args
    return any(node.op == "mul" for node in varying(body, total))


def copy(result: View, source: View) -> list[Map]:
    """Copy bits in row-major order, between views of any two shapes with equally many elements."""
    if (result.size, result.dtype.itemsize) != (source.size, source.dtype.itemsize):
        raise CommandError(
            f"cannot copy {source.dtype}{list(source.shape)} to {result.dtype}{list(result.shape)}"
        )
    if result.shape == source.shape:
        return [Map(result, load(source.raw))]
    if source.is_dense:
        return copy(result, source.reshape(result.shape))
    if result.is_dense:
        return copy(result.reshape(source.shape), source)
    between = scratch(source.shape, source.dtype)
    return copy(between, source) + copy(result, between)
