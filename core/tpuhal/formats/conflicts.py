"""When nets and stages may share a file whose stages are chosen by their inputs' shapes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tpuhal.errors import InputError
from tpuhal.formats.model import Net, Stage


def check_nets(nets: Sequence[Net]) -> None:
    for name, count in Counter(net.name for net in nets).items():
        if count > 1:
            raise InputError(f"{count} nets are named {name!r}; rename them, or make them stages of one net")
    for net in nets:
        _check_stages(net)


def _traits(stage: Stage) -> dict[str, Any]:
    """What the vendor's runtime takes from a net's first stage for all of them."""
    return {
        "input names": [tensor.name for tensor in stage.inputs],
        "input types": [str(tensor.dtype) for tensor in stage.inputs],
        "input scales": [repr(tensor.scale) for tensor in stage.inputs],
        "input zero points": [tensor.zero_point for tensor in stage.inputs],
        "output types": [str(tensor.dtype) for tensor in stage.outputs],
        "being dynamic": stage.dynamic,
        "having several subnets": len(stage.subnets) > 1,
    }


def _check_stages(net: Net) -> None:
    if net.cascade and len(net.stages) > 1:
        raise InputError(f"net {net.name!r} is part of a cascade, so it can have only one stage")
    first = _traits(net.stages[0])
    seen: dict[tuple[tuple[int, ...], ...], int] = {}
    for index, stage in enumerate(net.stages):
        for trait, value in _traits(stage).items():
            if value != first[trait]:
                values = f"{first[trait]} and {value}"
                raise InputError(f"stages 0 and {index} of net {net.name!r} conflict in {trait}: {values}")
        shapes = tuple(tensor.shape for tensor in stage.inputs)
        if seen.setdefault(shapes, index) != index:
            raise InputError(
                f"stages {seen[shapes]} and {index} of net {net.name!r} conflict: "
                f"both take the shapes {[list(shape) for shape in shapes]}"
            )
