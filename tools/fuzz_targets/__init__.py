"""Parsers to fuzz. Each module here lists its own in `TARGETS`."""

import contextlib
import importlib
import pkgutil
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

import tpuhal

CASES = Path(__file__).parents[2] / "tests" / "data"

_EDGES = (0, 1, 2, 3, 4, 8, 0x7F, 0x80, 0xFF, 0xFFFF, 0x7FC00000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)


@attrs.frozen
class Target:
    """`parse` must return, or raise a tpuhal.Error, whatever bytes it gets. `seeds` gives valid ones."""

    name: str
    seeds: Callable[[], Sequence[bytes]]
    parse: Callable[[bytes], object]

    def accepts(self, data: bytes) -> bool:
        with contextlib.suppress(tpuhal.Error):
            self.parse(data)
            return True
        return False


def all_targets() -> dict[str, Target]:
    modules = (importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__))
    return {target.name: target for module in modules for target in module.TARGETS}


def mutate(data: bytes, rng: random.Random) -> bytes:
    """A few changes of the kinds that damage sizes, offsets and counts."""
    changed = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(changed) + 1)
        word, kind = at & ~3, rng.random()
        if kind < 0.45:
            changed[word : word + 4] = rng.choice(_EDGES).to_bytes(4, "little")
        elif kind < 0.7:
            changed[at : at + 1] = rng.randbytes(1)
        elif kind < 0.95:
            changed[word : word + 1] = bytes(
                (byte + rng.randint(-8, 8)) % 256 for byte in changed[word : word + 1]
            )
        else:
            del changed[at:]
    return bytes(changed)


def mutants(target: Target, count: int, seed: int) -> Iterator[bytes]:
    rng, seeds = random.Random(seed), target.seeds()
    return (mutate(rng.choice(seeds), rng) for _ in range(count))
