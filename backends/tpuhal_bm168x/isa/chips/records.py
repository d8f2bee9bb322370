"""The records that describe a chip of the family."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

import attrs

from tpuhal import AccessError, InputError
from tpuhal.hal import Chip, ChipEngine, Timing
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.tables import Tables

TIU, GDMA, SDMA = "tiu", "gdma", "sdma"

Space = Literal["global", "local", "static", "l2"]


@attrs.frozen(kw_only=True)
class Traits:
    """The ways in which the chips compute differently. Code asks for one of these, and never for a chip."""

    types: tuple[DType, ...]
    """The TIU's element types, with each integer named by its signed form."""
    dma_types: tuple[DType | None, ...]
    """The element type that each value of a DMA command's type field names, if any."""
    refused_types: Mapping[str, tuple[DType, ...]] = attrs.field(factory=dict)
    """The types that the operands cannot have, by a pattern for instructions. The first to match
    counts.
    """
    product_bytes: int
    """The bytes of input channels that a convolution multiplies, and sums as one group, at a time."""
    fuses_products: bool
    """Whether a product takes a bias, a ReLU, a requantisation from registers and a sign for its result."""
    weights_nan_wins: bool
    """Whether an f32 convolution passes on the weight's NaN where both factors are one."""
    garbles_tiny_f16_products: bool
    """Whether a product of two f16 subnormals is normalised wrongly."""
    position_type: DType | None
    """The type in which a maximum or minimum pool can also store where each winner lies, if it can."""
    pools_keep_first: bool
    """Whether the first of equal elements wins a pool, and not the last."""
    pools_take_first_term: bool
    """Whether a 16-bit depthwise sum starts from its first term, and not from +0."""
    odd_nan_wins_in: tuple[str, ...]
    """The float pools in which the NaN of the odd terms' sum wins over that of the even terms'."""
    packs_quantization: bool
    """Whether a channel's shift and signed zero point share a word, with no gaps between channels."""
    quantizes_any_integer: bool
    """Whether requantising takes 8-bit operands, and tells u32 from i32."""
    shifts_keep_sign: bool
    """Whether a 64-bit shift keeps the sign as it overflows, and goes further right than 63 bits."""
    short_final_shifts: bool
    """Whether a left shift after an add, subtract or multiply takes five bits of its amount, not six."""
    casts_round_once: bool
    """Whether a small integer goes straight to a 16-bit float, and not by way of f32."""
    divides_16_bits: bool
    """Whether division and rsqrt take 16-bit floats."""
    norms_sum_plainly: bool = False
    """Whether firmware sums a norm's rows in one pool of their own type, outside local groups."""
    gates_stay_narrow: bool = False
    """Whether the firmware's 16-bit LSTM takes sigmoids and tangents in its own type, and not in f32."""
    special_roots: bool
    """Whether division and rsqrt give IEEE's answers for zeros, infinities and negative numbers."""
    filters_have_zero_point: bool = True
    """Whether a fused integer convolution takes one from its weights, as a matrix product does."""
    types_every_operand: bool = False
    """Whether a float product's bias, and the operand of a `lin` command, have types of their own."""
    single_nan: bool = False
    """Whether every NaN that f32 arithmetic gives is 0x7FFFFFFF, and so passes a ReLU."""
    series_keep_nans: bool = False
    """Whether a Taylor series passes on its operands' NaNs even so."""
    infinity_hides_nan: bool = True
    """Whether an infinite product hides a NaN among the products that are summed with it."""
    flushes_every_operand: bool = False
    """Whether abs, normalize, rsqrt and division take a subnormal for zero, as all other arithmetic does."""
    saturates_floats: bool = False
    """Whether `symmetric` holds a float result to its type's largest finite value."""
    pools_compare_as_vectors: bool = False
    """Whether a pool starts from its first tap and compares as `arith.max` does, and its ReLU tests the sign.
    """
    casts_saturate: bool = False
    """Whether `symmetric` keeps the result of a cast to a narrower float finite."""
    integer_casts_overflow: bool = False
    """Whether an integer of 65,536 or more becomes an infinite f16 in every rounding mode."""
    matrices_always_biased: bool = False
    """Whether `mm.normal` adds a constant bias of 0 too, and starts an f32 sum from nothing but its bias."""
    zero_bias_has_sign: bool = False
    """Whether a constant bias of 0 that is marked signed makes the sum of `mm.normal` signed."""
    pools_never_clear: bool = False
    """Whether both halves of every depthwise sum start from their first terms."""
    pools_16_bit_integers: bool = False
    """Whether a maximum or minimum pool takes 16-bit integers."""
    rotates_kernels: bool = True
    """Whether `kernel_rotate` has any effect."""
    dma_masks_lanes: bool = True
    """Whether a DMA command's lane mask has any effect."""
    mac_wraps: bool = False
    """Whether an integer `arith.mac` wraps its sum to 32 bits before it shifts it."""
    symmetric_words: bool = True
    """Whether `symmetric` leaves out the least i32, as it does the least i8 and i16."""
    long_shifts_clear: bool = False
    """Whether a shift to the left gives 0 where other chips wrap its amount."""
    masks_are_numbers: bool = False
    """Whether a float in a DMA mask is set unless it is a zero of either sign."""


@attrs.frozen(kw_only=True)
class Addressing:
    """How a DMA command's address field names a memory.

    A field within `global_fields` is global. It holds a region's tag from bit `tag_shift` on, if the chip has
    tags; tag 0 gives a plain address, which `global_mark` sets apart from on-chip ones. Of any other field
    the `on_chip_mask` bits count, and `starts` says where each on-chip memory that the DMA reaches begins.
    The TIU finds static memory at `tiu_static_start`.
    """

    global_start: int
    global_bytes: int
    global_fields: range
    global_mark: int = 0
    tag_shift: int | None = None
    regions: int
    on_chip_mask: int = -1
    starts: Mapping[Space, int]
    tiu_static_start: int = 0


@attrs.frozen(kw_only=True, eq=False)
class Bm168xChip(Chip):
    """One chip of the family.

    `static_tables` says where static memory holds each of the firmware's tables, in each of its types, as
    "type@offset" or "type@offset:entries". `timing` makes the chip's model of speed.
    """

    engine_records: tuple[ChipEngine, ...] = (ChipEngine(TIU, computes=True), ChipEngine(GDMA))
    traits: Traits = attrs.field(repr=False)
    addressing: Addressing = attrs.field(repr=False)
    tables: Tables = attrs.field(repr=False)
    static_tables: Mapping[str, str] = attrs.field(repr=False)
    timing: Callable[..., Timing] = attrs.field(repr=False)

    @property
    def tagged(self) -> bool:
        return self.addressing.tag_shift is not None

    def refuses(self, instruction: str) -> tuple[DType, ...]:
        """The types that an instruction's first two operands cannot have."""
        refusals = self.traits.refused_types.items()
        return next((types for pattern, types in refusals if fnmatchcase(instruction, pattern)), ())

    def region_address(self, index: int) -> int:
        """Region i is tag i. Without tags, regions start 16 GiB apart."""
        scheme = self.addressing
        if not 0 <= index < scheme.regions:
            raise InputError(f"{self.name} commands reach regions 0 to {scheme.regions - 1}, not {index}")
        if scheme.tag_shift is None:
            return scheme.global_start + (index << 34)
        return self.locate(scheme.global_mark | index << scheme.tag_shift)[1]

    def dma_address(self, space: Space, address: int) -> int:
        """What a DMA command holds for a global address, or for an offset into an on-chip memory."""
        scheme = self.addressing
        return address | scheme.global_mark if space == "global" else scheme.starts[space] + address

    def locate(self, field: int) -> tuple[Space, int]:
        """The inverse of `dma_address`."""
        scheme = self.addressing
        if field in scheme.global_fields:
            plain = field ^ scheme.global_mark
            return "global", field if plain >> (scheme.tag_shift or 0) else plain
        for space, start in scheme.starts.items():
            offset = (field & scheme.on_chip_mask) - start
            if 0 <= offset < self.memory(space).size:
                return space, offset
        raise AccessError(f"address {field:#x} lies in none of {self.name}'s memories")
