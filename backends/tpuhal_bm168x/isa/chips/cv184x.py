"""CV184x, a small camera chip, by its differences from BM1688."""

from functools import partial

import attrs

from tpuhal.hal import ChipMemory
from tpuhal.numerics import DType
from tpuhal_bm168x.isa.chips.bm1688 import BM1688
from tpuhal_bm168x.isa.chips.records import Addressing
from tpuhal_bm168x.isa.chips.wide_addresses import ON_CHIP, TABLES, TAG_SHIFT, TRAITS
from tpuhal_bm168x.isa.opcodes import tiu

_F32 = (DType.F32,)

CV184X = attrs.evolve(
    BM1688,
    name="cv184x",
    cores=1,
    lanes=8,
    lane_bytes=64 << 10,
    vector_bytes=16,
    memories=(ChipMemory("static", 2 << 10, preloaded=True),),
    traits=attrs.evolve(
        TRAITS,
        types=(DType.I8, DType.F32, DType.I16, DType.I32, DType.BF16, DType.I4),
        refused_types={
            **dict.fromkeys(("arith.max", "arith.min", "arith.*abs", "cmp.*", "lin.*"), _F32),
            "arith.mac": (DType.F32, DType.I4),
            "arith.select*": (DType.F32, DType.I32),
            "conv.*": (DType.F32, DType.I4),
            "mm.*": (DType.F32, DType.I16, DType.I32),
            "pord.depthwise": _F32,
        },
        product_bytes=16,
        filters_have_zero_point=False,
        pools_16_bit_integers=True,
        rotates_kernels=False,
        dma_masks_lanes=False,
        mac_wraps=True,
        series_keep_nans=True,
        symmetric_words=False,
        long_shifts_clear=True,
    ),
    timing=partial(BM1688.timing, cube_bytes=16, cube_drain=0, read_rate=8, write_rate=8),
    addressing=Addressing(
        global_start=1 << 31,
        global_bytes=4 << 30,
        global_fields=range(ON_CHIP),
        tag_shift=TAG_SHIFT,
        regions=31,
        starts={"local": ON_CHIP},
    ),
    tables=TABLES.changed(
        added=(tiu("quant", 4, "dq_groups=5"),),
        without="""arith.get_first_* arith.rotate_shift vc.* sfu.taylor pord.roi_* sg.*d2coor sg.*mask*
            sg.*nonzero* quant.rq0 quant.dq1 sys.s* *_msg dma.matrix.transpose""",
    ),
    static_tables={
        "exp": "bf16@0 f32@992:10",
        "log": "bf16@32",
        "erfc": "bf16@64",
        "integers": "i32@96 i16@352",
        "sin": "bf16@480",
        "cos": "bf16@544",
        "asin": "bf16@608:52",
        "reciprocals": "bf16@736:128",
    },
)
