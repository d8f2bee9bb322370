"""BM1684X, from whose description the other chips' start."""

from functools import partial

from tpuhal.hal import ChipMemory
from tpuhal.numerics import DType
from tpuhal_bm168x.isa import dma_forms, tiu_forms
from tpuhal_bm168x.isa.chips.records import Addressing, Bm168xChip, Traits
from tpuhal_bm168x.isa.opcodes import OPCODES
from tpuhal_bm168x.isa.tables import Tables
from tpuhal_bm168x.isa.timing import Bm168xTiming

_TYPES = (DType.I8, DType.F16, DType.F32, DType.I16, DType.I32, DType.BF16)

BM1684X = Bm168xChip(
    name="bm1684x",
    lanes=64,
    lane_bytes=256 << 10,
    vector_bytes=64,
    memories=(ChipMemory("static", 64 << 10, preloaded=True), ChipMemory("l2", 0x1FB000, shared=True)),
    traits=Traits(
        types=_TYPES,
        dma_types=_TYPES,
        product_bytes=64,
        fuses_products=False,
        weights_nan_wins=False,
        garbles_tiny_f16_products=False,
        position_type=None,
        pools_keep_first=False,
        pools_take_first_term=False,
        odd_nan_wins_in=("pord.depthwise", "pord.depthwise_relu"),
        packs_quantization=False,
        quantizes_any_integer=False,
        shifts_keep_sign=False,
        short_final_shifts=True,
        casts_round_once=False,
        divides_16_bits=False,
        special_roots=False,
    ),
    addressing=Addressing(
        global_start=1 << 32,
        global_bytes=16 << 30,
        global_fields=range(1 << 32, 1 << 40),
        regions=63,
        starts={"local": 0x8000000, "static": 0x9000000, "l2": 0x10000000},
        tiu_static_start=0x9000000,
    ),
    tables=Tables(opcodes=OPCODES, forms=tiu_forms.FORMS | dma_forms.FORMS),
    static_tables={
        "powers of e": "f32@0",
        "exp": "f32@1024 f16@2368 bf16@2432",
        "log": "f32@1152 f16@2496 bf16@2560",
        "erfc": "f32@1408",
        "integers": "i32@1472",
        "sin": "f32@1728 f16@2624 bf16@2688",
        "cos": "f32@1856 f16@2752 bf16@2816",
        "asin": "f32@1984",
        "tan": "f32@2240",
        "atan": "f32@2880",
    },
    timing=partial(
        Bm168xTiming,
        cube_places={8: 4, 16: 4},
        cube_bytes=64,
        read_rate=64,
        write_rate=64,
        dma_latency=200,
        run_cycles=6,
        run_overhead=32,
        float_passes=1.72,
        matrix_passes=2.8,
    ),
)
