"""A profile as rows, for the terminal, the CSV file and the page alike."""

from collections.abc import Iterator

from tpuhal_profile.records import LayerProfile, Profile, Work

Row = list[str | int | float]

_COUNTS = ("commands", "MACs", "DMA read", "DMA written")
ENGINE_COLUMNS = ("engine", *_COUNTS, "est. cycles", "busy %")


def headline(profile: Profile) -> Iterator[str]:
    yield f"net {profile.net!r}, stage {profile.stage}, on {profile.chip}"
    compiler = f" (the compiler estimates {profile.compiler_cycles:,})" if profile.compiler_cycles else ""
    yield f"estimated cycles: {profile.estimated_cycles:,}{compiler}"
    yield f"CPU layers' share of the estimate: {profile.cpu_share:.1%}"
    most = max((layer.local_bytes for layer in profile.layers), default=0)
    yield f"most local memory in a layer: {most:,} of a lane's {profile.lane_bytes:,} bytes"


def engine_rows(profile: Profile) -> list[Row]:
    return [
        [track, *_counts(work), work.estimated_cycles, round(100 * profile.share(work.estimated_cycles), 1)]
        for track, work in profile.engines.items()
    ]


def layer_table(profile: Profile) -> tuple[list[str], dict[LayerProfile, Row]]:
    """The columns, and each layer's row. Engines overlap, so a share is of all engines' busy cycles."""
    engines = list(dict.fromkeys(track.split()[-1] for track in profile.engines))
    busy = max(sum(work.estimated_cycles for work in profile.engines.values()), 1)
    columns = ["layer", "kind", *_COUNTS, "local bytes", *(f"est. {name}" for name in engines), "share %"]
    rows: dict[LayerProfile, Row] = {
        layer: [
            layer.name,
            layer.kind,
            *_counts(layer.total),
            layer.local_bytes,
            *(layer.engines.get(name, Work()).estimated_cycles for name in engines),
            round(100 * layer.total.estimated_cycles / busy, 1),
        ]
        for layer in profile.layers
    }
    return columns, rows


def _counts(work: Work) -> Row:
    return [work.commands, work.macs, work.dma_read_bytes, work.dma_written_bytes]
