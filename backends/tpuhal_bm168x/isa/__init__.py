"""The instruction sets of BM1684X and BM1688, with no way to execute them."""

from tpuhal_bm168x.isa.chips import BM1684X, BM1688, CHIPS, GDMA, GLOBAL_BASE, TIU, Bm168xChip
from tpuhal_bm168x.isa.engine import Bm168xEngine
from tpuhal_bm168x.isa.instructions import Instruction, InstructionSet, instruction_set

__all__ = [
    "BM1684X",
    "BM1688",
    "CHIPS",
    "GDMA",
    "GLOBAL_BASE",
    "TIU",
    "Bm168xChip",
    "Bm168xEngine",
    "Instruction",
    "InstructionSet",
    "instruction_set",
]
