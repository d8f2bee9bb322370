"""System commands, each followed by a command whose result they must leave alone."""

from fuzz_commands.bm168x.case import Bm168xCase
from tpuhal.numerics import DType
from tpuhal_bm168x.isa import instruction_set


def _then_fill(case: Bm168xCase) -> None:
    instructions, channels = instruction_set(case.chip), case.channels()
    result = case.local(DType.I8, (1, channels, 1, 1))
    if case.name.startswith("dma"):
        sizes = {"dst_nsize": 1, "dst_csize": channels, "dst_hsize": 1, "dst_wsize": 1}
        command = instructions.build("dma.tensor", fill_constant_en=1, dst_addr=result.dma_address, **sizes)
    else:
        sizes = {"res0_n": 1, "res0_c": channels, "res0_h": 1, "res0_w": 1}
        command = instructions.build(
            "arith.copy", tsk_opd_num=1, opd0_const=1, res0_addr=result.address, **sizes
        )
    case.commands.append(command)


def plain(case: Bm168xCase) -> None:
    case.emit()
    _then_fill(case)


def with_operand(case: Bm168xCase) -> None:
    source = case.local(DType.U8, (1, case.chip.lanes, 1, 8))
    case.emit(imm=source.address if case.name.endswith("lmem") else case.rng.getrandbits(64))
    _then_fill(case)


def registers(case: Bm168xCase) -> None:
    case.set_registers({case.pick(5, 6, 32, 33): case.rng.getrandbits(32)})
    _then_fill(case)


def message(case: Bm168xCase) -> None:
    unit, number = case.name.rpartition(".")[0], case.between(0, 31)
    sends, waits = case.between(1, 4), case.between(1, 4)
    build = instruction_set(case.chip).build
    case.commands += [build(f"{unit}.send_msg", msg_id=number, msg_count=waits)] * sends
    case.commands += [build(f"{unit}.wait_msg", msg_id=number, msg_count=sends)] * waits
    _then_fill(case)


# BM1688's oracle refuses sys.nop, so that has no generator.
GENERATORS = {
    **dict.fromkeys(["sys.end", "sys.intr_barrier", "sys.data_barrier", "dma.sys.end", "dma.sys.nop"], plain),
    **dict.fromkeys(["sys.spb", "sys.swr", "sys.swr_from_lmem", "sys.swr_collect_from_lmem"], with_operand),
    **dict.fromkeys(["sys.send_msg", "sys.wait_msg", "dma.sys.send_msg", "dma.sys.wait_msg"], message),
    "sys.wr_imm": registers,
}
