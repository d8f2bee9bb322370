"""The ways in which chips add up products. Each `total` is the definition that compiled kernels must match."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import attrs
import numpy as np

from tpuhal.numerics import Array

_SMALLEST_NORMAL = 2.0**-126


class Sum(ABC):
    @abstractmethod
    def total(self, initial: Sequence[Array], weights: Array, image: Array) -> Array:
        """[m, p] from weights [m, terms] and image [terms, p]. Any NaN may stand for another."""

    @abstractmethod
    def cost(self, results: int, terms: int) -> int:
        """Roughly the nanoseconds that `total` takes."""

    def fill_groups(self, terms: Array) -> Array:
        """One block's terms [position, channel] in a row, with -1 where the chip adds a zero."""
        return terms.ravel()


@attrs.frozen
class IntegerSum(Sum):
    """Exact, wrapping to i32."""

    def total(self, initial: Sequence[Array], weights: Array, image: Array) -> Array:
        largest = weights.shape[1] * int(np.abs(weights).max()) * max(-int(image.min()), int(image.max()))
        # BLAS is exact while no partial sum outgrows the float's digits.
        exact = np.float32 if largest <= 1 << 24 else np.float64 if largest <= 1 << 53 else np.int64
        products = (weights.astype(exact) @ image.astype(exact)).astype(np.int64)
        return np.asarray(sum(initial, products), np.int64).astype(np.int32)

    def cost(self, results: int, terms: int) -> int:
        return results * (20 + terms // 4)


@attrs.frozen
class AlternatingSum(Sum):
    """Products round to f32 and are dealt in turn to f32 accumulators, which are added in order at the end.

    Subnormal operands, products and sums flush to zero.
    """

    accumulators: int = 2

    def total(self, initial: Sequence[Array], weights: Array, image: Array) -> Array:
        sums = _starts(initial, self.accumulators, weights, image)
        sums = [flushed(start) for start in sums]
        weights, image = flushed(weights).astype(np.float64), flushed(image).astype(np.float64)
        for term in range(weights.shape[1]):
            product = rounded_flushing(np.multiply.outer(weights[:, term], image[term]))
            sums[term % self.accumulators] = flushed(sums[term % self.accumulators] + product)
        result = sums[0]
        for other in sums[1:]:
            result = flushed(result + other)
        return result

    def cost(self, results: int, terms: int) -> int:
        return terms * (20_000 + 10 * results)


@attrs.frozen
class GroupedSum(Sum):
    """Terms go in zero-padded groups. Each exact product is cut toward zero to `digits` bits below the
    power of two above the group's largest. The group's exact sum rounds to f32 and joins an f32 accumulator.

    Subnormal f32 operands, products and sums flush to zero. A product beyond f32's range is infinite.
    """

    group: int = 32
    digits: int = 25

    def fill_groups(self, terms: Array) -> Array:
        return np.pad(terms, ((0, 0), (0, -terms.shape[1] % self.group)), constant_values=-1).ravel()

    def total(self, initial: Sequence[Array], weights: Array, image: Array) -> Array:
        result = flushed(_starts(initial, 1, weights, image)[0])
        weights, image = flushed(weights), flushed(image)
        for first in range(0, weights.shape[1], self.group):
            part = slice(first, first + self.group)
            products = flushed(weights.T[part, :, None] * image[part, None, :]).astype(np.float64)
            unit = np.ldexp(1.0, np.frexp(np.abs(products).max(0))[1] - self.digits)
            result = flushed(result + rounded_flushing(np.trunc(products / unit).sum(0) * unit))
        return result

    def cost(self, results: int, terms: int) -> int:
        return terms * (2000 + 15 * results)


@attrs.frozen
class TruncatingSum(Sum):
    """One f32 accumulator, to which each exact product is added with rounding toward zero."""

    def total(self, initial: Sequence[Array], weights: Array, image: Array) -> Array:
        result = _starts(initial, 1, weights, image)[0]
        weights, image = weights.astype(np.float64), image.astype(np.float64)
        for term in range(weights.shape[1]):
            result = _add_toward_zero(
                result.astype(np.float64), np.multiply.outer(weights[:, term], image[term])
            )
        return result

    def cost(self, results: int, terms: int) -> int:
        return terms * (20_000 + 15 * results)


def _starts(initial: Sequence[Array], count: int, weights: Array, image: Array) -> list[Array]:
    zeros = np.zeros((weights.shape[0], image.shape[1]), np.float32)
    return [*initial, *[zeros] * (count - len(initial))]


def flushed(x: Array) -> Array:
    return np.where(np.abs(x) < _SMALLEST_NORMAL, np.copysign(np.float32(0), x), x)


def rounded_flushing(x: Array) -> Array:
    """f64 to f32; zero if it is tiny once rounded to 24 bits."""
    tiny = np.abs((x * 2).astype(np.float32)) < 2 * _SMALLEST_NORMAL
    return np.where(tiny, np.copysign(0.0, x), x).astype(np.float32)


def _add_toward_zero(a: Array, b: Array) -> Array:
    total = a + b
    part = total - a
    lost = (a - (total - part)) + (b - part)
    nearest = total.astype(np.float32)
    too_large = ((total - nearest) + lost) * np.sign(total) < 0
    return np.asarray((nearest.view(np.int32) - too_large).view(np.float32))
