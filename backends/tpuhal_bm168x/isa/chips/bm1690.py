"""BM1690, a server chip, by its differences from BM1688."""

import attrs

from tpuhal.hal import ChipMemory
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.chips.bm1684x import BM1684X
from tpuhal_bm168x.isa.chips.bm1688 import BM1688
from tpuhal_bm168x.isa.chips.records import GDMA, SDMA, TIU, Addressing
from tpuhal_bm168x.isa.chips.wide_addresses import ON_CHIP, TABLES, TAG_SHIFT, TRAITS

_L2 = 30 << TAG_SHIFT
_FP8 = (DType.F8E4M3, DType.F8E5M2)
_TAKE_FP8 = """arith.add arith.sub arith.mul arith.max arith.min arith.cast arith.abs arith.select* cmp.*
    mm2.* pord.* sg.*"""

BM1690 = attrs.evolve(
    BM1688,
    name="bm1690",
    cores=8,
    lanes=64,
    lane_bytes=256 << 10,
    vector_bytes=64,
    engines=(TIU, GDMA, SDMA),
    memories=(ChipMemory("static", 64 << 10, preloaded=True), ChipMemory("l2", 128 << 20, shared=True)),
    traits=attrs.evolve(
        TRAITS,
        types=(*TRAITS.types, *_FP8),
        dma_types=(*TRAITS.dma_types, None, *_FP8),
        refused_types={
            **dict.fromkeys(("arith.copy", "conv.*"), (DType.I4,)),
            "mm.*": (DType.I32, *_FP8),
            **dict.fromkeys(_TAKE_FP8.split(), ()),
            "*": _FP8,
        },
        product_bytes=64,
        types_every_operand=True,
        zero_bias_has_sign=True,
        integer_casts_overflow=True,
        garbles_tiny_f16_products=False,
        position_type=DType.U8,
        saturates_floats=True,
        gates_stay_narrow=True,
    ),
    timing=BM1684X.timing,
    addressing=Addressing(
        global_start=0,
        global_bytes=128 << 30,
        global_fields=range(_L2),
        tag_shift=TAG_SHIFT,
        regions=30,
        starts={"local": ON_CHIP, "static": ON_CHIP | 1 << 26, "l2": _L2 | 0x69_8000_0000},
    ),
    tables=TABLES.changed(
        forms={
            "tiu short conv": "operand2_type@56:3",
            "tiu short pord": "operand2_type@56:3",
            "tiu short mm2": "operand2_type@6:3",
            "tiu short lin": """=48 operand0_type@84:3 operand0_signed@87:1 operand1_signed@88:1
                operand2_signed@89:1 result_signed@90:1 power_step@91:4 interrupt@95:1 result_n@96:16
                result_c@112:16 result_h@128:16 result_w@144:16 result_addr@160:32 operand0_addr@192:32
                operand1_addr@224:32 operand2_addr@256:32""",
            "tiu short cmp": "operand2_signed@126:1",
            "tiu short vc": "result_signed@55:1",
            "tiu short arith": "result_signed@56:1",
            "dma long tensor": "reduction@644:4 reduces@648:4",
        },
    ),
    static_tables={
        "exp": "f32@0 f16@1408 bf16@1536",
        "log": "f32@128 f16@1920 bf16@2048",
        "erfc": "f32@384 f16@1664 bf16@1792",
        "integers": "i32@512",
        "sin": "f32@768 f16@2112 bf16@2176",
        "cos": "f32@896 f16@2240 bf16@2304",
        "asin": "f32@1024",
        "tan": "f32@1280",
        "atan": "f32@2368",
    },
)
