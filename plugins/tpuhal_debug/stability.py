"""Tells the hazards that change a model's outputs from those that do not."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from tpuhal import Model, files
from tpuhal.hal import Observer, Step, SubnetRun
from tpuhal.runtime.model import Inputs, NetKey
from tpuhal_debug.capture import LayerTracker
from tpuhal_debug.hazards import Hazard, HazardFinder
from tpuhal_debug.memory import poke

# Two kinds of junk, since one may happen to round or saturate to what zeros give.
_JUNK_SEEDS = (1, 2)


def find_hazards(
    model: Model,
    inputs: Inputs,
    *,
    net: NetKey = None,
    harmless: bool = False,
    locations: files.PathLike | None = None,
) -> list[Hazard]:
    """Races, and the reads of unwritten memory that change these inputs' outputs.

    Compiled models often read padding that they then drop. To tell such reads apart, the model runs again
    with junk in that memory. With `harmless`, all reads are listed and that is skipped.
    """
    finder, tracker = HazardFinder(), LayerTracker(model, locations=locations)
    model.run(inputs, net=net, observers=[finder, tracker])
    hazards = [_named(hazard, tracker) for hazard in finder.hazards]
    if harmless:
        return hazards
    reads = [hazard for hazard in hazards if hazard.kind == "unwritten"]

    def outputs(poisoned: Sequence[Hazard], seed: int) -> list[bytes]:
        results = model.run(inputs, net=net, observers=[_Filler(reads, poisoned, seed)])
        return [result.tobytes() for result in results.values()]

    clean = outputs((), 0) if reads else []
    guilty = _culprits(reads, lambda some: any(outputs(some, seed) != clean for seed in _JUNK_SEEDS))
    return [hazard for hazard in hazards if hazard.kind != "unwritten" or hazard in guilty]


def _named(hazard: Hazard, tracker: LayerTracker) -> Hazard:
    layer = tracker.stages[hazard.net, hazard.stage].owner(hazard.command, subnet=hazard.subnet)
    return hazard if layer.source == "command" else attrs.evolve(hazard, layer=layer.name)


def _culprits(suspects: Sequence[Hazard], matter: Callable[[Sequence[Hazard]], bool]) -> list[Hazard]:
    """Halves the suspects until each that matters stands alone."""
    if not suspects or not matter(suspects):
        return []
    half = len(suspects) // 2
    if not half:
        return list(suspects)
    return _culprits(suspects[:half], matter) + _culprits(suspects[half:], matter) or list(suspects)


class _Filler(Observer):
    """Just before each read of unwritten bytes, makes them junk if it is `poisoned`, and else zeros."""

    def __init__(self, reads: Sequence[Hazard], poisoned: Sequence[Hazard], seed: int) -> None:
        self._waiting = list(reversed(reads))
        self._poisoned = set(poisoned)
        self._random = np.random.default_rng(seed)

    def before_subnet(self, run: SubnetRun) -> None:
        self._run = run

    def before_command(self, step: Step) -> None:
        here = (self._run.net, self._run.subnet, step.command)
        while (
            self._waiting
            and (self._waiting[-1].net, self._waiting[-1].subnet, self._waiting[-1].command) == here
        ):
            read = self._waiting.pop()
            values = self._random.integers(
                0, 256 if read in self._poisoned else 1, read.addresses.size, np.uint8
            )
            poke(self._run.device, read.space, step.core, read.addresses, values)
