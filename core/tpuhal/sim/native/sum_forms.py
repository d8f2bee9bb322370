"""Each sum rule's inner loop, on one tile of registers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import attrs

from tpuhal.numerics import DType
from tpuhal.sim.convolve import Convolve
from tpuhal.sim.expr import Expr
from tpuhal.sim.native.code import Function, Value, Variable, constant
from tpuhal.sim.native.float_steps import FloatSteps
from tpuhal.sim.native.target import SPELT_OUT, Target
from tpuhal.sim.rules import flush
from tpuhal.sim.sums import AlternatingSum


@attrs.frozen(kw_only=True)
class Tile(FloatSteps):
    """The part of a product that fits in registers: rows of weights against `width` vectors of positions.

    Lists of sums go row by row.
    """

    width: int
    weights: Sequence[Value]
    totals: Sequence[Value]
    chain: Value
    image: Value
    valid: Value
    taps: Value
    terms: Value
    groups: Value
    group_count: Value

    def places(self, chain: Value | int) -> list[Value]:
        f = self.f
        rows = [f.at(row, f.op("mul", self.chain, chain), "i32") for row in self.totals]
        return [f.at(row, i * self.target.lanes, "i32") for row in rows for i in range(self.width)]

    def starts(self, chain: Value | int) -> list[Variable]:
        return [
            self.f.variable(self.f.load(place, "float", self.target.lanes)) for place in self.places(chain)
        ]

    def zeros(self, element: str, vectors: int = 1) -> list[Variable]:
        return [
            self.f.variable(constant(element, 0, vectors * self.target.lanes))
            for _ in self.weights
            for _ in range(self.width)
        ]

    def factors(self, term: Value, element: str) -> Iterator[tuple[Value, Value]]:
        f, lanes = self.f, self.target.lanes
        tap = f.at(self.image, f.word(self.taps, term))
        # The next tile's elements, which another core may have staged.
        f.prefetch(f.at(tap, 2 * self.width * lanes - 1, element))
        vectors = [f.load(f.at(tap, i * lanes, element), element, lanes) for i in range(self.width)]
        for row in self.weights:
            weight = f.splat(f.load(f.at(row, term, element), element), lanes)
            for vector in vectors:
                yield weight, vector

    def any_nan(self, sums: Sequence[Value]) -> Value:
        """Whether a sum that counts is NaN."""
        f, lanes = self.f, self.target.lanes
        found = constant("i1", 0, lanes)
        for i, total in enumerate(sums):
            counts = f.compare("ne", f.load(f.at(self.valid, i % self.width * lanes, "i32"), "i32", lanes), 0)
            found = f.op("or", found, f.op("and", counts, self.is_nan(total)))
        return f.any(found)

    @contextmanager
    def one_by_one(self, totals: Sequence[Variable]) -> Iterator[tuple[Value, Variable]]:
        """A loop over the sums, which gives each one's number and value. It keeps rare code small."""
        f, lanes = self.f, self.target.lanes
        spilled = f.stack("float", lanes, len(totals))
        for i, total in enumerate(totals):
            f.store(f.at(spilled, i * lanes, "float"), total.get())
        with f.loop(0, len(totals)) as slot:
            place = f.at(spilled, f.op("mul", slot, lanes), "float")
            current = f.variable(f.load(place, "float", lanes))
            yield slot, current
            f.store(place, current.get())
        for i, total in enumerate(totals):
            total.set(f.load(f.at(spilled, i * lanes, "float"), "float", lanes))


class SumForm(ABC):
    """The compiled form of a sum rule.

    A float form starts from the totals. One that `gives_up` leaves NaN wherever it cannot follow the rule.
    """

    element: ClassVar[str] = "float"
    toward_zero: ClassVar[bool] = False
    gives_up: ClassVar[bool] = False
    macs_per_lane_nanosecond: ClassVar[float] = 4

    @property
    def chains(self) -> int:
        return 1

    def shape(self, target: Target) -> tuple[int, int]:
        """The rows and vectors of a tile."""
        return (4, 4) if target.lanes > 8 else (8 if target.registers > 16 else 6, 2)

    def operand(self, x: Expr, target: Target) -> Expr:
        """A factor as the kernel wants it."""
        return x if target.flush_mode or not x.is_float else flush(x)

    def start(self, x: Expr, target: Target) -> Expr:
        return self.operand(x, target)

    @abstractmethod
    def sums(self, tile: Tile) -> list[Value]: ...


@attrs.frozen
class Integers(SumForm):
    """`IntegerSum`, compiled. Each element holds the factors of a `run` of 1, 2 or 4 terms.

    `offset` is added to the image, to bring it into the range that the instruction takes.
    """

    element: ClassVar[str] = "i32"
    macs_per_lane_nanosecond: ClassVar[float] = 8
    run: int
    offset: int = attrs.field(default=0, repr=False, eq=False)

    @classmethod
    def of(cls, op: Convolve, target: Target) -> "Integers":
        """The form with the longest runs that the factors' ranges allow."""
        images = [x for x in (op.image, *op.fills) if x is not None]

        def fit(factors: Sequence[Expr], dtype: DType, offset: int = 0) -> bool:
            return all(
                dtype.range[0] <= x.low + offset and x.high + offset <= dtype.range[1] for x in factors
            )

        for offset in (0, 128, -128) if target.quad_product else ():
            if fit([op.weights], DType.I8) and fit(images, target.quad_image, offset):
                return cls(4, offset)
        return cls(2 if fit([op.weights, *images], DType.I16) else 1)

    def shape(self, target: Target) -> tuple[int, int]:
        """Widening sums take two registers each."""
        return (6, 2) if self.run == 2 and target.widening_sums else super().shape(target)

    def sums(self, tile: Tile) -> list[Value]:
        if self.run == 2 and tile.target.widening_sums:
            return _widening_sums(tile)
        f, totals = tile.f, tile.zeros("i32")
        with f.loop(0, tile.terms) as term:
            for total, (a, b) in zip(totals, tile.factors(term, "i32"), strict=True):
                if self.run == 4:
                    total.set(_quad_products(f, total.get(), a, b, tile.target))
                    continue
                product = _pair_products(f, a, b, tile.target) if self.run == 2 else f.op("mul", a, b)
                total.set(f.op("add", total.get(), product))
        return [total.get() for total in totals]


def _quad_products(f: Function, total: Value, weights: Value, image: Value, target: Target) -> Value:
    """`total` plus the products of each element's four bytes."""
    lanes = total.lanes
    if target.quad_product.startswith("x86."):
        return f.call(f"@llvm.{target.quad_product}", "i32", lanes, total, image, weights)
    a, b = (f.cast("bitcast", x, "i8", 4 * lanes) for x in (weights, image))
    if target.quad_product != SPELT_OUT:
        return f.call(f"@llvm.{target.quad_product}", "i32", lanes, total, b, a)
    products = f.op("mul", f.resize(a, "i32"), f.resize(b, "i32", signed=target.quad_image.is_signed))
    for first in range(4):
        total = f.op("add", total, f.shuffle(products, products, range(first, 4 * lanes, 4)))
    return total


def _widening_sums(tile: Tile) -> list[Value]:
    """The two terms of a pair have a sum each, and meet only at the end."""
    f, totals = tile.f, tile.zeros("i32", vectors=2)
    with f.loop(0, tile.terms) as term:
        for total, (a, b) in zip(totals, tile.factors(term, "i32"), strict=True):
            total.set(f.op("add", total.get(), _half_products(f, a, b)))
    return [_neighbours_added(f, total.get()) for total in totals]


def _pair_products(f: Function, a: Value, b: Value, target: Target) -> Value:
    if target.pair_product:
        return f.call(f"@llvm.x86.{target.pair_product}", "i32", a.lanes, _halves(f, a), _halves(f, b))
    return _neighbours_added(f, _half_products(f, a, b))


def _halves(f: Function, x: Value) -> Value:
    return f.cast("bitcast", x, "i16", 2 * x.lanes)


def _half_products(f: Function, a: Value, b: Value) -> Value:
    return f.op("mul", *(f.resize(_halves(f, x), "i32") for x in (a, b)))


def _neighbours_added(f: Function, x: Value) -> Value:
    return f.op("add", *(f.shuffle(x, x, range(i, x.lanes, 2)) for i in (0, 1)))


@attrs.frozen
class Alternating(SumForm):
    """`AlternatingSum`, compiled: one pass over the terms for each accumulator."""

    rule: AlternatingSum

    @property
    def chains(self) -> int:
        return self.rule.accumulators

    def shape(self, target: Target) -> tuple[int, int]:
        return (4, 6) if target.lanes > 8 else super().shape(target)

    def sums(self, tile: Tile) -> list[Value]:
        f, lanes = tile.f, tile.target.lanes
        with f.loop(0, f.intrinsic("smin", tile.terms, self.chains)) as chain:
            totals = accumulated(tile, chain, self.chains)
            with f.when(tile.any_nan([total.get() for total in totals]), rare=True):
                self._find_nans(tile, totals, chain)
            for place, total in zip(tile.places(chain), totals, strict=True):
                f.store(place, total.get())
        chains = [[f.load(place, "float", lanes) for place in tile.places(i)] for i in range(self.chains)]
        if self.rule.second_wins:
            chains = chains[self.chains // 2 :] + chains[: self.chains // 2]
        while half := len(chains) // 2:
            pairs = zip(chains[:half], chains[half:], strict=True)
            chains = [list(map(tile.add_keeping_nans, a, b)) for a, b in pairs]
        return chains[0]

    def _find_nans(self, tile: Tile, totals: Sequence[Variable], chain: Value) -> None:
        """Go through the terms again as far as each sum's first NaN, which is the one that it keeps."""
        f, lanes = tile.f, tile.target.lanes
        rows, starts = f.table(tile.weights), f.table(tile.places(chain))
        with tile.one_by_one(totals) as (slot, total):
            row = f.word(rows, f.op("udiv", slot, tile.width), "ptr")
            image = f.at(tile.image, f.op("mul", f.op("urem", slot, tile.width), lanes), "float")
            running = f.variable(f.load(f.word(starts, slot, "ptr"), "float", lanes))
            term, spoilt = f.variable(chain), tile.is_nan(total.get())
            with f.repeat() as again:
                weight = f.splat(f.load(f.at(row, term.get(), "float"), "float"), lanes)
                x = f.load(f.at(image, f.word(tile.taps, term.get())), "float", lanes)
                factors = (weight, x) if self.rule.weights_win else (x, weight)
                product = tile.with_nans(tile.multiply(weight, x), *factors)
                running.set(tile.add_keeping_nans(running.get(), product))
                term.set(f.op("add", term.get(), self.chains))
                awaited = f.any(f.op("and", spoilt, f.compare("ord", running.get(), running.get())))
                again.set(f.op("and", awaited, f.compare("slt", term.get(), tile.terms)))
            total.set(f.select(spoilt, running.get(), total.get()))


def accumulated(tile: Tile, chain: Value | int, step: int) -> list[Variable]:
    """One accumulator's sums. Which NaN they hold is left open."""
    totals = tile.starts(chain)
    with tile.f.loop(chain, tile.terms, step) as term:
        for total, (a, b) in zip(totals, tile.factors(term, "float"), strict=True):
            total.set(tile.add(total.get(), tile.multiply(a, b)))
    return totals
