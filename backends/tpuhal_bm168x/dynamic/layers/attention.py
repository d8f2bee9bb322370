"""Rotary embeddings and flash attention."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from tpuhal import FormatError, UnsupportedError, limits
from tpuhal.numerics import DType, Rounding
from tpuhal.sim import Expr, View, load, rules, select, wrap
from tpuhal_bm168x.dynamic.layers import functions
from tpuhal_bm168x.dynamic.layers.arithmetic import Real, element, shifted
from tpuhal_bm168x.dynamic.layers.define import Parameters, layer
from tpuhal_bm168x.dynamic.layers.pooled import along, extreme, row_sum
from tpuhal_bm168x.dynamic.layers.products import Finish, multiply
from tpuhal_bm168x.dynamic.lowering import Lowering, table
from tpuhal_bm168x.isa.tensors import ROUNDINGS
from tpuhal_bm168x.sim.matrix import float_sums
from tpuhal_layers.catalog import choose

_ROPE = "_:Q saturates:3i shifts:3i roundings:3i _ halves"
# Firmware hands the compiler's numbers for roundings to commands, which number them otherwise.
_COMMAND_ROUNDINGS = dict(enumerate(ROUNDINGS))
_MASKED = (
    "_:5Q _:3i _@..1.28.1 heads key_heads scale:f has_mask _:2i keep_heads@1.27.. _ block "
    "two_blocks=1@..1.28.1"
)
_LEAST_SCORES = {DType.F16: -15000.0, DType.BF16: -1.5e10}
_EVEN = Rounding.HALF_EVEN
# The oldest form does not say how many keys it takes at a time.
_USUAL_BLOCK = 128


@layer(172, _ROPE, local=_ROPE)
def rope(call: Lowering, p: Parameters) -> View:
    """Each pair of features turns by an angle. A pair is two neighbours or, in floats, one from each half."""
    result = call.new(np.broadcast_shapes(*(x.shape for x in call.inputs)), call.inputs[0].dtype)
    half = result.shape[-1] // 2
    halves = p.halves and result.dtype.is_float
    sides = (slice(half), slice(half, None)) if halves else (slice(0, None, 2), slice(1, None, 2))
    for side, other, sign in zip(sides, reversed(sides), (-1, 1), strict=True):
        operands = [along(x.broadcast(result.shape), -1, side) for x in call.inputs]
        operands.append(along(call.inputs[0], -1, other))
        if result.dtype.is_float:
            x, sines, cosines, partner = (Real.of(call, operand) for operand in operands)
            (partner * sign * sines + x * cosines).stored(along(result, -1, side))
        else:
            call.assign(along(result, -1, side), _turned(p, result.dtype, sign, *map(load, operands)))
    return result


def _turned(p: Parameters, dtype: DType, sign: int, x: Expr, sine: Expr, cosine: Expr, partner: Expr) -> Expr:
    """In integers, the products and their sum each have a shift. Products are kept at twice the width."""
    if not dtype.is_signed:
        raise UnsupportedError("rotary embeddings of unsigned integers are not supported")
    wide = DType.integer(min(2 * dtype.bits, 32), signed=True)

    def step(index: int, exact: Expr, kept: DType) -> Expr:
        rounding = choose(_COMMAND_ROUNDINGS, p.roundings[index] & 7, "rounding mode")
        value = shifted(exact, -p.shifts[index], rounding)
        return rules.saturate(value, kept) if p.saturates[index] else wrap(value, kept)

    partner = wrap(partner * sign, dtype)
    return step(2, step(0, partner * sine, wide) + step(1, x * cosine, wide), dtype)


@attrs.frozen(kw_only=True)
class _Method:
    """How one of the attention kernels works.

    `running` is the type of the softmax's state. `masked` gives the scores after the mask, from the scores
    and the elements of `terms`, which are [batch, 1, query, 1, key]. No query before `first_query` of a key
    sees that key.
    """

    running: DType
    block: int
    masked: Callable[..., Real]
    terms: Sequence[View] = ()
    first_query: Callable[[int], int] = lambda key: 0


@layer(10009, "_:5Q _:3i scale:f keep_heads _ heads key_heads _ block ...280")
def causal_attention(call: Lowering, p: Parameters) -> View:
    """The last query lines up with the last key."""
    queries, keys = call.inputs[0].shape[1], call.inputs[1].shape[1]

    def masked(scores: Real, query: Expr, key: Expr) -> Real:
        return scores.apply(lambda score: select(key <= query, score, -np.inf))

    places = table(np.arange(keys - queries, keys)[:, None, None], DType.I32), table(range(keys), DType.I32)
    method = _Method(
        running=DType.F32,
        block=p.block,
        masked=masked,
        terms=places,
        first_query=lambda key: max(key - keys + queries, 0),
    )
    return _attended(call, p, method)


def _with_mask(call: Lowering, p: Parameters, running: DType, block: int) -> View:
    q, k = call.inputs[:2]
    masks = [call.reshape(call.inputs[3], -1, 1, q.shape[1], 1, k.shape[1])] if p.has_mask else []

    def masked(scores: Real, *mask: Expr) -> Real:
        return scores + Real.from_bits(call, masks[0].dtype, mask[0]).to(scores.dtype) if mask else scores

    block = min(block, k.shape[1] // 2) if p.two_blocks else block
    return _attended(call, p, _Method(running=running, block=block, masked=masked, terms=masks))


@layer(10002, f"{_MASKED} ...288")
def attention(call: Lowering, p: Parameters) -> View:
    return _with_mask(call, p, DType.F32, p.block)


@layer(10001, [f"{_MASKED} ...296", f"{_MASKED} ...312@..1.28.1 ...320@1.30.2.."])
def low_precision_attention(call: Lowering, p: Parameters) -> View:
    return _with_mask(call, p, call.outputs[0], p.block)


@layer(156, "_ heads key_heads _:3i scale:f has_mask _:?@1.15..")
def early_attention(call: Lowering, p: Parameters) -> View:
    p = Parameters(**vars(p), keep_heads=False, two_blocks=True)
    return _with_mask(call, p, call.outputs[0], _USUAL_BLOCK)


def _attended(call: Lowering, p: Parameters, method: _Method) -> View:
    """Tensors are [batch, position, head, feature]. Keys come in blocks, with a running softmax."""
    (q, k, v), (dtype,), running = call.inputs[:3], call.outputs, method.running
    (batch, queries, heads, _), (_, keys, key_heads, features) = q.shape, v.shape
    if (p.heads, p.key_heads) != (heads, key_heads):
        raise FormatError(
            f"its parameters say {p.heads} and {p.key_heads} heads; was the model's release named wrongly?"
        )
    # The heads that share their keys lie together: [batch, key head, query, head in the group, feature].
    q = q.split(2, heads // key_heads).transpose(0, 2, 1, 3, 4)
    scales_queries = running is DType.F16
    q = (Real.of(call, q) * p.scale).stored() if scales_queries else call.copy(q)
    k, v = k.transpose(0, 2, 3, 1), v.transpose(0, 2, 1, 3)
    score_type = DType.F16 if scales_queries else DType.F32
    terms = [term.broadcast((*q.shape[:-1], keys)) for term in method.terms]

    def scored(total: Expr, *mask: Expr) -> Expr:
        scores = Real.from_bits(call, score_type, float_sums.stored(call.chip, total, score_type))
        return method.masked(scores if scales_queries else scores * p.scale, *mask).bits

    peak = call.assign(call.new((*q.shape[:-1], 1), running), element(_LEAST_SCORES[dtype], running))
    total, mixed = (call.assign(call.new((*q.shape[:-1], n), running), 0) for n in (1, features))
    block = max(method.block, 1)
    limits.check("the number of blocks of keys", batch * key_heads * (keys // block), limits.LOOP_ITERATIONS)
    for first in range(0, keys, block):
        part, seeing = slice(first, first + block), slice(method.first_query(first), None)
        rows, *state = (view[:, :, seeing].merge(2, 3) for view in (q, peak, total, mixed))
        finish = Finish(score_type, scored, [term[:, :, seeing, :, part].merge(2, 3) for term in terms])
        with call.temporaries():
            _take_block(call, multiply(call, rows, k[:, :, :, part], finish), v[:, :, part], *state)
    share = (1 / Real.of(call, total).to(DType.F32)).to(running, _EVEN).settled()
    result = call.new((batch, queries, heads, features), dtype)
    target = result.split(2, heads // key_heads).transpose(0, 2, 1, 3, 4)
    (Real.of(call, mixed) * share).to(dtype, _EVEN).stored(target)
    return result if p.keep_heads else result.merge(2, 3)


def _take_block(call: Lowering, scores: View, values: View, peak: View, total: View, mixed: View) -> None:
    """Bring each row's greatest score, its sum of powers and its weighted sum of values up to date."""
    running, earlier = peak.dtype, Real.of(call, peak)
    top = earlier.maximum(Real.of(call, extreme(call, scores, -1)).to(running, _EVEN)).settled()
    decay = functions.exp(earlier - top).settled()
    top.stored(peak)
    powers = functions.exp((Real.of(call, scores) - top.to(scores.dtype)).to(running, _EVEN)).stored()
    (Real.of(call, total) * decay + Real.of(call, row_sum(call, powers))).stored(total)
    shares = powers if running is values.dtype else Real.of(call, powers).to(values.dtype, _EVEN).stored()
    (
        Real.of(call, mixed) * decay
        + Real.of(call, multiply(call, shares, values, Finish.rounding(call, running)))
    ).stored(mixed)
