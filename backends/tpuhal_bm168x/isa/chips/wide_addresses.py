"""What CV184x and BM1690 share, by its differences from BM1688: 45-bit addresses and tidier floats."""

import attrs

from tpuhal_bm168x.isa.chips.bm1684x import BM1684X
from tpuhal_bm168x.isa.chips.bm1688 import BM1688

TAG_SHIFT = 40
ON_CHIP = 31 << TAG_SHIFT

TRAITS = attrs.evolve(
    BM1688.traits,
    dma_types=BM1684X.traits.dma_types,
    single_nan=True,
    pools_never_clear=True,
    matrices_always_biased=True,
    casts_saturate=True,
    pools_compare_as_vectors=True,
    infinity_hides_nan=False,
    flushes_every_operand=True,
    masks_are_numbers=True,
)

TABLES = BM1688.tables.changed(
    without="dma.tensor.collect dma.tensor.distribute dma.reverse.[nhw] dma.*compress*",
    forms={
        "tiu [lsm]*": "wait_id@17:20 wait_enable@37:1",
        "tiu message": "message_id@64:9 message_count@80:7",
        "dma *": "opcode@32:5 variant@37:3 fill@40:1 src_type@41:4 wait_id@64:20 wait_enable@84:1",
        "dma long *": "src_addr@512:45 dst_addr@576:45",
        "dma long masked": "mask_type@45:4 mask_addr@640:45",
        "dma long nonzero": "index_type@45:4",
        "dma long indexed": "first_row@288:32 index_addr@640:45",
        "dma message": "message_id@96:9 message_count@105:7",
    },
)
