"""Boards with a CV18xx. Their memory is the ION pool, from which a running camera takes its frames too."""

from typing import Any

import attrs

from tpuhal.hal import Board, HostCpu

_MIB = 1 << 20
_FITTED = "fitted to published timings"
_HELD_OUT = "covers nine in ten of the published timings that were not fitted"
_VENDOR_TABLES = "sophgo/cviruntime, scripts/evb/best_performance_*.csv"
_BOOT_LOADER = "the vendor's boot loader (fsbl, platform.c); its overdrive setting gives 700 and 1050 MHz"
_OVERDRIVE = (
    "inferred from sipeed/MaixPy, README.md: its processors' clocks are those of the overdrive setting, "
    "and its ResNet-18 and YOLOv5s are faster than 500 MHz allows"
)
_DUO_SDK = "milkv-duo/duo-buildroot-sdk, build/boards"
_C906 = HostCpu("C906", 850, 0.7)
_A53 = HostCpu("Cortex-A53", 1000)
_SPREAD_WITHOUT_TIMINGS = 0.35  # Their firmware may set another clock than the evaluation board's.

_CV181X = Board(
    name="cv181x-evb",
    description="the vendor's CV181x evaluation board",
    chip="cv181x",
    clock_mhz=500,
    bandwidth_gbs=3.732,
    efficiency=0.85,
    memory_bytes=75 * _MIB,
    host=_C906,
    launch_ms=0.27,
    spread=0.25,
    reference=True,
    sources={
        "clock_mhz": _VENDOR_TABLES,
        "bandwidth_gbs": f"16 bits of DDR3-1866, as on the Duo 256M in {_DUO_SDK}",
        "efficiency": _FITTED,
        "launch_ms": _FITTED,
        "spread": _HELD_OUT,
        "memory_bytes": "sophgo/build, boards/default/memmap/cv181x/memmap_ddr_256mb.py",
        "host": _BOOT_LOADER,
    },
)


def _like(board: Board, sources: dict[str, str], **figures: Any) -> Board:
    return attrs.evolve(board, sources={**board.sources, **sources}, **figures)


def _product(board: Board, sources: dict[str, str], *, mebibytes: float, **figures: Any) -> Board:
    """A maker's board, which has its evaluation board's fitted figures and the boot loader's normal clock."""
    figures = {"reference": False, "spread": _SPREAD_WITHOUT_TIMINGS, **figures}
    sources = {"clock_mhz": _BOOT_LOADER, "spread": "assumed, wider than the evaluation board's", **sources}
    return _like(board, sources, memory_bytes=int(mebibytes * _MIB), **figures)


_CV180X = _like(
    _CV181X,
    {"bandwidth_gbs": "16 bits of DDR2-1333, assumed from the Duo", "memory_bytes": "assumed from the Duo"},
    name="cv180x-evb",
    description="the vendor's CV180x evaluation board",
    chip="cv180x",
    bandwidth_gbs=2.666,
    memory_bytes=int(26.8 * _MIB),
)
_CV182X = _like(
    _CV181X,
    {"bandwidth_gbs": "assumed: 16 bits of DDR3-1866", "memory_bytes": "none found", "host": "assumed"},
    name="cv182x-evb",
    description="the vendor's CV182x evaluation board",
    chip="cv182x",
    clock_mhz=750,
    memory_bytes=None,
    host=_A53,
)
_CV183X = _like(
    _CV182X,
    {"bandwidth_gbs": "assumed: 32 bits of DDR3-1866; the vendor's counters show transfers of 6.5 GB/s"},
    name="cv183x-evb",
    description="the vendor's CV183x evaluation board",
    chip="cv183x",
    clock_mhz=650,
    bandwidth_gbs=7.464,
)
_NANO = _product(
    _CV181X,
    {
        "bandwidth_gbs": "sipeed/LicheeRV-Nano-Build, sg2002_licheervnano_sd_defconfig: 16 bits of DDR3-1866",
        "memory_bytes": "sipeed/NanoKVM, issue 66",
    },
    name="licheerv-nano",
    description="Sipeed LicheeRV Nano",
    mebibytes=105,
)

BOARDS = (
    _CV180X,
    _CV181X,
    _CV182X,
    _CV183X,
    _product(
        _CV180X,
        dict.fromkeys(("bandwidth_gbs", "memory_bytes"), f"{_DUO_SDK}/cv180x/cv1800b_milkv_duo_sd"),
        name="duo",
        description="Milk-V Duo",
        aliases=("milkv-duo",),
        mebibytes=26.8,
    ),
    _product(
        _CV181X,
        {"memory_bytes": "milkv-duo/duo-buildroot-sdk, issue 78"},
        name="duo-256m",
        description="Milk-V Duo 256M",
        aliases=("milkv-duo-256m", "duo256"),
        mebibytes=75,
    ),
    _product(
        _CV181X,
        {"memory_bytes": f"{_DUO_SDK}/cv181x"},
        name="duo-s",
        description="Milk-V Duo S",
        aliases=("milkv-duo-s",),
        mebibytes=170,
    ),
    _NANO,
    # MaixCAM is built on the LicheeRV Nano.
    _like(
        _NANO,
        dict.fromkeys(("clock_mhz", "host"), _OVERDRIVE),
        name="maixcam",
        description="Sipeed MaixCAM",
        clock_mhz=700,
        host=attrs.evolve(_C906, clock_mhz=1000),
    ),
    _product(
        _CV181X,
        {"memory_bytes": "Seeed-Studio/reCamera-OS, memmap.py"},
        name="recamera",
        description="Seeed reCamera",
        mebibytes=60,
    ),
)
