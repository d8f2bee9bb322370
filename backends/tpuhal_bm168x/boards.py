"""Boxes and cards with a BM1684X, BM1688, CV186X, CV184x or BM1690. A card's figures are for one chip."""

import attrs

from tpuhal.hal import Board, HostCpu

_MIB = 1 << 20
_FITTED = "fitted to published timings"
_PROFILER = "sophgo/tpu-mlir, python/profile_helper"
_LARGEST_LAYOUT = "sophgo/sophon-demo, sample/Qwen/README.md: the memory layout for large models"
_PC = HostCpu("a PC's core", 3000, 2)

_SE7 = Board(
    name="se7",
    description="Sophgo SE7",
    aliases=("se7-32",),
    chip="bm1684x",
    clock_mhz=950,
    bandwidth_gbs=68.3,
    efficiency=0.62,
    memory_bytes=(7615 + 3072 + 3072) * _MIB,
    host=HostCpu("Cortex-A53", 2300),
    launch_ms=0.02,
    spread=0.6,
    sources={
        "clock_mhz": "the chip's usual clock, which the published timings do not state",
        "bandwidth_gbs": "assumed: 128 bits of LPDDR4X-4266",
        "efficiency": _FITTED,
        "launch_ms": _FITTED,
        "spread": "covers nine in ten of the published timings that were not fitted",
        "memory_bytes": _LARGEST_LAYOUT,
        "host": "assumed: the chip's nominal clock",
    },
)
_SE9 = attrs.evolve(
    _SE7,
    name="se9",
    description="Sophgo SE9-16 with 8 GB",
    aliases=("se9-16",),
    chip="bm1688",
    clock_mhz=900,
    bandwidth_gbs=34.1,
    efficiency=0.53,
    memory_bytes=6800 * _MIB,
    host=HostCpu("Cortex-A53", 1600),
    launch_ms=0.19,
    sources={**_SE7.sources, "clock_mhz": _PROFILER, "bandwidth_gbs": f"{_PROFILER}: 64 bits at 4266 MT/s"},
)


def _evaluation_board(box: Board) -> Board:
    return attrs.evolve(
        box,
        name=f"{box.chip}-evb",
        description=f"the vendor's {box.chip.upper()} evaluation board, taken for an {box.name.upper()}",
        aliases=(),
        reference=True,
    )


BOARDS = (
    _SE7,
    _SE9,
    _evaluation_board(_SE7),
    _evaluation_board(_SE9),
    attrs.evolve(
        _SE9,
        name="se9-8",
        description="Sophgo SE9-8 with 4 GB, whose CV186X is a BM1688 with one core",
        aliases=("cv186x-evb",),
        cores=1,
        memory_bytes=2300 * _MIB,
    ),
    attrs.evolve(
        _SE7,
        name="sc7",
        description="one chip of a Sophgo SC7 PCIe card",
        aliases=("sc7-pro", "sc7-hp75", "sc7-fp150", "sc7-fp300"),
        clock_mhz=1000,
        host=_PC,
        sources={
            **_SE7.sources,
            "clock_mhz": _PROFILER,
            "memory_bytes": "assumed from the SE7",
            "host": "assumed",
        },
    ),
    Board(
        name="cv184x-evb",
        description="the vendor's CV184x evaluation board",
        chip="cv184x",
        clock_mhz=750,
        bandwidth_gbs=4.266,
        host=HostCpu("Cortex-A53", 1100),
        launch_ms=_SE9.launch_ms,
        reference=True,
        sources={
            "clock_mhz": f"{_PROFILER}; slower grades run at 500 and 375 MHz",
            "bandwidth_gbs": f"{_PROFILER}: 16 bits at 2133 MT/s",
            **dict.fromkeys(("efficiency", "launch_ms", "host"), "assumed; one timing has been published"),
        },
    ),
    Board(
        name="sc11",
        description="one chip of a Sophgo SC11 PCIe card",
        aliases=("bm1690-evb", "sc11-fp300"),
        chip="bm1690",
        clock_mhz=1000,
        bandwidth_gbs=546,
        host=_PC,
        launch_ms=0.47,
        reference=True,
        sources={
            "clock_mhz": _PROFILER,
            "bandwidth_gbs": f"{_PROFILER}: 68.3 GB/s for each of 8 cores",
            "launch_ms": _FITTED,
            **dict.fromkeys(("efficiency", "host"), "assumed; only timings of one core have been published"),
        },
    ),
)
