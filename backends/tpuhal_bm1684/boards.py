"""Boxes and cards with a BM1684. A card's figures are for one chip."""

import attrs

from tpuhal.hal import Board, HostCpu

_MIB = 1 << 20

_SE5 = Board(
    name="se5",
    description="Sophgo SE5",
    aliases=("se5-16",),
    chip="bm1684",
    clock_mhz=550,
    bandwidth_gbs=32,
    memory_bytes=4096 * _MIB,
    host=HostCpu("Cortex-A53", 2300),
    efficiency=0.92,
    launch_ms=0.02,
    spread=0.7,
    sources={
        "clock_mhz": "libsophon's guide, in the output of bm-smi",
        "bandwidth_gbs": "assumed: the TPU's own 64 bits of LPDDR4X-4000",
        "memory_bytes": "Sophgo's product documents: 4 GB are the TPU's own",
        "efficiency": "fitted to published timings",
        "launch_ms": "assumed from the SE7",
        "spread": "covers nine in ten of the published timings that were not fitted",
        "host": "assumed",
    },
)

BOARDS = (
    _SE5,
    attrs.evolve(
        _SE5,
        name="bm1684-evb",
        description="the vendor's BM1684 evaluation board, taken for an SE5",
        aliases=(),
        reference=True,
    ),
    attrs.evolve(
        _SE5,
        name="sc5",
        description="one chip of a Sophgo SC5 PCIe card",
        aliases=("sc5h", "sc5-plus"),
        memory_bytes=7086 * _MIB,
        host=HostCpu("a PC's core", 3000, 2),
        sources={**_SE5.sources, "memory_bytes": _SE5.sources["clock_mhz"]},
    ),
)
