"""BM1688, also sold as CV186X, by its differences from BM1684X."""

from functools import partial

import attrs

from tpuhal.hal import ChipMemory
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.chips.bm1684x import BM1684X
from tpuhal_bm168x.isa.chips.records import Addressing, Traits
from tpuhal_bm168x.isa.opcodes import dma, tiu
from tpuhal_bm168x.isa.tables import Opcode
from tpuhal_bm168x.isa.timing import Bm168xTiming

_FUSED = "symmetric@1:1 relu@4:1 requantize@5:1 result_signed@55:1"
_CONSTANT_PARAMETERS = "operand4_constant@2:1 operand5_constant@3:1"
_REGISTER = "register_valid@50:2 register@52:7"

_TABLES = BM1684X.tables.changed(
    without="""*.wrq* pord.depthwise_relu arith.clamp *.mul_dhr arith.copy_mb arith.*_index quant.?q2
        sg.pl_gather_rec sg.pe_m_* sg.*_pp_* sg.*_perw sgl.*_select_line sys.*_barrier dma.tensor.4bank_*""",
    added=(
        tiu("pord", 1, "minpooling=3 roi_minpooling=8"),
        Opcode("sys", 12, ("tiu registers",), "wr_imm=0"),
        Opcode("sys", 15, ("tiu message",), "send_msg=8 wait_msg=9"),
        dma("masked_select", 2, "ncw=1", "masked"),
        Opcode("dma.sys", 6, ("dma sys",), "wr_imm=2"),
        Opcode("dma.sys", 6, ("dma message",), "send_msg=3 wait_msg=4"),
        dma("reverse", 9, "w=0 h=1 c=2 n=3"),
        dma("compress", 10, "=0 random_access=1", "compressed"),
        dma("decompress", 11, "=0 random_access=1", "compressed"),
    ),
    unused_forms="dma short *",
    forms={
        # Commands hold no id of their own: they count from 1 in each group.
        "tiu [lsm]*": "-id -wait_enable wait_id@17:24",
        "tiu long": """requantize@50:1 result_signed@55:1 operand4_constant@67:1 symmetric@125:1
            operand5_constant@127:1""",
        "tiu short conv": f"{_FUSED} {_CONSTANT_PARAMETERS} rounding@6:3 operand1_type@9:3",
        "tiu short pord": f"{_FUSED} operand5_constant@3:1",
        "tiu short mm": f"{_FUSED} -operand3_addr",
        "tiu short mm2": f"""{_FUSED} {_CONSTANT_PARAMETERS} operand1_type@9:3 operand2_signed@14:1
            rounding@56:3""",
        "tiu short arith": "symmetric@55:1",
        "tiu short quant": "symmetric@1:1 result_addr@74:26",
        "tiu sys": _REGISTER,
        "tiu message": _REGISTER,
        "dma *": "-decompress_enable -wait_enable -id wait_id@64:24",
        "dma sys": "register@88:8",
    },
)

BM1688 = attrs.evolve(
    BM1684X,
    name="bm1688",
    cores=2,
    lanes=32,
    lane_bytes=128 << 10,
    vector_bytes=16,
    memories=(ChipMemory("static", 64 << 10, preloaded=True),),
    traits=Traits(
        types=(*BM1684X.traits.types, DType.I4),
        dma_types=(*BM1684X.traits.types, DType.I4),
        product_bytes=32,
        fuses_products=True,
        weights_nan_wins=True,
        garbles_tiny_f16_products=True,
        position_type=DType.U16,
        pools_keep_first=True,
        pools_take_first_term=True,
        odd_nan_wins_in=("pord.roi_depthwise",),
        packs_quantization=True,
        quantizes_any_integer=True,
        shifts_keep_sign=True,
        short_final_shifts=False,
        casts_round_once=True,
        divides_16_bits=True,
        norms_sum_plainly=True,
        special_roots=True,
    ),
    addressing=Addressing(
        global_start=1 << 32,
        global_bytes=16 << 30,
        global_fields=range(1 << 39, 1 << 40),
        global_mark=1 << 39,
        tag_shift=36,
        regions=8,
        on_chip_mask=0xFFFFFF,
        starts={"local": 0, "static": 0x800000},
    ),
    tables=_TABLES,
    static_tables={
        "exp": "f32@0 f16@1344 bf16@1376",
        "log": "f32@128 f16@1472 bf16@1504",
        "erfc": "f32@384 f16@1408 bf16@1440",
        "integers": "i32@448",
        "sin": "f32@704 f16@1568 bf16@1632",
        "cos": "f32@832 f16@1696 bf16@1760",
        "asin": "f32@960",
        "tan": "f32@1216",
        "atan": "f32@1824",
    },
    timing=partial(
        Bm168xTiming,
        cube_places={8: 4, 16: 2},
        cube_bytes=32,
        read_rate=32,
        write_rate=32,
        dma_latency=200,
        run_cycles=3,
        run_overhead=32,
        cube_drain=11.6,
        float_passes=1.14,
    ),
)
