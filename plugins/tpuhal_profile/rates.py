"""What the estimate assumes of each chip. The figures are fitted to the compiler's own estimates."""

from collections.abc import Mapping

import attrs


@attrs.frozen(kw_only=True)
class Rates:
    """A lane's matrix unit takes `cube_bytes` of input channels each cycle, at as many places as
    `cube_places` gives for the elements' bits. Other products run on the vector unit.

    `passes` gives the cycles that a vector takes, by how the command's name starts. DMA rates are bytes a
    cycle. A run shorter than `burst_bytes` takes as long as `short_run_bytes` would.
    """

    cube_bytes: int = 0
    cube_places: Mapping[int, int] = attrs.field(factory=dict)
    passes: Mapping[str, int] = attrs.field(factory=dict)
    read_rate: float = 8
    write_rate: float = 8
    dma_latency: int = 0
    burst_bytes: int = 16
    short_run_bytes: int = 16


_BM_PASSES = {
    "arith.div": 31,
    "arith.cast": 1,
    "arith.copy": 1,
    "arith": 2,
    "sfu": 10,
    "pord.max": 3,
    "mm.": 4,
}

# Other chips, the CV18xx among them, take the defaults.
RATES = {
    "bm1684x": Rates(
        cube_bytes=64,
        cube_places={8: 4, 16: 4},
        passes=_BM_PASSES,
        read_rate=54,
        write_rate=41,
        burst_bytes=256,
        short_run_bytes=1024,
    ),
    "bm1688": Rates(
        cube_bytes=32,
        cube_places={8: 4, 16: 2},
        passes=_BM_PASSES,
        read_rate=16.6,
        write_rate=16.6,
        dma_latency=300,
        burst_bytes=64,
        short_run_bytes=160,
    ),
}
